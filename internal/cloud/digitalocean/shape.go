package digitalocean

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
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
	shape.ImageID, shape.ImageName = "", o.Image
	if isNumber(o.Image) {
		shape.ImageID, shape.ImageName = o.Image, ""
	}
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
	isNumber   = regexp.MustCompile(`^[0-9]{1,18}$`).MatchString
	isTag      = regexp.MustCompile(`^[A-Za-z0-9_:-]{1,255}$`).MatchString
	isHostName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*$`).MatchString
	isKey      = regexp.MustCompile(`^([0-9]{1,18}|[0-9a-f]{2}(:[0-9a-f]{2}){15})$`).MatchString
)

func at(path ...any) report.Attribute { return report.At(append([]any{Wording.Block}, path...)...) }

// CheckTags refuses tags that the API would refuse. It skips empty tags, which a plan does not know yet.
func CheckTags(argument report.Attribute, tags []string) error {
	var problems cloud.Problems
	for _, tag := range tags {
		problems.If(tag != "" && !isTag(tag), argument,
			"%q is not a tag. A tag has up to 255 of the letters a to z, digits, colons, hyphens and underscores.", tag)
		problems.If(strings.HasPrefix(strings.ToLower(tag), tagPrefix), argument,
			"Tags that begin with %q hold a group's marks. Rename %q.", tagPrefix, tag)
	}
	return problems.Err()
}

// Validate makes no request. It skips empty values, which a plan does not know yet.
func Validate(shape cloud.Shape, settings cloud.Settings) error {
	problems := cloud.Problems{CheckTags(at("tags"), settings.Tags)}
	problems.If(shape.Name != "" && !isHostName(shape.Name), report.At("name"),
		"%q cannot begin a droplet's name. Use only the letters a to z, digits, hyphens and dots, and begin with a letter or a digit.", shape.Name)
	o := OptionsOf(shape)
	for _, key := range o.SSHKeys {
		problems.If(!isKey(key), at("ssh_keys"),
			"%q is neither a key's id nor its MD5 fingerprint. See `doctl compute ssh-key list`.", cloud.Withhold(key))
	}
	problems.If(isGPU(o.Size), at("size"), "%s.", gpuRefusal)
	problems.If(o.NoPublicNetworking && (o.IPv6 || shape.FloatingIP != nil), at("public_networking"),
		"IPv6 and reserved IPs need a public interface. Remove those, or remove this.")
	return problems.Err()
}

const gpuRefusal = "DigitalOcean does not list GPU droplets by tag, so a group could lose track of them. Use another size"

func isGPU(size string) bool { return strings.HasPrefix(size, "gpu-") }
