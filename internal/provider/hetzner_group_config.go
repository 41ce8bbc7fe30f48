package provider

import (
	"cmp"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/hetzner"
)

// hetznerReader reads the hetzner block of one resource into its spec.
type hetznerReader struct{ cloudReader }

var (
	hostNamePattern = regexp.MustCompile(`^([A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?\.)*[A-Za-z0-9][A-Za-z0-9-]*$`)
	numberPattern   = regexp.MustCompile(`^[1-9][0-9]{0,17}$`)
)

func readHetzner(reader cloudReader, v value) {
	r := hetznerReader{reader}
	shape := &r.Shape
	hetzner.SetImage(shape, v.need("image").nonEmpty())
	shape.FlavorName = v.need("server_type").nonEmpty()
	shape.Zones = v.get("locations").textList()
	shape.SSHKeys = slices.Sorted(slices.Values(v.get("ssh_keys").textList()))
	r.placementGroup(v.get("placement_group_id"))
	r.networks(v.get("public_net"), v.get("network"))
	if floating := v.get("floating_ip"); floating.present() {
		shape.FloatingIP = &cloud.FloatingIP{Supplied: true}
		r.Identities.FloatingIPs = r.ipv4PerSlot(floating.need("addresses"))
		r.needIPv4(floating, "A floating IP")
	}
	r.dataVolumes(v.get("data_volume"))
	r.StopBeforeDestroy = v.get("shutdown_before_deletion").flag(false)
	r.NeverStop = !v.get("shutdown_before_deletion").flag(true)
	r.labels(v.get("labels"))
	r.firewalls(v.get("firewall_ids"))
	r.loadBalancers(v.get("load_balancer"), v.get("network"))

	r.refuseConsole()
	if shape.Name != "" && !hostNamePattern.MatchString(shape.Name) {
		r.root.get("name").errorf("A Hetzner server's name is a host name: letters, digits, and hyphens or dots between them. Change the name.")
	}
	if !utf8.Valid(shape.UserData) {
		r.root.get("user_data_base64").errorQuietly("Hetzner takes only text as user data. Do not compress it.")
	}
	switch locations := v.get("locations"); {
	case !locations.empty():
	case shape.Stable:
		locations.errorf("A slot's primary IPs and volumes are made in one location, and cannot leave it. Give at least one location.")
	case len(shape.Networks) > 1 || len(r.Settings.Pools) > 0:
		locations.errorf("A network or a load balancer reaches only some locations, and Hetzner could choose one of the others. " +
			"Give at least one location.")
	}
}

// checkHetznerID passes an id that is not known yet.
func checkHetznerID(v value, id, listCommand string) {
	if id != "" && !numberPattern.MatchString(id) {
		v.errorf("%q is not an id, which is a number. Find it with `hcloud %s list`.", id, listCommand)
	}
}

func (r hetznerReader) placementGroup(v value) {
	r.Shape.PlacementGroup = v.nonEmpty()
	checkHetznerID(v, r.Shape.PlacementGroup, "placement-group")
	if v.absent() || !r.root.allKnown("rollout", "stable_identity") {
		return
	}
	policy, _ := readGroupRollout(r.root.get("rollout"), r.Size, r.Shape.Stable)
	surge := policy.MaxSurge
	if r.Size+surge > hetzner.MostInPlacement {
		v.errorf("A placement group holds %d servers, and a rollout needs room for %d members and a surge of %d. "+
			"Lower the size, or max_surge in the rollout block.", hetzner.MostInPlacement, r.Size, surge)
	}
}

// networks puts the public network first, even for servers with no public address.
func (r hetznerReader) networks(public, private value) {
	shape := &r.Shape
	shape.NoIPv4 = !public.get("ipv4_enabled").flag(true)
	shape.NoIPv6 = !public.get("ipv6_enabled").flag(true)
	shape.Networks = []cloud.Network{{ID: hetzner.Public}}
	r.Identities.FixedIPs = [][]string{r.ipv4PerSlot(public.get("fixed_ips"))}
	if given := public.get("fixed_ips"); given.present() {
		r.needIPv4(given, "A primary IPv4")
	}
	for _, block := range private.items() {
		shape.Networks = append(shape.Networks, r.network(block))
		r.Identities.FixedIPs = append(r.Identities.FixedIPs, r.ipv4PerSlot(block.get("fixed_ips")))
		if shape.Stable && block.get("fixed_ips").absent() {
			block.errorf("Hetzner reserves no private address, so another server could take a slot's while the slot is replaced. " +
				"Give fixed_ips, from a range in which no server gets an address by itself.")
		}
	}
	switch {
	case shape.NoIPv4 && len(shape.Networks) > 1 && shape.AccessNetwork() == 0:
		shape.Networks[1].Access = true
	case shape.NoIPv4 && shape.NoIPv6 && private.empty():
		public.errorf("A server with no public address needs a private one. Add a network block.")
	}
}

