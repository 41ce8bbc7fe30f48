package incus

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/record"
)

// group implements [cloud.Servers], [cloud.Addresses] and [cloud.Volumes].
type group struct {
	*cloud.Inventory[instance]
	*cloud.StableVolumes
	*record.Records
	api *client
}

var _ interface {
	cloud.Addresses
	cloud.Volumes
	cloud.Mounts
	cloud.Remains
} = (*group)(nil)

func (c *client) Open(config *cloud.Group) cloud.Servers {
	g := &group{api: c}
	g.Inventory = cloud.NewInventory[instance](config, g)
	g.StableVolumes = cloud.NewStableVolumes(config, Wording, g)
	g.Records = record.Open(config, Wording, c, g)
	return g
}

// Lagging is false, as Incus lists each write as soon as the write has ended.
func (*group) Lagging() bool { return false }

func (g *group) List(ctx context.Context, all bool) (time.Duration, error) {
	if !all {
		return g.Inventory.List(ctx, false)
	}
	if err := g.ListRecords(ctx); err != nil {
		return 0, err
	}
	took, err := g.Inventory.List(ctx, true)
	if err != nil || len(g.Unbuilt()) == 0 {
		return took, err
	}
	// Incus accepts a create some time before it lists the instance. The create of a killed run must not be overlooked (P4).
	brief, cancel := context.WithTimeout(ctx, cloud.ListingLag)
	defer cancel()
	// A create that lasts longer has been listed by then, and the listing reports any other trouble.
	_ = g.api.settle(brief, g.Unbuilt()...)
	return g.Inventory.List(ctx, false)
}

func (g *group) ListServers(ctx context.Context) ([]instance, error) {
	return g.api.instances(ctx, "config."+markPrefix+"owner eq "+g.Owner, anyInstance)
}

func (g *group) ReadServer(ctx context.Context, _, name string) (*instance, error) {
	return get[instance](ctx, g.api, pathOf("instances", name))
}

func (g *group) Complete(m *cloud.Member, i instance) {
	recorded := g.RecordOf(m.ID)
	// A record that someone has deleted is made again in place.
	m.Unlisted = recorded.ID == ""
	stable := i.Config.mark("stable") != ""
	for n, network := range cloud.SplitList(i.Config.mark("networks")) {
		m.Damaged = m.Damaged || i.nic(network) == ""
		m.PortIDs = append(m.PortIDs, i.nic(network))
		m.AllAddresses = append(m.AllAddresses, i.addresses(network)...)
		address := i.address(network)
		if stable {
			address = cmp.Or(recorded.Address(network), i.reserved(network), address)
			m.Addresses = append(m.Addresses, address)
		}
		// The address that a stopped instance had from DHCP may be another's by now, so the record is no fallback.
		if n == 0 {
			m.Address = address
		}
	}
	if stable {
		m.Volumes = slices.Sorted(maps.Values(i.volumes()))
	}
}

// Inspect takes an instance's name as well as its id.
func (g *group) Inspect(ctx context.Context, serverID string, t cloud.Template) (*cloud.Candidate, error) {
	found, err := g.api.instances(ctx, "", func(i instance) bool { return i.Key() == serverID || i.Name == serverID })
	if len(found) == 0 {
		return nil, err
	}
	i := found[0]
	candidate := cloud.NewCandidate(i.Neutral(), slices.Collect(maps.Values(i.volumes())))
	addresses := map[string]string{}
	for _, network := range t.Resolved.NetworkIDs {
		if i.nic(network) == "" {
			break
		}
		addresses[network] = i.address(network)
		candidate.Addresses = append(candidate.Addresses, append([]string{i.address(network)}, i.addresses(network)...))
	}
	candidate.Adopt = func(ctx context.Context, m cloud.MemberSpec, marks cloud.Marks) error {
		keys := config{markPrefix + "uuid": i.Key()}.withMarks(firstMarks(i.Name, m, marks))
		if err := g.GiveRecord(ctx, keys.marks(), addresses); err != nil {
			return err
		}
		if err := g.amend(ctx, &i, func(current instance) *request { return current.Config.patch(keys) }); err != nil {
			return err
		}
		if err := g.Listing().Reload(ctx); err != nil {
			return err
		}
		return g.KeepAddresses(ctx, m.ID)
	}
	return candidate, nil
}

func (g *group) TakeOver(ctx context.Context, t cloud.Takeover) error {
	defer g.Listing().Invalidate()
	owner := config{markPrefix + "owner": g.Owner}
	return g.TakeOverRecords(ctx, t, func() error {
		instances, err := g.api.instances(ctx, "", func(i instance) bool { return slices.Contains(t.Owners, i.owner()) })
		if err != nil {
			return err
		}
		for _, listed := range instances {
			if err := cloud.IgnoreGone(g.amend(ctx, &listed, func(i instance) *request { return i.Config.patch(owner) })); err != nil {
				return err
			}
		}
		if !slices.ContainsFunc(t.Anchors, func(a cloud.Anchor) bool { return a.Stable }) {
			return nil
		}
		volumes, err := g.api.volumes(ctx, t.Owners...)
		for _, v := range volumes {
			err = cmp.Or(err, g.api.changeVolume(ctx, v.ID, func(keys config) *request { return keys.patch(owner) }))
		}
		return err
	})
}
