package openstack

import (
	"context"

	"golang.org/x/sync/errgroup"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Tidy does what must wait until every member is as wanted: members leave the
// pools that are no longer named, and what no slot needs any more is deleted.
// So a failed change of pool leaves the old one whole, and a failed roll keeps
// every stable address.
func (d *Driver) Tidy(ctx context.Context) error {
	err := each(Judge(d.observed(), d.Settings, d.Identities), func(m rolling.Member) error {
		return wrapIf(d.job(m, false).leaveOtherPools(ctx), "%s", m.Name)
	})
	if err == nil {
		err = each(d.looseFloatingIPs(), func(f floatingIP) error { return d.deleteFloatingIP(ctx, f.ID) })
	}
	if err == nil {
		err = each(d.loosePorts(), func(p port) error { return d.deletePort(ctx, p.ID) })
	}
	return err
}

// EndCreate clears the marks that let a later create take the group over.
func (d *Driver) EndCreate(ctx context.Context) error {
	return each(d.creatingPorts(), func(p port) error {
		mark := p.Mark.claim
		mark.creating, mark.from = "", nil
		return ignoreNotFound(d.updatePort(ctx, p.ID, object{"description": mark.String()}))
	})
}

// each runs do on all the items at once, and returns the first error. [Cloud] bounds the requests.
func each[T any](items []T, do func(T) error) error {
	var all errgroup.Group
	for _, item := range items {
		all.Go(func() error { return do(item) })
	}
	return all.Wait()
}