func (r hetznerReader) network(block value) cloud.Network {
	block.exactlyOneOf("network_id", "subnet_id")
	network := cloud.Network{SubnetID: block.get("subnet_id").nonEmpty(), Access: block.get("access_network").flag(false)}
	id, subnet, _ := strings.Cut(network.SubnetID, "-")
	if _, err := netip.ParsePrefix(subnet); err != nil && network.SubnetID != "" {
		block.get("subnet_id").errorf(`%q is not the id of a subnet. Write the network's id and the range, as "123-10.0.1.0/24".`, network.SubnetID)
	}
	network.ID = cmp.Or(block.get("network_id").nonEmpty(), id)
	checkHetznerID(block, network.ID, "network")
	if network.ID != "" && slices.ContainsFunc(r.Shape.Networks, func(other cloud.Network) bool { return other.ID == network.ID }) {
		block.errorf("A server can be on a network only once. Remove this block.")
	}
	if network.Access && r.Shape.AccessNetwork() > 0 {
		block.get("access_network").errorf("Only one network can be the access network. Remove the others.")
	}
	return network
}

func (r hetznerReader) ipv4PerSlot(v value) []string {
	addresses := r.addressesPerSlot(v)
	for _, address := range cloud.Filter(addresses, func(address string) bool { return strings.Contains(address, ":") }) {
		v.errorf("%s is not an IPv4 address.", address)
	}
	return addresses
}

func (r hetznerReader) needIPv4(v value, subject string) {
	if r.Shape.NoIPv4 {
		v.errorf("%s needs the server's public IPv4. Remove this, or public_net.ipv4_enabled.", subject)
	}
}

func (r hetznerReader) dataVolumes(v value) {
	for _, block := range v.items() {
		block.exactlyOneOf("size", "volume_ids")
		block.atMostOneOf("format", "volume_ids")
		block.get("size").integer(0, hetzner.LeastVolumeSize, hetzner.LargestVolumeSize)
		for _, id := range block.get("volume_ids").items() {
			checkHetznerID(id, id.text(), "volume")
		}
		r.addDataVolume(block, cloud.DataVolume{Type: block.get("format").choice("", "ext4", "xfs")})
	}
}

func (r hetznerReader) labels(v value) {
	r.Settings.Metadata = v.textMap()
	for _, key := range slices.Sorted(maps.Keys(r.Settings.Metadata)) {
		if problem := hetzner.CheckLabel(key, r.Settings.Metadata[key]); problem != "" {
			v.errorf("%s", problem)
		}
	}
}

func (r hetznerReader) firewalls(v value) {
	ids := slices.Sorted(slices.Values(v.textList()))
	for _, id := range ids {
		checkHetznerID(v, id, "firewall")
	}
	r.Settings.SecurityGroups, r.Settings.GroupIDs = ids, ids
	if len(ids) > hetzner.MostFirewalls {
		v.errorf("There are %d firewalls, and a server takes %d. Merge some.", len(ids), hetzner.MostFirewalls)
	}
	if len(ids) > 0 && r.Shape.NoIPv4 && r.Shape.NoIPv6 {
		v.errorf("A firewall filters only public traffic, and these servers have no public address. Remove this.")
	}
}

func (r hetznerReader) loadBalancers(v, networks value) {
	r.Settings.Pools = r.readTargets(v)
	for i, block := range v.items() {
		pool := &r.Settings.Pools[i]
		checkHetznerID(block.get("id"), pool.ID, "load-balancer")
		switch private := block.get("use_private_ip"); {
		case !private.known():
		case private.flag(false):
			pool.SubnetID = hetzner.Private
			if networks.empty() {
				private.errorf("The members are on no private network. Add a network block, or remove this.")
			}
		default:
			pool.SubnetID = hetzner.Public
			r.needIPv4(block, "Without use_private_ip, a load balancer")
		}
	}
}

func checkHetznerMember(r cloudReader, block value) {
	requireTextScript(r, block)
	hetznerReader{r}.labels(block.get("metadata"))
}
