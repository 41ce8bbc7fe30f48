// Package rolling is the rollout engine. It owns every decision about which
// member goes next, and knows no cloud, SSH or Terraform.
//
// [Survey] says which slots a run may touch, [Plan] says what to do next, and
// [Runner] carries that out through a [Driver]. The first two are pure. Progress
// is derived from the members that exist, so running again is the recovery path.
package rolling

import "time"

// State is what a driver knows of a member without probing it.
type State string

const (
	// Unproven members run but carry no ready mark: they are starting, or
	// their removal was interrupted. They never count as serving.
	Unproven State = "unproven"
	// Ready members were proven healthy, and nothing has disrupted them since.
	Ready State = "ready"
	// Broken members cannot serve, on the platform's own word.
	Broken State = "broken"
	// Deleting members are on their way out, and still count against the ceiling.
	Deleting State = "deleting"
	// Remains are the leftovers of a member that is gone. They take no room.
	Remains State = "remains"
)

// Health is what probes say of a member.
type Health string

// The zero value is Unknown: such a member is neither capacity nor free to remove.
const (
	Unknown Health = ""
	Up      Health = "up"
	Down    Health = "down"
)

// Drift says how far a member's in-place settings are from the wanted ones.
type Drift int

const (
	// InSync needs nothing.
	InSync Drift = iota
	// Cosmetic drift can be corrected with no effect on traffic.
	Cosmetic
	// Risky drift could cut traffic off when corrected, so it is rolled and proven.
	Risky
)

// Member is one occupant of a slot. A slot holds two during a surge.
type Member struct {
	ID       string
	Name     string
	Slot     string
	Revision string
	State    State
	ReadyAt  time.Time
	Health   Health
	// Detail is the last thing seen of a member that is not up.
	Detail string
	// Expired members must be replaced whatever their revision.
	Expired bool
	Drift   Drift
}

func (m Member) serving() bool   { return m.State == Ready && m.Health == Up }
func (m Member) takesRoom() bool { return m.State != Remains }

// describe names a member that is not serving, and says why.
func (m Member) describe() string {
	switch {
	case m.Detail != "":
		return m.Name + " (" + m.Detail + ")"
	case m.State != Ready:
		return m.Name + " (" + string(m.State) + ")"
	default:
		return m.Name + " (not healthy)"
	}
}
