package cloud

import (
	"context"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Selector picks the servers that are hosts for a unit, a release or an upgrade. Its JSON form is stored.
// [Cloud.Hosts] applies Tags, Network and FloatingIP, and [SelectHosts] applies the rest.
type Selector struct {
	Cloud Kind `json:"cloud,omitempty"`
	// Group is an owner mark. It picks that group's ready members, and goes with neither Tags nor Network.
	Group string `json:"group,omitempty"`
	// Tags and Metadata must all be on a server.
	Tags     []string          `json:"tags"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Network names the network whose address to use. With "", the first network by name is used.
	Network    string `json:"network,omitempty"`
	FloatingIP bool   `json:"floating_ip,omitempty"`
}

// PicksAll reports a selector that has no condition. Such a selector is refused.
func (s Selector) PicksAll() bool { return s.Group == "" && len(s.Tags) == 0 && len(s.Metadata) == 0 }

// Host is a server that a selector picked. Address is "" if the server has no address of the selected kind.
type Host struct {
	ID, Name, Address string
	// Zone is "" on a cloud that has no zones.
	Zone     string
	Metadata map[string]string
	// Faulty is set if the cloud reports an error. The server may be running all the same (P9).
	Faulty bool
}

// HostsAmong is the result of [Cloud.Hosts] for the servers that have the selector's tags.
func HostsAmong[S ServerObject[S]](servers []S, address func(S) string) (hosts []Host) {
	for _, own := range servers {
		if s := own.Neutral(); !s.Building && !s.Deleting {
			host := Host{ID: s.ID, Name: s.Name, Zone: s.Zone, Address: address(own), Metadata: s.Metadata, Faulty: s.Claim == rolling.Faulty}
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// SelectHosts lists the servers that the selector picks.
func SelectHosts(ctx context.Context, c Cloud, selector Selector) (hosts []Host, err error) {
	if selector.Group == "" {
		hosts, err = c.Hosts(ctx, selector)
	} else {
		hosts, err = groupHosts(ctx, c, selector)
	}
	return slices.DeleteFunc(hosts, func(h Host) bool {
		for key, wanted := range selector.Metadata {
			if has, found := h.Metadata[key]; !found || has != wanted {
				return true
			}
		}
		return false
	}), err
}

// groupHosts lists a group's members at the addresses that the group itself uses.
// It leaves out a member that has never been proven, as that member may not even boot.
func groupHosts(ctx context.Context, c Cloud, selector Selector) ([]Host, error) {
	servers := c.Open(&Group{
		Owner:   selector.Group,
		ShapeOf: func(string) (Shape, bool) { return Shape{}, false },
		Warn:    func(_, _ string) {},
	})
	if err := servers.Listing().Reload(ctx); err != nil {
		return nil, err
	}
	var hosts []Host
	for _, m := range servers.Members() {
		if !m.HasServed() || m.Server.Deleting || m.Duplicate {
			continue
		}
		host := Host{ID: m.ServerID, Name: m.Name, Address: m.Address, Metadata: m.Server.Metadata, Faulty: m.Claim == rolling.Faulty}
		host.Zone = m.Zone
		if selector.FloatingIP {
			host.Address = m.FloatingIP
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}
