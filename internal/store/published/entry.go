// Package published is what applies and controllers share in a store: an entry for
// each resource that heals itself, its lease, its members as last seen, and its
// history. Entries change only under the resource's lease.
package published

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

// Kind is the type of a resource.
type Kind string

// The resources that can heal themselves.
const (
	Group Kind = "group"
	Unit  Kind = "unit"
)

// Phase is how far the last apply got.
type Phase string

const (
	// Settled means that the apply did all that it planned.
	Settled Phase = "settled"
	// Unfinished means that the apply is running, or was killed, failed or deferred.
	// What differs from the entry may then be that apply's work, and is left alone.
	Unfinished Phase = "unfinished"
	// Destroying is a tombstone: nothing is repaired any more.
	Destroying Phase = "destroying"
)

// Entry is all that a controller needs to keep a resource whole. Its JSON form is stored.
type Entry struct {
	Kind  Kind   `json:"kind"`
	Name  string `json:"name"`
	Phase Phase  `json:"phase"`
	// Serial is new with each write of an apply. The serial lets a state tell its own entry
	// from the entry of a killed run, or of a store that was restored.
	Serial string `json:"serial"`
	// Cloud is the name of the cloud's block, such as "incus". It is empty in an entry that format 2 can express:
	// that of a group on OpenStack, or of a unit with hosts or OpenStack tags.
	Cloud string `json:"cloud,omitempty"`
	// Project and Region say where in the cloud the resource is. They are empty for a resource that uses no cloud.
	// Anywhere else the members would seem lost, and other servers could match the resource's tags.
	Project string `json:"project,omitempty"`
	Region  string `json:"region,omitempty"`
	// Slots holds the revision that was last proven in each slot. Rebuilding
	// from that revision neither advances nor undoes a rollout.
	// A slot that a scale-in gives up has "", until its fleet lock is known to be free.
	Slots map[string]string `json:"slots,omitempty"`
	// Refilling is when a controller began a repair that could leave no member. It is zero once a repair has succeeded.
	Refilling time.Time `json:"refilling,omitzero"`
	Rules     Rules     `json:"rules,omitzero"`
	// Scaling is set for a group whose size is the controller's choice.
	Scaling *Scaling `json:"scaling,omitempty"`
	// Spec is the part that only the resource's own package reads.
	Spec json.RawMessage `json:"spec,omitempty"`
	// Sealed holds the write-only values of each revision that has any, and a lock's credentials.
	Sealed map[string]store.Sealed `json:"sealed,omitempty"`
}

// Entries holds each entry by the resource's id. An entry has commands that a controller
// runs, so with a key only a sealed entry is read. Format 1 had no sealed records.
var Entries = store.Table[Entry]{
	Dir: "resources", Format: 4, Sealing: store.RefuseUnsealed, Remedy: "restore it, or delete it and apply the resource again",
	// A controller that knows only format 2 would look for the members on OpenStack, so it must refuse an entry that names a cloud.
	// A controller that knows only format 3 would rebuild what a scale-in has removed, and would let members grow old.
	FormatOf: func(e *Entry) int {
		switch {
		case e.Scaling != nil || e.Rules.MaxAge > 0:
			return 4
		case e.Cloud != "":
			return 3
		default:
			return 2
		}
	},
	Check: func(_ string, e *Entry) error {
		switch {
		case e.Kind != Group && e.Kind != Unit:
			return fmt.Errorf("it has the kind %q", e.Kind)
		case e.Phase == Destroying:
			return nil
		case e.Phase != Settled && e.Phase != Unfinished:
			return fmt.Errorf("it has the phase %q", e.Phase)
		case len(e.Spec) == 0:
			return errors.New("it has no spec")
		case e.Scaling != nil:
			return errors.Join(e.Scaling.Validate(), e.Rules.check())
		}
		return e.Rules.check()
	},
}
