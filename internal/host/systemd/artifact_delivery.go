package systemd

import "context"

// This file sends the artifacts whose transfer may wait until the rollout has begun.

// delivery holds the artifacts that a staged revision still lacks.
type delivery struct {
	// turn holds a value while a caller delivers.
	turn    chan struct{}
	unit    Unit
	pending []File
}

// canFollow reports an artifact that may arrive after the staging, as nothing but its transfer can still fail.
// A download could have another digest or size, and a validator or systemd could refuse the content.
func (u Unit) canFollow(f File) bool {
	return u.Handling.Origins[f.Path].Source != nil && u.Handling.Validators[f.Path] == "" && !f.forSystemd()
}

// Deliver sends the artifacts that [Deployment.StageAhead] has left out.
// It changes no record, so it may run beside other calls, including another Deliver.
func (d *Deployment) Deliver(ctx context.Context, revision string) error {
	d.mu.Lock()
	staged := d.staged[revision]
	d.mu.Unlock()
	rest := staged.rest
	if rest == nil {
		return nil
	}
	select {
	case rest.turn <- struct{}{}:
		defer func() { <-rest.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if len(rest.pending) == 0 {
		return nil
	}
	s := d.dir().Script().Call("begin_change").Call("use_stage", staged.name)
	for _, f := range rest.pending {
		if err := d.obtain(ctx, rest.unit, f); err != nil {
			return err
		}
		s.Call("stage_artifact", f.SHA256, f.Path)
	}
	if _, err := d.host.Run(ctx, s, quickTimeout); err != nil {
		return err
	}
	rest.pending = nil
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := d.staged[revision]; now.rest == rest {
		now.rest = nil
		d.staged[revision] = now
	}
	return nil
}
