package provider

import (
	"cmp"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/hetzner"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

var hetznerCauses = argumentCauses{
	"hetzner":                               {rolling.OtherRevision},
	"hetzner.labels":                        {rolling.OtherSettings},
	"hetzner.firewall_ids":                  {rolling.OtherSettings},
	"hetzner.load_balancer":                 {rolling.OtherSettings},
	"hetzner.load_balancer.use_private_ip":  {rolling.Mismatch},
	"hetzner.load_balancer.drain_time":      nil,
	"hetzner.public_net.fixed_ips":          {rolling.Mismatch},
	"hetzner.network.fixed_ips":             {rolling.Mismatch},
	"hetzner.floating_ip.addresses":         {rolling.Mismatch},
	"hetzner.data_volume.volume_ids":        {rolling.Mismatch},
	"hetzner.data_volume.delete_on_destroy": nil,
	"hetzner.shutdown_before_deletion":      nil,
}

func hetznerKnowns(block value) cloudKnowns {
	knowns := inPlaceKnowns(block, "labels", "firewall_ids", "shutdown_before_deletion")
	knowns.networks = block.allKnown("network")
	knowns.addresses = block.allKnown("network", "public_net", "floating_ip")
	for _, balancer := range block.get("load_balancer").items() {
		if !balancer.allKnown("use_private_ip") {
			knowns.uncertainty = replacementsUnknown
		}
	}
	return knowns
}

// hetznerArguments is the reverse of [readHetzner], for what an import reads back.
func hetznerArguments(spec group.Spec) arguments {
	shape, fixedIPs := spec.Shape, spec.Identities.FixedIPs
	block := arguments{
		"image":              cmp.Or(shape.ImageName, shape.ImageID),
		"server_type":        shape.FlavorName,
		"locations":          shape.Zones,
		"ssh_keys":           shape.SSHKeys,
		"labels":             spec.Settings.Metadata,
		"firewall_ids":       spec.Settings.SecurityGroups,
		"placement_group_id": shape.PlacementGroup,
		"network": repeated(shape.Networks[min(1, len(shape.Networks)):], func(i int, network cloud.Network) arguments {
			block := arguments{"subnet_id": network.SubnetID, "access_network": network.Access, "fixed_ips": cloud.ItemAt(fixedIPs, i+1)}
			if network.SubnetID == "" {
				block["network_id"] = network.ID
			}
			return block
		}),
		"load_balancer": repeated(spec.Settings.Pools, func(i int, pool cloud.Pool) arguments {
			return merged(targetArguments(i, pool), arguments{"use_private_ip": pool.SubnetID == hetzner.Private})
		}),
		"data_volume": repeated(shape.DataVolumes, func(i int, volume cloud.DataVolume) arguments {
			return arguments{"size": volume.Size, "format": volume.Type, "volume_ids": cloud.ItemAt(spec.Identities.VolumeIDs, i)}
		}),
	}
	if given := cloud.ItemAt(fixedIPs, 0); shape.NoIPv4 || shape.NoIPv6 || len(given) > 0 {
		block["public_net"] = arguments{"ipv4_enabled": new(!shape.NoIPv4), "ipv6_enabled": new(!shape.NoIPv6), "fixed_ips": given}
	}
	if shape.FloatingIP != nil {
		block["floating_ip"] = arguments{"addresses": spec.Identities.FloatingIPs}
	}
	return block
}
