package hetzner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
)

// group implements [cloud.Servers], [cloud.Addresses], [cloud.Volumes] and [cloud.Balancers].
type group struct {
	*cloud.Inventory[server]
	*cloud.StableVolumes
	api       *client
	actions   *actionWatch
	balancers *cloud.BalancerCache[schema.LoadBalancer]
	// started holds the actions of a server's create or deletion, by member id.
	started sync.Map
	// labelLocks holds a *sync.Mutex for each object, as a write replaces all its labels.
	labelLocks sync.Map
	// listedAll is set after the first whole listing. Only listings use it, and those never overlap.
	listedAll bool

	// The inventory's lock guards the rest.
	parts cloud.Table[part]
	// removed holds the members whose servers this run has deleted, until they are released.
	removed map[string]cloud.Observed
	// floating holds the addresses of floating IPs, by id.
	floating map[string]string
	targets  targets
}

var _ interface {
	cloud.SettingsChecker
	cloud.ReachChecker
	cloud.StockChecker
} = (*client)(nil)

var _ interface {
	cloud.Addresses
	cloud.Volumes
	cloud.Balancers
	cloud.Remains
} = (*group)(nil)

func (c *client) Open(config *cloud.Group) cloud.Servers {
	g := &group{api: c, actions: newActionWatch(c), parts: cloud.NewTable[part](), targets: newTargets()}
	g.removed = map[string]cloud.Observed{}
	g.floating = map[string]string{}
	for _, o := range config.Known.Members {
		g.floating[o.FloatingID] = o.FloatingIP
	}
	g.Inventory = cloud.NewInventory[server](config, g)
	g.Listing().ShortestPause = 200 * time.Millisecond
	g.Listing().LongestPause = 10 * time.Second
	g.balancers = cloud.NewBalancerCache(c, g.Rebuild)
	g.StableVolumes = cloud.NewStableVolumes(config, Wording, g)
	g.DetachTime = releaseTime
	return g
}

// locked runs use under the inventory's lock, and has the members built again.
func (g *group) locked(use func()) {
	g.Change(func(*cloud.Table[server]) { use() })
}

func (g *group) List(ctx context.Context, all bool) (time.Duration, error) {
	// The listing's duration is not returned, as it includes any wait for the rate limit, and would slow the polls twice over.
	if _, err := g.Inventory.List(ctx, all); err != nil {
		return 0, err
	}
	if err := g.learnFloatingIPs(ctx); err != nil || !all {
		return 0, err
	}
	kinds := []collection{primaryIPs, volumes}
	if g.mayHaveRecords() {
		kinds = append(kinds, placementGroups)
	}
	if err := g.listParts(ctx, kinds...); err != nil {
		return 0, err
	}
	g.listedAll = true
	return 0, g.listBalancers(ctx)
}

// ownerFilter sorts by id, so that a new object cannot move an old one to a page that has been read.
func (g *group) ownerFilter() []string {
	return []string{"label_selector", markPrefix + "owner=" + g.Owner, "sort", "id"}
}

func (g *group) ListServers(ctx context.Context) ([]server, error) {
	return list[server](ctx, g.api, servers, g.ownerFilter()...)
}

func (g *group) ReadServer(ctx context.Context, id, _ string) (*server, error) {
	var deleted bool
	g.locked(func() {
		for _, removed := range g.removed {
			deleted = deleted || removed.ServerID == id
		}
	})
	if deleted {
		return nil, nil
	}
	return g.api.server(ctx, id)
}

func (g *group) Complete(m *cloud.Member, s server) {
	shape := s.shape()
	anchor := s.labels().anchor(s.ref())
	m.ReplacementPending = anchor.ReplacementPending
	m.PortIDs = cloud.SplitList(s.labels().mark("networks"))
	addresses := cloud.Convert(m.PortIDs, s.address)
	m.Address = cloud.ItemAt(addresses, shape.AccessNetwork())
	m.AllAddresses = []string{s.PublicNet.IPv4.IP, s.publicIPv6()}
	for nic, address := range addresses {
		hasNoPublicIP := nic == 0 && shape.NoIPv4 && shape.NoIPv6
		m.Damaged = m.Damaged || (address == "" && !hasNoPublicIP)
	}
	for _, n := range s.PrivateNet {
		m.AllAddresses = append(m.AllAddresses, n.IP)
		if !slices.Contains(m.PortIDs, idText(n.Network)) {
			m.PortIDs = append(m.PortIDs, idText(n.Network))
		}
	}
	if anchor.Stable && len(addresses) > 0 {
		m.Addresses = addresses
		m.Volumes = cloud.Convert(s.Volumes, idText)
		// The id lets the next reading ask for the slot's primary IP, if a listing omits that (P9).
		ip := s.primaryIP(cloud.ItemAt(families(shape), 0)).String()
		_, isOwn := g.parts.Items[ip]
		if isOwn {
			m.PortIDs[0] = ip
		}
		access := shape.AccessNetwork()
		m.Lasting = (isOwn && access == 0) || m.Address == g.Identities.FixedIP(access, m.Slot)
	}
	if shape.FloatingIP != nil {
		m.FloatingID = floatingIPOf(s, g.floating, g.Identities.FloatingIP(m.Slot))
		m.FloatingIP = g.floating[m.FloatingID]
		m.Supplied = true
		m.Damaged = m.Damaged || m.FloatingIP == ""
	}
	m.Groups = []string{strings.Join(s.firewalls(), ",")}
	m.SetGroups = cloud.GroupFingerprints(s.ownFirewalls()...)
	g.addEntries(m)
}

