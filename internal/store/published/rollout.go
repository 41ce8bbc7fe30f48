package published

import (
	"context"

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
