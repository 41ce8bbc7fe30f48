package provider

import "terraform.local/rolling/terraform-provider-rolling/internal/rolling"

var openstackCauses = argumentCauses{
	"openstack":                               {rolling.OtherRevision},
	"openstack.tags":                          {rolling.OtherSettings},
	"openstack.metadata":                      {rolling.OtherSettings},
	"openstack.security_groups":               {rolling.OtherSettings},
	"openstack.load_balancer":                 {rolling.OtherSettings},
	"openstack.load_balancer.subnet_id":       {rolling.Mismatch},
	"openstack.load_balancer.drain_time":      nil,
	"openstack.network.fixed_ips":             {rolling.Mismatch},
	"openstack.floating_ip.addresses":         {rolling.Mismatch},
	"openstack.data_volume.volume_ids":        {rolling.Mismatch},
	"openstack.data_volume.delete_on_destroy": nil,
	"openstack.stop_before_destroy":           nil,
}

func openstackKnowns(block value) cloudKnowns {
	return cloudKnowns{
		uncertainty: openstackUncertainty(block),
		pools:       block.allShallowKnown("load_balancer"),
		networks:    block.allKnown("network"),
		addresses:   block.allKnown("network", "floating_ip"),
	}
}

func openstackUncertainty(block value) uncertainty {
	if !block.present() || !block.allShallowKnown("load_balancer") {
		return replacementsUnknown
	}
	for _, pool := range block.get("load_balancer").items() {
		// Octavia cannot change a member's subnet in place.
		if !pool.get("subnet_id").known() {
			return replacementsUnknown
		}
	}
	return blockUncertainty(block, "tags", "metadata", "security_groups", "load_balancer", "stop_before_destroy")
}
