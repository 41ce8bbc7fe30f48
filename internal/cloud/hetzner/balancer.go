package hetzner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"golang.org/x/time/rate"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// A pool is a load balancer, and an entry is a target. A target has no weight, so a member is drained after its removal.

// Private is the [cloud.Pool.SubnetID] of a target that is reached by its private address. Any other target's is [Public].
const Private = "private"

// targets is what a group knows of its load balancers' targets, beside what the load balancers last showed.
type targets struct {
	// written holds our recent writes, by entry id. A write of nil removed the target.
	written map[string]writtenTarget
	// listedAt is when the last listing began.
	listedAt time.Time
	// polls bounds the listings for verdicts, which every probe asks for.
	polls *rate.Limiter
	// writing lets one action start at a time, and running counts the actions that are not known to have ended.
	writing *sync.Mutex
	running *atomic.Int32
}

type writtenTarget struct {
	target *schema.LoadBalancerTarget
	at     time.Time
}

func newTargets() targets {
	const pause, quickPolls = 8 * time.Second, 12
	return targets{
		written: map[string]writtenTarget{},
		polls:   rate.NewLimiter(rate.Every(pause), quickPolls),
		writing: &sync.Mutex{},
		running: &atomic.Int32{},
	}
}

func entryID(balancerID, serverID string) string { return balancerID + "/" + serverID }

func (c *client) ListBalancers(ctx context.Context) (map[string]*schema.LoadBalancer, error) {
	listed, err := list[schema.LoadBalancer](ctx, c, loadBalancers)
	return cloud.ByID(listed, func(b schema.LoadBalancer) string { return idText(b.ID) }), err
}

func (c *client) ReadBalancer(ctx context.Context, id string) (*schema.LoadBalancer, error) {
	return get[schema.LoadBalancer](ctx, c, loadBalancers.ref(id))
}

func (g *group) listBalancers(ctx context.Context) (err error) {
	started := time.Now()
	// One listing costs less than a read of each.
	if ids := g.PoolsInUse(); len(ids) > 1 {
		err = g.balancers.List(ctx, ids)
	} else if len(ids) == 1 {
		err = g.balancers.Read(ctx, ids[0])
	}
	if err != nil {
		return err
	}
	g.locked(func() {
		maps.DeleteFunc(g.targets.written, func(_ string, w writtenTarget) bool { return started.Sub(w.at) > cloud.ListingLag })
		g.targets.listedAt = started
	})
	return nil
}

// addEntries runs under the inventory's lock. A recent write of ours decides whether a target exists.
func (g *group) addEntries(m *cloud.Member) {
	balancers := g.balancers.All()
	for _, id := range slices.Sorted(maps.Keys(balancers)) {
		b := balancers[id]
		if b == nil {
			continue
		}
		var target *schema.LoadBalancerTarget
		for _, t := range b.Targets {
			if t.Server != nil && idText(t.Server.ID) == m.ServerID {
				target = &t
			}
		}
		w, written := g.targets.written[entryID(id, m.ServerID)]
		if written && (target == nil || w.target == nil || g.targets.listedAt.Before(w.at)) {
			target = w.target
		}
		if target != nil {
			m.AddEntry(entryOf(b, m.ServerID, target))
		}
	}
}

// entryOf passes a target only if every service of the load balancer does.
func entryOf(b *schema.LoadBalancer, serverID string, target *schema.LoadBalancerTarget) cloud.PoolEntry {
	e := cloud.PoolEntry{ID: entryID(idText(b.ID), serverID), Pool: cloud.Pool{ID: idText(b.ID), SubnetID: Public}, Status: "unknown"}
	if target.UsePrivateIP {
		e.Pool.SubnetID = Private
	}
	healthy := 0
	for _, h := range target.HealthStatus {
		switch h.Status {
		case "healthy":
			healthy++
		case "unhealthy":
			e.Verdict, e.Status = cloud.Failing, fmt.Sprintf("unhealthy on port %d", h.ListenPort)
			if h.Detail != nil {
				e.Status += " (" + *h.Detail + ")"
			}
		}
	}
	switch {
	case len(b.Services) == 0:
		e.Verdict, e.Status = cloud.Offline, "behind no service"
	case healthy >= len(b.Services) && e.Verdict != cloud.Failing:
		e.Verdict, e.Status = cloud.Passing, "healthy"
	}
	return e
}

func (g *group) Pool(ctx context.Context, id string) (facts cloud.PoolFacts, err error) {
	b, err := g.balancers.Get(ctx, id)
	if b == nil {
		return cloud.PoolFacts{Gone: err == nil}, err
	}
	facts = cloud.PoolFacts{Monitored: len(b.Services) > 0, ChecksFirst: true}
	for _, service := range b.Services {
		if check := service.HealthCheck; check != nil {
			facts.WarmUp = max(facts.WarmUp, time.Duration(check.Interval*(check.Retries+1))*time.Second)
		}
	}
	return facts, nil
}

