package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
)

// A release and an upgrade know only the hosts argument. Before either is read, each cloud_hosts block is replaced
// by a hosts argument with the servers that the block picks:
//
//   - A refresh lists the servers, and keeps them in private state. A plan and its apply both go by that listing (P6).
//   - If there is no listing yet, or the same apply changes the group's members, the plan takes hosts for unknown,
//     and the apply lists the servers.

// listedHostsKey is where private state has the [listedHosts].
const listedHostsKey = "cloud_hosts"

// listedHosts holds the last listing of each selector, by [selectorKey]. Its JSON form is stored.
type listedHosts map[string]hostListing

type hostListing struct {
	// Addresses are by host key. An address is "" if the server has never shown one.
	Addresses map[string]string `json:"addresses"`
	// IDs holds the servers' ids, by host key.
	IDs map[string]string `json:"ids"`
	// Zones holds the servers' zones, by host key, where the cloud has zones.
	Zones    map[string]string `json:"zones,omitempty"`
	Location cloud.Location    `json:"location,omitzero"`
}

func selectorKey(selector cloud.Selector) string {
	return revision.Digest("cloud_hosts/1", selector, 16)
}

// checkHostsOrCloudHosts validates the source of a workload's or an upgrade's hosts.
func checkHostsOrCloudHosts(v value) {
	v.exactlyOneOf("hosts", "cloud_hosts")
	readCloudHosts(v.get("cloud_hosts"))
}

// listHosts keys the servers by name. Servers that share a name also get their ids.
// A server with no address keeps that of the last listing, as Incus shows none for an instance that is rebooting.
func (c *connection) listHosts(ctx context.Context, selector cloud.Selector, last hostListing) (hostListing, error) {
	session, err := c.groupCloud(ctx, selector.Cloud)
	if err != nil {
		return last, err
	}
	servers, err := cloud.SelectHosts(ctx, session, selector)
	if err != nil {
		return last, err
	}
	namesakes := map[string]int{}
	for _, server := range servers {
		namesakes[server.Name]++
	}
	listing := hostListing{Addresses: map[string]string{}, IDs: map[string]string{}, Zones: map[string]string{}}
	found := len(last.IDs) == 0
	for _, server := range servers {
		key := server.Name
		if namesakes[key] > 1 {
			key += "-" + server.ID
		}
		listing.IDs[key] = server.ID
		listing.Addresses[key] = server.Address
		if server.Zone != "" {
			listing.Zones[key] = server.Zone
		}
		if last.IDs[key] == server.ID {
			listing.Addresses[key] = cmp.Or(server.Address, last.Addresses[key])
			// Finding a server that was found before shows that this login sees the same project.
			found = true
		}
	}
	listing.Location, err = cloud.Locate(session, last.Location, found)
	return listing, err
}

// forgetReplaced drops what the record knows of each address that another server has taken since the earlier listings.
// A stable slot's next server has the same address, but neither the same version nor the same host key.
func (r *request[_, _]) forgetReplaced(earlier listedHosts, now hostListing) {
	idAt := map[string]string{}
	for key, address := range now.Addresses {
		idAt[address] = now.IDs[key]
	}
	for _, listing := range earlier {
		for key, address := range listing.Addresses {
			if id, listed := idAt[address]; listed && id != listing.IDs[key] {
				r.record = r.kind.forgetHost(r.record, host.Endpoint{Address: address})
			}
		}
	}
}

// withHosts replaces each cloud_hosts block in the configuration by the listing that find returns for its selector.
// If that listing is zero, or the block is not known, hosts becomes unknown.
func withHosts(config value, find func(block value, selector cloud.Selector) hostListing) value {
	replace := func(owner value) tftypes.Value {
		block, hostsType := owner.get("cloud_hosts"), owner.get("hosts").raw.Type()
		if !owner.present() || block.absent() || !owner.get("hosts").absent() {
			return owner.raw
		}
		hosts := unknown(hostsType)
		earlierErrors := block.diags.ErrorsCount()
		if selector := readCloudHosts(block); block.known() && block.diags.ErrorsCount() == earlierErrors {
			if listing := find(block, *selector); listing.Addresses != nil {
				hosts = hostsArgumentValue(hostsType.(tftypes.Map), listing)
			}
		}
		return with(owner.raw, fields{"hosts": hosts, "cloud_hosts": tftypes.NewValue(block.raw.Type(), nil)})
	}
	if _, isRelease := fieldsOf(config.raw)["workload"]; !isRelease {
		config.raw = replace(config)
		return config
	}
	if workloads := config.get("workload"); workloads.present() {
		var replaced []tftypes.Value
		for _, workload := range workloads.items() {
			replaced = append(replaced, replace(workload))
		}
		config.raw = with(config.raw, fields{"workload": tftypes.NewValue(workloads.raw.Type(), replaced)})
	}
	return config
}

