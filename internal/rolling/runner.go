package rolling

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// Runner carries out the planner's actions concurrently, and plans again on every event.
type Runner struct {
	Driver Driver
	Want   Desired
	Scope  Scope
	Policy Policy
	// Steering may be nil.
	Steering *Steering
	// Events receives progress, from several goroutines. It may be nil.
	Events func(Event)
	// Status receives what an [Observer] gets after each pass of the planner. It may be nil.
	Status func(Status)
	// BeforeFirstAction is called once, when the rollout's first action is about to begin. Its error ends the run. It may be nil.
	BeforeFirstAction func(context.Context, []Member) error
	// LastSeen receives the members with their health as the run ends. It may be nil.
	LastSeen func([]Member)
}

// run is the state of one call to Run. Only its own goroutine changes it, except for waiters.
type run struct {
	*Runner
	monitor  *monitor
	alarms   *alarmWatch
	asker    *asker
	finished chan Outcome
	started  time.Time

	// listed are the members as the driver last gave them, and members the same with their health.
	listed     []Member
	members    []Member
	inFlight   []Action
	cancellers map[string]*canceller // of the actions in flight, by member id
	outcomes   []Outcome

	// waiters counts the callers that the driver has told [ErrRetrying], and has not answered since.
	waiters           atomic.Int64
	outage            outage    // of Observe
	listingFailsSince time.Time // since when Observe has been failing for another reason
	blockedSince      time.Time
	pausedUntil       time.Time
	stopping          bool
	begun             bool          // set once BeforeFirstAction has been called
	planTime          time.Duration // how long the last turn took to decide
	tally             tally
	// answers, hold and awaitsAlarms are as in [Input].
	answers      map[string]Answer
	hold         string
	awaitsAlarms bool
	bake         bake
}

// Run works until the scope's goals are met, or a failure has been undone. Its
// error is a [*Failure]. When ctx ends it starts nothing more, and leaves what
// is half done for the next run.
func (r *Runner) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	run := &run{
		Runner:     r,
		monitor:    newMonitor(r),
		finished:   make(chan Outcome),
		cancellers: map[string]*canceller{},
		started:    time.Now(),
	}
	run.alarms = r.watchAlarms(ctx, run.monitor.changed)
	run.asker = &asker{runner: r, changed: run.monitor.changed, answers: map[string]Answer{}}
	interrupted := run.loop(ctx)
	cancel()
	for range run.inFlight {
		<-run.finished
	}
	run.monitor.probers.Wait()
	run.alarms.wait()
	run.asker.running.Wait()
	if r.LastSeen != nil {
		r.LastSeen(run.members)
	}
	return run.result(interrupted)
}

func (r *run) loop(ctx context.Context) error {
	for {
		wait, done, err := r.turn(ctx)
		if done || err != nil {
			return err
		}
		if err := r.awaitChange(ctx, wait); err != nil {
			return err
		}
	}
}

// awaitChange returns once there is a reason for another turn, or after wait.
func (r *run) awaitChange(ctx context.Context, wait time.Duration) error {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	// A turn's cost grows with the members, and so does the number of events. Sleeping
	// in proportion to that cost lets a large fleet's events share turns.
	if err := Sleep(ctx, min(wait, 10*r.planTime)); err != nil {
		return err
	}
	select {
	case outcome := <-r.finished:
		r.collect(ctx, outcome)
	case <-r.monitor.changed:
	case <-timer.C:
	case <-ctx.Done():
	}
	// Whatever ended the wait, the next turn must know of a failure that came during the sleep.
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
		delete(r.cancellers, outcome.Member.ID)
		if ctx.Err() == nil {
			r.outcomes = append(r.outcomes, outcome)
			proven := outcome.Err == nil && !outcome.Cancelled && outcome.provesHealth()
			if proven {
				// The alarms must have seen this member before the next begins.
				r.alarms.readAgain()
			}
			if proven || outcome.Verb.takesDown() {
				r.monitor.forget(outcome.Member.ID)
			}
			switch {
			case proven && outcome.From.Impaired:
				// The proof says nothing of the machine's other services, so the member counts only after a probe.
				r.monitor.watch(ctx, outcome.Member, staleProof)
			case proven:
				r.monitor.watch(ctx, outcome.Member, r.proofOf(outcome))
			}
		}
		select {
		case outcome = <-r.finished:
		default:
			return
		}
	}
}

