package provider

import "github.com/hashicorp/terraform-plugin-framework/resource/schema"

func digitaloceanBlock() schema.Block {
	return singleBlock("The servers, as DigitalOcean droplets. A group has one cloud's block, and cannot move to another cloud. "+
		"A change rolls the group, except where it says otherwise.", attributes{
		"image": textArg("The slug or the id of an image, or the id of a snapshot. " +
			"All members of a revision get the image that the first got, so a newer image under the slug rolls nothing by itself. Required."),
		"size":     textArg("The slug of a size, such as `\"s-1vcpu-1gb\"`. GPU sizes are refused. Required."),
		"region":   textArg("The slug of a region, such as `\"fra1\"`. Required."),
		"vpc_uuid": textArg("The VPC. Default: the region's default VPC."),
		"ssh_keys": setArg("The ids or fingerprints of the team's SSH keys. Default: none, and DigitalOcean mails a root password."),
		"tags": setArg("Tags, which firewalls and `cloud_hosts` can select. Letter case is ignored. " +
			"A change is made in place, and proven on one member first. " +
			"Tags that others set are left alone, and no tag of yours is deleted from the team. Default: none."),
		"firewall_ids": setArg("Firewalls that must guard each member from its boot. Each must select one of `tags`. " +
			"A member is probed once they have applied their rules. A change is rolled in place, and each member is proven again. " +
			"Default: none is checked."),
		"ipv6":              flagArg("Give each droplet an IPv6 address. Default: `false`."),
		"monitoring":        flagArg("Install DigitalOcean's metrics agent. Default: `false`."),
		"backups":           flagArg("Have DigitalOcean back up each droplet. Default: `false`."),
		"droplet_agent":     flagArg("Install the agent for the web console. Default: where the image supports it."),
		"public_networking": flagArg("Give each droplet a public interface. Default: `true`."),
		"access_network": textArg("`\"public\"` or `\"private\"`: the network of `members[*].address`, probes and SSH. " +
			"Default: `\"public\"` if there is a public interface."),
		"graceful_shutdown": flagArg("Try a clean shutdown before deleting a droplet. A change touches no member. " +
			"Default: only for a stable slot's droplet that has a volume."),
	}, blocks{
		"load_balancer": targetBlock("A load balancer in the group's VPC. A new member joins after its first healthy probe, "+
			"and counts once the load balancer has had time to check it. If the load balancer selects a tag, "+
			"the member gets that tag then, so leave the tag out of `tags`. A change is made in place.", nil),
		"floating_ip": singleBlock("A reserved IP for each slot. Needs `stable_identity`.", attributes{
			"addresses": listArg("A reserved IP of yours for each slot, in order. They are never released. " +
				"A change replaces that slot's member. Required."),
		}, nil),
		"data_volume": repeatedBlock("A volume for each slot, attached at boot, that outlives replacement, scale-in and destroy. "+
			"Needs `stable_identity`. Volumes are known by the block's position, so add blocks at the end.", attributes{
			"size": numberArg("The size in GiB. It can be raised, in place. One of this and `volume_ids` is required."),
			"initial_filesystem_type": textArg("`\"ext4\"` or `\"xfs\"`, to have DigitalOcean format a new volume. " +
				"It cannot be changed. Default: no file system."),
			"volume_ids": listArg("A volume of yours for each slot, in order. They are never deleted. Default: the group makes them."),
			"delete_on_destroy": flagArg("Delete the volumes when the group is destroyed, those of slots that were scaled in too. " +
				"A change touches no member. Default: `false`."),
		}, nil),
	})
}
