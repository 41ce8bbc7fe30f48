package group

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// guest is the SSH connection to one member, which all of that member's jobs share.
type guest struct {
	mu sync.Mutex
	// units is nil until a login has succeeded.
	units *systemd.Set
	// watch probes the units of a ready member.
	watch func(context.Context) (rolling.Reading, error)
	// refusal is the error of the last login that [job.connect] tried, at refusedAt.
	refusal   error
	refusedAt time.Time
}

func (j *job) guest() *guest {
	g, _ := j.guests.LoadOrStore(j.member.ID, &guest{})
	return g.(*guest)
}

// usesSSH reports whether anything runs on the member at some point of its life.
func (j *job) usesSSH() bool {
	check := j.template.Check.Command
	checksOnMember := check != nil && check.OnMember
	hooksOnMember := slices.ContainsFunc(j.Hooks, func(h hook.Hook) bool { return h.OnMember })
	return len(j.template.Units) > 0 || checksOnMember || hooksOnMember || j.LastOnMember
}

// SSHTarget is where to log in to a member: at its floating IP if there is one, but from the provider's bastion at its fixed address.
func SSHTarget(dialer host.Dialer, facts command.Facts) ssh.Target {
	if dialer.HasBastion() {
		return ssh.Target{Address: facts.Address, Identity: facts.ID}
	}
	return ssh.Target{Address: cmp.Or(facts.FloatingIP, facts.Address), Identity: facts.ID}
}

// tryLogin makes one attempt, and reads the scopes of the given units.
func (j *job) tryLogin(ctx context.Context, g *guest, units systemd.Units) (*host.Session, error) {
	facts := j.facts()
	if err := j.permanentFailure(); err != nil {
		return nil, err
	}
	target := SSHTarget(j.SSH, facts)
	if target.Address == "" {
		return nil, errors.New("it has no address")
	}
	console := func(ctx context.Context) (string, error) { return j.console(ctx, 0) }
	conn, err := host.Dial(ctx, j.SSH, target, j.current().Marks().HostKey, console)
	if err != nil {
		return nil, err
	}
	set := systemd.NewSet(conn, j.BootTimeout, j.template.Check.IgnoreUnits)
	for _, template := range j.Templates {
		set.Stored = append(set.Stored, template.Units...)
	}
	h, err := set.Login(ctx, units)
	if err == nil {
		g.units, g.watch = set, nil
	}
	return h, err
}

// firstLogin logs in. With fresh, the server has just booted, and the login is retried until the timeout.
// The host key is then pinned in the marks: a console is overwritten in time,
// and accept_new must trust a server only once.
func (j *job) firstLogin(ctx context.Context, units systemd.Units, fresh bool) error {
	g := j.guest()
	g.mu.Lock()
	defer g.mu.Unlock()
	login := func(ctx context.Context) (*host.Session, error) { return j.tryLogin(ctx, g, units) }
	var err error
	if fresh {
		err = host.FirstLogin{Login: login, Timeout: j.BootTimeout, Fresh: true}.Await(ctx)
	} else {
		_, err = login(ctx)
	}
	if err != nil || j.SSH.Mode() == ssh.Strict {
		return err
	}
	return j.setMarks(ctx, func(m *cloud.Marks) { m.HostKey = g.units.System().Conn.HostKey() })
}

// connect logs in unless that has been done. A refusal is remembered for a while,
// as a login for every probe could get this machine locked out.
func (j *job) connect(ctx context.Context) (*systemd.Set, error) {
	const retryAfter = 10 * time.Second
	g := j.guest()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.units != nil {
		return g.units, nil
	}
	if g.refusal == nil || time.Since(g.refusedAt) > retryAfter {
		_, g.refusal = j.tryLogin(ctx, g, j.template.Units)
		g.refusedAt = time.Now()
	}
	return g.units, g.refusal
}

func (j *job) disconnect() {
	g := j.guest()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.units != nil {
		g.units.Close()
	}
	// A member that is put back needs a new login.
	g.units, g.watch, g.refusal = nil, nil, nil
}

// targetOf is how hooks and checks reach the member.
func (j *job) targetOf(facts command.Facts) command.Target {
	shell := func(ctx context.Context, script string, env []string, timeout time.Duration) error {
		units, err := j.connect(ctx)
		if err != nil {
			return err
		}
		return units.System().Shell(ctx, script, env, timeout)
	}
	return command.Target{Facts: facts, Bastion: j.SSH.Bastion(SSHTarget(j.SSH, facts)), Shell: shell}
}

func (j *job) target() command.Target { return j.targetOf(j.facts()) }

// probeUnits asks systemd. A member that was proven before is judged by its other
// checks if logins no longer work, as after a change of key pair.
func (j *job) probeUnits(ctx context.Context) (rolling.Reading, error) {
	switch {
	case j.watch != nil:
		return j.watch(ctx)
	case len(j.template.Units) == 0:
		return rolling.Reading{Health: rolling.Up}, nil
	}
	units, err := j.connect(ctx)
	switch {
	case err != nil && j.template.Check.Probes():
		return rolling.Reading{Health: rolling.Up}, nil
	case err != nil:
		return rolling.Reading{Health: rolling.Down, Detail: err.Error()}, nil
	}
	g := j.guest()
	g.mu.Lock()
	if g.watch == nil {
		g.watch = units.WatchProven()
	}
	watch := g.watch
	g.mu.Unlock()
	reading, err := watch(ctx)
	return units.WithImpairment(ctx, reading), err
}

func (j *job) journal(ctx context.Context) []rolling.LogExcerpt {
	g := j.guest()
	g.mu.Lock()
	units := g.units
	g.mu.Unlock()
	if units == nil {
		return nil
	}
	return units.Journal(ctx)
}
