package published

import (
	"context"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

// Replacement is an operator's request that a controller replace one member. It names
// the member, and so does not apply to the slot's next member. Its JSON form is stored.
type Replacement struct {
	Slot     string       `json:"slot"`
	MemberID string       `json:"member_id"`
	By       store.Holder `json:"by"`
}

// Replacements holds each group's open requests, by the group's id. They are written without the group's lease.
// A request costs a server, so with a key only a sealed record is read.
var Replacements = store.Table[[]Replacement]{
	Dir: "replace", Format: 1, Sealing: store.IgnoreUnsealed, Remedy: "delete it, and run `rollingctl replace` again",
}

// ChangeReplacements edits a group's requests, and returns them as stored. The record is deleted with its last request.
func ChangeReplacements(
	ctx context.Context, w store.Writer, id string, change func([]Replacement) []Replacement,
) (requests []Replacement, err error) {
	err = Replacements.Update(ctx, w, id, func(stored *[]Replacement) (*[]Replacement, error) {
		requests = nil
		if stored != nil {
			requests = slices.Clone(*stored)
		}
		requests = change(requests)
		if len(requests) == 0 {
			return nil, nil
		}
		return &requests, nil
	})
	return requests, err
}
