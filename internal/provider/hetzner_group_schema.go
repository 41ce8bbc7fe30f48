package provider

import "github.com/hashicorp/terraform-plugin-framework/resource/schema"

func hetznerBlock() schema.Block {
	return singleBlock("The servers, on Hetzner Cloud. A group has one cloud's block, and cannot move to another cloud. "+
		"A change rolls the group, except where it says otherwise.", attributes{
		"image":       textArg("The name of an image, or the id of an image or a snapshot. Required."),
		"server_type": textArg("The name of the server type, such as `\"cx23\"`. Required."),
		"locations": listArg("Locations, which the slots get in turn. Required with `stable_identity`, a network or a load balancer. " +
			"Without `stable_identity`, a member whose location has no stock is built in another. " +
			"A change replaces only the members that are then misplaced. Default: Hetzner's choice."),
		"ssh_keys": setArg("The names or ids of SSH keys for root. With none, Hetzner sets a root password and sends it by email. " +
			"Default: none."),
		"labels": mapArg("Labels, which `cloud_hosts` can select as `metadata`. Firewalls can select them too, " +
			"so a change is made in place and proven on one member first. Labels that others set are left alone. Default: none."),
		"firewall_ids": setArg("The ids of at most 5 firewalls. A change is made in place, and proven on one member first. " +
			"Firewalls that others apply are left alone. Default: none."),
		"placement_group_id": textArg("The id of a placement group. It holds 10 servers, `max_surge` included. Default: none."),
		"shutdown_before_deletion": flagArg("Shut a server down before it is deleted. A change touches no member. " +
			"Default: only a server that has volumes."),
	}, blocks{
		"public_net": singleBlock("The public addresses. With `stable_identity` each slot keeps its primary IPs.", attributes{
			"ipv4_enabled": flagArg("Give each member an IPv4 address. Default: `true`."),
			"ipv6_enabled": flagArg("Give each member an IPv6 network. Default: `true`."),
			"fixed_ips": listArg("The address of a primary IPv4 of yours for each slot, in order. Its `auto_delete` must be off. " +
				"Needs `stable_identity`. Default: the group makes them, and deletes them with their slots."),
		}, nil),
		"network": repeatedBlock("A private network. Give `network_id` or `subnet_id`.", attributes{
			"network_id": textArg("The network's id. Default: the network of `subnet_id`."),
			"subnet_id":  textArg("The id of an `hcloud_network_subnet`, as `\"123-10.0.1.0/24\"`. Default: Hetzner's choice."),
			"fixed_ips": listArg("An address for each slot, in order. Required with `stable_identity`, and only then allowed. " +
				"Adding addresses for new slots rolls nothing. Default: Hetzner's choice."),
			"access_network": flagArg("Probe the members, and log in to them, at this network's address. " +
				"Default: the public IPv4 address, or with none the first network's."),
		}, nil),
		"floating_ip": singleBlock("Floating IPs of yours. Each guest must configure its address itself, "+
			"and is probed at that address. Needs `stable_identity`.", attributes{
			"addresses": listArg("An IPv4 address for each slot, in order. Required."),
		}, nil),
		"data_volume": repeatedBlock("A volume for each slot that outlives replacement, scale-in and destroy. Needs `stable_identity`. "+
			"Volumes are known by the block's position, so add blocks at the end. Give `size` or `volume_ids`.", attributes{
			"size":   numberArg("The size in GB, from 10 to 10240. It can be raised, in place. Default: none."),
			"format": textArg("The file system of a new volume: `\"ext4\"` or `\"xfs\"`. It cannot be changed. Default: none."),
			"volume_ids": listArg("The id of a volume of yours for each slot, in order. They are never deleted. " +
				"Default: the group makes them."),
			"delete_on_destroy": flagArg("Delete the volumes when the group is destroyed, those of slots that were scaled in too. " +
				"A change touches no member. Default: `false`."),
		}, nil),
		"load_balancer": targetBlock("A load balancer that each member joins once it is healthy, and leaves before it is deleted. "+
			"A change is made in place.", attributes{
			"use_private_ip": flagArg("Send the traffic over a private network. A change replaces the members. Default: `false`."),
		}),
	})
}
