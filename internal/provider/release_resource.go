package provider

import (
	"context"
	"math"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource/release"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

type (
	releaseRequest = request[release.Spec, release.Record]
	releasePlan    = planRequest[release.Spec, release.Record]
)

// A destroy leaves the hosts as they are: without the release's drop-ins, they would go back to the units' own images.
var releaseKind = &kind[release.Spec, release.Record]{
	typeName:     "release",
	noun:         "release",
	schema:       releaseSchema,
	readConfig:   func(config value, _ phase) release.Spec { return readRelease(config) },
	readState:    func(state value, _ release.Record) release.Spec { return readRelease(state) },
	decodeRecord: release.DecodeRecord,
	rolloutHooks: releaseRolloutHooks,
	listsHosts:   true,
	forgetHost:   release.Record.Without,
	plan:         planRelease,
	refresh:      refreshRelease,
	create:       applyRelease,
	update:       applyRelease,
}

func releaseChange(r *releaseRequest) release.Change {
	if r.creating() {
		return release.Change{Spec: r.spec, NewStage: true, RolloutHooks: releaseRolloutHooks(r)}
	}
	hostsUnknown := slices.ContainsFunc(r.config.get("workload").items(), func(w value) bool { return !w.allKnown("hosts") })
	applied := r.state.get("workload").raw.Equal(r.written.get("workload").raw) && !hostsUnknown
	return release.Change{
		Spec:     r.spec,
		Record:   r.record,
		Owner:    r.id,
		Applied:  applied,
		NewStage: !applied || r.changesLimit(),
		Staged:   r.state.get("pending").integer(0, 0, math.MaxInt32) > 0,

		RolloutHooks: releaseRolloutHooks(r),
	}
}

func applyRelease(ctx context.Context, r *releaseRequest) {
	op := &release.Operation{
		Change:     releaseChange(r),
		ID:         r.id,
		SSH:        r.connection.ssh,
		Kubernetes: r.connection.cluster,
		Planned:    knownResults(r.config.get("results")),
	}
	succeeded := r.run(ctx, "release", r.id, &op.Log, func(ctx context.Context) error {
		// A release needs the store only for rollingctl, so a store that cannot be opened gives only a warning.
		access, err := r.connection.store.open(ctx)
		if err != nil {
			op.WarnUnsteerable(err)
		}
		op.Subject = published.Subject{Store: access.Store, ID: r.id, Kind: "release", Name: "release"}
		return op.Apply(ctx)
	})
	switch {
	case succeeded:
		r.save(ctx, r.applied(fields{
			"id":              textValue(op.ID),
			"rollout_summary": textValue(op.Preview.Summary),
			"pending":         numberValue(op.Preview.Pending()),
			"results":         resultsValue(op.Preview.Results),
		}), op.Record)
	case r.creating():
		// Nothing is saved. There is nothing to destroy, and the hosts' records let the next create go on.
	case op.Preview.Results != nil:
		r.save(ctx, with(r.state.raw, fields{"results": resultsValue(op.Preview.Results)}), op.Record)
	default:
		r.save(ctx, r.state.raw, op.Record)
	}
}

// refreshRelease records what runs, so that the apply of a saved plan can tell whether that has changed.
func refreshRelease(ctx context.Context, r *releaseRequest) {
	_, record, err := releaseChange(r).Survey(ctx, r.connection.ssh)
	r.fail(err)
	r.save(ctx, r.state.raw, record)
}
