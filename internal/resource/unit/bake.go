package unit

import (
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// standing says whether the wanted revision is a revert, or a release whose bake is still due.
func (c Change) standing(p Preview) rolling.Standing {
	var moved, movedByCreate, othersLeft, due bool
	for key, status := range p.statuses {
		if p.want.Skips(key) {
			continue
		}
		wanted := p.want.RevisionOf(key)
		// A first installation replaces nothing, and so is no release.
		replacedEarlier := status.Revision == wanted && (status.Previous != "" || c.Record.LastGood != "")
		moved = moved || replacedEarlier
		movedByCreate = movedByCreate || (replacedEarlier && (status.Creating || status.Unfinished))
		othersLeft = othersLeft || status.Revision != wanted
		due = due || p.scope.Goals[key].Aim == rolling.Fill
	}
	onlyBakeLeft := (c.Record.LastGood != "" && !othersLeft) || (movedByCreate && !due)
	return rolling.Standing{
		Good:    slices.Contains(c.Record.Concluded.Or(c.Record.LastGood), p.Revision),
		Unbaked: moved && (c.NewStage || onlyBakeLeft),
	}
}
