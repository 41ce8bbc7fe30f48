package rolling

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Runner carries out the planner's actions concurrently, and plans again on every event.
type Runner struct {
	Driver Driver
	Want   Desired
	Scope  Scope
	Policy Policy
	// Events receives progress, from several goroutines. It may be nil.
	Events func(Event)
	// LastSeen receives the members with their health as the run ends. It may be nil.
	LastSeen func([]Member)
}

// Failure is the error of a run that did not reach its goal.
type Failure struct {
	// Outcomes are the failed actions, oldest first.
	Outcomes []Outcome
	// Interrupted is why the run ended before it could finish or undo, if it did.
	Interrupted error
	// Suspects are the ids of members that are marked ready, and that the run
	// touched and left unhealthy.
	Suspects []string
}

func (f *Failure) Error() string {
	var lines []string
	for _, o := range f.Outcomes {
		lines = append(lines, o.Describe())
	}
	if f.Interrupted != nil {
		lines = append(lines, f.Interrupted.Error())
	}
	return strings.Join(lines, "\n")
}

// Unwrap gives the causes.
func (f *Failure) Unwrap() []error {
	var causes []error
	for _, o := range f.Outcomes {
		causes = append(causes, o.Err)
	}
	if f.Interrupted != nil {
		causes = append(causes, f.Interrupted)
	}
	return causes
}

// Describe says which member failed, and how.
func (o Outcome) Describe() string {
	if o.Verb == "" {
		return o.Err.Error()
	}
	if o.Member.ID == o.Member.Slot {
		// A fixed machine's slot is only another name for it.
		return fmt.Sprintf("%s: %v", o.Member.Name, o.Err)
	}
	return fmt.Sprintf("%s (slot %s): %v", o.Member.Name, o.Member.Slot, o.Err)
}

// run is the state of one call to Run. Only its own goroutine touches it.
type run struct {
	*Runner
	monitor  *monitor
	finished chan Outcome
	started  time.Time

	members  []Member
	inFlight []Action
	leashes  map[string]*leash // of the actions in flight, by member id
	outcomes []Outcome

	blindSince   time.Time // since when Observe has been failing
	blockedSince time.Time
	pausedUntil  time.Time
	stopping     bool
	thinking     time.Duration // how long the last turn took to decide
}

// Run works until the scope's goals are met, or a failure has been undone. Its
// error is a [*Failure]. When ctx ends it starts nothing more, and leaves what
// is half done for the next run.
func (r *Runner) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	run := &run{Runner: r, monitor: newMonitor(r), finished: make(chan Outcome), leashes: map[string]*leash{}, started: time.Now()}
	interrupted := run.loop(ctx)
	cancel()
	for range run.inFlight {
		<-run.finished
	}
	run.monitor.probers.Wait()
	if r.LastSeen != nil {
		r.LastSeen(run.members)
	}

	past := readHistory(run.outcomes, r.Policy.MaxFailures)
	if interrupted == nil && !past.stopped() {
		return nil
	}
	failure := &Failure{Outcomes: filter(run.outcomes, Outcome.failed), Interrupted: interrupted}
	for _, m := range run.members {
		if last := past.last[m.ID]; m.State == Ready && m.Health != Up && (last.provesHealth() || past.vouchesFor(m.ID) || past.rejected[m.ID]) {
			failure.Suspects = append(failure.Suspects, m.ID)
		}
	}
	return failure
}

func (r *run) loop(ctx context.Context) error {
	for {
		wait, done, err := r.turn(ctx)
		if done || err != nil {
			return err
		}
		if err := r.awaitNews(ctx, wait); err != nil {
			return err
		}
	}
}

// awaitNews returns once there is a reason for another turn, or after wait.
func (r *run) awaitNews(ctx context.Context, wait time.Duration) error {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	// A turn's cost grows with the members, and so does the number of events. A
	// rest in proportion lets a large fleet's events share turns.
	if err := Sleep(ctx, min(wait, 10*r.thinking)); err != nil {
		return err
	}
	select {
	case outcome := <-r.finished:
		r.collect(ctx, outcome)
	case <-r.monitor.changed:
	case <-timer.C:
	case <-ctx.Done():
	}
	// Whatever ended the wait, no member may be begun past a failure that came during the rest.
	select {
	case outcome := <-r.finished:
		r.collect(ctx, outcome)
	default:
	}
	return context.Cause(ctx)
}

