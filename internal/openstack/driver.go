package openstack

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/remote"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Group is what a driver needs to know of one group.
type Group struct {
	Owner string
	Name  string
	Size  int
	// Store is the id of the store in which the group is published, if it is.
	Store string
	// Templates holds the revisions that are known, by revision.
	Templates map[string]Template
	// TemplatesBefore are those of the last apply, whose checks an undo goes by.
	TemplatesBefore map[string]Template
	// WriteOnlyUserData is the script of the wanted revision, where that is not stored.
	WriteOnlyUserData []byte
	// Scripts holds the write-only scripts that came from a store, by revision.
	Scripts map[string][]byte
	// Settings are the wanted ones, and Before those that an undo restores.
	Settings, Before Settings
	// Identities are the wanted ones, and IdentitiesBefore those that an undo restores.
	Identities, IdentitiesBefore Identities
	Hooks                        []hook.Hook
	// Inherited holds the addresses that stable slots had from adopted servers, by slot and network id.
	Inherited map[string]map[string]string
	SSH       *remote.Pool
	// Known are the members as last seen.
	Known []Observed
	// Creating is set during a first create.
	Creating          bool
	StopBeforeDestroy bool
	// Interval is how old a pool's verdict may be, and BootTimeout how long a build may take.
	Interval, BootTimeout time.Duration
}

// Driver is the [rolling.Driver] of a group of servers.
type Driver struct {
	Group
	// Warn receives what went wrong without failing. It may be nil.
	Warn func(m rolling.Member, message string)
	// Notice receives warnings for the operator.
	Notice func(summary, detail string)
	// Gates may be nil.
	Gates *gate.Keeper
	// Destroying lets no gate hold a member back.
	Destroying bool

	cloud *Cloud
	fleet *inventory
	// lastSeen holds Known by id.
	lastSeen map[string]*Observed
	// balancer is held while an entry changes, as Octavia takes one change at a time.
	balancer chan struct{}
	// monitors holds, by pool, how long its monitor takes to notice a dead member.
	monitors sync.Map
	// guests holds a *guest by member id.
	guests sync.Map
}

// NewDriver makes no request.
func NewDriver(cloud *Cloud, group Group) *Driver {
	pools := slices.Concat(group.Settings.Pools, group.Before.Pools)
	var serverIDs []string
	lastSeen := map[string]*Observed{}
	for i, o := range group.Known {
		lastSeen[o.ID] = &group.Known[i]
		pools = append(pools, o.Pools...)
		if o.ServerID != "" {
			serverIDs = append(serverIDs, o.ServerID)
		}
	}
	fleet := newInventory(cloud, group.Owner, pools, serverIDs)
	return &Driver{Group: group, cloud: cloud, fleet: fleet, lastSeen: lastSeen, balancer: make(chan struct{}, 1)}
}

// Snapshot lists the group's objects afresh.
func (d *Driver) Snapshot(ctx context.Context) (Snapshot, error) {
	d.fleet.doubt()
	err := d.fleet.refresh(ctx, time.Now())
	return d.Recall(), err
}

// Recall is the group as last listed and since changed, with no request.
func (d *Driver) Recall() Snapshot {
	snapshot := Snapshot{Members: d.observed()}
	snapshot.Loose = len(d.loosePorts()) + len(d.looseFloatingIPs()) + len(d.creatingPorts())
	return snapshot
}

func (d *Driver) observed() []Observed {
	members := d.fleet.members()
	observed := slices.Grow([]Observed(nil), len(members))
	for _, p := range members {
		observed = append(observed, d.observe(*p))
	}
	return observed
}

// observe adds what only the last reading knew of a member whose server is gone.
func (d *Driver) observe(p parts) Observed {
	o := p.observed()
	if p.server != nil {
		return o
	}
	o.Name = d.Name(rolling.Member{ID: o.ID, Slot: o.Slot, Revision: o.Revision})
	if known := d.lastSeen[o.ID]; known != nil {
		o.Name, o.ServerID, o.Zone = known.Name, known.ServerID, known.Zone
	}
	return o
}

