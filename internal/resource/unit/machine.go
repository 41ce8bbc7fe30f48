package unit

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
)

// machine is one host for the length of an operation.
type machine struct {
	// wanted is false for a host that the unit leaves, and for every host in a destroy or a hand-over.
	wanted bool
	// host and unit are nil until a login has been tried.
	host *systemd.Host
	unit *systemd.Deployment
	// err is why the host could not be read.
	err error
	// givesBack is set for a leaving host that ran a unit of this name before the resource took it over.
	givesBack bool
	// hasContent is set for a due host whose files turn out to be the wanted ones: see [Operation.spareSameSecrets].
	hasContent bool
	// takes names the units and files that the resource would take over, for a plan's warning.
	takes string

	mu   sync.Mutex
	seen Seen
	// begun is set once this run has started an update here.
	begun bool

	monitor host.Monitor
}

// fleet is the hosts of one unit, and the way to them.
type fleet struct {
	Clients
	id         string
	spec       Spec
	timeout    time.Duration
	minHealthy time.Duration
	machines   []*machine
	// gates is nil except in an apply.
	gates *gate.Keeper
	// destroying is set in a destroy, which no gate may hold back.
	destroying bool
	// assumed are hosts that only the state's members attribute names: see [fleet.assume].
	assumed []Seen
}

// newFleet takes the wanted hosts, and the other hosts that the record knows to have the unit.
// For a spec with a selector, the record must come from [Record.relist].
func newFleet(ctx context.Context, clients Clients, id string, spec Spec, record Record) (*fleet, error) {
	wanted := record.wantedHosts(spec)
	policy := spec.Policy(len(wanted))
	f := &fleet{Clients: clients, id: id, spec: spec, timeout: policy.Timeout, minHealthy: policy.MinHealthy}
	for _, seen := range wanted {
		f.machines = append(f.machines, &machine{wanted: true, seen: seen})
	}
	for _, seen := range record.leavingHosts(spec) {
		if err := f.addUnwanted(ctx, seen); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// addUnwanted adds the host, unless its server has been deleted.
func (f *fleet) addUnwanted(ctx context.Context, seen Seen) error {
	gone, err := f.gone(ctx, seen.Endpoint)
	if err == nil && !gone {
		f.machines = append(f.machines, &machine{seen: seen})
	}
	return err
}

func (f *fleet) wanted() []*machine {
	return slices.DeleteFunc(slices.Clone(f.machines), func(m *machine) bool { return !m.wanted })
}

// reached lists the hosts that have had no error.
func reached(machines []*machine) []*machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m *machine) bool { return m.err != nil })
}

// each works concurrently on the hosts that have been reached, and returns the first error.
func each(machines []*machine, do func(*machine) error) error {
	return parallel.Each(reached(machines), do)
}

// visit is [each] for work that may fail on some hosts. Such a host keeps its error, and no longer counts as reached.
func visit(machines []*machine, do func(*machine) error) {
	_ = each(machines, func(m *machine) error {
		m.err = do(m)
		if m.err != nil {
			m.seen.Unreachable = m.err.Error()
		}
		return nil
	})
}

func sessions(machines []*machine) []*host.Session {
	var sessions []*host.Session
	for _, m := range reached(machines) {
		sessions = append(sessions, m.host.Session)
	}
	return sessions
}

// connect logs in and reads the records. A host that fails keeps its error.
// Unless waits is nil, a wanted host that has never been seen gets time to boot, and waits is told of the wait.
func (f *fleet) connect(ctx context.Context, waits *report.Log) {
	visit(f.machines, func(m *machine) error {
		isNew := m.wanted && m.seen.MachineID == ""
		if waits == nil || !isNew {
			_, err := f.login(ctx, m)
			return err
		}
		return host.FirstLogin{
			Login:   func(ctx context.Context) (*host.Session, error) { return f.login(ctx, m) },
			Timeout: f.timeout,
			Waiting: func(why error) { host.ReportWaiting(waits, m.seen.label(), why) },
		}.Await(ctx)
	})
}

