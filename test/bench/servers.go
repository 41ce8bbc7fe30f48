package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

const (
	// batch is how many members every contender that can be told so rolls at a time.
	batch   = 2
	appPort = 8080
)

// serverFleet is a contender's servers in the OpenStack lab.
type serverFleet interface {
	// deploy creates the servers, or changes their script, and notes how long that took.
	deploy(ctx context.Context, userData string, s *sample) error
	close(ctx context.Context) error
}

// module is a workspace that logs in to a project.
type module struct {
	*project
	tf   *harness.Workspace
	size int
}

func (m module) close(context.Context) error { return m.tf.Close() }

// ourGroup is a rolling_group.
type ourGroup struct {
	module
	args harness.Args
}

var groupRollout = harness.Args{
	"rollout.max_surge": batch, "rollout.canary": 0,
	"health.http.port": appPort, "health.interval": "250ms", "health.min_healthy_time": "0s",
}

func (b *bench) newGroup(ctx context.Context, p *project, size int, args harness.Args) (ourGroup, error) {
	tf, err := b.workspace(ctx, p.env()...)
	if err != nil {
		return ourGroup{}, err
	}
	g := ourGroup{module{p, tf, size}, args.With(harness.Args{
		"name": "web", "size": size,
		"openstack.image_id": p.imageID, "openstack.flavor_id": "1", "openstack.network[0].uuid": p.networkID,
	})}
	if err := install(ctx, tf, g.args.Resource("rolling_group", "web")); err != nil {
		return g, errors.Join(err, tf.Close())
	}
	return g, nil
}

func (g ourGroup) deploy(ctx context.Context, userData string, s *sample) error {
	return apply(ctx, g.tf, g.args.With(harness.Args{"user_data": userData}).Resource("rolling_group", "web"), s)
}

// peerModule is one of the openstack provider's configurations under peers/.
type peerModule struct{ module }

func (b *bench) newPeerModule(ctx context.Context, p *project, size int, name string) (peerModule, error) {
	tf, err := b.workspace(ctx, p.env()...)
	if err != nil {
		return peerModule{}, err
	}
	if err = tf.Copy("test/bench/peers/"+name, "."); err == nil {
		err = tf.Init(ctx)
	}
	if err != nil {
		err = errors.Join(err, tf.Close())
	}
	return peerModule{module{p, tf, size}}, err
}

func (m peerModule) deploy(ctx context.Context, userData string, s *sample) error {
	m.tf.Setenv("TF_VAR_size="+strconv.Itoa(m.size), "TF_VAR_user_data="+userData,
		"TF_VAR_network_id="+m.networkID, "TF_VAR_image_id="+m.imageID)
	return s.time(func() error { return succeeded(m.tf.Apply(ctx)) })
}

// slots returns the servers' ids, by their index.
func (m peerModule) slots(ctx context.Context) (map[string]string, error) {
	result, err := m.tf.Run(ctx, "output", "-json", "ids")
	if err := succeeded(result, err); err != nil {
		return nil, err
	}
	var ids []string
	err = json.Unmarshal([]byte(result.Stdout), &ids)
	slots := map[string]string{}
	for i, id := range ids {
		slots[strconv.Itoa(i)] = id
	}
	return slots, err
}

const peerSettings = "a port and a server for each member; the CLI's default parallelism of 10"

// serverPlan has both plan the same servers, which ours adopts from the peer:
// the lab takes minutes to build them.
func (b *bench) serverPlan(ctx context.Context, r *row) error {
	r.Work = fmt.Sprintf("a no-change plan of %d servers in the OpenStack lab", b.planned)
	const idle = "#cloud-config\n"
	group := r.add(ours, "one rolling_group, of the servers that it adopted from count")
	count := r.add("count", peerSettings)
	err := b.inProject(ctx, func(p *project) (err error) {
		plans := func(into *series, fleet serverFleet, tf *harness.Workspace) error {
			b.say("%s: taking charge of %d servers", into.Name, b.planned)
			err := fleet.deploy(ctx, idle, newSample())
			for run := 0; run < r.Runs && err == nil; run++ {
				b.say("%s: planning", into.Name)
				err = into.record(func(s *sample) error {
					return p.lab.countRequests(p.id, s, func() error { return planNothing(ctx, tf, s) })
				})
			}
			return err
		}
		peer, err := b.newPeerModule(ctx, p, b.planned, "count")
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, peer.close(ctx)) }()
		if err := plans(count, peer, peer.tf); err != nil {
			return err
		}
		slots, err := peer.slots(ctx)
		if err != nil {
			return err
		}
		g, err := b.newGroup(ctx, p, b.planned, harness.Args{"adopt": slots, "health.min_healthy_time": "0s"})
		if err != nil {
			return err
		}
		return errors.Join(plans(group, g, g.tf), g.close(ctx))
	})
	if err != nil {
		return err
	}
	r.want("times faster than count", ratio(wall, count, group), atLeast, 10)
	r.want("requests", group.median(requests), atMost, 10)
	return nil
}

func (b *bench) serverRoll(ctx context.Context, r *row) error {
	r.Work = fmt.Sprintf("change the script of %d servers in the OpenStack lab, whose app starts in %s", b.rolled, b.appStart)
	type maker = func(context.Context, *project) (serverFleet, error)
	peer := func(name string) maker {
		return func(ctx context.Context, p *project) (serverFleet, error) {
			return b.newPeerModule(ctx, p, b.rolled, name)
		}
	}
	group := r.add(ours, describe(groupRollout))
	stack := &series{Name: "Heat", Settings: fmt.Sprintf("a ResourceGroup with max_batch_size = %d and no WaitCondition, polled through the API", batch)}
	makers := map[*series]maker{
		group: func(ctx context.Context, p *project) (serverFleet, error) {
			return b.newGroup(ctx, p, b.rolled, groupRollout)
		},
		stack: b.newStack,
	}
	for _, name := range []string{"count", "create_before_destroy"} {
		makers[r.add(name, peerSettings)] = peer(name)
	}
	r.Series = append(r.Series, stack)

	for _, into := range r.Series {
		err := b.inProject(ctx, func(p *project) error {
			fleet, err := makers[into](ctx, p)
			if err != nil {
				return err
			}
			return errors.Join(b.rollServers(ctx, p, fleet, into, r.Runs), fleet.close(ctx))
		})
		if err != nil {
			return err
		}
	}
	r.want("times faster than Heat", ratio(wall, stack, group), over, 1)
	r.want("requests", group.median(requests), atMost, 200)
	r.want("fewest serving in any run", group.values(fewest)[0], atLeast, float64(b.rolled))
	return nil
}

func (b *bench) rollServers(ctx context.Context, p *project, fleet serverFleet, into *series, runs int) error {
	script := func(release string) string {
		return fmt.Sprintf("#!/bin/sh\nsleep %g\necho %s >index.html\nexec busybox httpd -f -p %d\n", b.appStart.Seconds(), release, appPort)
	}
	outside := prober{addresses: p.addresses, port: appPort, timeout: serverTimeout, size: b.rolled}
	b.say("%s: creating %d servers", into.Name, b.rolled)
	err := fleet.deploy(ctx, script(release(0)), newSample())
	if err == nil {
		err = outside.await(ctx, release(0))
	}
	for run := 1; run <= runs && err == nil; run++ {
		b.say("%s: roll %d of %d", into.Name, run, runs)
		err = into.record(func(s *sample) error {
			return p.lab.countRequests(p.id, s, func() error {
				return outside.watch(ctx, release(run), s, func() error { return fleet.deploy(ctx, script(release(run)), s) })
			})
		})
	}
	return err
}
