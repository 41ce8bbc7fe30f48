package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

const appPath = "/opt/app.py"

// service is the app under a unit and a port of its own, so that contenders can
// take turns on the same hosts.
type service struct {
	lab   *hostsLab
	hosts []host
	port  int
}

func (b *bench) newService(hosts []host) service {
	b.hostsLab.services++
	return service{b.hostsLab, hosts, appPort + b.hostsLab.services}
}

// withService gives use a new service on count hosts, and a workspace from which to deploy the service.
func (b *bench) withService(ctx context.Context, count int, use func(service, *harness.Workspace) error) error {
	hosts, err := b.hosts(ctx, count)
	if err != nil {
		return err
	}
	tf, err := b.workspace(ctx)
	if err != nil {
		return err
	}
	return errors.Join(use(b.newService(hosts), tf), tf.Close())
}

func (v service) unit() string { return fmt.Sprintf("app-%d.service", v.port) }

func (v service) content(release string) string {
	return fmt.Sprintf("[Service]\nExecStart=/usr/bin/python3 %s %d %s\nRestart=always\n\n[Install]\nWantedBy=multi-user.target\n", appPath, v.port, release)
}

func (v service) addresses() []string {
	var addresses []string
	for _, h := range v.hosts {
		addresses = append(addresses, h.address)
	}
	return addresses
}

func (v service) prober() prober {
	addresses := func() ([]string, error) { return v.addresses(), nil }
	return prober{addresses: addresses, port: v.port, timeout: hostTimeout, size: len(v.hosts)}
}

// unitRollout polls a new process as often as the peers do. They do not watch the other hosts at all.
var unitRollout = harness.Args{
	"rollout.max_unavailable": batch, "rollout.canary": 0, "health.interval": "50ms", "health.watch_interval": "1s",
	"health.min_healthy_time": "0s",
}

func (v service) hcl(release string, args harness.Args) string {
	return v.resource(v.content(release), args)
}

func (v service) resource(content string, args harness.Args) string {
	hosts := object{}
	for _, h := range v.hosts {
		hosts[h.name] = object{"address": h.address}
	}
	return v.lab.providerBlock() + args.With(harness.Args{
		"name": v.unit(), "content": content, "hosts": hosts, "health.http.port": v.port,
	}).Resource("rolling_unit", "app")
}

// loop rolls with peers/hosts/loop.sh.
func (b *bench) loop(ctx context.Context, v service, release string, atOnce int) error {
	command := []string{b.path("test/bench/peers/hosts/loop.sh"), v.unit(), v.content(release), strconv.Itoa(v.port), strconv.Itoa(atOnce)}
	_, err := output(ctx, v.lab.env, append(command, v.addresses()...)...)
	return err
}

const ansibleSettings = "pipelining, no facts, 10 forks, SSH connections kept open from run to run"

// playbook runs peers/hosts/roll.yml, and returns its output.
type playbook func(ctx context.Context, v service, release string, atOnce int, flags ...string) (string, error)

func (b *bench) playbook(ctx context.Context) (playbook, error) {
	play, err := b.ansible(ctx)
	return func(ctx context.Context, v service, release string, atOnce int, flags ...string) (string, error) {
		return play(ctx, "roll.yml", v, object{"content": v.content(release), "batch": atOnce}, flags...)
	}, err
}

// ansible runs a playbook of peers/hosts, with the service's unit and port among the variables, and returns its output.
type ansible func(ctx context.Context, file string, v service, variables object, flags ...string) (string, error)

func (b *bench) ansible(ctx context.Context) (ansible, error) {
	program, err := b.tool(ctx, "ansible-playbook")
	if err != nil {
		return nil, err
	}
	env := append([]string{"ANSIBLE_CONFIG=" + b.path("test/bench/peers/hosts/ansible.cfg")}, b.hostsLab.env...)
	banner, err := output(ctx, env, program, "--version")
	b.results.Versions["ansible"], _, _ = strings.Cut(banner, "\n")
	return func(ctx context.Context, file string, v service, variables object, flags ...string) (string, error) {
		variables["unit"] = v.unit()
		variables["port"] = v.port
		return output(ctx, env, append([]string{
			program, b.path("test/bench/peers/hosts/" + file), "--inventory", strings.Join(v.addresses(), ",") + ",",
			"--user", lookup(env, "LAB_USER"), "--private-key", lookup(env, "LAB_KEY"),
			"--ssh-common-args", "-F none -o UserKnownHostsFile=" + lookup(env, "LAB_KNOWN_HOSTS"),
			"--extra-vars", harness.Literal(variables),
		}, flags...)...)
	}, err
}

// onHosts has ours and Ansible each deploy a service to the same hosts.
type onHosts struct {
	tf             *harness.Workspace
	play           playbook
	ours, ansibles service
}

