package digitalocean

import (
	"context"
	"slices"
	"time"

	"github.com/digitalocean/godo"
	"golang.org/x/sync/semaphore"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// group implements [cloud.Servers], [cloud.Addresses], [cloud.Volumes] and [cloud.Balancers].
type group struct {
	*cloud.Inventory[droplet]
	*cloud.StableVolumes
	api       *client
	balancers *cloud.BalancerCache[godo.LoadBalancer]
	// tagTurn orders the group's changes of tags, so that no member gets a shared tag while that tag is being deleted.
	tagTurn *semaphore.Weighted

	// The inventory's lock guards the fields below.

	// members holds the marks of each member that has not been released, by id. A member's first record outlives its droplet.
	members map[string]texts
	// builds and deletions hold the work of this run, by member id.
	builds    map[string]*build
	deletions map[string]deletion
	// unusedTags are the group's tags that were on nothing when last listed.
	unusedTags []string
	// reserved holds the reserved IPs by droplet id.
	reserved map[string]string
}

var _ cloud.SettingsChecker = (*client)(nil)

var _ interface {
	cloud.Addresses
	cloud.Volumes
	cloud.Balancers
	cloud.Remains
} = (*group)(nil)

type table = cloud.Table[droplet]

func (c *client) Open(config *cloud.Group) cloud.Servers {
	g := &group{
		api:       c,
		tagTurn:   semaphore.NewWeighted(1),
		members:   map[string]texts{},
		builds:    map[string]*build{},
		deletions: map[string]deletion{},
		reserved:  map[string]string{},
	}
	g.Inventory = cloud.NewInventory[droplet](config, g)
	g.CreatesRepeat = true
	g.balancers = cloud.NewBalancerCache(c, g.Rebuild)
	// A token has 5,000 requests an hour, so waits poll slowly. In a large group some wait has always just begun,
	// so the shortest pause sets the rate of the whole rollout.
	shortest := time.Duration(len(config.Known.Members)) * 100 * time.Millisecond
	g.Listing().ShortestPause = min(max(shortest, 500*time.Millisecond), 3*time.Second)
	g.Listing().LongestPause = 5 * time.Second
	g.StableVolumes = cloud.NewStableVolumes(config, Wording, g)
	g.DetachTime = actionLimit
	return g
}

// locked reads what the inventory's lock guards.
func locked[T any](g *group, read func(*table) T) (result T) {
	g.Change(func(t *table) { result = read(t) })
	return result
}

func (g *group) droplets() []droplet {
	return locked(g, func(t *table) []droplet { return t.Find(func(droplet) bool { return true }) })
}

func (g *group) List(ctx context.Context, all bool) (time.Duration, error) {
	took, err := g.Inventory.List(ctx, all)
	if err == nil && all {
		err = g.listOthers(ctx)
	}
	g.Change(func(t *table) {
		for _, d := range t.Items {
			g.members[d.texts["member"]] = d.texts
		}
	})
	// A listing that waited for the rate limit is no sign of a slow cloud.
	return min(took, 2*time.Second), err
}

func (g *group) listOthers(ctx context.Context) error {
	_, unused, err := g.api.markTags(ctx)
	if err != nil {
		return err
	}
	unused = cloud.Filter(unused, func(tag string) bool { return ownerOf(tag) == g.Owner })
	unseen := cloud.Filter(memberRecords(unused), func(r record) bool {
		wasBuilt := func(o cloud.Observed) bool { return o.ID == r.texts["member"] && o.ServerID != "" }
		return !slices.ContainsFunc(g.Known.Members, wasBuilt) && g.ServerOf(r.texts["member"]) == nil
	})
	waited, err := g.api.awaitKilledCreates(ctx, unseen, g.Warn)
	if waited && err == nil {
		_, err = g.Inventory.List(ctx, false)
	}
	if err != nil {
		return err
	}
	g.Change(func(*table) {
		g.unusedTags = unused
		for _, r := range memberRecords(unused) {
			g.members[r.texts["member"]] = r.texts
		}
	})
	if err := g.listBalancers(ctx); err != nil {
		return err
	}
	return g.listReservedIPs(ctx)
}

func (g *group) ListServers(ctx context.Context) ([]droplet, error) {
	droplets, err := g.api.droplets(ctx, "tag_name", ownerTag(g.Owner))
	if cloud.IsNotFound(err) {
		// A group with no droplet has no tag.
		return nil, nil
	}
	return cloud.Convert(droplets, g.withLateTags), err
}

func (g *group) Remains() (members []*cloud.Member) {
	for id, marks := range g.members {
		m := cloud.NewMember(id)
		m.Slot, m.Revision = marks["slot"], marks["revision"]
		members = append(members, m)
	}
	return members
}

func (g *group) Complete(m *cloud.Member, d droplet) {
	m.Address = d.accessAddress(d.shape)
	ipv6, _ := d.PublicIPv6()
	m.AllAddresses = []string{d.address(Public), d.address(Private), ipv6}
	m.PortIDs = []string{d.Key()}
	m.ReplacementPending = cloud.ParseCreateMarks(d.texts.get).ReplacementPending
	m.Unlisted = !slices.Contains(d.Tags, ownerTag(g.Owner))
	if firewalls := d.texts["firewalls"]; firewalls != "" {
		m.SetGroups = cloud.GroupFingerprints(cloud.SplitList(firewalls)...)
	}
	m.Groups = []string{d.texts["firewalls"]}
	if d.shape.Stable {
		m.Addresses = []string{m.Address}
		m.Volumes = slices.Sorted(slices.Values(d.VolumeIDs))
	}
	if d.shape.FloatingIP != nil {
		m.FloatingIP = g.reserved[d.Key()]
		m.Supplied = true
		m.Damaged = m.FloatingIP == "" && m.Marks().State == cloud.Ready
	}
	for _, id := range g.PoolIDs(m.Marks().Pools) {
		if hasMember(g.balancers.Cached(id), d) {
			m.AddEntry(cloud.PoolEntry{ID: id, Pool: cloud.Pool{ID: id}})
		}
	}
}

func (g *group) Anchors() []cloud.Anchor { return cloud.Convert(g.droplets(), droplet.anchor) }
