package provider

import (
	"encoding/json"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// openstackReader reads the openstack block of one resource into its spec.
type openstackReader struct{ cloudReader }

func readOpenStack(reader cloudReader, v value) {
	r := openstackReader{reader}
	root, spec := r.root, r.Spec
	shape := &spec.Shape
	shape.ImageID = v.get("image_id").nonEmpty()
	shape.ImageName = v.get("image_name").nonEmpty()
	shape.FlavorID = v.get("flavor_id").nonEmpty()
	shape.FlavorName = v.get("flavor_name").nonEmpty()
	shape.KeyPair = v.get("key_pair").nonEmpty()
	shape.ConfigDrive = v.get("config_drive").flag(false)
	shape.Zones = v.get("availability_zones").textList()
	shape.Hints = readHints(v.get("scheduler_hints"))
	shape.BlockDevices = readBlockDevices(v.get("block_device"))
	r.networks(v.get("network"))
	r.floatingIP(v.get("floating_ip"))
	r.dataVolumes(v.get("data_volume"))
	spec.StopBeforeDestroy = v.get("stop_before_destroy").flag(false)
	spec.NeverStop = !v.get("stop_before_destroy").flag(true)
	spec.Settings = cloud.Settings{
		Tags: readTags(v.get("tags")), Metadata: readMetadata(v.get("metadata")),
		SecurityGroups: v.get("security_groups").textList(), Pools: readPools(v.get("load_balancer")),
	}
	slices.Sort(spec.Settings.SecurityGroups)

	v.exactlyOneOf("flavor_name", "flavor_id")
	devicesKnown := v.get("block_device").known()
	v.oneOf(devicesKnown && shape.NeedsImage(), "image_name", "image_id")
	if devicesKnown && !shape.NeedsImage() && shape.ImageID+shape.ImageName != "" {
		v.errorf("The boot disk comes from a block_device's uuid, so the image would not be used. Remove the image, or that uuid.")
	}
	if asked := root.get("health").get("load_balancer"); asked.flag(false) && v.get("load_balancer").empty() {
		asked.errorf("There is no pool to ask. Add a load_balancer block to the openstack block, or remove this.")
	}
	checkNovaName(root.get("name"))
	checkRequestSize(root, spec)
}

func (r openstackReader) networks(v value) {
	if v.empty() {
		v.errorf("At least one network block is required.")
	}
	for _, block := range v.items() {
		block.oneOf(block.get("subnet_id").absent(), "name", "uuid")
		network := cloud.Network{
			ID:       block.get("uuid").nonEmpty(),
			Name:     block.get("name").nonEmpty(),
			SubnetID: block.get("subnet_id").nonEmpty(),
			Access:   block.get("access_network").flag(false),
		}
		if network.Access && slices.ContainsFunc(r.Shape.Networks, func(n cloud.Network) bool { return n.Access }) {
			block.get("access_network").errorf("Only one network can be the access network. Remove the others.")
		}
		for _, pair := range block.get("allowed_address_pairs").items() {
			network.AddressPairs = append(network.AddressPairs, readAddressPair(pair))
		}
		readPortSettings(block, &network)
		r.Shape.Networks = append(r.Shape.Networks, network)
		r.Identities.FixedIPs = append(r.Identities.FixedIPs, r.addressesPerSlot(block.get("fixed_ips")))
	}
	if len(r.Shape.Networks) > 0 {
		// Spelling out the default must not change the revision (P7).
		r.Shape.Networks[0].Access = false
	}
}

func readPortSettings(block value, network *cloud.Network) {
	network.SecurityGroups = slices.Sorted(slices.Values(block.get("security_groups").textList()))
	vnicType := block.get("vnic_type").choice("normal", "direct", "direct-physical", "macvtap", "virtio-forwarder",
		"baremetal", "vdpa", "remote-managed", "smart-nic", "accelerator-direct", "accelerator-direct-physical")
	if vnicType != "normal" {
		// Spelling out the default must not change the revision (P7).
		network.VNICType = vnicType
	}
	switch security := block.get("port_security_enabled"); {
	case !security.present():
	case security.flag(true):
		network.PortSecurity = cloud.PortSecurityOn
	case len(network.SecurityGroups)+len(network.AddressPairs) > 0:
		security.errorf("A port with no port security takes no security groups or address pairs. " +
			"Remove those from this network block, or remove this.")
	default:
		network.PortSecurity = cloud.PortSecurityOff
	}
}

func readAddressPair(v value) cloud.AddressPair {
	pair := cloud.AddressPair{IP: v.get("ip_address").nonEmpty(), MAC: v.get("mac_address").nonEmpty()}
	if _, _, err := net.ParseCIDR(pair.IP); err != nil && net.ParseIP(pair.IP) == nil && pair.IP != "" {
		v.get("ip_address").errorf("%q is neither an address nor a range. Write it as 192.0.2.10 or 192.0.2.0/24.", pair.IP)
	}
	if _, err := net.ParseMAC(pair.MAC); err != nil && pair.MAC != "" {
		v.get("mac_address").errorf("%q is not a MAC address. Write it as fa:16:3e:00:00:01.", pair.MAC)
	}
	return pair
}

func (r openstackReader) floatingIP(v value) {
	if v.present() {
		v.exactlyOneOf("pool", "addresses")
		r.Shape.FloatingIP = &cloud.FloatingIP{Pool: v.get("pool").nonEmpty(), Supplied: !v.get("addresses").absent()}
		r.Identities.FloatingIPs = r.addressesPerSlot(v.get("addresses"))
	}
}

func (r openstackReader) dataVolumes(v value) {
	for _, block := range v.items() {
		block.exactlyOneOf("size", "volume_ids")
		block.atMostOneOf("volume_type", "volume_ids")
		r.addDataVolume(block, cloud.DataVolume{Type: block.get("volume_type").nonEmpty()})
	}
}

func readBlockDevices(v value) []cloud.BlockDevice {
	var devices []cloud.BlockDevice
	for i, block := range v.items() {
		d := cloud.BlockDevice{
			UUID:        block.get("uuid").nonEmpty(),
			Destination: block.get("destination_type").choice("volume", "local"),
			Size:        block.get("volume_size").integer(0, 1, maxVolumeSize),
			VolumeType:  block.get("volume_type").nonEmpty(),
			GuestFormat: block.get("guest_format").nonEmpty(),
			DeviceType:  block.get("device_type").nonEmpty(),
			DiskBus:     block.get("disk_bus").nonEmpty(),
			Keep:        !block.get("delete_on_termination").flag(true),
		}
		if source := block.get("source_type"); source.text() == "volume" {
			source.errorf("One volume cannot be attached to every member. Use data_volume with volume_ids, or a snapshot.")
		} else {
			d.Source = source.choice("image", "snapshot", "blank")
		}
		if i > 0 || d.Source == "blank" {
			d.BootIndex = -1
		}
		d.BootIndex = block.get("boot_index").integer(d.BootIndex, -1, 255)
		if v.known() {
			checkBlockDevice(block, d, devices)
		}
		devices = append(devices, d)
	}
	return devices
}

func checkBlockDevice(v value, d cloud.BlockDevice, earlier []cloud.BlockDevice) {
	switch {
	case d.Source == "snapshot" && d.UUID == "":
		v.errorf("A disk made from a snapshot needs its id. Set uuid.")
	case d.Source == "blank" && d.UUID != "":
		v.errorf("A blank disk is made from nothing. Remove uuid.")
	case d.Source == "image" && d.Destination == "local" && d.UUID != "":
		v.errorf("A local disk is made from the group's image. Remove uuid, and set image_id.")
	case d.Destination == "volume" && d.Source != "snapshot" && d.Size == 0:
		v.errorf("A new volume needs a size. Set volume_size.")
	case d.BootIndex >= 0 && slices.ContainsFunc(earlier, func(other cloud.BlockDevice) bool { return other.BootIndex == d.BootIndex }):
		v.get("boot_index").errorf("Two disks have the boot index %d. Give one of them another, or -1.", d.BootIndex)
	}
}

const defaultDrainTime = 15 * time.Second

func readPools(v value) []cloud.Pool {
	var pools []cloud.Pool
	for _, block := range v.items() {
		pool := cloud.Pool{
			ID:          block.get("pool_id").nonEmpty(),
			Port:        block.get("protocol_port").port(),
			SubnetID:    block.get("subnet_id").nonEmpty(),
			MonitorPort: block.get("monitor_port").port(),
			Drain:       block.get("drain_time").duration(defaultDrainTime, 0),
		}
		if id, err := uuid.Parse(pool.ID); err == nil {
			pool.ID = id.String()
		} else if pool.ID != "" {
			block.get("pool_id").errorf("%q is not an id. Find the pool's with `openstack loadbalancer pool list`.", pool.ID)
		}
		if block.known() && slices.ContainsFunc(pools, pool.SameAs) {
			block.errorf("Pool %s is given twice with the port %d. Remove one.", pool.ID, pool.Port)
		}
		pools = append(pools, pool)
	}
	// Each pool takes room in a server's metadata.
	const most = 20
	if len(pools) > most {
		v.errorf("There are %d pools. Use at most %d.", len(pools), most)
	}
	return pools
}

func readHints(v value) map[string]any {
	hints := map[string]any{}
	for name, text := range v.get("additional_properties").textMap() {
		hints[name] = text
	}
	for _, name := range []string{"group", "query", "target_cell"} {
		if text := v.get(name).nonEmpty(); text != "" {
			hints[name] = text
		}
	}
	for _, name := range []string{"different_host", "same_host", "different_cell"} {
		if texts := v.get(name).textList(); len(texts) > 0 {
			hints[name] = texts
		}
	}
	if id := v.get("group"); id.present() && uuid.Validate(id.text()) != nil {
		id.errorf("%q is not an id. Find the server group's with `openstack server group list`.", id.text())
	}
	if query := v.get("query"); query.present() && !json.Valid([]byte(query.text())) {
		query.errorf(`It is not JSON. Write it as jsonencode([">=", "$free_ram_mb", 1024]).`)
	}
	if near := v.get("build_near_host_ip"); near.present() {
		if _, err := netip.ParsePrefix(near.text()); err != nil {
			near.errorf("%q is not a range. Write it as 192.0.2.1/24.", near.text())
		}
		address, bits, _ := strings.Cut(near.text(), "/")
		hints["build_near_host_ip"] = address
		hints["cidr"] = "/" + bits
	}
	if len(hints) == 0 {
		return nil
	}
	return hints
}

func checkOpenStackMember(r cloudReader, block value) {
	readMetadata(block.get("metadata"))
	checkRequestSize(block, r.Spec)
}