func (b *bench) withHosts(ctx context.Context, count int, use func(onHosts) error) (err error) {
	hosts, err := b.hosts(ctx, count)
	if err != nil {
		return err
	}
	on := onHosts{ours: b.newService(hosts), ansibles: b.newService(hosts)}
	if on.play, err = b.playbook(ctx); err != nil {
		return err
	}
	if on.tf, err = b.workspace(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, on.tf.Close()) }()
	if err := install(ctx, on.tf, on.ours.hcl(release(0), unitRollout)); err != nil {
		return err
	}
	if err := succeeded(on.tf.Apply(ctx)); err != nil {
		return err
	}
	if _, err := on.play(ctx, on.ansibles, release(0), len(hosts)); err != nil {
		return err
	}
	return use(on)
}

func (b *bench) hostRoll(ctx context.Context, r *row) error {
	rolls, err := b.rollHosts(ctx, r, b.hostCount, batch)
	if err != nil {
		return err
	}
	r.want("times faster than the ssh loop", ratio(wall, rolls.loop, rolls.unit), atLeast, 1)
	r.want("times faster than Ansible", ratio(wall, rolls.ansible, rolls.unit), atLeast, 1.6)
	return nil
}

func (b *bench) fleetRoll(ctx context.Context, r *row) error {
	const atOnce = 5
	rolls, err := b.rollHosts(ctx, r, b.fleetCount, atOnce)
	if err != nil {
		return err
	}
	r.want("times faster than the ssh loop", ratio(wall, rolls.loop, rolls.unit), atLeast, 1.1)
	r.show("times faster than Ansible", ratio(wall, rolls.ansible, rolls.unit))
	return nil
}

// contenders are the series of the three tools that work on hosts.
type contenders struct{ unit, loop, ansible *series }

// rollHosts has the contenders take turns at rolling a service of their own over the same hosts.
func (b *bench) rollHosts(ctx context.Context, r *row, count, atOnce int) (contenders, error) {
	settings := unitRollout.With(harness.Args{"rollout.max_unavailable": atOnce})
	r.Work = fmt.Sprintf("roll a unit that starts in 1 s over %d hosts, %d at a time", count, atOnce)
	rolls := contenders{
		unit:    r.add(ours, describe(settings)),
		loop:    r.add("ssh loop", "one connection to each host, which polls itself every 50 ms"),
		ansible: r.add("Ansible", ansibleSettings+"; each host polls itself every 50 ms"),
	}
	return rolls, b.withHosts(ctx, count, func(on onHosts) error {
		loops := b.newService(on.ours.hosts)
		err := b.loop(ctx, loops, release(0), count)
		for run := 1; run <= r.Runs && err == nil; run++ {
			next := release(run)
			roll := func(into *series, v service, command func(*sample) error) {
				if err == nil {
					b.say("%s: roll %d of %d", into.Name, run, r.Runs)
					err = into.record(func(s *sample) error {
						return v.prober().watch(ctx, next, s, func() error { return command(s) })
					})
				}
			}
			roll(rolls.unit, on.ours, func(s *sample) error { return apply(ctx, on.tf, on.ours.hcl(next, settings), s) })
			roll(rolls.loop, loops, func(s *sample) error { return s.time(func() error { return b.loop(ctx, loops, next, atOnce) }) })
			roll(rolls.ansible, on.ansibles, func(s *sample) error {
				return s.time(func() error {
					_, err := on.play(ctx, on.ansibles, next, atOnce)
					return err
				})
			})
		}
		return err
	})
}

var ansibleChanged = regexp.MustCompile(`changed=[1-9]`)

func (b *bench) hostPlan(ctx context.Context, r *row) error {
	r.Work = fmt.Sprintf("a no-change plan of a unit on %d hosts", b.hostCount)
	unit := r.add(ours, "one rolling_unit")
	ansible := r.add("Ansible", ansibleSettings+"; --check, on all hosts at once")
	err := b.withHosts(ctx, b.hostCount, func(on onHosts) (err error) {
		check := func() error {
			recap, err := on.play(ctx, on.ansibles, release(0), b.hostCount, "--check")
			if ansibleChanged.MatchString(recap) {
				return fmt.Errorf("the check found changes:\n%s", recap)
			}
			return err
		}
		for run := 0; run < r.Runs && err == nil; run++ {
			b.say("planning")
			err = errors.Join(
				unit.record(func(s *sample) error { return planNothing(ctx, on.tf, s) }),
				ansible.record(func(s *sample) error { return s.time(check) }),
			)
		}
		return err
	})
	if err != nil {
		return err
	}
	r.want("times faster than Ansible", ratio(wall, ansible, unit), atLeast, 3)
	return nil
}