// RefreshPoolEntries lets the last verdicts stand while the group has used up its polls.
func (g *group) RefreshPoolEntries(ctx context.Context, since time.Time) error {
	return g.Listing().Exclusively(ctx, func() error {
		var recent bool
		g.locked(func() { recent = g.targets.listedAt.After(since) })
		if recent || !g.targets.polls.Allow() {
			return nil
		}
		err := g.listBalancers(cloud.FailFast(ctx))
		if err != nil {
			g.Listing().NoteFailure(ctx)
		}
		return cloud.BlamePlatform(err)
	})
}

// actInTurn spaces the actions out, as a load balancer is locked during each. The waits overlap, so that they share their polls.
func (g *group) actInTurn(ctx context.Context, balancerID, action string, body any) (err error) {
	const usualLockTime = 1200 * time.Millisecond
	var answer rest.Reply
	g.targets.writing.Lock()
	defer g.targets.running.Add(-1)
	if g.targets.running.Add(1) > 1 {
		err = rolling.Sleep(ctx, usualLockTime)
	}
	if err == nil {
		answer, err = rest.Call(ctx, g.api, http.MethodPost, loadBalancers.ref(balancerID).String()+"/actions/"+action, body)
	}
	g.targets.writing.Unlock()
	if err == nil {
		err = g.actions.await(ctx, cloud.OutageLimit, actionsIn(answer), "")
	}
	return cloud.BlamePlatform(err)
}

// changeTarget adds the target, or with nil removes the entry's target.
func (g *group) changeTarget(ctx context.Context, id string, target *schema.LoadBalancerTarget) (err error) {
	balancerID, serverID, _ := strings.Cut(id, "/")
	if target != nil {
		request := schema.LoadBalancerActionAddTargetRequest{Type: "server", UsePrivateIP: &target.UsePrivateIP}
		request.Server = &schema.LoadBalancerActionAddTargetRequestServer{ID: idNumber(serverID)}
		err = cloud.IgnoreCodes(g.actInTurn(ctx, balancerID, "add_target", request), "target_already_defined")
	} else {
		request := schema.LoadBalancerActionRemoveTargetRequest{Type: "server"}
		request.Server = &schema.LoadBalancerActionRemoveTargetRequestServer{ID: idNumber(serverID)}
		err = ignoreMissingTarget(g.actInTurn(ctx, balancerID, "remove_target", request))
	}
	if err == nil {
		g.locked(func() { g.targets.written[id] = writtenTarget{target: target, at: time.Now()} })
	}
	return err
}

// ignoreMissingTarget is for the removal of a target that is gone, or whose server or load balancer is gone.
func ignoreMissingTarget(err error) error {
	// A server that is gone has no code of its own: "server with ID 7 not found (invalid_input)".
	if failure, ok := errors.AsType[*cloud.RequestError](err); ok && failure.Code == "invalid_input" && failure.Says("not found") {
		return nil
	}
	return cloud.IgnoreCodes(err, "load_balancer_target_not_found", "not_found")
}

func (g *group) hasEntry(m cloud.MemberSpec, id string) bool {
	return slices.Contains(g.Member(m.ID).EntryIDs, id)
}

// Join takes no weight. The driver asks for a weight of 0 only where the pool honours weights.
func (g *group) Join(ctx context.Context, m cloud.MemberSpec, pool cloud.Pool, _ int) (appliedAt time.Time, err error) {
	s := g.ServerOf(m.ID)
	if s == nil {
		return appliedAt, cloud.ErrServerGone
	}
	if _, err := g.Pool(ctx, pool.ID); err != nil {
		return appliedAt, err
	}
	if id := entryID(pool.ID, s.Key()); !g.hasEntry(m, id) {
		err = g.changeTarget(ctx, id, &schema.LoadBalancerTarget{UsePrivateIP: pool.SubnetID == Private})
	}
	return time.Now(), err
}

func (g *group) StopTraffic(ctx context.Context, m cloud.MemberSpec, id string) error {
	return g.DeleteEntry(ctx, m, id)
}

func (g *group) DeleteEntry(ctx context.Context, m cloud.MemberSpec, id string) error {
	if !g.hasEntry(m, id) {
		return nil
	}
	return g.changeTarget(ctx, id, nil)
}

// ForgetEntry is never called, as no error here matches [cloud.ErrBalancerFailed].
func (*group) ForgetEntry(cloud.PoolEntry, error) {}
