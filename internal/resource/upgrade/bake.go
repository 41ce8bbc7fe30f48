package upgrade

import (
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// standing says whether the fleet has been whole on the wanted version, or has an upgrade whose bake is still due.
func (c Change) standing() rolling.Standing {
	var upgraded, othersLeft bool
	for key := range c.Spec.Hosts {
		seen := c.seen(key)
		arrived := seen.Running.Version == c.Spec.Version
		// A host that was installed at the version has had no upgrade.
		upgraded = upgraded || (arrived && seen.Upgrade.To == c.Spec.Version)
		othersLeft = othersLeft || !arrived
	}
	return rolling.Standing{
		Good:    slices.Contains(c.Record.Concluded, c.Spec.Version),
		Unbaked: upgraded && (c.NewStage || !othersLeft),
	}
}

// recordSuccess notes whether the apply has brought every host to the version.
func (o *Operation) recordSuccess() {
	o.Record.Staged = o.Preview().Pending > 0
	if !o.Record.Staged {
		o.Record.Concluded = o.Record.Concluded.With(o.Spec.Version)
	}
}
