package systemd

import (
	"context"
	"errors"
	"fmt"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// prepare runs the unit's prepare script. On a host that has served the revision a failure only warns,
// so that a dead mirror or a full disk blocks neither a repair nor the way back (P8).
func (d *Deployment) prepare(ctx context.Context, u Unit, warn func(summary, detail string)) error {
	if u.Prepare == "" {
		return nil
	}
	if err := d.host.EnsureLocked(ctx); err != nil {
		return err
	}
	s := new(scripts.Script)
	if u.User {
		s.Call("export_runtime_dir")
	}
	s.Call("lock_prepare", d.stateDirectory(), int(d.Timeout.Seconds())+1)
	_, err := d.host.runAttached(ctx, s, u.Prepare, nil, d.Timeout)
	printed, ended := errors.AsType[*rolling.OutputError](err)
	if ended && d.current().Secret {
		printed.Output = withheldOutput
	}
	switch {
	case err == nil:
		return nil
	case ended && d.HasCopy(u.Revision()):
		warn("prepare of "+u.Name+" failed on a host that has served this revision", err.Error()+"\n"+printed.Output)
		return nil
	default:
		return fmt.Errorf("prepare: %w", err)
	}
}