// Observe implements [rolling.Driver].
func (d *Driver) Observe(ctx context.Context) ([]rolling.Member, error) {
	const maxAge = 2 * time.Second
	if err := d.fleet.refresh(ctx, time.Now().Add(-maxAge-d.fleet.pollDelay())); err != nil {
		return nil, err
	}
	return Judge(d.observed(), d.Settings, d.Identities), nil
}

// Name implements [rolling.Driver].
func (d *Driver) Name(m rolling.Member) string {
	shape := d.Templates[m.Revision].Shape
	shape.Name = cmp.Or(shape.Name, d.Group.Name)
	return shape.MemberName(m.Slot, m.ID)
}

// job is one action, with what it goes by.
type job struct {
	*Driver
	member   rolling.Member
	template Template
	settings Settings
	// identities are tried in order.
	identities []Identities
	// volumes are the slot's data volumes, once they are ready to attach.
	volumes  []string
	joinedAt time.Time
	// watch probes the units once this job has started them.
	watch func(context.Context) (rolling.Reading, error)
	// proving is set when the job brings its member up.
	proving bool
}

func (d *Driver) job(m rolling.Member, undo bool) *job {
	j := &job{Driver: d, member: m, settings: d.Settings}
	if undo {
		j.settings = d.Before
	}
	var known bool
	if j.template, known = d.Templates[m.Revision]; !known {
		j.template.Check = decodeCheck(j.parts().mark(keyCheck))
	}
	j.identities = []Identities{d.Identities, j.template.Identities}
	if undo {
		if before, stored := d.TemplatesBefore[m.Revision]; stored {
			j.template.Check = before.Check
		}
		j.identities = []Identities{d.IdentitiesBefore, j.template.Identities, d.Identities}
	}
	return j
}

// identity is the slot's entry in one of the user's lists, or "".
func (j *job) identity(lists func(Identities) [][]string, index int) string {
	for _, identities := range j.identities {
		if value := byIndexAndSlot(lists(identities), index, j.member.Slot); value != "" {
			return value
		}
	}
	return ""
}

func fixedIPs(i Identities) [][]string    { return i.FixedIPs }
func floatingIPs(i Identities) [][]string { return [][]string{i.FloatingIPs} }
func volumeIDs(i Identities) [][]string   { return i.VolumeIDs }

func (j *job) parts() parts { return j.fleet.member(j.member.ID) }

func (j *job) facts() command.Facts {
	o := j.observe(j.parts())
	return command.Facts{
		Group: j.Group.Name, Slot: j.member.Slot, ID: o.ServerID, Name: j.member.Name,
		Address: o.Address, FloatingIP: o.FloatingIP, Zone: o.Zone, Revision: j.member.Revision,
	}
}

// step marks the inventory as stale if do fails, as it may have had an effect all the same.
func (j *job) step(name string, do func(context.Context) error) rolling.Step {
	return rolling.Step{Name: name, Do: func(ctx context.Context) error {
		err := do(ctx)
		if err != nil {
			j.fleet.doubt()
		}
		return err
	}}
}

func when(condition bool, steps ...rolling.Step) []rolling.Step {
	if !condition {
		return nil
	}
	return steps
}

func (j *job) sick() bool { return j.member.Health == rolling.Down }

// learnHealth probes a member that the engine has not, as in a destroy.
func (j *job) learnHealth(ctx context.Context) error {
	j.member.Health = j.Probe(ctx, j.member).Health
	return nil
}

func (j *job) hooks(point hook.When, target func() command.Target, lenient bool) []rolling.Step {
	call := hook.Call{When: point, Target: target, Lenient: lenient, Warn: func(message string) {
		if j.Warn != nil {
			j.Warn(j.member, message)
		}
	}}
	if point == hook.BeforeStop {
		call.Sick, call.Dead = j.sick, j.fault(j.parts().server) != nil
	}
	return hook.Steps(j.Hooks, call)
}

