package hetzner

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file stops and deletes a member's server.

// Stop waits for the status, as the action succeeds once the guest has been told.
func (g *group) Stop(ctx context.Context, m cloud.MemberSpec) error {
	s := g.ServerOf(m.ID)
	if s == nil || s.Status == "off" {
		return nil
	}
	return g.StopWithin(m, func(limit time.Duration) error {
		if err := cloud.IgnoreCodes(g.act(ctx, s.ref(), "shutdown", nil), "not_found"); err != nil {
			return err
		}
		return g.AwaitServer(ctx, m.ID, limit, func(s server) (bool, error) { return s.Status == "off", nil })
	})
}

func (g *group) Delete(ctx context.Context, m cloud.MemberSpec) error {
	s := g.ServerOf(m.ID)
	if s == nil || s.Status == "deleting" {
		return nil
	}
	if s.Locked && s.Status == "initializing" {
		// The lock lasts until the build ends, which can take longer than a request is repeated. The request reports a lock that stays.
		_ = g.AwaitServer(ctx, m.ID, g.BootTimeout, func(s server) (bool, error) { return !s.Locked, nil })
	}
	if err := g.recordDeletion(ctx, m, *s); err != nil {
		return err
	}
	observed := g.Member(m.ID).Observed
	answer, err := rest.Call(ctx, g.api, http.MethodDelete, s.ref().String(), nil)
	switch {
	case err == nil:
		g.started.Store(m.ID, actionsIn(answer))
	case cloud.IsNotFound(err):
		// AwaitDeletion looks for the action, and makes sure that the server is gone (P9).
		g.started.Delete(m.ID)
	default:
		return stuckDeletion(err)
	}
	g.Change(func(table *cloud.Table[server]) {
		observed.State = rolling.Deleting
		g.removed[m.ID] = observed
		table.Amend(s.Key(), func(s server) server {
			s.Status = "deleting"
			return s
		})
	})
	return nil
}

// AwaitDeletion goes by the action, before whose end the server's addresses, volumes and quota are not free.
func (g *group) AwaitDeletion(ctx context.Context, m cloud.MemberSpec) (err error) {
	var removed cloud.Observed
	g.locked(func() { removed = g.removed[m.ID] })
	if removed.ServerID == "" {
		return stuckDeletion(g.AwaitGone(ctx, m.ID, func(server) error { return nil }))
	}
	stored, _ := g.started.LoadAndDelete(m.ID)
	if actions, known := stored.([]schema.Action); known {
		err = g.actions.await(ctx, g.BootTimeout, actions, "")
	} else {
		err = g.awaitUnknownDeletion(ctx, removed.ServerID)
	}
	g.Change(func(table *cloud.Table[server]) {
		delete(g.removed, m.ID)
		if err == nil {
			table.Drop(removed.ServerID)
			removed.State = rolling.Remains
			g.removed[m.ID] = removed
		}
	})
	return stuckDeletion(err)
}

// stuckDeletion keeps one server that does not go from halting the work on the others (P8).
func stuckDeletion(err error) error {
	if errors.Is(err, cloud.ErrTimedOut) || cloud.HasCode(err, "locked") {
		return rolling.Classify(fmt.Errorf("the server is not gone: %s", err.Error()), rolling.ErrStuck)
	}
	return cloud.StuckIfRefused(err)
}

// awaitUnknownDeletion is for a deletion whose reply was lost, or was a 404.
func (g *group) awaitUnknownDeletion(ctx context.Context, serverID string) error {
	s, err := g.api.server(ctx, serverID)
	if err != nil {
		return err
	}
	var actions []schema.Action
	if s != nil && s.Status != "deleting" {
		var answer rest.Reply
		answer, err = rest.Call(ctx, g.api, http.MethodDelete, s.ref().String(), nil)
		actions = actionsIn(answer)
	} else {
		actions, err = list[schema.Action](ctx, g.api, "servers/actions", "status", "running")
		resource := schema.ActionResourceReference{ID: idNumber(serverID), Type: "server"}
		actions = cloud.Filter(actions, func(a schema.Action) bool { return slices.Contains(a.Resources, resource) })
	}
	if err != nil {
		return err
	}
	return g.actions.await(ctx, g.BootTimeout, actions, "")
}
