package digitalocean

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
)

// This file starts, stops and deletes droplets.

// actionLimit is how long an action on a droplet, a volume, an address or a firewall may take.
const actionLimit = 3 * time.Minute

// act asks for an action, and waits until done reports its effect. The effect is also what shows that a lost request arrived (P4).
func (c *client) act(ctx context.Context, limit time.Duration, path string, action godo.ActionRequest, done func() (bool, error)) error {
	var accepted bool
	var refusal error
	return cloud.Poll(ctx, limit, func(ctx context.Context) (bool, error) {
		if ok, err := done(); ok || err != nil || accepted || refusal != nil {
			if !ok {
				err = cmp.Or(err, refusal)
			}
			return ok, err
		}
		_, err := rest.Call(ctx, c, http.MethodPost, path+"/actions", action)
		accepted = err == nil
		if cloud.IsRefusal(err) {
			if !cloud.HasCode(err, busy) {
				refusal = err
			}
			return false, nil
		}
		return false, err
	})
}

// power brings the member's droplet to a status, and reports whether the droplet had another.
func (g *group) power(ctx context.Context, m cloud.MemberSpec, limit time.Duration, action, status string) (changed bool, err error) {
	id := g.Member(m.ID).ServerID
	err = g.api.act(ctx, limit, pathOf("droplets", id), godo.ActionRequest{"type": action}, func() (bool, error) {
		d, err := g.api.droplet(ctx, id)
		if d == nil {
			return false, cmp.Or(err, cloud.ErrServerGone)
		}
		changed = changed || d.Status != status
		return d.Status == status, nil
	})
	if err == nil {
		err = g.Listing().Reload(ctx)
	}
	return changed, err
}

func (g *group) Start(ctx context.Context, m cloud.MemberSpec) (wasOff bool, err error) {
	wasOff, err = g.power(ctx, m, g.BootTimeout, "power_on", statusActive)
	return wasOff, cloud.IfTimedOut(err, cloud.BlamePlatform(fmt.Errorf("the droplet does not start: %w", err)))
}

func (g *group) Stop(ctx context.Context, m cloud.MemberSpec) error {
	return g.StopWithin(m, func(limit time.Duration) error {
		_, err := g.power(ctx, m, limit, "shutdown", statusOff)
		return err
	})
}

// deletion is a delete that the cloud has accepted, with the droplet as it was then.
type deletion struct {
	droplet droplet
	at      time.Time
}

func (g *group) Delete(ctx context.Context, m cloud.MemberSpec) error {
	d := g.ServerOf(m.ID)
	if d == nil {
		return nil
	}
	limit := min(g.BootTimeout, actionLimit)
	if d.Status == statusNew {
		// A droplet is busy until its build ends.
		limit = g.BootTimeout
	}
	remove := func() error { return rest.Delete(ctx, g.api, pathOf("droplets", d.Key()), nil) }
	if err := cloud.RepeatOn(ctx, limit, remove, busy); err != nil {
		return cloud.StuckIfRefused(err)
	}
	g.Change(func(t *table) {
		g.deletions[m.ID] = deletion{droplet: *d, at: time.Now()}
		t.Amend(d.Key(), func(d droplet) droplet {
			d.deleting = true
			return d
		})
	})
	return nil
}

// AwaitDeletion asks again now and then, as the cloud can lose the deletion of a droplet that is still being built.
func (g *group) AwaitDeletion(ctx context.Context, m cloud.MemberSpec) error {
	const askAgainAfter = 30 * time.Second
	return g.AwaitGone(ctx, m.ID, func(d droplet) error {
		asked := locked(g, func(*table) deletion { return g.deletions[m.ID] })
		builtSince := asked.droplet.Status == statusNew && d.Status != statusNew && !d.Locked
		if builtSince || time.Since(asked.at) > askAgainAfter {
			return g.Delete(ctx, m)
		}
		return nil
	})
}