func (f *fleet) login(ctx context.Context, m *machine) (*host.Session, error) {
	if m.seen.Endpoint.Address == "" {
		return nil, errors.New("the server has no address of the kind that openstack_hosts or cloud_hosts asks for")
	}
	pinned, err := f.pinnedKey(ctx, m.seen)
	if err != nil {
		return nil, err
	}
	session, err := host.Login{
		Dialer:   f.SSH,
		Key:      m.seen.Key,
		Endpoint: m.seen.Endpoint,
		Pinned:   pinned,
		Console:  f.console(m.seen.Endpoint),
		User:     f.spec.Unit.User,
	}.Open(ctx)
	if err != nil {
		return nil, err
	}
	m.host = systemd.NewHost(session)
	m.unit = m.host.Deployment(f.id, f.timeout)
	m.unit.IgnoreUnits = f.spec.Check.IgnoreUnits
	return session, m.host.Read(ctx)
}

var errNoHostKey = errors.New(`its cloud empties a boot log when that is read, so host_keys = "console" needs the key that ` +
	`the server's group has recorded, and there is none; give the group a unit block, or use host_keys = "accept_new"`)

// pinnedKey is the host key that was seen before, or "". A boot log that can be read only once is not read here, as a plan would
// take the keys from its apply. The key that the server's group has read there stands in for the boot log.
func (f *fleet) pinnedKey(ctx context.Context, seen Seen) (string, error) {
	if seen.Pinned != "" || seen.Endpoint.ServerID == "" || f.SSH.Mode() != ssh.Console {
		return seen.Pinned, nil
	}
	login, err := f.Cloud(ctx, cloud.Kind(seen.Endpoint.Cloud))
	if err != nil || !login.Wording().ConsoleReadOnce {
		return "", err
	}
	servers, err := login.ServersByID(ctx, []string{seen.Endpoint.ServerID})
	if key := cloud.ItemAt(servers, 0).Marks.HostKey; key != "" || err != nil {
		return key, err
	}
	return "", errNoHostKey
}

func (f *fleet) console(endpoint host.Endpoint) host.Console {
	if endpoint.ServerID == "" {
		return nil
	}
	return func(ctx context.Context) (string, error) {
		login, err := f.Cloud(ctx, cloud.Kind(endpoint.Cloud))
		if err != nil {
			return "", err
		}
		return cloud.ReadConsole(ctx, login, endpoint.ServerID, 0)
	}
}

// inspect brings what is seen of each host up to date.
func (f *fleet) inspect(ctx context.Context) {
	visit(f.machines, func(m *machine) error {
		var wanted systemd.Unit
		if m.wanted && f.spec.Unit.Known() {
			wanted = f.spec.Unit
		}
		status, err := m.unit.Inspect(ctx, wanted)
		if err != nil {
			return err
		}
		m.seen.Status = status
		m.seen.Unreachable = ""
		m.seen.MachineID = m.host.MachineID()
		m.seen.Pinned = m.host.Conn.HostKey()
		m.seen.Missed = m.seen.Missed && !status.Unfinished
		_, m.seen.HandingOver = m.host.HandOvers()[f.id]
		return nil
	})
}

// hosts is what the record keeps of the fleet.
func (f *fleet) hosts() []Seen {
	var hosts []Seen
	for _, m := range f.machines {
		if seen := m.snapshot(); m.wanted || seen.Status.Managed() {
			hosts = append(hosts, seen)
		}
	}
	return sortedByKey(hosts)
}

func (m *machine) snapshot() Seen {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.seen
}

// track is [host.Job.Track]. What an inspection found beyond the record, such as an
// edited file, is kept only if the change leaves the record as it was, apart from the hold.
func (m *machine) track(change func() error) error {
	before := m.unit.CachedStatus()
	err := change()
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.unit.CachedStatus()
	m.seen.Status.Held = now.Held
	before.Held = now.Held
	if now != before {
		m.seen.Status = now
		m.seen.Failing = ""
		m.seen.Suspect = false
		m.seen.Missed = m.seen.Missed && now.ReadyAt.Equal(before.ReadyAt)
		m.monitor.Reset()
	}
	return err
}
