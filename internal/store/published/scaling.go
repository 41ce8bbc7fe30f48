package published

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

// Scaling is the part of an entry that lets a controller size a group. Its JSON form is stored.
type Scaling struct {
	// Policy lacks the URL and the headers of a metric that has a login: see [Entry.ScalingPolicy].
	scaling.Policy
	// Revision is what a slot that has had no member is built from. While a rollout is held or unfinished,
	// that is the last good revision.
	Revision string `json:"revision"`
	// SlotRevisions replace Revision in the slots that have values of their own.
	SlotRevisions map[string]string `json:"slot_revisions,omitempty"`
	// MaxSurge and MaxUnavailable replace those of the rules, as a percentage depends on the size.
	MaxSurge       rolling.Amount `json:"max_surge"`
	MaxUnavailable rolling.Amount `json:"max_unavailable"`
}

// RevisionOf is what the slot is built from if it has had no member.
func (s *Scaling) RevisionOf(slot string) string { return cmp.Or(s.SlotRevisions[slot], s.Revision) }

// sealedMetrics is the name of the metrics among an entry's sealed values.
const sealedMetrics = "metrics"

// SetScaling stores the scaling of the group with the given id. Nil stands for a fixed size.
func (e *Entry) SetScaling(s *store.Store, id string, given *Scaling) error {
	e.Scaling = given
	if given == nil || !slices.ContainsFunc(given.Metrics, scaling.Metric.HasLogin) {
		return nil
	}
	e.Scaling = new(*given)
	e.Scaling.Metrics = nil
	for _, m := range given.Metrics {
		if m.HasLogin() {
			m.Source = metric.Source{Query: m.Query}
		}
		e.Scaling.Metrics = append(e.Scaling.Metrics, m)
	}
	return e.Seal(s, id, sealedMetrics, given.Metrics)
}

// ScalingPolicy is the policy of an entry with scaling, including the logins of its metrics.
func (e *Entry) ScalingPolicy(s *store.Store, id string) (scaling.Policy, error) {
	policy := e.Scaling.Policy
	if _, sealed := e.Sealed[sealedMetrics]; !sealed {
		return policy, nil
	}
	policy.Metrics = nil
	if err := e.Unseal(s, id, sealedMetrics, &policy.Metrics); err != nil {
		return policy, fmt.Errorf("the logins of its metrics: %w", err)
	}
	return policy, nil
}

// Policy is the policy of a repair at the given size.
func (e *Entry) Policy(size int) rolling.Policy {
	policy := e.Rules.Policy(size)
	if e.Scaling != nil {
		policy.MaxSurge, policy.MaxUnavailable, _ = rolling.Budget(size, e.Scaling.MaxSurge, e.Scaling.MaxUnavailable)
	}
	return policy
}

// Scale is the size that a group with [Scaling] should have. The leader and `rollingctl scale` write it
// without the group's lease, so that the size can rise during an apply. Its JSON form is stored.
type Scale struct {
	Size int `json:"size"`
	// Since and By say when and by whom the size was set.
	Since time.Time `json:"since"`
	By    string    `json:"by"`
	// Manual is the size that `rollingctl scale` has last set.
	Manual int `json:"manual,omitempty"`

	// The rest is a recent decision, which may have left the size as it was. It is for people.
	Need      int           `json:"need"`
	State     scaling.State `json:"state,omitempty"`
	Reason    string        `json:"reason,omitempty"`
	DecidedAt time.Time     `json:"decided_at,omitzero"`
}

// Scales holds each scale by the group's id. With a key, a scale that is not sealed counts as lost.
var Scales = store.Table[Scale]{
	Dir: "scale", Format: 1, Sealing: store.IgnoreUnsealed, Remedy: "delete it, and the controller starts from the members that exist",
	Check: func(_ string, s *Scale) error {
		if s.Size < 0 || s.Since.IsZero() {
			return errors.New("it has no size")
		}
		return nil
	},
}

// Scaled is the type of the event that a change of a group's size leaves in its history.
const Scaled rolling.EventType = "scaled"

// ScaledEvent describes a change of size.
func ScaledEvent(from, to int, reason string) rolling.Event {
	return rolling.Event{Time: time.Now(), Type: Scaled, Message: fmt.Sprintf("size %d to %d: %s", from, to, reason)}
}
