package digitalocean

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
)

// A load balancer either names its droplets, or selects them by a tag. It has no weights, and does not tell
// what its checks find. A member's entry has the id of the load balancer.

// mostByID is how many droplets a load balancer can name.
const mostByID = 10

func (c *client) ListBalancers(ctx context.Context) (map[string]*godo.LoadBalancer, error) {
	listed, err := rest.List[godo.LoadBalancer](ctx, c, "load_balancers")
	return cloud.ByID(listed, func(b godo.LoadBalancer) string { return b.ID }), err
}

func (c *client) ReadBalancer(ctx context.Context, id string) (*godo.LoadBalancer, error) {
	return rest.Get[godo.LoadBalancer](ctx, c, pathOf("load_balancers", id), "load_balancer")
}

func hasMember(b *godo.LoadBalancer, d droplet) bool {
	if b != nil && b.Tag != "" {
		return d.spelling(b.Tag) != ""
	}
	return b != nil && slices.Contains(b.DropletIDs, d.ID)
}

// wantsTag reports whether the settings need the tag on a member that serves: as one of their tags,
// or as the tag that one of their load balancers selects.
func (g *group) wantsTag(settings cloud.Settings, tag string) bool {
	selectsIt := func(pool cloud.Pool) bool {
		b := g.balancers.Cached(pool.ID)
		return b != nil && strings.EqualFold(b.Tag, tag)
	}
	return slices.Contains(settings.Tags, strings.ToLower(tag)) || slices.ContainsFunc(settings.Pools, selectsIt)
}

// listBalancers takes its turn with the writes, so that an older reading replaces no write.
func (g *group) listBalancers(ctx context.Context) error {
	ids := g.PoolsInUse()
	if len(ids) == 0 {
		return nil
	}
	return g.inTagTurn(ctx, func() error { return g.balancers.List(ctx, ids) })
}

func (g *group) Pool(ctx context.Context, id string) (cloud.PoolFacts, error) {
	const defaultInterval, defaultThreshold = 10, 3
	b, err := g.balancers.Get(ctx, id)
	if b == nil {
		return cloud.PoolFacts{Gone: err == nil}, err
	}
	check := cmp.Or(b.HealthCheck, &godo.HealthCheck{})
	// The first check may come a whole interval after the droplet has joined.
	checks := cmp.Or(check.HealthyThreshold, defaultThreshold) + 1
	facts := cloud.PoolFacts{WarmUp: time.Duration(checks*cmp.Or(check.CheckIntervalSeconds, defaultInterval)) * time.Second}
	if b.Status == "errored" {
		facts.Failure = fmt.Errorf("%w: the status of %s is errored; repair or replace it", cloud.ErrBalancerFailed, b.Name)
	}
	return facts, nil
}

// RefreshPoolEntries has nothing to read, as entries have no verdicts.
func (*group) RefreshPoolEntries(context.Context, time.Time) error { return nil }

func (g *group) Join(ctx context.Context, m cloud.MemberSpec, pool cloud.Pool, _ int) (time.Time, error) {
	err := g.setMembership(ctx, m, pool.ID, true)
	return time.Now(), err
}

func (g *group) StopTraffic(ctx context.Context, m cloud.MemberSpec, entryID string) error {
	return g.DeleteEntry(ctx, m, entryID)
}

func (g *group) DeleteEntry(ctx context.Context, m cloud.MemberSpec, entryID string) error {
	return cloud.IgnoreGone(g.setMembership(ctx, m, entryID, false))
}

func (g *group) ForgetEntry(e cloud.PoolEntry, _ error) { g.balancers.Set(e.ID, nil) }

func (g *group) setMembership(ctx context.Context, m cloud.MemberSpec, id string, wanted bool) error {
	b, err := g.balancers.Get(ctx, id)
	d := g.ServerOf(m.ID)
	isConfigured := slices.ContainsFunc(m.Settings.Pools, func(pool cloud.Pool) bool { return pool.ID == id })
	switch {
	case err != nil:
		return err
	case d == nil:
		return cloud.ErrServerGone
	case hasMember(b, *d) == wanted:
		return nil
	case b == nil:
		return cloud.BlamePlatform(fmt.Errorf("the load balancer %s is gone", id))
	case b.Tag != "" && !wanted && !isConfigured && g.wantsTag(m.Settings, b.Tag):
		// Taking the tag off would also take the member out of what replaces this load balancer (P1).
		return nil
	case b.Tag != "":
		return g.changeTags(ctx, d.Key(), func(d droplet) (add, remove []string) {
			if wanted {
				return []string{b.Tag}, nil
			}
			return nil, []string{cmp.Or(d.spelling(b.Tag), b.Tag)}
		})
	}
	change := func() error { return g.nameInBalancer(ctx, id, *d, wanted) }
	return cloud.RepeatOn(ctx, actionLimit, func() error { return g.inTagTurn(ctx, change) }, busy)
}

func (g *group) nameInBalancer(ctx context.Context, id string, d droplet, wanted bool) error {
	method := http.MethodDelete
	if wanted {
		method = http.MethodPost
	}
	_, err := rest.Call(ctx, g.api, method, pathOf("load_balancers", id, "droplets"), map[string][]int{"droplet_ids": {d.ID}})
	if err == nil {
		b := *cmp.Or(g.balancers.Cached(id), &godo.LoadBalancer{})
		b.DropletIDs = cloud.Filter(b.DropletIDs, func(other int) bool { return other != d.ID })
		if wanted {
			b.DropletIDs = append(b.DropletIDs, d.ID)
		}
		g.balancers.Set(id, &b)
		return nil
	}
	if !cloud.IsRefusal(err) || cloud.HasCode(err, busy) || g.balancers.Read(ctx, id) != nil {
		return err
	}
	// The refusal may be that of a repeated request, or of a droplet or a load balancer that has just been deleted.
	switch b := g.balancers.Cached(id); {
	case hasMember(b, d) == wanted:
		return nil
	case b != nil && b.Status == "errored":
		return fmt.Errorf("%w: %w", cloud.ErrBalancerFailed, err)
	}
	return cloud.BlamePlatform(err)
}
