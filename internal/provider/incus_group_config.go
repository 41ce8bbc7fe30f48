package provider

import (
	"cmp"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/incus"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func readIncus(r cloudReader, v value) {
	shape := &r.Shape
	incus.SetImage(shape, v.need("image").nonEmpty())
	if kind := v.get("type"); kind.known() {
		shape.FlavorName = kind.choice(incus.Container, incus.VirtualMachine)
	}
	shape.Profiles = readIncusProfiles(v.get("profiles"))
	shape.Config = v.get("config").textMap()
	r.Settings = cloud.Settings{
		Tags:     slices.Sorted(slices.Values(v.get("tags").textList())),
		Metadata: v.get("metadata").textMap(),
	}

	if networks := v.get("network"); networks.empty() {
		networks.errorf("At least one network block is required.")
	}
	for _, block := range v.get("network").items() {
		shape.Networks = append(shape.Networks, cloud.Network{Name: block.get("name").nonEmpty()})
		r.Identities.FixedIPs = append(r.Identities.FixedIPs, r.addressesPerSlot(block.get("fixed_ips")))
	}
	for _, block := range v.get("data_volume").items() {
		block.atMostOneOf("pool", "volume_ids")
		block.atMostOneOf("size", "volume_ids")
		r.addDataVolume(block, cloud.DataVolume{Path: block.get("path").nonEmpty(), Pool: block.get("pool").nonEmpty()})
	}

	if asked := r.root.get("health").get("load_balancer"); asked.flag(false) {
		asked.errorf("A group on Incus joins no load balancer, so there is no monitor to ask. Use http, tcp or command, and remove this.")
	}
	addError(v.diags, "Invalid incus block", incus.Validate(*shape, r.Settings, r.Identities))
}

func readIncusProfiles(v value) []string {
	if v.present() && v.empty() {
		v.errorf("With no profile an instance has no root disk. Give at least one, or leave it out.")
	}
	profiles := v.textList()
	if slices.Equal(profiles, []string{"default"}) {
		// Spelling out the default must not change the revision (P7).
		return nil
	}
	return profiles
}

// incusArguments is the reverse of [readIncus].
func incusArguments(spec group.Spec) arguments {
	shape := spec.Shape
	return arguments{
		"image":    cmp.Or(shape.ImageName, shape.ImageID),
		"type":     unlessDefault(shape.FlavorName, incus.Container),
		"profiles": shape.Profiles,
		"config":   shape.Config,
		"tags":     spec.Settings.Tags,
		"metadata": spec.Settings.Metadata,
		"network":  repeated(shape.Networks, func(_ int, network cloud.Network) arguments { return arguments{"name": network.Name} }),
		"data_volume": repeated(shape.DataVolumes, func(i int, volume cloud.DataVolume) arguments {
			return arguments{
				"path":       volume.Path,
				"pool":       volume.Pool,
				"size":       volume.Size,
				"volume_ids": cloud.ItemAt(spec.Identities.VolumeIDs, i),
			}
		}),
	}
}

var incusCauses = argumentCauses{
	"incus":                               {rolling.OtherRevision},
	"incus.tags":                          {rolling.OtherSettings},
	"incus.metadata":                      {rolling.OtherSettings},
	"incus.network.fixed_ips":             {rolling.Mismatch},
	"incus.data_volume.volume_ids":        {rolling.Mismatch},
	"incus.data_volume.delete_on_destroy": nil,
}

func incusKnowns(block value) cloudKnowns {
	known := block.allKnown("network")
	return cloudKnowns{uncertainty: blockUncertainty(block, "tags", "metadata"), pools: true, networks: known, addresses: known}
}

func checkIncusMember(r cloudReader, block value) {
	requireTextScript(r, block)
	startsWithDigit := strings.IndexAny(r.Shape.OwnName, "0123456789") == 0
	if startsWithDigit || strings.Contains(r.Shape.OwnName, ".") {
		block.get("name").errorf("An Incus instance's name starts with a letter, and has no dots. Change the name.")
	}
	shape := cloud.Shape{Config: r.Shape.Config}
	settings := cloud.Settings{Metadata: r.Shape.OwnMetadata}
	if err := incus.Validate(shape, settings, cloud.Identities{}); err != nil {
		block.get("metadata").errorf("%s", err)
	}
}