// proofOf says whether a success still shows that its member is up. A server's
// last steps can wait minutes for the platform, and the server can die meanwhile.
func (r *run) proofOf(o Outcome) proofAge {
	if !r.Want.Fixed && !o.passedAt.IsZero() && time.Since(o.passedAt) > r.Policy.Interval {
		return staleProof
	}
	return freshProof
}

// turn observes, plans and starts actions. It returns how long to wait at most.
func (r *run) turn(ctx context.Context) (wait time.Duration, done bool, err error) {
	wait = min(r.Policy.Interval, time.Second)
	if err := r.checkLease(ctx); err != nil {
		return 0, false, err
	}
	r.announceStop()
	_, stop := r.Steering.read()
	r.stopFromOutside(Aborted, stop)
	known, err := r.observe(ctx)
	r.answers = r.asker.collect()
	if !known || !r.heedAlarms(ctx) {
		r.bake.suspend()
		return wait, false, err
	}
	began := time.Now()
	r.recheckProven(ctx)
	planned := r.plan()
	decision := planned.Decision
	if len(decision.Actions) > 0 && !planned.stopped() && r.BeforeFirstAction != nil && !r.begun {
		// The call may take long, so the next turn decides anew.
		r.begun = true
		err := r.BeforeFirstAction(ctx, r.members)
		r.alarms.readAgain()
		return 0, false, err
	}
	r.announceStop()
	idle := planned.idle() && len(decision.Blockers) == 0 && !planned.held()
	settled := idle && decision.ClosedUntil.IsZero()
	bakeLeft, done := r.advanceBake(settled, planned.history)
	r.reportStatus(ctx, planned, bakeLeft)
	if bakeLeft > 0 {
		wait = min(wait, bakeLeft)
	}
	r.planTime = time.Since(began)
	r.carryOut(ctx, decision)
	if until := decision.PauseUntil; !until.IsZero() {
		wait = min(wait, time.Until(until))
		if !until.Equal(r.pausedUntil) {
			r.pausedUntil = until
			r.emit(Event{Type: Paused, Message: fmt.Sprintf("pausing for %s", time.Until(until).Round(time.Second))})
		}
	}
	r.noteBlockers(decision.Blockers, decision.BlockedByRelease)
	if idle && !decision.ClosedUntil.IsZero() {
		return 0, false, r.awaitWindow(ctx, decision.ClosedUntil)
	}
	return wait, done, nil
}

// carryOut cancels and starts the decision's actions, and asks its questions.
func (r *run) carryOut(ctx context.Context, decision Decision) {
	for id, c := range r.cancellers {
		c.cancel(decision.Cancellations[id])
	}
	for _, id := range decision.GivenUp {
		r.cancellers[id].giveUp()
	}
	for _, a := range decision.Actions {
		r.start(ctx, a)
	}
	r.asker.ask(ctx, decision.Questions)
}

// awaitWindow sleeps until a window opens, or ends the run, as the policy says.
func (r *run) awaitWindow(ctx context.Context, opens time.Time) error {
	closed := &Closed{Until: opens}
	if r.Policy.WhenClosed != Wait {
		return closed
	}
	r.emit(Event{Type: Paused, Message: "waiting: " + closed.Error()})
	for _, m := range r.members {
		r.monitor.forget(m.ID)
	}
	// Short sleeps by the wall clock end on time even if the machine is suspended meanwhile.
	opens = opens.Round(0)
	longestSleep := time.Minute
	if r.Steering != nil || r.alarms != nil {
		longestSleep = time.Second
	}
	for time.Now().Before(opens) && !r.stopIsWaiting() {
		if err := Sleep(ctx, min(time.Until(opens), longestSleep)); err != nil {
			return fmt.Errorf("%w; %w, and the next opens on %s", err, ErrAwaitingWindow, closed.Opening())
		}
	}
	r.alarms.restartUnreadableTimeouts()
	return nil
}

