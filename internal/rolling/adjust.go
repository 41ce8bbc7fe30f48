package rolling

import "slices"

// adjust corrects drift in the members that stay. A risky correction is rolled
// like a release: the canary first, then as many at a time as the budget is wide.
func (p *pass) adjust() {
	if p.stopped() {
		p.undoAdjustments()
		return
	}
	var risky []Member
	for _, s := range p.slots {
		if s.keeper == nil || !p.standing(*s.keeper) || p.busy[s.keeper.ID] != "" {
			continue
		}
		m := *s.keeper
		if m.Claim == Suspended || (m.Claim == Stopped && !m.serving()) {
			continue
		}
		if last := p.last[m.ID]; last.Verb == Adjust && last.Err != nil {
			m.Drift = max(m.Drift, last.Member.Drift)
		} else if last.Verb == Adjust {
			// If the change did not stick, making it again would never end.
			continue
		}
		switch m.Drift {
		case InSync:
		case Cosmetic:
			p.emit(Action{Verb: Adjust, Member: m, Reason: "its labels differ"})
		case Risky:
			risky = append(risky, m)
		}
	}
	if len(risky) == 0 || p.needsWindow() {
		return
	}
	places := p.adjustPlaces()
	for _, m := range risky {
		a := Action{Verb: Adjust, Member: m, Reason: "its settings differ"}
		if places > 0 && (!m.MayCutOff || p.mayRiskCutOff(m)) {
			p.emit(a)
			p.discount(a)
			places--
		} else if m.MayCutOff {
			p.unadjusted = append(p.unadjusted, m)
		}
	}
}

// mayRiskCutOff reports whether the group could bear it if new settings ended the member's service (P1).
func (p *pass) mayRiskCutOff(m Member) bool {
	atRisk := len(filter(p.InFlight, Action.mayCutOff)) + len(filter(p.Actions, Action.mayCutOff))
	switch {
	case atRisk >= max(1, p.Policy.MaxUnavailable):
		return false
	case p.Policy.MaxUnavailable == 0 && !p.settingsProven():
		return false
	case m.Health == Down:
		// The new settings may be the cure (P8).
		return true
	case p.countsCutOffs():
		return p.canSpare(m, p.floor())
	default:
		return p.canSpare(m, p.floor()-1)
	}
}

// countsCutOffs reports whether a member that could be cut off counts against the floor. With no budget
// and no trial member nothing could make up for it, and a new member has proven the settings instead.
func (p *pass) countsCutOffs() bool { return p.Policy.MaxUnavailable > 0 || p.trialStands }

// discount stops counting a member as serving while the action could cut it off.
func (p *pass) discount(a Action) {
	if !a.mayCutOff() || !p.countsCutOffs() {
		return
	}
	if slices.ContainsFunc(p.Members, func(m Member) bool { return m.ID == a.Member.ID && m.serving() }) {
		p.servingCount--
	}
}

func (p *pass) adjustPlaces() int {
	running := len(filter(p.InFlight, func(a Action) bool { return a.Verb == Adjust && a.provesHealth() }))
	width := p.Policy.MaxSurge + p.Policy.MaxUnavailable
	done, canary := len(p.adjustedAt), p.Policy.Canary
	switch {
	case p.doubtful():
		return 0
	case done < canary:
		return min(width, canary-done) - running
	case p.Policy.Lockstep && (running > 0 || done > 0 && p.pauseAfter(p.adjustedAt[done-1])):
		return 0
	case canary > 0 && p.pauseAfter(p.adjustedAt[canary-1]):
		return 0
	default:
		return width - running
	}
}

// undoAdjustments restores the members whose adjustment failed and, in a
// rollback, all that this run adjusted.
func (p *pass) undoAdjustments() {
	for _, s := range p.slots {
		for _, m := range p.standingIn(s) {
			last := p.last[m.ID]
			if last.Verb == Adjust && !last.Undo && p.busy[m.ID] == "" && (last.Err != nil || p.Policy.Rollback) {
				m.Drift = last.Member.Drift
				p.emit(Action{Verb: Adjust, Member: m, Reason: "back to its earlier settings"})
			}
		}
	}
}
