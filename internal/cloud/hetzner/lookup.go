package hetzner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// This file reads servers, whichever group they belong to.

func (c *client) markedServers(ctx context.Context) ([]server, error) {
	return list[server](ctx, c, servers, "label_selector", markPrefix+"owner", "sort", "id")
}

func (c *client) server(ctx context.Context, id string) (*server, error) {
	return get[server](ctx, c, servers.ref(id))
}

// Hosts gives each server's public IPv4, first private or IPv6 address, in that order, unless the selector asks for another.
func (c *client) Hosts(ctx context.Context, selector cloud.Selector) ([]cloud.Host, error) {
	address := func(s server) string {
		return cmp.Or(s.PublicNet.IPv4.IP, cloud.ItemAt(s.PrivateNet, 0).IP, s.address(Public))
	}
	if selector.FloatingIP {
		addresses, err := c.floatingAddresses(ctx)
		if err != nil {
			return nil, err
		}
		address = func(s server) string { return addresses[floatingIPOf(s, addresses)] }
	} else if name := selector.Network; name != "" {
		all, err := list[schema.Network](ctx, c, networks)
		i := slices.IndexFunc(all, func(n schema.Network) bool { return n.Name == name || idText(n.ID) == name })
		if i < 0 {
			return nil, cmp.Or(err, fmt.Errorf("the project has no network named %q; see `hcloud network list`", name))
		}
		address = func(s server) string { return s.address(idText(all[i].ID)) }
	}
	listed, err := list[server](ctx, c, servers, "sort", "id")
	return cloud.HostsAmong(listed, address), err
}

func (c *client) Describe(ctx context.Context, id string) (described cloud.Description, err error) {
	s, err := c.server(ctx, id)
	if s == nil {
		return described, cmp.Or(err, cloud.ErrServerGone)
	}
	shape := s.shape()
	if !shape.Configured() {
		return described, fmt.Errorf("the labels %sshape-* of server %s are damaged", markPrefix, s.Name)
	}
	if locations := cloud.SplitList(s.labels().mark("locations")); len(locations) > 0 {
		shape.Zones = locations
	}
	var spellings []string
	if s.Image != nil {
		spellings = cloud.SplitList(imageName(*s.Image) + "," + idText(s.Image.ID))
	}
	described.Spellings = shape.ImageSpellings(SetImage, spellings)
	described.SecurityGroups = cloud.UnnamedSecurityGroups(s.ownFirewalls())
	if s.labels().mark("stable") == "" {
		return described, nil
	}
	described.VolumeIDs = cloud.SplitList(s.labels().mark("volumes"))
	ip, err := get[part](ctx, c, s.primaryIP(ipv4))
	for nic := range shape.Networks {
		if nic > 0 || (ip != nil && ip.Labels.mark("owner") == "" && !ip.AutoDelete) {
			described.FixedNetworks = append(described.FixedNetworks, nic)
		}
	}
	return described, err
}