func (r *run) plan() *pass {
	return decide(Input{
		Want: r.Want, Scope: r.Scope, Policy: r.Policy,
		Members: r.members, InFlight: r.inFlight, Outcomes: r.outcomes, Now: time.Now(),
		Hold: r.hold, AwaitsAlarms: r.awaitsAlarms, Answers: r.answers,
	})
}

// checkLease ends a run that has lost its lease, before the loss can be taken for a failed action and undone.
func (r *run) checkLease(ctx context.Context) error {
	err := CheckLease(ctx)
	if i := slices.IndexFunc(r.outcomes, Outcome.lostLease); i >= 0 {
		err = r.outcomes[i].Err
		r.outcomes = slices.DeleteFunc(r.outcomes, Outcome.lostLease)
	}
	return err
}

func (r *run) busy() map[string]bool {
	busy := make(map[string]bool, len(r.inFlight))
	for _, a := range r.inFlight {
		busy[a.Member.ID] = true
	}
	return busy
}

// recheckProven turns the success of an action into a failure when its member
// has since broken, gone, or kept failing its check. A fixed machine gets a whole timeout to recover.
func (r *run) recheckProven(ctx context.Context) {
	past := readHistory(r.outcomes, r.Policy.MaxFailures)
	busy := r.busy()
	present := make(map[string]Member, len(r.members))
	for _, m := range r.members {
		present[m.ID] = m
	}
	checked := map[string]bool{}
	for i := range len(r.outcomes) {
		id := r.outcomes[i].Member.ID
		if !past.provenByRun(id) || busy[id] || checked[id] {
			continue
		}
		checked[id] = true
		var err error
		switch m, ok := present[id]; {
		case !ok || m.State == Remains || m.State == Deleting:
			err = errors.New("it was deleted after it was proven")
		case m.State != Ready:
			err = fmt.Errorf("it broke after it was proven: %s", m.describe())
		case !r.Want.Fixed && m.Health == Down && !m.Unconfirmed:
			err = fmt.Errorf("it was proven, then failed %d probes in a row; last seen: %s", confirmingProbes, m.Detail)
		case r.monitor.failingFor(id) >= r.Policy.Timeout:
			err = fmt.Errorf("it was proven, then failed its check for %s; last seen: %s", r.Policy.Timeout, m.Detail)
		default:
			continue
		}
		a := past.proof[id]
		a.FromEarlierRun = false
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
	r.emit(Event{Type: Stopping, Message: r.stopMessage(past)})
}

func (r *run) start(ctx context.Context, a Action) {
	if a.Verb == Create {
		a.Member.ID = NewID(4)
	}
	if a.Member.Name == "" {
		a.Member.Name = r.Driver.Name(a.Member)
	}
	// A member that is removed while it is not up stays watched, as it may recover and be needed.
	mayRecover := a.Verb == Remove && a.Member.Health != Up && !r.Want.Fixed
	if (a.Verb.takesDown() || a.Verb == Update) && !mayRecover {
		r.monitor.forget(a.Member.ID)
	}
	r.bake = bake{}
	c := newCanceller()
	r.cancellers[a.Member.ID] = c
	r.inFlight = append(r.inFlight, a)
	r.emit(a.event(ActionStarted, string(a.Verb)+": "+a.Reason))
	go func() { r.finished <- r.perform(ctx, a, c) }()
}

// noteBlockers fails the run once it has been blocked for a whole timeout (P1).
func (r *run) noteBlockers(blockers []string, byRelease bool) {
	names := listBlockers(blockers)
	switch {
	case len(blockers) == 0:
		r.blockedSince = time.Time{}
	case r.blockedSince.IsZero():
		r.blockedSince = time.Now()
		r.emit(Event{Type: Blocked, Message: "waiting for " + names})
	case time.Since(r.blockedSince) >= r.Policy.Timeout:
		r.blockedSince = time.Time{}
		err := fmt.Errorf("%w for %s by %s", ErrBlocked, r.Policy.Timeout, names)
		if !byRelease {
			err = Classify(err, errOtherMembers)
		}
		r.outcomes = append(r.outcomes, Outcome{Action: Action{Undo: r.stopping}, At: time.Now(), Err: err})
	}
}

func (r *Runner) emit(event Event) {
	if r.Events != nil {
		event.Time = time.Now()
		r.Events(event)
	}
}
