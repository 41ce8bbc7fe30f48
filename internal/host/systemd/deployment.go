package systemd

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
)

// Deployment is one owner's unit on one host. An owner is a resource, or a unit block of a group.
// Callers make one change at a time.
type Deployment struct {
	host  *Host
	owner string
	// Creating is set during the owner's first create. See [Status.Creating].
	Creating bool
	// Timeout bounds a start or a stop.
	Timeout time.Duration
	// Proven are the revisions that have served, here or on other hosts.
	Proven []Unit
	// Stored are all revisions that the owner knows, proven or not. They show which files an update or an undo changes.
	Stored []Unit
	// IgnoreUnits are patterns for the services that the host check leaves out.
	IgnoreUnits []string
	// Joining holds the released images for a host that has no revision yet.
	Joining Images
	// Peers are the same owner's units on other hosts, which may have an artifact that has no other origin any more.
	Peers []*Deployment

	// stale is set after a script has failed, as the host's record may then differ from the copy in memory.
	stale atomic.Bool
	// needsSweep is set while the host may hold copies that the record does not name.
	needsSweep atomic.Bool

	mu sync.Mutex
	// unmanaged is what runs in the unit's place, where there is no record.
	unmanaged *install
	// staged holds the directories of the revisions that are ready to install.
	staged map[string]staging
	// attempt is the last install, and since is its time in seconds by the host's clock. [Deployment.Journal] quotes from then on.
	attempt install
	since   string
	// pendingStart is what [Deployment.Start] has yet to do.
	pendingStart startPlan
	// wentBack is set once an undo has put files in place.
	wentBack bool
	// socketRestarted is set once [Deployment.Start] has restarted a dormant service that a socket had started.
	socketRestarted bool
	// services are what the host check expects. They outlive the record of a unit that is removed.
	services Services
	// forced is [Installation.Forced] of the last install.
	forced bool
	// hostAlso are the units that the host's own file of a packaged unit names in Also=.
	hostAlso []string
	// released, drifted and editedStart are the same fields of the last inspection's [Status].
	released    Images
	drifted     string
	editedStart bool
	// inspected is zero unless the last inspection found the unit intact, and no file has been changed since.
	inspected inspection
}

// Deployment returns the owner's unit on a host that has been read.
func (h *Host) Deployment(owner string, timeout time.Duration) *Deployment {
	return &Deployment{host: h, owner: owner, Timeout: timeout, staged: map[string]staging{}}
}

// record returns a copy of the owner's record, or nil if the host has none.
func (d *Deployment) record() *record {
	d.host.mu.Lock()
	defer d.host.mu.Unlock()
	if r := d.host.records[d.owner]; r != nil {
		snapshot := *r
		return &snapshot
	}
	return nil
}

// current is what the record has installed, or else the unmanaged unit that was found.
func (d *Deployment) current() install {
	if r := d.record(); r != nil {
		return r.Current
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unmanaged != nil {
		return *d.unmanaged
	}
	return install{}
}

func (d *Deployment) dir() host.RecordDir {
	return host.RecordDir{Session: d.host.Session, Name: "units/" + d.owner}
}

// buildChange appends calls to a script. It gets the present record, and returns the
// record as the script will leave it. Either is nil for no record.
type buildChange func(*scripts.Script, *record) (*record, error)

// change runs the calls that build appends, if any, and returns their output.
func (d *Deployment) change(ctx context.Context, timeout time.Duration, build buildChange) (string, error) {
	var after *record
	hasCalls := false
	output, err := d.dir().Change(ctx, timeout, func(s *scripts.Script) (err error) {
		if err := d.refreshRecord(ctx); err != nil {
			return err
		}
		after, err = build(s, d.record())
		hasCalls = s.Len() > 0
		return err
	}, func(error) {
		d.stale.Store(true)
		_ = d.refreshRecord(ctx)
	})
	if err == nil && hasCalls {
		d.host.setRecord(d.owner, after)
	}
	return output, err
}

// edit is [Deployment.change] for a record that must exist, and that build changes in place.
func (d *Deployment) edit(ctx context.Context, timeout time.Duration, build func(*scripts.Script, *record)) error {
	_, err := d.change(ctx, timeout, func(s *scripts.Script, r *record) (*record, error) {
		if r == nil {
			return nil, errNoRecord
		}
		build(s, r)
		return r, nil
	})
	return err
}

var errNoRecord = errors.New("the unit's record is gone")

// amend changes only the record. It makes no request if the host has no record, or if the record stays the same.
func (d *Deployment) amend(ctx context.Context, change func(*record)) error {
	_, err := d.change(ctx, quickTimeout, func(s *scripts.Script, r *record) (*record, error) {
		if r != nil {
			before := r.encode()
			change(r)
			if r.encode() != before {
				r.save(s)
			}
		}
		return r, nil
	})
	return err
}

// refreshRecord checks that the host is still locked, and reads the record again if it is stale.
func (d *Deployment) refreshRecord(ctx context.Context) error {
	if err := d.host.EnsureLocked(ctx); err != nil || !d.stale.Load() {
		return err
	}
	err := d.host.Read(ctx)
	d.stale.Store(err != nil)
	return err
}

// ProvenCheck is the public part of the check that the current revision passed.
func (d *Deployment) ProvenCheck() health.Check { return d.current().Check.Public() }

// TakeOverRecord moves another owner's record and files to this owner, atomically.
func (d *Deployment) TakeOverRecord(ctx context.Context, from string) error {
	taken := *d.host.allRecords()[from]
	taken.Creating, taken.Unfinished = true, true
	_, err := d.change(ctx, quickTimeout, func(s *scripts.Script, _ *record) (*record, error) {
		s.Call("take_over_record", from, taken.encode())
		return &taken, nil
	})
	if err == nil {
		d.host.setRecord(from, nil)
	}
	return err
}

// EndCreate clears [Status.Creating]. It clears [Status.Unfinished] only if the create has finished.
func (d *Deployment) EndCreate(ctx context.Context, finished bool) error {
	return d.amend(ctx, func(r *record) {
		if r.Creating || finished {
			r.Creating = false
			r.Unfinished = !finished
		}
	})
}

// SetHeld stores the hold, or removes it. With no record it stores nothing. That happens only in
// a first create, and a repeated create takes its lock or cordon under the same holder id.
func (d *Deployment) SetHeld(ctx context.Context, hold gate.Hold) error {
	return d.amend(ctx, func(r *record) { r.Held = hold })
}
