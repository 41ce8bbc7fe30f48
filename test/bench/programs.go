package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// buildProgram writes a script that starts the app, padded with bytes that no contender can compress or has seen before.
func buildProgram(path, release string, size int64) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	written, err := fmt.Fprintf(file, "#!/bin/sh\nexec /usr/bin/python3 %s \"$1\" %s\n", appPath, release)
	if err == nil {
		_, err = io.CopyN(file, rand.Reader, size-int64(written))
	}
	return errors.Join(err, file.Sync(), file.Close())
}

func (v service) programPath() string { return fmt.Sprint("/opt/program-", v.port) }

// programUnit is the same in every release, as only the program changes.
func (v service) programUnit() string {
	return fmt.Sprintf("[Service]\nExecStart=%s %d\nRestart=always\n\n[Install]\nWantedBy=multi-user.target\n", v.programPath(), v.port)
}

// shipment is one program for some hosts, and the series of the three contenders that ship it.
type shipment struct {
	size          int64
	hosts, atOnce int
	// metered measures the provider's memory, which changes how the CLI starts the provider.
	metered bool

	contenders
}

func (b *bench) programRoll(ctx context.Context, r *row) error {
	s := &shipment{size: b.program, hosts: b.hostCount, atOnce: batch}
	if err := b.ship(ctx, r, s); err != nil {
		return err
	}
	r.want("times faster than the scp and ssh loop", ratio(wall, s.loop, s.unit), atLeast, 1.2)
	r.want("times faster than Ansible", ratio(wall, s.ansible, s.unit), atLeast, 2)
	return nil
}

func (b *bench) largeProgram(ctx context.Context, r *row) error {
	s := &shipment{size: b.largeFile, hosts: 2, atOnce: 1, metered: true}
	if err := b.ship(ctx, r, s); err != nil {
		return err
	}
	peaks := s.unit.values(memory)
	r.want("the provider's peak memory in MB", peaks[len(peaks)-1], under, 150)
	r.show("times faster than the scp and ssh loop", ratio(wall, s.loop, s.unit))
	r.show("times faster than Ansible", ratio(wall, s.ansible, s.unit))
	return nil
}

// shipper is one contender. send ships the program as it is now.
type shipper struct {
	into    *series
	service service
	send    func(*sample) error
}

func (b *bench) ship(ctx context.Context, r *row, s *shipment) (err error) {
	settings := unitRollout.With(harness.Args{"rollout.max_unavailable": s.atOnce})
	r.Work = fmt.Sprintf("ship a program of %d MB that starts in 1 s to %d hosts, %d at a time", s.size/1e6, s.hosts, s.atOnce)
	s.unit = r.add(ours, describe(settings))
	s.loop = r.add("scp and ssh loop", "scp, and then one connection to each host, which polls itself every 50 ms")
	s.ansible = r.add("Ansible", ansibleSettings+"; each host polls itself every 50 ms")
	hosts, err := b.hosts(ctx, s.hosts)
	if err != nil {
		return err
	}
	tf, err := b.workspace(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, tf.Close()) }()
	program := filepath.Join(tf.Home, "program")
	first, err := b.unitShipper(ctx, tf, s, b.newService(hosts), settings.With(harness.Args{"file.source": program}))
	if err != nil {
		return err
	}
	peers, err := b.peerShippers(ctx, s, hosts, program)
	if err != nil {
		return err
	}
	for run := 0; run <= r.Runs; run++ {
		if err := buildProgram(program, release(run), s.size); err != nil {
			return err
		}
		for _, contender := range append([]shipper{first}, peers...) {
			b.say("%s: shipment %d of %d", contender.into.Name, run, r.Runs)
			if run == 0 {
				err = contender.send(newSample())
			} else {
				err = contender.into.record(func(taken *sample) error {
					return contender.service.prober().watch(ctx, release(run), taken, func() error { return contender.send(taken) })
				})
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) unitShipper(ctx context.Context, tf *harness.Workspace, s *shipment, v service, args harness.Args) (shipper, error) {
	hcl := v.resource(v.programUnit(), args.With(harness.Args{"file.path": v.programPath()}))
	err := install(ctx, tf, hcl)
	var m meter
	if err == nil && s.metered {
		m, err = newMeter(tf)
	}
	return shipper{s.unit, v, func(taken *sample) error {
		if err := apply(ctx, tf, hcl, taken); err != nil || !s.metered {
			return err
		}
		return m.take(taken)
	}}, err
}

// peerShippers installs the peers' units beforehand, so the peers only copy the program and restart it.
func (b *bench) peerShippers(ctx context.Context, s *shipment, hosts []host, program string) ([]shipper, error) {
	loops, ansibles := b.newService(hosts), b.newService(hosts)
	for _, v := range []service{loops, ansibles} {
		script := fmt.Sprintf("sudo tee /etc/systemd/system/%s >/dev/null <<'END'\n%sEND\nsudo systemctl daemon-reload", v.unit(), v.programUnit())
		if _, err := v.lab.onEach(ctx, hosts, script); err != nil {
			return nil, err
		}
	}
	play, err := b.ansible(ctx)
	loop := func() error {
		command := []string{
			b.path("test/bench/peers/hosts/ship.sh"), loops.unit(), program, loops.programPath(), strconv.Itoa(loops.port), strconv.Itoa(s.atOnce),
		}
		_, err := output(ctx, loops.lab.env, append(command, loops.addresses()...)...)
		return err
	}
	ansible := func() error {
		_, err := play(ctx, "ship.yml", ansibles, object{"source": program, "path": ansibles.programPath(), "batch": s.atOnce})
		return err
	}
	return []shipper{
		{s.loop, loops, func(taken *sample) error { return taken.time(loop) }},
		{s.ansible, ansibles, func(taken *sample) error { return taken.time(ansible) }},
	}, err
}
