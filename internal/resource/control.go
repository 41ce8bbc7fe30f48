package resource

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// control is a running apply as operators see it. It implements [published.Steerable].
type control struct {
	steering        *rolling.Steering
	setClockStopped func(bool)
	events          func(rolling.Event)
	destroying      bool

	mu sync.Mutex
	// stage is Preparing before the first run of the engine, Rolling during a run or a wait between runs, and Finishing after either.
	stage published.Stage
	// stopping is set once the rollout has failed.
	stopping bool
	// ended is set once no further run can follow.
	ended               bool
	hasWayBack          bool
	pausedBy, abortedBy string
	summary             string
	status              rolling.Status
	steps               []published.MemberStep
	// abort is the error of the abort that was accepted.
	abort error
	// interrupt ends the apply's preparation, and is nil after that.
	interrupt context.CancelCauseFunc
}

func (c *control) locked(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *control) setStatus(status rolling.Status) { c.locked(func() { c.status = status }) }

func (c *control) beginRun(want rolling.Desired) {
	c.locked(func() {
		c.stage = published.Rolling
		c.hasWayBack = want.HasWayBack()
	})
}

// endRun reports whether an abort was accepted too late for the run to see.
func (c *control) endRun() (unheeded bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stage = published.Finishing
	return c.abortedBy != "" && !c.stopping
}

// skipRollout finishes an apply that has not run the engine, unless that apply is paused.
func (c *control) skipRollout() (paused bool, abort error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stage != published.Preparing {
		return false, nil
	}
	if c.pausedBy != "" {
		return true, nil
	}
	c.stage = published.Finishing
	return false, c.abort
}

func (c *control) end() {
	c.locked(func() {
		c.ended = true
		c.setPausedBy("")
	})
}

// setPausedBy pauses the rollout, or with "" resumes it. The caller holds the lock.
func (c *control) setPausedBy(operator string) {
	c.pausedBy = operator
	c.setClockStopped(operator != "")
	if operator == "" {
		c.steering.Hold("")
	} else {
		c.steering.Hold("paused by " + operator)
	}
}

func (c *control) note(event rolling.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ofAction := func(s published.MemberStep) bool { return s.Member == event.Member && s.Action == event.Action }
	switch event.Type {
	case rolling.RunStarted:
		c.summary = event.Message
	case rolling.Stopping:
		c.stopping = true
		c.setPausedBy("")
	case rolling.ActionStarted:
		c.steps = append(c.steps, published.MemberStep{Slot: event.Slot, Member: event.Member, Action: event.Action})
	case rolling.StepStarted:
		if i := slices.IndexFunc(c.steps, ofAction); i >= 0 {
			c.steps[i].Step = event.Message
		}
	case rolling.ActionFinished, rolling.ActionFailed, rolling.ActionCalledOff:
		c.steps = slices.DeleteFunc(c.steps, ofAction)
	default:
	}
}

func (c *control) Progress() published.Progress {
	const mostSteps = 20
	c.mu.Lock()
	defer c.mu.Unlock()
	p := published.Progress{
		Stage: c.stage, Summary: c.summary, PausedBy: c.pausedBy, AbortedBy: c.abortedBy,
		Count: progress.Count(c.status), Done: c.status.Done, Total: c.status.Total, Waiting: c.status.Waiting,
		InFlight: len(c.steps), Steps: slices.Clone(c.steps[:min(len(c.steps), mostSteps)]),
	}
	switch {
	case c.stopping || c.abortedBy != "":
		p.Stage = published.Stopping
	case c.pausedBy != "" && len(c.steps) > 0:
		p.Stage = published.Pausing
	case c.pausedBy != "":
		p.Stage = published.Paused
	}
	return p
}

func (c *control) Answer(request published.Request) published.Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch refusal := c.refusal(request.Command); {
	case refusal != "":
		request.Answer = refusal
		request.Refused = true
	case c.stage == published.Finishing:
		// The answer waits until it is known whether a further run follows.
	default:
		operator := request.By.Person()
		message := fmt.Sprintf("%s has run rollingctl %s", operator, request.Command)
		c.events(rolling.Event{Time: time.Now(), Type: published.Requested, Message: message})
		request.Answer = c.carryOut(request.Command, operator)
	}
	return request
}

// refusal is "" for a command that can be carried out. The caller holds the lock.
func (c *control) refusal(command published.Command) string {
	known := []published.Command{published.Pause, published.Resume, published.Abort, published.RollBack}
	switch {
	case !slices.Contains(known, command):
		return "its provider does not know this command; upgrade the provider"
	case c.destroying:
		return "it is a destroy, which only an interrupt of Terraform stops"
	case c.abortedBy != "":
		return c.abortedBy + " has aborted it already, and an undo always runs to its end"
	case c.stopping:
		return "its rollout has failed already, and an undo always runs to its end"
	case c.ended:
		return "its rollout is over"
	default:
		return ""
	}
}

// carryOut returns what the operator is told. The caller holds the lock.
func (c *control) carryOut(command published.Command, operator string) string {
	switch {
	case command == published.Pause && c.pausedBy != "":
		return "It was paused already, by " + c.pausedBy + "."
	case command == published.Pause:
		c.setPausedBy(operator)
		return "It is paused. Members in flight finish, and no other starts."
	case command == published.Resume && c.pausedBy == "":
		return "It was not paused."
	case command == published.Resume:
		c.setPausedBy("")
		return "It goes on."
	default:
		return c.carryOutAbort(command, operator)
	}
}

// carryOutAbort is [control.carryOut] for an abort, with or without a rollback.
func (c *control) carryOutAbort(command published.Command, operator string) string {
	stop := rolling.Stop{Err: rolling.Classify(fmt.Errorf("aborted by %s", operator), ErrAborted), Then: rolling.Halt}
	answer := "It halts and fails. The finished members stay as they are."
	if command == published.RollBack {
		stop.Then = rolling.RollBack
		answer = "It rolls back and fails."
	}
	switch {
	case c.interrupt != nil && command == published.Abort:
		// A rollback may have members of an earlier apply to return, and so needs the preparation.
		c.interrupt(stop.Err)
		answer = "It has not begun its rollout, and fails."
	case c.stage == published.Preparing:
		answer = "It has not begun its rollout, and fails once it gets there."
	case command == published.RollBack && !c.hasWayBack:
		answer = "It halts and fails. Its members have no way back, so the finished members stay as they are."
	}
	c.abortedBy = operator
	c.abort = stop.Err
	// A hold stays, so that no member begins before the run has seen the stop.
	c.steering.Stop(stop)
	c.setClockStopped(false)
	c.pausedBy = ""
	return answer
}
