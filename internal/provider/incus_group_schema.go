package provider

import "github.com/hashicorp/terraform-plugin-framework/resource/schema"

func incusBlock() schema.Block {
	return singleBlock("The servers, as Incus instances. A group has one cloud's block, and cannot move to another cloud. "+
		"A change rolls the group, except where it says otherwise.", attributes{
		"image": textArg("The alias or the fingerprint of an image that the server has. To run `user_data`, it needs cloud-init. " +
			"All members of a revision get the image that the first got, so moving the alias rolls nothing by itself. Required."),
		"type":     textArg("`\"container\"` or `\"virtual-machine\"`. Default: `\"container\"`."),
		"profiles": listArg("The profiles, in order. One must give the root disk. Editing a profile rolls nothing. Default: `[\"default\"]`."),
		"config":   mapArg("Instance options, such as `\"limits.cpu\"`. Default: none."),
		"metadata": mapArg("Each key is set as the option `user.KEY`. A change is made in place. " +
			"Keys that others set are left alone. Default: none."),
		"tags": setArg("Tags, which `cloud_hosts` can select. They are set as the option `user.tags`. " +
			"A change is made in place. Default: none."),
	}, blocks{
		"network": repeatedBlock("A network interface for each member: `eth0` for the first block, and so on. "+
			"The first gives the member's address. At least one is required.", attributes{
			"name": requiredText("A network that Incus manages. It must exist at plan time."),
			"fixed_ips": listArg("An IPv4 address for each slot, in order. Needs `stable_identity`. " +
				"Adding addresses for new slots rolls nothing. Default: the network's choice."),
		}, nil),
		"data_volume": repeatedBlock("A custom volume for each slot that outlives replacement, scale-in and destroy. "+
			"Needs `stable_identity`. Volumes are known by the block's position, so add blocks at the end.", attributes{
			"path": requiredText("Where the volume is mounted in the instance. It cannot be changed."),
			"pool": textArg("The storage pool. It cannot be changed. Default: the pool of the root disk."),
			"size": numberArg("The size in GiB. It can be raised, in place. Default: the pool's."),
			"volume_ids": listArg("A volume of yours for each slot, in order, as `POOL/NAME`. They are never deleted. " +
				"Default: the group makes them."),
			"delete_on_destroy": flagArg("Delete the volumes when the group is destroyed, those of slots that were scaled in too. " +
				"A change touches no member. Default: `false`."),
		}, nil),
	})
}
