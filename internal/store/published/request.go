package published

import (
	"context"
	"errors"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

// This file carries an operator's command to a running apply, and brings back the answer.

// Command is what an operator asks of a running apply.
type Command string

// The commands. RollBack is an abort that also returns the finished members.
const (
	Pause    Command = "pause"
	Resume   Command = "resume"
	Abort    Command = "abort"
	RollBack Command = "abort --rollback"
)

// Request is one command, and the apply's answer.
type Request struct {
	ID      string       `json:"id"`
	Command Command      `json:"command"`
	By      store.Holder `json:"by"`
	// Answer is a sentence for the operator. It is empty until the apply has accepted or refused the command.
	Answer  string `json:"answer,omitempty"`
	Refused bool   `json:"refused,omitempty"`
}

// The errors of [Ask].
var (
	ErrApplyEnded = errors.New("the apply has ended")
	ErrNoAnswer   = errors.New("the apply has not answered")
)

// Ask gives a command to the apply of a record from [RunningRollouts], and waits for the answer.
// After [ErrNoAnswer] the request stays, for that apply alone.
func Ask(ctx context.Context, s *store.Store, to store.Record[Rollout], command Command, timeout time.Duration) (Request, error) {
	table := Rollouts
	if !to.Sealed {
		// The apply has no key.
		table = Rollouts.With(store.NeverSealed)
	}
	request := Request{ID: rolling.NewID(8), Command: command, By: store.Self(string(command))}
	sent := false
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); {
		var sending bool
		err := table.Update(ctx, s, to.Name, func(r *Rollout) (*Rollout, error) {
			sending = false
			switch {
			case r == nil || r.Run != to.Value.Run:
				return nil, ErrApplyEnded
			case r.Request != nil && r.Request.ID == request.ID:
				request = *r.Request
				if request.Answer != "" {
					r.Request = nil
				}
			case r.Request == nil || r.Request.Answer != "":
				// Another operator's request is not replaced before the apply has seen it.
				sending = true
				r.Request = &request
			}
			return r, nil
		})
		if request.Answer != "" {
			return request, nil
		}
		if err != nil {
			return request, err
		}
		sent = sent || sending
		if err := rolling.Sleep(ctx, 50*time.Millisecond); err != nil {
			return request, err
		}
	}
	if !sent {
		return request, errors.New("an earlier request still waits for the apply's answer, so this request was not made")
	}
	return request, ErrNoAnswer
}
