package upgrade

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/upgrade/ostree"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// readTimeout bounds a script that only looks.
const readTimeout = time.Minute

// machine is one host for the length of an operation.
type machine struct {
	key      string
	endpoint host.Endpoint
	spec     *Spec
	author   systemd.Author
	// before is what was known of the host at this address until now.
	before  Seen
	dialer  host.Dialer
	host    *systemd.Host
	upgrade *systemd.Upgrade
	// err is why the host could not be read.
	err error
	// skipped is set with err for a host that the apply goes on without.
	skipped bool
	// prepared is the version that this run has prepared. An action that is cancelled and begun again does not prepare twice.
	prepared string
	// launched is set once this run has started or followed a script here.
	launched bool
	// addresses are how a controller may know the host. They are nil unless this run has published a downtime.
	addresses []string

	mu   sync.Mutex
	seen Seen
	// boot is the boot id at the last probe.
	boot string
}

type fleet []*machine

func newFleet(dialer host.Dialer, c *Change) fleet {
	var f fleet
	for _, key := range slices.Sorted(maps.Keys(c.Spec.Hosts)) {
		f = append(f, &machine{
			key:      key,
			endpoint: c.Spec.Hosts[key],
			spec:     &c.Spec,
			author:   systemd.Author{ID: c.Owner, VersionSource: c.Spec.versionSource(), Wanted: c.Spec.Version},
			dialer:   dialer,
			before:   c.seen(key),
			seen:     c.seen(key),
		})
	}
	return f
}

func (m *machine) login(ctx context.Context) (*host.Session, error) {
	session, err := host.Login{Dialer: m.dialer, Key: m.key, Endpoint: m.endpoint, Pinned: m.seen.Pinned}.Open(ctx)
	if err != nil {
		return nil, err
	}
	m.host = systemd.NewHost(session)
	m.upgrade = m.host.Upgrade(m.author, m.spec.RebootTimeout)
	return session, m.host.Read(ctx)
}

// included lists the hosts that are not skipped.
func (f fleet) included() fleet {
	return slices.DeleteFunc(slices.Clone(f), func(m *machine) bool { return m.skipped })
}

// each works concurrently on the hosts that have not failed. A host that fails keeps its error.
func (f fleet) each(do func(*machine) error) {
	_ = parallel.Each(f, func(m *machine) error {
		if m.err == nil {
			m.err = do(m)
		}
		return nil
	})
}

// inspect reads the host's record and its version. While a user's script is unfinished, the version need not be readable.
func (m *machine) inspect(ctx context.Context) error {
	if err := m.upgrade.Load(ctx); err != nil {
		return err
	}
	m.mu.Lock()
	m.seen.Key = m.key
	m.seen.MachineID = m.host.MachineID()
	m.seen.Pinned = m.host.Conn.HostKey()
	m.seen.Unread = ""
	m.mu.Unlock()
	m.takeRecord()
	err := m.readVersion(ctx)
	if m.spec.Script != nil && m.upgrade.Record().Phase != systemd.Settled {
		return nil
	}
	return err
}

// readVersion asks the host what it runs. After an error, the version is "".
func (m *machine) readVersion(ctx context.Context) error {
	read := m.readOstreeStatus
	if m.spec.Script != nil {
		read = m.runReadVersion
	}
	running, err := read(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen.Running = running
	return err
}

// ask runs a script that only looks, with the wanted version in its environment.
func (m *machine) ask(ctx context.Context, script string) (string, error) {
	return m.upgrade.Output(ctx, script, m.environment(m.spec.Version), readTimeout)
}

func (m *machine) runReadVersion(ctx context.Context) (Running, error) {
	output, err := m.ask(ctx, m.spec.Script.ReadVersion)
	if err != nil {
		return Running{}, fmt.Errorf("read_version: %w", err)
	}
	version := TrimVersion(output)
	if err := CheckVersion(version); err != nil {
		err = fmt.Errorf("read_version must print the running version and nothing else, but %w", err)
		if version == "" {
			return Running{}, err
		}
		return Running{}, &rolling.OutputError{Err: err, Output: output[:min(len(output), 500)]}
	}
	return Running{VersionSource: m.spec.versionSource(), Version: version}, nil
}

func (m *machine) readOstreeStatus(ctx context.Context) (Running, error) {
	output, err := m.ask(ctx, ostree.StatusScript())
	if err != nil {
		return Running{}, fmt.Errorf("reading its status: %w", err)
	}
	status, err := ostree.Parse(output)
	if err != nil {
		return Running{}, err
	}
	return Running{VersionSource: m.spec.versionSource(), Version: status.Booted.Version, Ostree: &status}, nil
}

// takeRecord copies the host's record into what is seen. Another resource's unfinished record only makes the host busy.
func (m *machine) takeRecord() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen.Upgrade = m.upgrade.Record()
	m.seen.Busy = ""
	if m.seen.Upgrade.Foreign(m.author) {
		m.seen.Busy = m.seen.Upgrade.By.Wanted
		m.seen.Upgrade = systemd.UpgradeRecord{}
	}
}

// track is [host.Job.Track].
func (m *machine) track(change func() error) error {
	defer m.takeRecord()
	return change()
}

func (m *machine) snapshot() Seen {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.seen
}

func (m *machine) target() command.Target {
	seen := m.snapshot()
	facts := m.endpoint.Facts(m.key, seen.MachineID, seen.Running.Version)
	facts.Version = m.spec.Version
	return m.host.Target(facts)
}

func (m *machine) environment(version string) []string {
	facts := m.target().Facts
	facts.Version = version
	return facts.Environment()
}

// record is what to remember of the fleet.
func (f fleet) record(earlier Record) Record {
	record := earlier
	record.Hosts = map[string]Seen{}
	for _, m := range f {
		seen := m.snapshot()
		if m.err != nil {
			seen.Unread = m.err.Error()
		}
		record.Hosts[m.endpoint.Login()] = seen
		if m.before.MachineID != seen.MachineID && m.before.mayHold(*m.spec) {
			// The host has been reinstalled. Keep the earlier machine's entry, so that its lock can be freed.
			record.Hosts[m.endpoint.Login()+" before "+seen.MachineID] = m.before
		}
	}
	return record
}

// unread names the hosts that could not be read, and says why.
func (f fleet) unread() string {
	var paragraphs []string
	for _, m := range f {
		if m.err != nil {
			paragraphs = append(paragraphs, m.key+": "+m.err.Error()+report.Quote(rolling.OutputOf(m.err)))
		}
	}
	return host.ListUnread(paragraphs)
}

// Refresh reads every host. It changes nothing and waits for nothing.
// A host that cannot be read only gives a warning (P8).
func (c Change) Refresh(ctx context.Context, dialer host.Dialer) (Record, []report.Notice, error) {
	f := newFleet(dialer, &c)
	f.each(func(m *machine) error {
		if _, err := m.login(ctx); err != nil {
			return err
		}
		return m.inspect(ctx)
	})
	record := f.record(c.Record)
	// A host that only a failed apply had is not in the state's configuration. A retry needs its pinned key and its hold.
	for login, seen := range c.Record.Hosts {
		if _, read := record.Hosts[login]; !read {
			record.Hosts[login] = seen
		}
	}
	if unread := f.unread(); unread != "" {
		detail := unread + "\n\nThe plan goes by what was last seen of them."
		return record, []report.Notice{{Summary: "Some hosts could not be read", Detail: detail}}, context.Cause(ctx)
	}
	return record, nil, context.Cause(ctx)
}