// put records an object as it is after a write. An object that is no longer the group's is left to the next listing.
func (g *group) put(written object) {
	if written.labels().mark("owner") != g.Owner {
		return
	}
	g.Change(func(table *cloud.Table[server]) {
		switch written := written.(type) {
		case server:
			table.Put(written)
		case part:
			g.parts.Put(written)
			g.parts.Touched = nil
		}
	})
}

// create makes an object whose name no other may have, so a repeated request makes no duplicate (P4). It returns the actions
// that the request has started, which are not known after a lost reply. Marks are those that prove an object of the name to be this one.
func create[T object](ctx context.Context, g *group, in collection, name string, marks map[string]string, body any) (
	created T, actions []schema.Action, err error,
) {
	find := func(ctx context.Context) (bool, error) {
		namesakes, err := list[T](ctx, g.api, in, "name", name)
		i := slices.IndexFunc(namesakes, func(o T) bool { return strings.EqualFold(o.name(), name) })
		if i < 0 {
			return false, err
		}
		created = namesakes[i]
		if !maps.Equal(created.labels(), created.labels().withMarks(marks)) {
			return false, cloud.BlamePlatform(fmt.Errorf("another %s is named %s; rename or delete it", in.item(), name))
		}
		return true, nil
	}
	err = cloud.CreateOnce(ctx, 0, func() error {
		answer, err := g.api.Send(ctx, http.MethodPost, string(in), body)
		if err == nil {
			actions = actionsIn(answer)
			created, err = rest.Decode[T](answer, in.item())
		} else if failure, failed := errors.AsType[*cloud.RequestError](err); failed && failure.Code == "uniqueness_error" {
			// An earlier request has made the object, or the slot's last server has yet to give up the name.
			// CreateOnce looks for the object after an unanswered request.
			failure.Unanswered = true
		}
		return err
	}, find)
	if err == nil {
		g.put(created)
	}
	return created, actions, err
}

// relabel gives an object the labels that edit returns, unless those are nil. A write replaces all labels, and has no condition.
// So the object is read just before, which leaves only that moment in which a label that another client sets is lost.
func relabel[T object](ctx context.Context, c *client, r ref, edit func(T) labels) (current *T, err error) {
	err = cloud.Persist(ctx, cloud.IsPassing, func() error {
		if current, err = get[T](ctx, c, r); current == nil {
			return cmp.Or(err, cloud.ErrServerGone)
		}
		wanted := edit(*current)
		if wanted == nil || maps.Equal(wanted, (*current).labels()) {
			return nil
		}
		// The requests that update a server, a primary IP and a volume have this field in common.
		answer, err := c.Send(ctx, http.MethodPut, r.String(), schema.ServerUpdateRequest{Labels: wanted.field()})
		if cloud.IsNotFound(err) {
			return cloud.ErrServerGone
		}
		if err == nil {
			current, err = rest.Decode[*T](answer, r.in.item())
		}
		return cloud.BlamePlatform(err)
	})
	return current, err
}

// amend is [relabel] for an object that the group has, or that one of the given owners has (P5).
func amend[T object](ctx context.Context, g *group, r ref, edit func(T) labels, owners ...string) error {
	lock, _ := g.labelLocks.LoadOrStore(r, &sync.Mutex{})
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	var foreign bool
	current, err := relabel(ctx, g.api, r, func(o T) labels {
		owner := o.labels().mark("owner")
		foreign = owner != g.Owner && !slices.Contains(owners, owner)
		if foreign {
			return nil
		}
		return edit(o)
	})
	if err == nil && foreign {
		return cloud.BlamePlatform(fmt.Errorf("%s %s %w", r.in.item(), r.id, errOtherOwner))
	}
	if err == nil {
		g.put(*current)
	}
	return err
}

var errOtherOwner = errors.New("has changed its owner")
