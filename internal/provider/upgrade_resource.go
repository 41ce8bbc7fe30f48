package provider

import (
	"context"
	"math"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource/upgrade"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

type (
	upgradeRequest = request[upgrade.Spec, upgrade.Record]
	upgradePlan    = planRequest[upgrade.Spec, upgrade.Record]
)

var upgradeKind = &kind[upgrade.Spec, upgrade.Record]{
	typeName:     "host_upgrade",
	noun:         "upgrade",
	schema:       upgradeSchema,
	readConfig:   func(config value, _ phase) upgrade.Spec { return readUpgrade(config) },
	readState:    func(state value, _ upgrade.Record) upgrade.Spec { return readUpgrade(state) },
	decodeRecord: upgrade.DecodeRecord,
	rolloutHooks: upgradeRolloutHooks,
	listsHosts:   true,
	forgetHost:   upgrade.Record.Without,
	plan:         planUpgrade,
	refresh:      refreshUpgrade,
	create:       applyUpgrade,
	update:       applyUpgrade,
	warnOfDrop:   warnOfHeldHosts,
}

// priorUpgrade is the upgrade as the state has it, and zero before a create.
func priorUpgrade(r *upgradeRequest) upgrade.Change {
	return upgrade.Change{Spec: r.prior, Owner: r.state.get("id").text(), Record: r.record}
}

// upgradeChange is the upgrade that the configuration asks for.
func upgradeChange(r *upgradeRequest) upgrade.Change {
	change := priorUpgrade(r)
	change.Spec = r.spec
	change.RolloutHooks = upgradeRolloutHooks(r)
	change.NewStage = r.prior.Version != r.spec.Version || r.changesLimit()
	if !change.Record.Staged && r.state.get("pending").integer(0, 0, math.MaxInt32) == 0 {
		// The record of an earlier release of the provider lists no versions.
		change.Record.Concluded = change.Record.Concluded.Or(r.prior.Version)
	}
	return change
}

// observedUpgrade is the computed attributes that follow from the record.
func observedUpgrade(change upgrade.Change) fields {
	return fields{"members": upgradeMembersValue(change, noHostChanges), "pending": numberValue(change.Preview().Pending)}
}

func applyUpgrade(ctx context.Context, r *upgradeRequest) {
	prior := priorUpgrade(r)
	op := &upgrade.Operation{
		Change:     upgradeChange(r),
		SSH:        r.connection.ssh,
		Kubernetes: r.connection.cluster,
	}
	preview := op.Preview()
	succeeded := r.run(ctx, "upgrade", r.id, &op.Log, func(ctx context.Context) error {
		if preview.HostWork {
			access, err := r.connection.store.open(ctx)
			if err != nil {
				return err
			}
			op.Store = access.Store
			op.Subject = published.Subject{Store: access.Store, ID: r.id, Kind: "upgrade", Name: "upgrade"}
		}
		return op.Apply(ctx)
	})
	switch {
	case succeeded:
		computed := observedUpgrade(op.Change)
		computed["id"] = textValue(r.id)
		computed["rollout_summary"] = textValue(preview.Summary)
		r.save(ctx, r.applied(computed), op.Record)
	case r.creating():
		// Nothing is saved. There is nothing to destroy, and the hosts' records let the next create go on.
	default:
		left := upgrade.Change{Spec: r.prior, Record: prior.After(op.Record)}
		r.save(ctx, with(r.state.raw, observedUpgrade(left)), left.Record)
	}
}

func refreshUpgrade(ctx context.Context, r *upgradeRequest) {
	change := priorUpgrade(r)
	record, notices, err := change.Refresh(ctx, r.connection.ssh)
	if err != nil {
		r.fail(err)
		return
	}
	addNotices(r.diags, notices)
	change.Record = record
	r.save(ctx, with(r.state.raw, observedUpgrade(change)), record)
}

func warnOfHeldHosts(r *upgradeRequest, diags *diag.Diagnostics) {
	if holds := priorUpgrade(r).Holds(); len(holds) > 0 {
		diags.AddWarning("Hosts in mid-upgrade keep their locks and cordons", strings.Join(holds, "\n")+
			"\n\nThe next rolling_host_upgrade of these hosts finishes them. "+
			"Otherwise release those ids at the lock server, and run kubectl uncordon.")
	}
}
