package provider

import (
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/digitalocean"
)

var (
	dropletNameStart = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*$`)
	sshKeyReference  = regexp.MustCompile(`^([0-9]{1,18}|[0-9a-f]{2}(:[0-9a-f]{2}){15})$`)
)

func readDigitalOcean(r cloudReader, v value) {
	options := readDropletOptions(v)
	options.Apply(&r.Shape)
	r.StopBeforeDestroy = v.get("graceful_shutdown").flag(false)
	r.NeverStop = !v.get("graceful_shutdown").flag(true)
	r.Settings = cloud.Settings{Tags: readDropletTags(v.get("tags")), Pools: r.readTargets(v.get("load_balancer"))}
	for i, block := range v.get("load_balancer").items() {
		r.Settings.Pools[i].ID = readUUID(block.get("id"), "doctl compute load-balancer list")
	}
	for _, id := range v.get("firewall_ids").items() {
		r.Settings.SecurityGroups = append(r.Settings.SecurityGroups, readUUID(id, "doctl compute firewall list"))
	}
	slices.Sort(r.Settings.SecurityGroups)

	if reserved := v.get("floating_ip"); reserved.present() {
		if reserved.get("addresses").absent() {
			reserved.errorf("A reserved IP has no tag or name, so the group could not tell its own addresses from others'. " +
				"Make them with digitalocean_reserved_ip, and give them as addresses.")
		}
		r.Shape.FloatingIP = &cloud.FloatingIP{Supplied: true}
		r.Identities.FloatingIPs = r.addressesPerSlot(reserved.get("addresses"))
	}
	needsPublicInterface := options.IPv6 || r.Shape.FloatingIP != nil || v.get("access_network").text() == digitalocean.Public
	if options.NoPublicNetworking && needsPublicInterface {
		v.get("public_networking").errorf(`ipv6, floating_ip and access_network = "public" need a public interface. Remove those, or this.`)
	}
	for _, block := range v.get("data_volume").items() {
		const largest = 16384
		block.exactlyOneOf("size", "volume_ids")
		block.atMostOneOf("initial_filesystem_type", "volume_ids")
		block.get("size").integer(0, 1, largest)
		r.addDataVolume(block, cloud.DataVolume{Type: block.get("initial_filesystem_type").choice("", "ext4", "xfs")})
	}
	r.refuseWhatDropletsLack()
}

func readDropletOptions(v value) digitalocean.Options {
	options := digitalocean.Options{
		Image:              v.need("image").nonEmpty(),
		Size:               v.need("size").nonEmpty(),
		Region:             strings.ToLower(v.need("region").nonEmpty()),
		VPC:                readUUID(v.get("vpc_uuid"), "doctl vpcs list"),
		SSHKeys:            v.get("ssh_keys").textList(),
		IPv6:               v.get("ipv6").flag(false),
		Monitoring:         v.get("monitoring").flag(false),
		Backups:            v.get("backups").flag(false),
		DropletAgent:       v.get("droplet_agent").optionalFlag(),
		NoPublicNetworking: !v.get("public_networking").flag(true),
	}
	// Spelling out the default must not change the revision (P7).
	access := v.get("access_network").choice(digitalocean.Public, digitalocean.Private)
	options.PrivateAccess = access == digitalocean.Private && !options.NoPublicNetworking
	v.get("size").fail(digitalocean.CheckSize(options.Size))
	if slices.ContainsFunc(options.SSHKeys, func(key string) bool { return key != "" && !sshKeyReference.MatchString(key) }) {
		v.get("ssh_keys").errorf("Give each key by its id or its MD5 fingerprint, as `doctl compute ssh-key list` shows them.")
	}
	return options
}

// readUUID spells the id as the cloud does. Listing is the command that shows such ids.
func readUUID(v value, listing string) string {
	id, err := uuid.Parse(v.text())
	if err == nil {
		return id.String()
	}
	if v.present() {
		v.errorf("%q is not an id. Find the id with `%s`.", v.text(), listing)
	}
	return ""
}

// readDropletTags gives "" for the tags that are not known yet.
func readDropletTags(v value) []string {
	if !v.raw.IsKnown() {
		return []string{""}
	}
	tags := v.textList()
	for i, tag := range tags {
		v.fail(digitalocean.CheckTag(tag))
		tags[i] = strings.ToLower(tag)
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

func (r cloudReader) refuseWhatDropletsLack() {
	r.refuseConsole()
	if asked := r.root.get("health").get("load_balancer"); asked.flag(false) && len(r.Settings.Pools) > 0 {
		asked.errorf("DigitalOcean does not tell what a load balancer's checks find. Use http, tcp or command, and remove this.")
	}
	if name := r.Shape.Name; name != "" && !dropletNameStart.MatchString(name) {
		r.root.get("name").errorf("%q cannot begin a droplet's name. "+
			"Use only the letters a to z, digits, hyphens and dots, and begin with a letter or a digit.", name)
	}
	if !isText(r.Shape.UserData) {
		r.root.get("user_data_base64").errorQuietly("DigitalOcean takes user data only as UTF-8 text. Do not compress it.")
	}
}

func checkDigitalOceanMember(r cloudReader, block value) {
	requireTextScript(r, block)
	if len(r.Shape.OwnMetadata) > 0 {
		block.get("metadata").errorf("A droplet has no metadata. Put these values in the block's user_data, and remove this.")
	}
}
