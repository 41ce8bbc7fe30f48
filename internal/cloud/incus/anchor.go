package incus

import (
	"cmp"
	"context"
	"maps"
	"net/http"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/record"
)

// Incus has no ports, so an anchor is a [record.Record], which is stored as a profile that no instance uses.

func (p profile) record() record.Record {
	return record.Record{ID: p.Name, Marks: p.Config.marks(), FormatError: p.Config.checkFormat("profile", p.Name)}
}

// ListRecords leaves out copies (P5). Projects can share their profiles, so each record names its project.
func (c *client) ListRecords(ctx context.Context) ([]record.Record, error) {
	profiles, err := list[profile](ctx, c, "/profiles")
	isRecord := func(p profile) bool { return p.Config.mark("name") == p.Name && p.Config.mark("project") == c.project }
	return cloud.Convert(cloud.Filter(profiles, isRecord), profile.record), err
}

func (c *client) ReadRecord(ctx context.Context, id string) (*record.Record, error) {
	p, err := get[profile](ctx, c, pathOf("profiles", id))
	return cloud.ConvertFound(p, profile.record), err
}

// WriteRecord relies on its callers to take turns, as Incus does not lock a profile between checking its ETag and writing.
func (c *client) WriteRecord(ctx context.Context, id string, next func(*record.Record) record.Edit) (*record.Record, error) {
	written, err := converge(ctx, c, pathOf("profiles", id), func(p *profile) (*request, error) {
		edit := next(cloud.ConvertFound(p, profile.record))
		keys := config{}.withMarks(edit.Marks)
		switch {
		case p != nil && edit.Delete:
			return &request{method: http.MethodDelete}, nil
		case p != nil:
			return p.Config.patch(keys), nil
		case len(keys) == 0:
			return nil, nil
		}
		keys = keys.withMarks(map[string]string{"format": marksFormat, "name": id, "project": c.project})
		body := object{"name": id, "description": edit.Description, "config": keys}
		return &request{method: http.MethodPost, path: "/profiles", body: body}, nil
	})
	return cloud.ConvertFound(written, profile.record), err
}

// KeepAddresses records the addresses that a member has taken. In a stable slot it also
// reserves them on the NICs, so that DHCP gives them to no other instance.
func (g *group) KeepAddresses(ctx context.Context, id string) error {
	listed := g.ServerOf(id)
	if listed == nil {
		return cloud.ErrServerGone
	}
	stable := listed.Config.mark("stable") != ""
	addresses := map[string]string{}
	for _, network := range cloud.SplitList(listed.Config.mark("networks")) {
		address := listed.address(network)
		if stable {
			address = cmp.Or(listed.reserved(network), address)
		}
		if isIPv4(address) || (address != "" && !stable) {
			addresses[network] = address
		}
	}
	if err := g.GiveRecord(ctx, listed.Config.marks(), addresses); err != nil || !stable {
		return err
	}
	return g.amend(ctx, listed, func(i instance) *request {
		devices := map[string]device{}
		for network, address := range addresses {
			if nic := i.nic(network); nic != "" && i.reserved(network) == "" {
				devices[nic] = maps.Clone(i.ExpandedDevices[nic])
				devices[nic]["ipv4.address"] = address
			}
		}
		if len(devices) == 0 {
			return nil
		}
		return &request{method: http.MethodPatch, body: object{"devices": devices}}
	})
}

// Holders lists the whole project. Incus would refuse a name only after the old instance has gone,
// and would never refuse an address that DHCP has given out.
func (g *group) Holders(ctx context.Context) ([]record.Holder, error) {
	instances, err := g.api.instances(ctx, "", anyInstance)
	return cloud.Convert(instances, func(i instance) record.Holder {
		held := func(network string) []string { return append(i.addresses(network), i.reserved(network)) }
		return record.Holder{Server: i.Neutral(), Addresses: held}
	}), err
}
