package published

import (
	"context"
	"errors"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

// Rollout is a running apply of one resource, as operators see and steer it. The apply writes the record, and
// deletes it at its end. A killed apply's record means nothing, as its holder has lost the lease. Its JSON form is stored.
type Rollout struct {
	// Kind is "group", "unit", "release" or "upgrade".
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Run is new for each apply. An apply heeds only a request in a record with its own Run.
	Run string `json:"run"`
	// By holds the resource's lease.
	By store.Holder `json:"by"`
	Progress
	// Events are the latest events of a resource that has no history in the store.
	Events []Event `json:"events,omitempty"`
	// Request is an operator's latest request. The operator's command removes it once it has an answer.
	Request *Request `json:"request,omitempty"`
}

// Progress is how far an apply has come. Users' tools read it, so fields keep their names.
type Progress struct {
	Stage Stage `json:"stage"`
	// Summary is what the apply has set out to do, and Count is such as "3 of 6 replaced, 6 serving".
	Summary string `json:"summary,omitempty"`
	Count   string `json:"count,omitempty"`
	Done    int    `json:"done"`
	Total   int    `json:"total"`
	// Waiting says what keeps the next member from beginning.
	Waiting string `json:"waiting,omitempty"`
	// PausedBy and AbortedBy name an operator and a machine.
	PausedBy  string `json:"paused_by,omitempty"`
	AbortedBy string `json:"aborted_by,omitempty"`
	// InFlight counts the actions in flight, and Steps has the first few of them.
	InFlight int          `json:"in_flight"`
	Steps    []MemberStep `json:"steps,omitempty"`
}

// Stage is what an apply is doing.
type Stage string

// The stages of an apply.
const (
	Preparing Stage = "preparing"
	Rolling   Stage = "rolling"
	// Pausing becomes Paused once the members in flight have finished.
	Pausing Stage = "pausing"
	Paused  Stage = "paused"
	// Stopping is a halt or a rollback.
	Stopping  Stage = "stopping"
	Finishing Stage = "finishing"
)

// MemberStep is where one action in flight has got to.
type MemberStep struct {
	Slot   string       `json:"slot"`
	Member string       `json:"member"`
	Action rolling.Verb `json:"action"`
	Step   string       `json:"step,omitempty"`
}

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

// The types of the events that only the store's users cause.
const (
	// Requested is an operator's command.
	Requested rolling.EventType = "requested"
	// Progressed is a count of the finished members. Only the history has it.
	Progressed rolling.EventType = "progress"
)

// Rollouts holds each running apply, by the resource's id. With a key, an apply heeds only a sealed record.
var Rollouts = store.Table[Rollout]{
	Dir: "rollouts", Format: 1, Sealing: store.IgnoreUnsealed, Remedy: "delete it, and a running apply writes it again",
}

// RunningRollouts lists the records of the applies that still run. A record that cannot be read is listed while an apply has the lease.
func RunningRollouts(ctx context.Context, s *store.Store) ([]store.Record[Rollout], error) {
	running, _, err := listRollouts(ctx, s)
	return running, err
}

// PruneRollouts deletes the records that killed applies have left. A deletion that fails is left for the next call.
func PruneRollouts(ctx context.Context, s *store.Store) {
	_, ended, _ := listRollouts(ctx, s)
	for _, record := range ended {
		_ = Rollouts.Swap(ctx, s, record, nil)
	}
}

func listRollouts(ctx context.Context, s *store.Store) (running, ended []store.Record[Rollout], err error) {
	// An apply needs no key for a resource without self_heal.
	records, err := Rollouts.With(store.AcceptUnsealed).List(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	for _, record := range records {
		holder, err := s.HolderOf(ctx, record.Name)
		if err != nil {
			return nil, nil, err
		}
		applying := holder != nil && holder.Role == RoleApply
		if applying && (record.Value == nil || record.Value.By.String() == holder.String()) {
			running = append(running, record)
		} else {
			ended = append(ended, record)
		}
	}
	return running, ended, nil
}

// The errors of [Ask].
var (
	ErrApplyEnded = errors.New("the apply has ended")
	ErrNoAnswer   = errors.New("the apply has not answered")
)

// Ask gives a command to the apply of a record from [RunningRollouts], and waits for the answer.
// After [ErrNoAnswer] the request stays, for that apply alone.
func Ask(ctx context.Context, s *store.Store, to store.Record[Rollout], command Command, patience time.Duration) (Request, error) {
	table := Rollouts
	if !to.Sealed {
		// The apply has no key.
		table = Rollouts.With(store.NeverSealed)
	}
	request := Request{ID: rolling.NewID(8), Command: command, By: store.Self(string(command))}
	sent := false
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		var sending bool
		err := table.Update(ctx, s, to.Name, func(r *Rollout) (*Rollout, error) {
			sending = false
			switch {
			case r == nil || r.Run != to.Value.Run:
				return nil, ErrApplyEnded
			case r.Request != nil && r.Request.ID == request.ID:
				if request = *r.Request; request.Answer != "" {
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
