package controller

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// This file decides the size of a group with scaling. A repair then adds or removes the members.

// reasonLifetime is how long the numbers of a decision stay in the store while the size and the state stay the same.
// Writing each reading would fill etcd's history.
const reasonLifetime = time.Minute

// scaler is what the leader remembers of a group with scaling. Only the group's worker uses it.
type scaler struct {
	// memory is valid only while the group's policy equals policy, and its [published.Scale.Since] equals since.
	memory scaling.Memory
	policy scaling.Policy
	since  time.Time
	// serial is that of the entry at the last decision.
	serial string
}

// followLoad decides the size while the members are unknown. That keeps the delay of a scale-in running, and can raise the size.
// The size never falls here, as only the members show a held canary. The next call of [resourceState.scale] reports any error.
func (r *resourceState) followLoad(ctx context.Context, entry *published.Entry, readings []scaling.Reading) {
	stored, err := published.Scales.Get(ctx, r.Store, r.id)
	if err != nil || stored.Value == nil || !r.scaler.follows(stored.Value, entry) {
		return
	}
	before := *stored.Value
	after := before
	decision := r.decideSize(entry, before, nil, readings, false)
	if decision.Size > before.Size {
		after = withDecision(before, decision)
		if !r.isCurrent(ctx, entry) || published.Scales.Swap(ctx, r.lease, stored, &after) != nil {
			return
		}
		r.announceScale(ctx, before, after)
		r.mu.Lock()
		r.scaled = after
		r.mu.Unlock()
	}
	r.scaler.remember(entry, after, decision)
}

// isCurrent reports whether the store confirms that no apply has replaced the entry.
func (r *resourceState) isCurrent(ctx context.Context, entry *published.Entry) bool {
	now, err := published.Entries.Get(ctx, r.Store, r.id)
	return err == nil && now.Value != nil && now.Value.Serial == entry.Serial
}

// scale decides the group's size, and stores the decision. A size counts only once it is stored,
// so that the next leader and a running apply go by the same size.
func (r *resourceState) scale(
	ctx context.Context, entry *published.Entry, members []rolling.Member, readings []scaling.Reading,
) (published.Scale, error) {
	holder, err := r.Store.HolderOf(ctx, r.id)
	if err != nil {
		return published.Scale{}, err
	}
	applying := holder != nil && holder.Role == published.RoleApply
	var (
		before, after published.Scale
		decision      scaling.Decision
	)
	err = published.Scales.Update(ctx, r.lease, r.id, func(stored *published.Scale) (*published.Scale, error) {
		start := r.scaler.startingScale(stored, entry, members)
		before = *cmp.Or(stored, &start)
		decision = r.decideSize(entry, start, members, readings, applying)
		after = withDecision(start, decision)
		if after.Size < start.Size && !r.isCurrent(ctx, entry) {
			// An apply has come since the examination began, and may have left a canary or other bounds.
			after = start
		}
		return &after, nil
	})
	if err != nil {
		r.scaler = scaler{}
		return after, fmt.Errorf("its size cannot be stored: %w", err)
	}
	r.scaler.remember(entry, after, decision)
	r.announceScale(ctx, before, after)
	return after, nil
}

func (s *scaler) remember(entry *published.Entry, stored published.Scale, decision scaling.Decision) {
	*s = scaler{memory: decision.Memory, policy: entry.Scaling.Policy, since: stored.Since, serial: entry.Serial}
}

// follows reports whether this leader has compared the stored scale, or an earlier scale, with the members of this entry.
func (s *scaler) follows(stored *published.Scale, entry *published.Entry) bool {
	return s.serial == entry.Serial && !s.since.IsZero() && !stored.Since.Before(s.since)
}

// startingScale is the scale from which a decision starts. The members stand in for a stored scale that is lost.
// They also correct a stored scale that may be out of date: at a change of leader, after an apply, and in a store that was restored.
func (s *scaler) startingScale(stored *published.Scale, entry *published.Entry, members []rolling.Member) published.Scale {
	if stored == nil {
		return withControllerSize(published.Scale{}, scaling.Observed(members, entry.Slots))
	}
	proven := min(scaling.ProvenSince(members, stored.Since), entry.Scaling.Max)
	if proven > stored.Size && !s.follows(stored, entry) {
		return withControllerSize(*stored, proven)
	}
	return *stored
}

func withControllerSize(scale published.Scale, size int) published.Scale {
	scale.Size = size
	scale.Since = time.Now().UTC()
	scale.By = store.Self(published.RoleController).Name()
	// The numbers are those of another size.
	scale.DecidedAt = time.Time{}
	return scale
}

// decideSize gathers the input of [scaling.Decide]. Applying says whether an apply has the group's lease.
func (r *resourceState) decideSize(
	entry *published.Entry, start published.Scale, members []rolling.Member, readings []scaling.Reading, applying bool,
) scaling.Decision {
	in := scaling.Input{
		Now:      time.Now(),
		Interval: r.Interval,
		Size:     start.Size,
		Manual:   start.Manual,
		Readings: readings,
		Hold:     scaling.CanaryHold(members, entry.Scaling.RevisionOf),
	}
	if start.Since.Equal(r.scaler.since) && reflect.DeepEqual(entry.Scaling.Policy, r.scaler.policy) {
		in.Memory = r.scaler.memory
	}
	if applying {
		in.Hold = scaling.Hold{Size: in.Size, Reason: "an apply is running"}
	}
	return scaling.Decide(entry.Scaling.Policy, in)
}

func withDecision(scale published.Scale, d scaling.Decision) published.Scale {
	if d.Size != scale.Size {
		scale = withControllerSize(scale, d.Size)
	}
	if d.State != scale.State || time.Since(scale.DecidedAt) >= reasonLifetime {
		scale.Need = d.Need
		scale.State = d.State
		scale.Reason = d.Reason
		scale.DecidedAt = time.Now().UTC()
	}
	return scale
}

// announceScale tells the log and the history of a new size, and of a metric that has lost or regained its value.
func (r *resourceState) announceScale(ctx context.Context, before, after published.Scale) {
	event := rolling.Event{Time: time.Now(), Type: rolling.Warning}
	log := r.log.Info
	switch {
	case after.Size != before.Size:
		event = published.ScaledEvent(before.Size, after.Size, after.Reason)
	case after.State == scaling.Blind && before.State != scaling.Blind:
		event.Message = after.Reason
		log = r.log.Warn
	case after.State != scaling.Blind && before.State == scaling.Blind:
		event.Message = "every metric has a value again: " + after.Reason
	default:
		return
	}
	log(event.Message, "event", event.Type, "size", after.Size, "need", after.Need)
	err := published.AddToHistory(ctx, r.lease, r.id, store.Self(published.RoleController), event)
	if err != nil && ctx.Err() == nil {
		r.log.Warn("this decision is missing from the history", "error", err)
	}
}

// wantedSize is the size of the latest decision.
func (r *resourceState) wantedSize(context.Context) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.scaled.Size, nil
}