// hostsArgumentValue leaves out the servers that have no address.
func hostsArgumentValue(of tftypes.Map, listing hostListing) tftypes.Value {
	hosts := fields{}
	for key, address := range listing.Addresses {
		if address != "" {
			hosts[key] = buildValue(of.ElementType, arguments{"address": address, "zone": listing.Zones[key]})
		}
	}
	return tftypes.NewValue(of, hosts)
}

func (r *request[_, _]) loadListedHosts(ctx context.Context) listedHosts {
	listed := listedHosts{}
	if data := r.getPrivate(ctx, listedHostsKey); len(data) > 0 {
		addError(r.diags, "Cannot read the "+r.kind.noun+"'s state", json.Unmarshal(data, &listed))
	}
	return listed
}

// saveListedHosts stores nothing for a resource with no cloud_hosts block.
func (r *request[_, _]) saveListedHosts(ctx context.Context) {
	var data []byte
	if len(r.listed) > 0 {
		data, _ = json.Marshal(r.listed) // plain data
	}
	r.setPrivate(ctx, listedHostsKey, data)
}

// withLastListedHosts is the state with the hosts of the last listings.
func (r *request[_, _]) withLastListedHosts(state value) value {
	return withHosts(state, func(_ value, selector cloud.Selector) hostListing {
		return r.listed[selectorKey(selector)]
	})
}

// relistHosts is for a refresh. It forgets the listings of selectors that the state no longer has.
func (r *request[_, _]) relistHosts(ctx context.Context) {
	last := r.listed
	r.listed = listedHosts{}
	state := withHosts(r.state, func(_ value, selector cloud.Selector) hostListing {
		key := selectorKey(selector)
		if _, done := r.listed[key]; !done {
			listing, err := r.connection.listHosts(ctx, selector, last[key])
			r.fail(err)
			r.forgetReplaced(last, listing)
			r.listed[key] = listing
		}
		return r.listed[key]
	})
	r.prior = r.kind.readState(state, r.record)
	r.spec = r.prior
}

// currentListing reports whether the last listing of the selector still holds when the resource is applied.
func (r *request[_, _]) currentListing(selector cloud.Selector) (hostListing, bool) {
	listing, found := r.listed[selectorKey(selector)]
	return listing, found && !r.connection.groups.changesServers(selector.Group)
}

// withPlannedHosts is the configuration with the hosts that the plan can be sure of.
func (p *planRequest[_, _]) withPlannedHosts(ctx context.Context) value {
	return withHosts(p.written, func(block value, selector cloud.Selector) hostListing {
		if support := supportFor(selector.Cloud); support != nil {
			p.connection.checkConsoleKeys(support.wording, block)
		}
		if listing, holds := p.currentListing(selector); holds {
			p.checkAddresses(block, listing)
			return listing
		}
		if p.connection.known && !p.connection.groups.changesServers(selector.Group) {
			// This listing only informs, as the same apply may create servers that the selector picks.
			listing, err := p.connection.listHosts(ctx, selector, hostListing{})
			p.fail(err)
			p.remarks = append(p.remarks, report.Notice{
				Summary: "The apply lists the hosts of " + block.path.String(),
				Detail:  "It picks " + cmp.Or(firstFew(slices.Sorted(maps.Keys(listing.Addresses)), 20), "no server") + " now.",
			})
		}
		return hostListing{}
	})
}

// withAppliedHosts is the configuration with the planned hosts. It lists the hosts that the plan did not know.
func (r *request[_, _]) withAppliedHosts(ctx context.Context) value {
	return withHosts(r.written, func(block value, selector cloud.Selector) hostListing {
		listing, holds := r.currentListing(selector)
		if !holds {
			isNew := listing.Addresses == nil
			var err error
			if listing, err = r.connection.listHosts(ctx, selector, listing); err != nil {
				r.fail(err)
				return hostListing{}
			}
			if isNew && len(listing.Addresses) == 0 {
				block.errorf("It picks no server, so the %s would succeed with nothing done. Check the block.", r.kind.noun)
				return hostListing{}
			}
			r.forgetReplaced(r.listed, listing)
			r.listed[selectorKey(selector)] = listing
		}
		r.checkAddresses(block, listing)
		return listing
	})
}

// checkAddresses treats a server that has no address as unreachable.
func (r *request[_, _]) checkAddresses(block value, listing hostListing) {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(listing.Addresses)), func(key string) bool { return listing.Addresses[key] != "" })
	if len(keys) == 0 {
		return
	}
	detail := "These servers have no address of the kind that the block asks for: " + firstFew(keys, 20) + "."
	if skipsUnreachable(r.written) {
		r.diags.AddAttributeWarning(block.path, "Some servers are skipped", detail)
	} else {
		block.errorf(`%s Start them, correct the block, or set unreachable = "skip".`, detail)
	}
}
