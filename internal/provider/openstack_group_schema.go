package provider

import "github.com/hashicorp/terraform-plugin-framework/resource/schema"

func openstackBlock() schema.Block {
	return singleBlock("The servers, on OpenStack. A group has one cloud's block, and cannot move to another cloud. "+
		"A change rolls the group, except where it says otherwise.", attributes{
		"image_name": textArg("The image. All members of a revision get the id that the first got, " +
			"so a newer image of the same name rolls nothing by itself. " +
			"One of this and `image_id` is required, unless a `block_device` gives the boot disk."),
		"image_id":    textArg("The image, by id. Default: the image of `image_name`."),
		"flavor_name": textArg("The flavor. One of this and `flavor_id` is required."),
		"flavor_id":   textArg("The flavor, by id. One of this and `flavor_name` is required."),
		"key_pair":    textArg("The name of a key pair. Default: none."),
		"availability_zones": listArg("The zones, dealt out to the slots in turn. " +
			"Without `stable_identity`, a member whose zone has no room is built in another. Default: Nova's choice."),
		"config_drive": flagArg("Give each server a config drive. Default: `false`."),
		"security_groups": setArg("Names or ids, for every port that has port security. A change is rolled in place, " +
			"and each member is proven again. " +
			"Groups that others add are left alone. Default, also when empty: the project's default group."),
		"metadata": mapArg("Up to 100 items. A change is made in place. Keys that others set are left alone. Default: none."),
		"tags":     setArg("Up to 48 tags. A change is made in place. Tags that others set are left alone. Default: none."),
		"stop_before_destroy": flagArg("Try a clean shutdown before deleting a server. A change touches no member. " +
			"Default: only for a stable slot's server that has a volume, and for a server in `ERROR` that may still serve."),
	}, blocks{
		"network":         networkBlock(),
		"floating_ip":     floatingIPBlock(),
		"load_balancer":   loadBalancerBlock(),
		"block_device":    blockDeviceBlock(),
		"data_volume":     dataVolumeBlock(),
		"scheduler_hints": schedulerHintsBlock(),
	})
}

func networkBlock() schema.Block {
	return repeatedBlock("A port for each member, in order. At least one is required.", attributes{
		"name": textArg("The network, which must exist at plan time. One of `name`, `uuid` and `subnet_id` is required."),
		"uuid": textArg("The network, by id. Use this for a network that the same apply creates. " +
			"Default: the network of `name`."),
		"subnet_id":      textArg("The subnet to take the address from. Default: Neutron's choice."),
		"access_network": flagArg("Use this network for `members[*].address`, probes, the floating IP and pools. Default: the first."),
		"security_groups": setArg("Names or ids, for this port, in place of the `openstack` block's. " +
			"A change rolls the group. Default: those of the `openstack` block."),
		"port_security_enabled": flagArg("Whether security groups and address pairs apply to this port. Default: the network's setting."),
		"vnic_type":             textArg("The kind of virtual NIC, such as `\"direct\"` for SR-IOV. Default: `\"normal\"`."),
		"fixed_ips": listArg("An address for each slot, in order. Needs `stable_identity`. " +
			"Adding addresses for new slots rolls nothing. Default: Neutron's choice."),
	}, blocks{
		"allowed_address_pairs": repeatedBlock("A further address that the port may use.", attributes{
			"ip_address":  requiredText("An address or a CIDR range."),
			"mac_address": textArg("Default: the port's own."),
		}, nil),
	})
}

func floatingIPBlock() schema.Block {
	return singleBlock("A floating IP for each member. One of `pool` and `addresses` is required.", attributes{
		"pool": textArg("The external network to allocate from, by name or id. " +
			"The addresses are released with their members, or their stable slots. One of this and `addresses` is required."),
		"addresses": listArg("An address of yours for each slot, in order. They are never released. Needs `stable_identity`. " +
			"A change replaces that slot's member. Default: addresses from `pool`."),
	}, nil)
}

func loadBalancerBlock() schema.Block {
	return repeatedBlock("An Octavia pool. A new member joins after its first healthy probe, and an old one drains before it leaves. "+
		"A change is made in place: all members join the new pool and are proven, and then they leave the old one.", attributes{
		"pool_id":       requiredText("The pool."),
		"protocol_port": requiredNumber("The port on which members take traffic."),
		"subnet_id": textArg("The subnet on which the load balancer reaches members. Octavia cannot change it in place, " +
			"so a change replaces them. Default: Octavia's choice."),
		"monitor_port": numberArg("The port that the pool's monitor probes. Default: `protocol_port`."),
		"drain_time":   textArg("How long a leaving member gets to finish its requests. Default: `\"15s\"`."),
	}, nil)
}

func blockDeviceBlock() schema.Block {
	return repeatedBlock("A disk that Nova makes with each server, such as a boot volume. For data that must outlive a server, "+
		"use `data_volume`.", attributes{
		"source_type":      textArg("`\"image\"`, `\"snapshot\"` or `\"blank\"`. Default: `\"image\"`."),
		"uuid":             textArg("The image or snapshot. Default: the group's image."),
		"destination_type": textArg("`\"volume\"` or `\"local\"`. Default: `\"volume\"`."),
		"boot_index": numberArg("`0` for the boot disk, and `-1` for a disk that is not booted. " +
			"Default: `0` for the first block unless it is blank, and otherwise `-1`."),
		"volume_size":  numberArg("The size in GB. Required for a volume that is blank or made from an image."),
		"volume_type":  textArg("The volume type. Needs Nova 2.67 (Stein). Default: the cloud's."),
		"guest_format": textArg("The format of a blank local disk, such as `\"ext4\"` or `\"swap\"`. Default: Nova's choice."),
		"device_type":  textArg("Such as `\"disk\"` or `\"cdrom\"`. Default: Nova's choice."),
		"disk_bus":     textArg("Such as `\"virtio\"` or `\"scsi\"`. Default: Nova's choice."),
		"delete_on_termination": flagArg("Delete the volume with its server. " +
			"With `false`, every replacement leaves a volume behind. Default: `true`."),
	}, nil)
}

func dataVolumeBlock() schema.Block {
	return repeatedBlock("A volume for each slot, attached at boot, that outlives replacement, scale-in and destroy. "+
		"Needs `stable_identity`. "+
		"Volumes are known by the block's position, so add blocks at the end. One of `size` and `volume_ids` is required.", attributes{
		"size":        numberArg("The size in GB. It can be raised, in place. One of this and `volume_ids` is required."),
		"volume_type": textArg("The volume type. It cannot be changed. Default: the cloud's."),
		"volume_ids":  listArg("A volume of yours for each slot, in order. They are never deleted. Default: the group makes them."),
		"delete_on_destroy": flagArg("Delete the volumes when the group is destroyed, those of slots that were scaled in too. " +
			"A change touches no member. Default: `false`."),
	}, nil)
}

func schedulerHintsBlock() schema.Block {
	return singleBlock("Hints for Nova's scheduler.", attributes{
		"group":                 textArg("The id of a server group. With strict anti-affinity, a surge needs a spare host. Default: none."),
		"different_host":        listArg("The ids of servers whose hosts to avoid. Default: none."),
		"same_host":             listArg("The ids of servers whose hosts to use. Default: none."),
		"query":                 textArg("A condition on hosts, as JSON. Default: none."),
		"target_cell":           textArg("The cell to use. Default: none."),
		"different_cell":        listArg("The cells to avoid. Default: none."),
		"build_near_host_ip":    textArg("A CIDR range that the host's address must be in. Default: none."),
		"additional_properties": mapArg("Any other hints. Default: none."),
	}, nil)
}
