package systemd

import "context"

// This file sends the artifacts whose transfer may wait until the rollout has begun.

// delivery holds the artifacts that a staged revision still lacks.
type delivery struct {
	// turn is a lock that a caller can wait for with a context. It holds a value while a caller delivers.
	turn    chan struct{}
	unit    Unit
	pending []File
}

// mayArriveLate reports an artifact that may arrive after the staging, as nothing but its transfer can still fail.
// A download could have another digest or size, and a validator or systemd could refuse the content.
func (u Unit) mayArriveLate(f File) bool {
	return u.Handling.Origins[f.Path].Source != nil && u.Handling.Validators[f.Path] == "" && !f.forSystemd()
}

// Deliver sends the artifacts that [Deployment.StageAhead] has left out.
// It changes no record, so it may run beside other calls, including another Deliver.
func (d *Deployment) Deliver(ctx context.Context, revision string) error {
	d.mu.Lock()
	staged := d.staged[revision]
	d.mu.Unlock()
	late := staged.late
	if late == nil {
		return nil
	}
	select {
	case late.turn <- struct{}{}:
		defer func() { <-late.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if len(late.pending) == 0 {
		return nil
	}
	s := d.dir().Script().Call("begin_change").Call("use_stage", staged.name)
	for _, f := range late.pending {
		if err := d.obtain(ctx, late.unit, f); err != nil {
			return err
		}
		s.Call("stage_artifact", f.SHA256, f.Path)
	}
	if _, err := d.host.Run(ctx, s, quickTimeout); err != nil {
		return err
	}
	late.pending = nil
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := d.staged[revision]; now.late == late {
		now.late = nil
		d.staged[revision] = now
	}
	return nil
}
