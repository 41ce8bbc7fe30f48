package openstack

import (
	"context"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// This file reads servers, whichever group they belong to.

func (c *client) serversTagged(ctx context.Context, tags ...string) ([]server, error) {
	listing := nova.get("servers", "detail")
	if len(tags) > 0 {
		// An empty filter would match no server.
		listing = listing.where("tags", strings.Join(tags, ","))
	}
	return list[server](ctx, c, listing, "servers")
}

// server reads one server. The result is nil if the server is gone or soft-deleted.
func (c *client) server(ctx context.Context, id string) (*server, error) {
	s, err := fetchIfExists[server](ctx, c, nova.get("servers", id), "server")
	if s != nil && s.Status == statusSoftDeleted {
		return nil, nil
	}
	return s, err
}

func (c *client) ServersNamed(ctx context.Context, name string) ([]cloud.Server, error) {
	servers, err := c.serversTagged(ctx, nameTag(name))
	servers = slices.DeleteFunc(servers, func(s server) bool { return s.owner() == "" || s.Metadata[keyGroup] != name })
	return cloud.Convert(servers, server.neutral), err
}

func (c *client) ServersByID(ctx context.Context, ids []string) ([]cloud.Server, error) {
	servers, err := readUnlisted[server](ctx, c, nova.get("servers"), "server", ids)
	return cloud.Convert(servers, server.neutral), err
}

func (c *client) Hosts(ctx context.Context, selector cloud.Selector) ([]cloud.Host, error) {
	servers, err := c.serversTagged(ctx, selector.Tags...)
	var hosts []cloud.Host
	for _, s := range servers {
		// Nova ignores filters that it does not accept.
		if s.hasAllTags(selector.Tags) && !s.deleting() && s.Status != statusBuild {
			hosts = append(hosts, cloud.Host{
				ID:       s.ID,
				Name:     s.Name,
				Address:  s.address(selector),
				Zone:     s.Zone,
				Metadata: s.Metadata,
				Faulty:   s.Status == statusError,
			})
		}
	}
	return hosts, err
}

func (s server) hasAllTags(tags []string) bool {
	for _, tag := range tags {
		if !slices.ContainsFunc(s.Tags, func(has string) bool { return strings.EqualFold(has, tag) }) {
			return false
		}
	}
	return true
}

// address prefers IPv4, and among networks the first by name.
func (s server) address(selector cloud.Selector) string {
	var found []string
	for _, network := range slices.Sorted(maps.Keys(s.Addresses)) {
		selected := selector.Network == "" || selector.Network == network
		for _, address := range s.Addresses[network] {
			isFloating := address.Type == "floating"
			if selected && isFloating == selector.FloatingIP {
				found = append(found, address.Addr)
			}
		}
	}
	return preferIPv4(found)
}

func (c *client) Exists(ctx context.Context, id string) (bool, error) {
	s, err := c.server(ctx, id)
	return s != nil && !s.deleting(), err
}

func (c *client) Console(ctx context.Context, id string, lines int) (string, error) {
	options := object{}
	setIf(options, "length", lines)
	var reply struct{ Output string }
	err := c.do(ctx, nova.post("servers", id, "action").with("os-getConsoleOutput", options).into(&reply))
	// A serial console ends its lines with CRLF, which a pattern's $ would not match.
	return strings.ReplaceAll(reply.Output, "\r\n", "\n"), err
}