// collect records an outcome, and all others that are waiting, so that they share a turn.
func (r *run) collect(ctx context.Context, outcome Outcome) {
	for {
		r.inFlight = slices.DeleteFunc(r.inFlight, func(a Action) bool { return a.Member.ID == outcome.Member.ID })
		delete(r.leashes, outcome.Member.ID)
		if ctx.Err() == nil {
			r.outcomes = append(r.outcomes, outcome)
			if outcome.Err == nil && !outcome.CalledOff && outcome.provesHealth() {
				r.monitor.forget(outcome.Member.ID)
				r.monitor.watch(ctx, outcome.Member, true)
			}
		}
		select {
		case outcome = <-r.finished:
		default:
			return
		}
	}
}

// turn observes, plans and starts actions. It returns how long to wait at most.
func (r *run) turn(ctx context.Context) (wait time.Duration, done bool, err error) {
	wait = min(r.Policy.Interval, time.Second)
	if known, err := r.observe(ctx); !known {
		if !r.blindSince.IsZero() {
			// The budget may have gone, so no wait for a lock may end in a disruption.
			for _, l := range r.leashes {
				l.pull(outOfSight)
			}
		}
		return wait, false, err
	}
	began := time.Now()
	r.judgeProven(ctx)
	decision := Plan(Input{
		Want: r.Want, Scope: r.Scope, Policy: r.Policy,
		Members: r.members, InFlight: r.inFlight, Outcomes: r.outcomes, Now: time.Now(),
	})
	r.announceStop()
	r.thinking = time.Since(began)
	for id, l := range r.leashes {
		l.pull(decision.CallOffs[id])
	}
	for _, a := range decision.Actions {
		r.start(ctx, a)
	}
	if until := decision.PauseUntil; !until.IsZero() {
		wait = min(wait, time.Until(until))
		if !until.Equal(r.pausedUntil) {
			r.pausedUntil = until
			r.emit(Event{Type: Paused, Message: fmt.Sprintf("pausing for %s", time.Until(until).Round(time.Second))})
		}
	}
	r.noteBlockers(decision.Blockers)
	done = len(r.inFlight) == 0 && decision.PauseUntil.IsZero() && len(decision.Blockers) == 0
	if done && !decision.ClosedUntil.IsZero() {
		return 0, false, r.awaitWindow(ctx, decision.ClosedUntil)
	}
	return wait, done, nil
}

// observe reports whether every member and its health is known. Nothing is decided blind.
func (r *run) observe(ctx context.Context) (known bool, err error) {
	members, err := r.Driver.Observe(ctx)
	if err != nil {
		if r.blindSince.IsZero() && ctx.Err() == nil {
			r.blindSince = time.Now()
			r.emit(Event{Type: Warning, Message: "cannot see the members: " + err.Error()})
		}
		if ctx.Err() == nil && time.Since(r.blindSince) >= r.Policy.Timeout {
			return false, fmt.Errorf("could not see the members for %s: %w", r.Policy.Timeout, err)
		}
		return false, nil
	}
	r.blindSince = time.Time{}
	busy := r.busy()
	for i, m := range members {
		if m.ReadyAt.After(time.Now()) {
			// Another machine's clock must not stretch a pause.
			members[i].ReadyAt = r.started
		}
		// Destroying needs no health (P8).
		if m.State == Ready && !busy[m.ID] && len(r.Want.Slots) > 0 {
			r.monitor.watch(ctx, m, false)
		}
	}
	r.members = members
	return r.monitor.annotate(members), nil
}

func (r *run) busy() map[string]bool {
	busy := make(map[string]bool, len(r.inFlight))
	for _, a := range r.inFlight {
		busy[a.Member.ID] = true
	}
	return busy
}

