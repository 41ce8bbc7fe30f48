package rolling

import "time"

// State is whether a member exists, and what our own marks say of it.
type State string

const (
	// Absent is the state of a fixed machine that has nothing of ours yet.
	Absent State = ""
	// Unproven members run but carry no ready mark: they are starting, or
	// their removal was interrupted. They never count as serving.
	Unproven State = "unproven"
	// Ready members were proven healthy, and nothing has disrupted them since.
	Ready State = "ready"
	// Broken members are known not to serve: we marked them as failed, or we
	// never marked them ready and the platform reports a fault. The planner also
	// calls a ready member broken once it is [Faulty] and keeps failing its probe.
	Broken State = "broken"
	// Deleting members are on their way out, and still count against the ceiling.
	Deleting State = "deleting"
	// Remains are the leftovers of a member that is gone. They take no room.
	Remains State = "remains"
)

// Claim is what the platform says of a member. The platform can be wrong, so a
// claim alone never shows that a member has stopped serving (P9).
type Claim string

const (
	// Running is the claim that nothing is wrong.
	Running Claim = ""
	// Faulty members have an error that lasts until someone acts. They are due for replacement.
	Faulty Claim = "faulty"
	// Stopped members are powered off. They are started, and replaced only if that fails.
	Stopped Claim = "stopped"
	// Suspended members were taken out of service by someone's decision, such as a
	// pause or a rescue. They count as down, and only a roll or a trigger replaces them.
	Suspended Claim = "suspended"
)

// Health is what probes say of a member.
type Health string

// The zero value is Unknown: such a member is neither capacity nor free to remove.
const (
	Unknown Health = ""
	Up      Health = "up"
	Down    Health = "down"
)

// Drift says how far a member's in-place settings are from the wanted settings.
type Drift int

const (
	// InSync needs nothing.
	InSync Drift = iota
	// Cosmetic drift can be corrected with no effect on traffic.
	Cosmetic
	// Risky drift could cut traffic off when corrected, so it is rolled and proven.
	Risky
)

// Unmanaged is the revision of what ran on a fixed machine before we managed it.
const Unmanaged = "unmanaged"

// Member is one occupant of a slot. A slot holds two during a surge.
type Member struct {
	ID       string
	Name     string
	Slot     string
	Revision string
	State    State
	ReadyAt  time.Time
	Claim    Claim
	Health   Health
	// Zone is "" if it is not known.
	Zone string
	// CreatedAt is when the member was built, if that is known. An update in place changes ReadyAt, and not CreatedAt.
	CreatedAt time.Time
	// StatusOnly is set when Health only repeats the claim, as the member has no check.
	StatusOnly bool
	// Impaired members pass their check while another service on their machine is down. They do not count for the floor.
	Impaired bool
	// Unconfirmed is set while Down rests on fewer than three probes in a row.
	Unconfirmed bool
	// Lapsed is set when the member passed its probe earlier in this run, and is not up now.
	Lapsed bool
	// Leaving is set for an Unproven member that was ready until its removal began.
	Leaving bool
	// Detail is the last thing seen of a member that is not up.
	Detail string
	// MustReplace is set when the member is due whatever its revision, as after a trigger or a change by hand.
	MustReplace bool
	// Expired is set with MustReplace when the member's age is the only reason.
	Expired bool
	Drift   Drift
	// MayCutOff is set when correcting Risky drift could end the member's service,
	// as a change of firewall rules could. Joining a further pool cannot.
	MayCutOff bool
}

func (m Member) serving() bool   { return m.State == Ready && m.Health == Up }
func (m Member) takesRoom() bool { return m.State != Remains }

// countsForFloor reports whether the member counts towards the floor.
func (m Member) countsForFloor() bool { return m.serving() && !m.Impaired }

// degraded reports a member that is down or impaired. If the probes are right, its loss costs the floor nothing.
func (m Member) degraded() bool { return m.Health == Down || (m.serving() && m.Impaired) }

// surelyDown reports whether both the platform and the probes say that the member does not serve (P9).
func (m Member) surelyDown() bool {
	return m.Claim != Running && m.Health == Down && !m.StatusOnly && !m.Unconfirmed
}

// permanentlyDown reports a member that is surely down, with a fault that lasts until someone acts.
func (m Member) permanentlyDown() bool { return m.Claim == Faulty && m.surelyDown() }

// effective is the member with the platform's claim taken into account:
// a member that is permanently down is broken, and a suspended member's drift is left alone.
func (m Member) effective() Member {
	if m.State == Ready && m.permanentlyDown() {
		m.State = Broken
	}
	if m.Claim == Suspended {
		m.Drift = InSync
	}
	return m
}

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
