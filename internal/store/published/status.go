package published

import (
	"cmp"
	"context"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

// Status is a resource as an apply or a controller last saw it. It is for
// people, and no controller decides anything by it. Its JSON form is stored.
type Status struct {
	// Since is when the resource was first seen in this status. A status is written only when it changes.
	Since   time.Time `json:"since"`
	Members []Member  `json:"members"`
	// Note says what the controller is doing, or why it does nothing.
	Note string `json:"note,omitempty"`
}

// Member is one row of a status.
type Member struct {
	Slot string `json:"slot"`
	// ID tells the members of a stable slot apart, which all have one name.
	ID       string `json:"member_id,omitempty"`
	Name     string `json:"name,omitempty"`
	Address  string `json:"address,omitempty"`
	Revision string `json:"revision,omitempty"`
	// State is the engine's, or "missing".
	State rolling.State `json:"state"`
	// Claim is what the platform says of the member, if that is anything but running.
	Claim  rolling.Claim  `json:"claim,omitempty"`
	Health rolling.Health `json:"health,omitempty"`
	Detail string         `json:"detail,omitempty"`
}

// Condition is the member's state. For a ready member that the platform calls stopped or faulty, it is that claim.
func (m Member) Condition() rolling.State {
	if m.State == rolling.Ready && m.Claim != rolling.Running {
		return rolling.State(m.Claim)
	}
	return m.State
}

// Missing is the state of a slot that has no member.
const Missing rolling.State = "missing"

// Statuses holds each status by the resource's id.
var Statuses = store.Table[Status]{
	Dir: "status", Format: 2, Sealing: store.AcceptUnsealed, Remedy: "delete it, and the controller writes it again",
}

// Same reports whether two statuses are equal but for Since. Other may be nil.
func (s Status) Same(other *Status) bool {
	return other != nil && s.Note == other.Note && slices.Equal(s.Members, other.Members)
}

// Report stores a status, unless the store has the same status.
func Report(ctx context.Context, w store.Writer, id string, status Status) error {
	return Statuses.Update(ctx, w, id, func(before *Status) (*Status, error) {
		if status.Same(before) {
			return before, nil
		}
		status.Since = time.Now().UTC().Truncate(time.Second)
		return &status, nil
	})
}

// Rows lists the members, and the slots that have none.
func (f Finding) Rows() []Member {
	const longestDetail = 200
	rows := []Member{}
	filled := map[string]bool{}
	for _, m := range f.Members {
		if m.State != rolling.Remains {
			filled[m.Slot] = true
			rows = append(rows, Member{
				Slot: m.Slot, ID: m.ID, Name: m.Name, Address: f.Addresses[m.ID], Revision: m.Revision,
				State: m.State, Claim: m.Claim, Health: m.Health, Detail: shorten(m.Detail, longestDetail),
			})
		}
	}
	for _, slot := range f.Want.Slots {
		if !filled[slot] {
			filled[slot] = true
			rows = append(rows, Member{Slot: slot, State: Missing})
		}
	}
	for slot, why := range f.Spared {
		if !filled[slot] {
			rows = append(rows, Member{Slot: slot, Address: f.Addresses[slot], State: Missing, Detail: shorten(why, longestDetail)})
		}
	}
	slices.SortFunc(rows, func(a, b Member) int {
		return cmp.Or(cmp.Compare(len(a.Slot), len(b.Slot)), cmp.Compare(a.Slot, b.Slot), cmp.Compare(a.Name, b.Name))
	})
	return rows
}

// Event is one line of a resource's history. Its JSON form is stored.
type Event struct {
	By string `json:"by"`
	rolling.Event
}

// Histories holds each resource's latest events, oldest first, by its id.
var Histories = store.Table[[]Event]{
	Dir: "history", Format: 2, Sealing: store.AcceptUnsealed, Remedy: "delete it to start a new history",
}

const longestHistory = 200

func shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most]) + "..."
	}
	return text
}
