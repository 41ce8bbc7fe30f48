package provider

import (
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource/upgrade"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

var upgradeCauses = argumentCauses{
	"version":             {rolling.OtherRevision},
	"hosts":               {rolling.OtherRevision},
	"cloud_hosts":         {rolling.OtherRevision},
	"script.read_version": {rolling.OtherRevision},
	updateLimit:           {rolling.OtherRevision},
}

// forecastUpgrade sets the planned attribute, and returns the plan's message. A host counts as
// due if its address or the version is unknown, so the preview of a plan that is not exact is its worst case.
func forecastUpgrade(p *upgradePlan, change upgrade.Change, preview upgrade.Preview, exact bool) disruption {
	effects, unread := change.Effects(preview)
	causes := upgradeCauses
	if p.creating() {
		// Every argument of a new resource differs from the state.
		causes = argumentCauses{"version": causes["version"]}
	}
	hostsCounted := keysKnown(p.config.get("hosts"))
	if !hostsCounted {
		effects.Causes[rolling.OtherRevision] = true
	}
	edited := findEdits(p.state, p.written, causes)
	edited = append(edited, p.connection.selectedGroupEdits(p.written.get("cloud_hosts"), rolling.OtherRevision)...)
	why := edited.explain(effects.Causes)
	var unknownLists []string
	// The versions that the unread hosts turn out to run decide which hosts update_limit holds.
	if !exact || (unread && effects.HeldBack > 0) {
		unknownLists = []string{"update", "because"}
	}
	p.setPlanned(effects, why, unknownLists...)

	d := disruption{
		subject:   subjectWithHosts(strings.TrimSuffix("Upgrade to "+p.spec.Version, " to "), effects),
		noun:      "host",
		effects:   effects,
		worstCase: !exact || unread,
		uncounted: !hostsCounted,
		why:       why.sentence(effects, "host"),
		floor:     floorSentence(effects, "host", hostsCounted && p.config.get("rollout").allKnown("max_unavailable")),
		onFailure: "the upgrade halts, and the failed host stays as it is.",
		wayBack:   "none. An upgrade cannot be undone.",
	}
	if why.onlyPending() && !unread {
		// A host can change the version that it reports, so the cause need not be an edit or an earlier rollout.
		d.why = "hosts do not report the wanted version."
	}
	if unread {
		d.why += " A host that has not been read counts as due, and is left alone if it has the version."
	}
	return d
}
