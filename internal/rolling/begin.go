package rolling

import (
	"math"
	"slices"
	"time"
)

// begin starts on the slots that need a new member: empty ones first, then
// sick ones, then the rest (P8). Of the empty ones, those whose member can be
// updated lead: they need no room, and hold room that the others may wait for.
func (p *pass) begin() {
	var reused, empty, sick, healthy []*slot
	for _, s := range p.slots {
		switch _, reusable := p.reusable(s); {
		case !p.needsMember(s):
		case p.holdsStuck(s) && (p.Policy.Exclusive || p.roomCount >= p.ceiling()):
			// The slot cannot start, so it must not take the canary's place.
		case reusable:
			reused = append(reused, s)
		case p.vacant(s):
			empty = append(empty, s)
		case !slices.ContainsFunc(p.standingIn(s), func(m Member) bool { return !m.sick() }):
			sick = append(sick, s)
		default:
			healthy = append(healthy, s)
		}
	}
	// Room goes to the slot that gave it up. Another's old member may be waiting for the lock that this one holds until it is filled.
	slices.SortStableFunc(empty, func(a, b *slot) int { return min(1, a.roomTaken()) - min(1, b.roomTaken()) })
	gate := p.canaryGate()
	for _, s := range slices.Concat(reused, empty) {
		if gate.admits(s) {
			p.fill(s)
		}
	}
	if p.abandoned {
		return
	}
	waits := func(s *slot) bool { return p.waitsForWindow(s, p.leastUseful(s)) }
	sick, healthy = slices.DeleteFunc(sick, waits), slices.DeleteFunc(healthy, waits)
	if len(sick)+len(healthy) == 0 || !p.batchMayStart() {
		return
	}
	if p.stillShrinking() {
		// An emptied slot would have no room for its next member.
		healthy = nil
	}
	if p.lostSlots() > p.Policy.MaxUnavailable {
		// The old member could not leave once its successor was proven.
		healthy = nil
	}
	surge := p.surgeUse()
	for _, s := range slices.Concat(sick, healthy) {
		if gate.admits(s) {
			p.replace(s, &surge)
		}
	}
}

func (p *pass) create(s *slot, reason string) {
	p.emit(Action{Verb: Create, Member: Member{Slot: s.name, Revision: s.target, State: Unproven}, Reason: reason})
	p.roomCount++
}

func (p *pass) fill(s *slot) {
	if m, ok := p.reusable(s); ok {
		p.update(s, m, p.whyReuse(s, m))
	} else if p.roomCount < p.ceiling() && (!p.Policy.Exclusive || len(s.members) == 0) {
		p.create(s, "its slot is empty")
	}
}

// surge is how the places above the size are used.
type surge struct {
	free      int // places that no slot has a claim on
	replacing int // places held by replacements under way
}

func (p *pass) surgeUse() surge {
	use := surge{free: p.ceiling() - p.roomCount}
	filling := map[string]bool{}
	for _, a := range p.Actions {
		filling[a.Member.Slot] = filling[a.Member.Slot] || a.Verb == Create
	}
	for _, s := range p.slots {
		switch taken := s.roomTaken(); {
		case taken == 0 && !filling[s.name]:
			use.free--
		case taken > 1 && (p.comingUp(s) || s.keeper != nil && p.vouchesFor(s.keeper.ID)):
			use.replacing++
		}
	}
	return use
}

// replace adds the slot's new member beside the old where there is room, and
// otherwise removes the old one first where the budget allows.
func (p *pass) replace(s *slot, use *surge) {
	m := p.leastUseful(s)
	reason := p.whyReplace(s, m)
	if method := p.Want.Method(m, s.target); method != Replace && len(p.standingIn(s)) == 1 {
		budget := p.Policy.MaxUnavailable
		if method == Seamless {
			budget = max(1, budget)
		}
		if p.busy[m.ID] == "" && p.mayEmpty(m, budget) {
			p.update(s, m, reason)
		}
		return
	}
	if use.free > 0 && !p.Policy.Exclusive {
		p.create(s, "replaces "+m.Name+": "+reason)
		use.free--
		use.replacing++
		return
	}
	// Room that clean-up is about to free is worth waiting for.
	surgeIsSpent := p.Policy.MaxUnavailable > 0 && use.replacing >= p.Policy.MaxSurge
	if !surgeIsSpent && !p.idle() {
		return
	}
	if p.mayEmpty(m, p.Policy.MaxUnavailable) {
		p.takeDown(s, m, reason)
	}
}

