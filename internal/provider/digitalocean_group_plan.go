package provider

import (
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/digitalocean"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

var digitaloceanCauses = argumentCauses{
	"digitalocean":                               {rolling.OtherRevision},
	"digitalocean.tags":                          {rolling.OtherSettings},
	"digitalocean.firewall_ids":                  {rolling.OtherSettings},
	"digitalocean.load_balancer":                 {rolling.OtherSettings},
	"digitalocean.load_balancer.drain_time":      nil,
	"digitalocean.floating_ip.addresses":         {rolling.Mismatch},
	"digitalocean.data_volume.volume_ids":        {rolling.Mismatch},
	"digitalocean.data_volume.delete_on_destroy": nil,
	"digitalocean.graceful_shutdown":             nil,
}

func digitaloceanKnowns(block value) cloudKnowns {
	knowns := inPlaceKnowns(block, "tags", "firewall_ids", "graceful_shutdown")
	knowns.networks = block.allKnown("region", "vpc_uuid")
	knowns.addresses = knowns.networks && block.allKnown("floating_ip")
	return knowns
}

// digitaloceanArguments is the reverse of [readDigitalOcean].
func digitaloceanArguments(spec group.Spec) arguments {
	options := digitalocean.OptionsOf(spec.Shape)
	block := arguments{
		"image":         options.Image,
		"size":          options.Size,
		"region":        options.Region,
		"vpc_uuid":      options.VPC,
		"ssh_keys":      options.SSHKeys,
		"ipv6":          options.IPv6,
		"monitoring":    options.Monitoring,
		"backups":       options.Backups,
		"droplet_agent": options.DropletAgent,
		"tags":          spec.Settings.Tags,
		"firewall_ids":  spec.Settings.SecurityGroups,
		"load_balancer": repeated(spec.Settings.Pools, targetArguments),
		"data_volume": repeated(spec.Shape.DataVolumes, func(i int, volume cloud.DataVolume) arguments {
			ids := cloud.ItemAt(spec.Identities.VolumeIDs, i)
			return arguments{"size": volume.Size, "initial_filesystem_type": volume.Type, "volume_ids": ids}
		}),
	}
	if options.NoPublicNetworking {
		block["public_networking"] = new(false)
	}
	if options.PrivateAccess {
		block["access_network"] = digitalocean.Private
	}
	if spec.Shape.FloatingIP != nil {
		block["floating_ip"] = arguments{"addresses": spec.Identities.FloatingIPs}
	}
	return block
}
