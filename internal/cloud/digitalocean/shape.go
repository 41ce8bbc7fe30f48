package digitalocean

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// Options are the arguments of the digitalocean block that decide what a droplet is. Each zero value is the default.
type Options struct {
	// Image is a slug or an id.
	Image, Size, Region, VPC                                     string
	SSHKeys                                                      []string
	IPv6, Monitoring, Backups, NoPublicNetworking, PrivateAccess bool
	DropletAgent                                                 *bool
}

// flags gives the yes-or-no options by their keys in [cloud.Shape.Config], which go into the revision.
func (o *Options) flags() map[string]*bool {
	return map[string]*bool{
		"ipv6": &o.IPv6, "monitoring": &o.Monitoring, "backups": &o.Backups,
		"no_public_networking": &o.NoPublicNetworking, "private_access": &o.PrivateAccess,
	}
}

// Apply puts the options into the shape. The shape's one network is the VPC, and is named for the region.
func (o Options) Apply(shape *cloud.Shape) {
	shape.SetImage(o.Image, isNumber(o.Image))
	shape.FlavorName = o.Size
	shape.Networks = []cloud.Network{{ID: o.VPC, Name: o.Region}}
	config := texts{"ssh_keys": strings.Join(slices.Sorted(slices.Values(o.SSHKeys)), ",")}
	for key, set := range o.flags() {
		config[key] = cloud.FlagText(*set)
	}
	if o.DropletAgent != nil {
		config["droplet_agent"] = strconv.FormatBool(*o.DropletAgent)
	}
	shape.Config = config.with()
}

// OptionsOf is the reverse of [Options.Apply].
func OptionsOf(shape cloud.Shape) Options {
	network := cloud.ItemAt(shape.Networks, 0)
	o := Options{Image: shape.ImageID + shape.ImageName, Size: shape.FlavorName, Region: network.Name, VPC: network.ID}
	o.SSHKeys = cloud.SplitList(shape.Config["ssh_keys"])
	for key, set := range o.flags() {
		*set = shape.Config[key] != ""
	}
	if agent, given := shape.Config["droplet_agent"]; given {
		o.DropletAgent = new(agent == "true")
	}
	return o
}

// encodeShape records the block's arguments for an import. None of them is secret.
func encodeShape(shape cloud.Shape) string {
	recorded := cloud.Shape{Stable: shape.Stable, FloatingIP: shape.FloatingIP, DataVolumes: shape.DataVolumes}
	OptionsOf(shape).Apply(&recorded)
	encoded, _ := json.Marshal(recorded) // plain data
	return string(encoded)
}

var (
	isNumber = regexp.MustCompile(`^[0-9]{1,18}$`).MatchString
	isTag    = regexp.MustCompile(`^[A-Za-z0-9_:-]{0,255}$`).MatchString
)

var at = Wording.At

// CheckTag refuses a tag that the API would refuse, or that could be taken for a mark.
func CheckTag(tag string) error {
	switch {
	case !isTag(tag):
		return fmt.Errorf("%q is not a tag: a tag has up to 255 of the letters a to z, digits, colons, hyphens and underscores", tag)
	case strings.HasPrefix(strings.ToLower(tag), tagPrefix):
		return fmt.Errorf("%q begins with %q, as the tags that hold a group's marks do; use another tag", tag, tagPrefix)
	}
	return nil
}

// CheckSize refuses a size that a group cannot manage safely.
func CheckSize(size string) error {
	if strings.HasPrefix(size, "gpu-") {
		return fmt.Errorf("%q has a GPU, and DigitalOcean leaves such droplets out of its listings, so a group could lose track of them", size)
	}
	return nil
}