// mayEmpty reports whether a slot's only member may stop standing (P1, P9).
func (p *pass) mayEmpty(m Member, budget int) bool {
	if m.sick() {
		return m.surelyDown() || p.vacantCount < p.probeAllowance()
	}
	return p.vacantCount < budget && p.canSpare(m, p.size-budget)
}

// leastUseful picks the standing member to lose first: one that fails its
// probe, or else one that is not of the last good revision.
func (p *pass) leastUseful(s *slot) Member {
	standing := p.standingIn(s)
	i := slices.IndexFunc(standing, func(m Member) bool { return m.Health == Down })
	if i < 0 {
		i = slices.IndexFunc(standing, func(m Member) bool { return m.Revision != p.Want.LastGood })
	}
	return standing[max(0, i)]
}

func (p *pass) whyReplace(s *slot, m Member) string {
	switch {
	case p.rejected[m.ID]:
		return "it failed"
	case s.target == Previous:
		return "it goes back to what it ran"
	case m.Revision != s.target:
		return "it runs " + m.Revision + ", not " + s.target
	case m.Expired:
		return "its replacement was asked for, or it was changed by hand"
	case m.Claim == Faulty:
		return "the platform reports a fault"
	case p.starts[m.ID] != nil:
		return "it did not start"
	default:
		return "it fails its check"
	}
}

func (p *pass) whyReuse(s *slot, m Member) string {
	switch {
	case m.State == "":
		return "it has nothing yet"
	case s.target == Previous:
		return "it goes back to what it ran"
	case p.stopped():
		return "it goes back to " + s.target
	case p.rejected[m.ID]:
		return "it failed, and gets another try"
	default:
		return "it is not serving"
	}
}

// lostSlots counts the slots that are not serving and that this run cannot mend.
func (p *pass) lostSlots() int {
	lost := p.size - len(p.slots)
	for _, s := range p.slots {
		if !p.servingIn(s) && !p.needsMember(s) && !p.comingUp(s) {
			lost++
		}
	}
	return lost
}

// batchMayStart reports whether more serving members may be put at risk.
func (p *pass) batchMayStart() bool {
	if p.stopped() {
		return true
	}
	if p.doubtful() {
		return false
	}
	if !p.Policy.Lockstep {
		return true
	}
	if !p.idle() {
		return false
	}
	times := p.provenAt()
	return len(times) == 0 || !p.pauseAfter(times[len(times)-1])
}

// doubtful reports whether a member that this run proved has stopped serving.
func (p *pass) doubtful() bool {
	return slices.ContainsFunc(p.Members, func(m Member) bool {
		return p.vouchesFor(m.ID) && p.busy[m.ID] == "" && !m.serving()
	})
}

// pauseAfter reports whether the pause that began at start still lasts.
func (p *pass) pauseAfter(start time.Time) bool { return p.pauseUntil(start.Add(p.Policy.Pause)) }

func (p *pass) pauseUntil(until time.Time) bool {
	if !p.Now.Before(until) {
		return false
	}
	p.PauseUntil = until
	return true
}

// provenAt lists, oldest first, when each slot that serves the wanted revision was proven.
func (p *pass) provenAt() []time.Time {
	var times []time.Time
	for _, s := range p.slots {
		if i := slices.IndexFunc(s.members, func(m Member) bool {
			return m.Revision == p.Want.Revision && p.standing(m) && m.serving()
		}); i >= 0 {
			times = append(times, s.members[i].ReadyAt)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

// gate lets slots move to the wanted revision as the canary allows.
type gate struct {
	pass   *pass
	places int
	// provenAt is when the last canary was proven, once all have been.
	provenAt time.Time
}

func (p *pass) canaryGate() *gate {
	g := &gate{pass: p, places: math.MaxInt}
	// With nothing else serving, as in a first create, there is nothing to protect.
	rolling := slices.ContainsFunc(p.Members, func(m Member) bool { return m.State == Ready && m.Revision != p.Want.Revision })
	if p.stopped() || p.Policy.Canary == 0 || !rolling {
		return g
	}
	proven := p.provenAt()
	if len(proven) >= p.Policy.Canary {
		g.provenAt = proven[p.Policy.Canary-1]
		return g
	}
	g.places = p.Policy.Canary - len(proven)
	for _, s := range p.slots {
		if s.target == p.Want.Revision && p.comingUp(s) {
			g.places--
		}
	}
	return g
}

// admits takes a place even if the slot then cannot start, so that a canary
// that waits for room is not overtaken by a second one.
func (g *gate) admits(s *slot) bool {
	if s.target != g.pass.Want.Revision {
		return true
	}
	if !g.provenAt.IsZero() && g.pass.pauseAfter(g.provenAt) {
		return false
	}
	g.places--
	return g.places >= 0
}