// Steps implements [rolling.Driver].
func (d *Driver) Steps(a rolling.Action) []rolling.Step {
	j := d.job(a.Member, a.Undo)
	j.proving = a.Verb != rolling.Adjust
	boot := j.step("wait for the server", j.awaitBoot)
	settle := j.step("update settings", j.applySettings)
	switch a.Verb {
	case rolling.Create:
		return slices.Concat(
			[]rolling.Step{j.step("create ports", j.createPorts)},
			when(len(j.template.Shape.DataVolumes) > 0, j.step("prepare data volumes", j.prepareVolumes)),
			[]rolling.Step{j.step("create the server", j.createServer), boot},
			j.bringUp(),
		)
	case rolling.Update:
		return j.update(a.From, a.Undo)
	case rolling.Prove:
		if j.parts().mark(keyState) == stateUpdating {
			return j.update(rolling.Member{}, a.Undo)
		}
		return append([]rolling.Step{boot, settle}, j.bringUp()...)
	case rolling.Adjust:
		if a.Member.Drift != rolling.Risky {
			return []rolling.Step{settle}
		}
		return slices.Concat(
			[]rolling.Step{settle}, j.prove(),
			when(a.Undo, j.step("leave the new pools", j.leaveOtherPools)),
			[]rolling.Step{j.step("mark the settings proven", j.markProven)},
		)
	case rolling.Park:
		return slices.Concat([]rolling.Step{j.step("mark failed", j.marker(stateFailed))}, j.Gates.Enter(j.gated(j.facts), gate.Doomed), j.leave())
	default:
		return j.takeDown()
	}
}

func (j *job) bringUp() []rolling.Step {
	move := j.newMove(false)
	return slices.Concat(
		when(j.template.Shape.FloatingIP != nil, j.step("attach the floating IP", j.attachFloatingIP)),
		j.equip(move),
		when(j.template.Check.Console != "", rolling.Step{Name: "wait for the console pattern", Await: j.readConsole}),
		j.prove(),
		j.commit(move, len(move.To) > 0),
	)
}

// prove probes first and joins second, as a pool sends traffic to a new entry at once.
func (j *job) prove() []rolling.Step {
	return append(
		when(len(j.settings.Pools) > 0,
			rolling.Step{Name: "wait for a first healthy probe", Await: j.probeItself},
			j.step("join the load balancer", j.joinPools)),
		rolling.Step{Name: "wait until healthy", Await: j.probeWithPools, Hold: true},
	)
}

func (j *job) leave() []rolling.Step {
	return when(len(j.parts().entries) > 0, j.step("drain and leave the load balancer", j.leaveAllPools))
}

func (j *job) takeDown() []rolling.Step {
	p, facts := j.parts(), j.facts()
	remembered := func() command.Target { return j.reach(facts) }
	state := p.mark(keyState)
	served := state == stateReady || state == stateLeaving || state == stateUpdating
	alive := j.member.State == rolling.Ready || j.member.State == rolling.Unproven
	provenZone := facts.Zone
	if p.server != nil && !served {
		provenZone = ""
	}
	gated, stance := j.gated(func() command.Facts { return facts }), j.stance(j.member.State, served)
	return slices.Concat(
		when(alive && !p.double, j.Gates.Enter(gated, stance)...),
		when(j.member.State == rolling.Ready && j.member.Health == rolling.Unknown && len(j.Hooks) > 0, j.step("probe", j.learnHealth)),
		when(alive && state == stateReady, j.step("unmark", j.marker(stateLeaving))),
		when(j.member.State != rolling.Deleting && !p.double, j.hooks(hook.BeforeStop, remembered, !alive || !served || state == stateUpdating)...),
		j.leave(),
		when(j.StopBeforeDestroy && alive, j.step("stop the server", j.stopServer)),
		when(p.server != nil, j.step("delete the server", j.deleteServer)),
		// The ports go last. Until then they are the record that these steps are due.
		when(!p.double, j.Gates.Dismiss(gated, stance)...),
		when(!p.double, j.hooks(hook.AfterDelete, remembered, !served && facts.ID == "" || state == stateStarting)...),
		onlyIf(j.slotIsSettled, j.Gates.Depart(gated)...),
		[]rolling.Step{j.step("release its addresses", func(ctx context.Context) error { return j.releaseAddresses(ctx, provenZone) })},
	)
}
