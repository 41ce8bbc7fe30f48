package published

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Fleet is the members of one entry, as a controller works on them.
type Fleet interface {
	// Examine reads the members, and probes each ready member once. It changes nothing.
	Examine(ctx context.Context) (Finding, error)
	// Repair examines the members again, under whatever further locks they need, and passes
	// the finding to decide. It carries out the repair that decide returns, if any.
	Repair(ctx context.Context, session *Session, events func(rolling.Event), decide func(Finding) *Repair) error
}

// Busy is the error of a repair that did not begin, as a release, a host upgrade or another unit's rollout has a host.
type Busy struct{ Detail string }

func (b *Busy) Error() string { return b.Detail }

// Finding is the result of one examination.
type Finding struct {
	// Want has no revision, as each slot has its own.
	Want    rolling.Desired
	Members []rolling.Member
	// Addresses holds each member's address, by member id.
	Addresses map[string]string
	// FixedAddresses holds the addresses on the members' own networks, where Addresses may have floating IPs.
	FixedAddresses map[string]string
	// Leftovers is set when the resource owns objects that belong to no member.
	Leftovers bool
	// Revisions holds the revision that each slot is rebuilt from. A slot with no revision waits for an apply.
	Revisions map[string]string
	// Buildable returns nil if a member of the revision can be made, and otherwise why not.
	Buildable func(revision string) error
	// Spared holds the slots that must be left alone, with the reasons.
	Spared map[string]string
	// Holding is set when a ready member still has a lock or a cordon from an interrupted run.
	Holding bool
	// LockInDoubt is set when a slot that a scale-in has emptied may still have its fleet lock.
	LockInDoubt bool
	// Disowned is set when the members are marked with another store, or with none.
	Disowned bool
}

// Probe judges each ready or leaving member once.
func (f Finding) Probe(ctx context.Context, driver rolling.Driver) error {
	const maxProbes = 64
	var probes errgroup.Group
	probes.SetLimit(maxProbes)
	for i, m := range f.Members {
		if m.State == rolling.Ready || m.Leaving {
			probes.Go(func() error {
				reading := driver.Probe(ctx, m)
				f.Members[i].Health = reading.Health
				f.Members[i].Detail = cmp.Or(reading.Detail, m.Detail)
				f.Members[i].StatusOnly = reading.StatusOnly
				return context.Cause(ctx)
			})
		}
	}
	return probes.Wait()
}

// EmitWarnings turns a repair's warnings into events. Their details stay out, as those may quote a host's files.
func EmitWarnings(log *report.Log) {
	for _, notice := range log.Notices() {
		log.Emit(rolling.Warning, notice.Summary)
	}
}

// Repair is the work that a finding calls for.
type Repair struct {
	Goals map[string]rolling.Goal
	// Size is the number of wanted slots, which for a group with scaling is the controller's choice.
	Size int
	// Run runs the engine on the driver until the goals are met.
	Run func(context.Context, rolling.Driver) error
}
