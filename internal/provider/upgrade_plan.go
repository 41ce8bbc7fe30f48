package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource/upgrade"
)

var (
	upgradeMemberType  = textObject(upgradeFields)
	upgradeMembersType = tftypes.Map{ElementType: upgradeMemberType}
)

func upgradeMembersValue(change upgrade.Change, forecast func(key string) hostForecast) tftypes.Value {
	values := fields{}
	for key, m := range change.Record.Members(change.Spec) {
		observed := map[string]string{"version": m.Version, "status": m.Status}
		values[key] = hostValue(upgradeMemberType, m.Address, observed, forecast(key))
	}
	return tftypes.NewValue(upgradeMembersType, values)
}

// planUpgrade goes by the configuration and what the refresh recorded, and logs in nowhere.
func planUpgrade(_ context.Context, p *upgradePlan) {
	p.connection.checkRoutes(p.config, p.config, p.spec.Hosts, p.spec.Check)
	if p.failed() {
		return
	}
	change := upgradeChange(p.request)
	preview := change.Preview()
	exact := p.config.allKnown("hosts", "version", "script", "rpm_ostree", "rollout") && p.config.allShallowKnown("alarm")
	if keysKnown(p.config.get("hosts")) {
		p.planned["members"] = upgradeMembersValue(change, hostForecasts(p.config, exact, preview.Touched))
	}
	message := forecastUpgrade(p, change, preview, exact)
	if !exact {
		p.announce(message)
		return
	}
	p.review(change.Review(preview))
	if !preview.HostWork {
		p.planned["pending"] = numberValue(preview.Pending)
		keepUpgradePaths(p)
	}
	p.planSummary(preview.Summary, preview.HostWork)
	p.announce(message)
}

// keepUpgradePaths keeps an update graph that has changed from showing in a plan with
// nothing to do. The graph of a real server differs from one minute to the next.
func keepUpgradePaths(p *upgradePlan) {
	block, prior := p.config.get("rpm_ostree"), p.state.get("rpm_ostree")
	sameVersion := p.config.get("version").text() == p.state.get("version").text()
	if block.present() && prior.present() && sameVersion {
		p.planned["rpm_ostree"] = with(block.raw, fields{"upgrade_paths": prior.get("upgrade_paths").raw})
	}
}

// keysKnown reports whether it is certain which entries a map has. An entry that is unknown may turn out null.
func keysKnown(v value) bool {
	for _, entry := range v.entries() {
		if !entry.raw.IsKnown() {
			return false
		}
	}
	return v.raw.IsKnown()
}