// judgeProven turns the success of an action into a failure when its member
// has since broken, gone, or failed its check for a whole timeout.
func (r *run) judgeProven(ctx context.Context) {
	past, busy := readHistory(r.outcomes, r.Policy.MaxFailures), r.busy()
	present := make(map[string]Member, len(r.members))
	for _, m := range r.members {
		present[m.ID] = m
	}
	judged := map[string]bool{}
	for i := range len(r.outcomes) {
		id := r.outcomes[i].Member.ID
		if !past.vouchesFor(id) || busy[id] || judged[id] {
			continue
		}
		judged[id] = true
		var err error
		switch m, ok := present[id]; {
		case !ok || m.State == Remains || m.State == Deleting:
			err = errors.New("it was deleted after it was proven")
		case m.State != Ready:
			err = fmt.Errorf("it broke after it was proven: %s", m.describe())
		case r.monitor.failingFor(id) >= r.Policy.Timeout:
			err = fmt.Errorf("it was proven, then failed its check for %s; last seen: %s", r.Policy.Timeout, m.Detail)
		default:
			continue
		}
		a := past.proof[id]
		a.Inherited = false
		r.outcomes = append(r.outcomes, r.failure(ctx, a, err))
	}
}

func (r *run) announceStop() {
	if r.stopping || !slices.ContainsFunc(r.outcomes, Outcome.failed) {
		return
	}
	past := readHistory(r.outcomes, r.Policy.MaxFailures)
	if !past.stopped() {
		return
	}
	r.stopping = true
	message := "halting: undoing the failed member"
	if r.Want.Irreversible || past.cause.Verb == "" && !r.Policy.Rollback {
		message = "halting: no further member is begun"
	} else if r.Policy.Rollback && r.Want.LastGood != "" {
		message = "rolling back to " + r.Want.LastGood
	} else if r.Policy.Rollback && r.Want.InPlace != nil {
		message = "rolling back to what each member ran before"
	}
	r.emit(Event{Type: Stopping, Message: message})
}

func (r *run) start(ctx context.Context, a Action) {
	if a.Verb == Create {
		a.Member.ID = NewID(4)
	}
	if a.Member.Name == "" {
		a.Member.Name = r.Driver.Name(a.Member)
	}
	if a.Verb.takesDown() || a.Verb == Update {
		r.monitor.forget(a.Member.ID)
	}
	l := &leash{}
	r.inFlight, r.leashes[a.Member.ID] = append(r.inFlight, a), l
	r.emit(a.event(ActionStarted, string(a.Verb)+": "+a.Reason))
	go func() { r.finished <- r.perform(ctx, a, l) }()
}

// noteBlockers fails the run once it has been blocked for a whole timeout (P1).
func (r *run) noteBlockers(blockers []string) {
	const mostNamed = 10
	if len(blockers) > mostNamed {
		blockers = append(blockers[:mostNamed:mostNamed], fmt.Sprintf("%d more", len(blockers)-mostNamed))
	}
	names := strings.Join(blockers, ", ")
	switch {
	case len(blockers) == 0:
		r.blockedSince = time.Time{}
	case r.blockedSince.IsZero():
		r.blockedSince = time.Now()
		r.emit(Event{Type: Blocked, Message: "waiting for " + names})
	case time.Since(r.blockedSince) >= r.Policy.Timeout:
		r.blockedSince = time.Time{}
		r.outcomes = append(r.outcomes, Outcome{
			Action: Action{Undo: r.stopping},
			At:     time.Now(),
			Err:    fmt.Errorf("%w for %s by %s", ErrBlocked, r.Policy.Timeout, names),
		})
	}
}

// ErrBlocked means that members which do not serve used up the budget.
var ErrBlocked = errors.New("the rollout was blocked")

func (r *Runner) emit(event Event) {
	if r.Events != nil {
		event.Time = time.Now()
		r.Events(event)
	}
}

// NewID returns the given number of random bytes, in hexadecimal.
func NewID(bytes int) string {
	id := make([]byte, bytes)
	_, _ = rand.Read(id) // it never returns an error
	return hex.EncodeToString(id)
}

const ownerBytes = 10

// NewOwner makes the id of a resource.
func NewOwner() string { return NewID(ownerBytes) }

// IsID reports whether the text has the form of a resource's id.
func IsID(text string) bool {
	id, err := hex.DecodeString(text)
	return err == nil && len(id) == ownerBytes && text == strings.ToLower(text)
}
