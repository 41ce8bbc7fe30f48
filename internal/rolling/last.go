package rolling

import (
	"slices"
	"time"
)

// This file asks which members go last. Leadership can move during a rollout, so a member begins only on an answer
// that has just come. The planner names the members to ask, and the runner asks them (asker.go) and plans again.
//
// For example, a leads a, b and c. The planner would begin a, so a is asked, and says yes. Then b is asked, says no, and
// is updated, and so is c. Once c has finished, a is asked again, and is updated whatever it says.

// mostQuestions bounds the members that are asked at one time.
const mostQuestions = 32

// LastCommand is a user's command that tells whether a member goes last. Its JSON form is stored.
type LastCommand struct {
	// Run is "" if no member goes last.
	Run      string `json:"run"`
	OnMember bool   `json:"on_member,omitempty"`
}

// Answer is the latest result of [Driver.GoesLast] for a slot.
type Answer struct {
	Last bool
	// Err is set if the command gave no answer.
	Err error
	At  time.Time
	// Fresh is set in the first pass after the answer has come.
	Fresh bool
}

// rank is a healthy slot's place in the order.
type rank int

const (
	// goesEarly is also the rank of a member that has not been asked yet.
	goesEarly rank = iota
	// A member with noAnswer may be the leader, so it does not begin. It delays only the members that go last.
	noAnswer
	goesLast
)

func (p *pass) rank(s *slot) rank {
	switch answer := p.Answers[s.name]; {
	case answer.Err != nil:
		return noAnswer
	case answer.Last:
		return goesLast
	default:
		return goesEarly
	}
}

// answerAllows reports whether a healthy slot may begin. The first pass of [decide] accepts old answers,
// so as to learn which members would begin. The second pass awaits answers, and accepts only fresh answers.
func (p *pass) answerAllows(s *slot) bool {
	if p.rank(s) == goesLast {
		otherWork := slices.ContainsFunc(p.begunWork(), func(a Action) bool { return !p.Answers[a.Member.Slot].Last })
		if otherWork || !slices.Contains(p.saidLast, s) {
			return false
		}
	}
	return !p.awaitsAnswers || p.answersAreFresh(s)
}

// slotsToAsk lists the slots that must answer before a healthy slot may begin.
func (p *pass) slotsToAsk(s *slot) []*slot {
	switch {
	case p.Policy.Last.Run == "" || p.rank(s) == noAnswer:
		// Only an undo begins a member that gives no answer.
		return nil
	case p.rank(s) == goesLast:
		// Some of these members may have led earlier in the run, and lead no longer.
		return p.saidLast
	default:
		return []*slot{s}
	}
}

func (p *pass) answersAreFresh(s *slot) bool {
	return !slices.ContainsFunc(p.slotsToAsk(s), func(asked *slot) bool { return !p.Answers[asked.name].Fresh })
}

// questions lists the members that must answer before the pass's actions may begin.
func (p *pass) questions() []Member {
	begun := filter(p.begunHealthy, func(s *slot) bool { return !p.answersAreFresh(s) })
	if len(begun) > 0 && p.Policy.Lockstep {
		// A batch begins as a whole, so all its answers must be fresh together.
		begun = p.begunHealthy
	}
	asked := map[string]bool{}
	for _, s := range begun {
		for _, other := range p.slotsToAsk(s) {
			asked[other.name] = true
		}
	}
	return filter(p.Members, func(m Member) bool { return asked[m.Slot] && m.State == Ready && !m.degraded() })
}

// blockOnUnanswered names the members that give no answer, and has each asked again once in an interval.
func (p *pass) blockOnUnanswered() {
	for _, s := range p.unanswered {
		m := p.leastUseful(s)
		answer := p.Answers[s.name]
		p.Blockers = append(p.Blockers, m.Name+" (rollout.last gives no answer, so mend or remove that command: "+answer.Err.Error()+")")
		if p.Now.Sub(answer.At) >= p.Policy.Interval {
			p.Questions = append(p.Questions, m)
		}
	}
}
