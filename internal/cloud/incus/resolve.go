package incus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
)

// This file checks a shape, and finds the objects that it names.

// The types of instance. A shape has its type as its FlavorName.
const (
	Container      = "container"
	VirtualMachine = "virtual-machine"
)

var (
	fingerprintPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)
	namePattern        = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)
)

var at = Wording.At

// SetImage puts a whole fingerprint in the shape's ImageID, and anything else in its ImageName.
func SetImage(shape *cloud.Shape, image string) {
	shape.SetImage(image, fingerprintPattern.MatchString(image))
}

// Validate refuses what Incus could not store. It makes no request, and skips empty values, which a plan does not know yet.
func Validate(shape cloud.Shape, settings cloud.Settings, identities cloud.Identities) error {
	var problems cloud.Problems
	problems.If(shape.Name != "" && !namePattern.MatchString(shape.Name), report.At("name"),
		"An Incus instance's name starts with a letter, and has only letters, digits and hyphens. Change the name.")
	problems.If(!utf8.Valid(shape.UserData), report.At("user_data_base64"), "Incus takes only text as user data. Do not compress it.")
	for _, key := range slices.Sorted(maps.Keys(shape.Config)) {
		name, isUserKey := strings.CutPrefix(key, userPrefix)
		_, inMetadata := settings.Metadata[name]
		problems.If(isUserData(key), at("config"), "Give %s as the group's user_data.", key)
		problems.If(isReserved(key), at("config"), "The key %s is set by Incus or by the provider. Remove it.", key)
		problems.If(isUserKey && inMetadata, at("config"), "The key %s is also set through metadata. Remove one of the two.", key)
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Metadata)) {
		key := userPrefix + name
		problems.If(isReserved(key) || isUserData(key) || len(config{key: ""}.userKeys()) == 0, at("metadata"),
			"The key %s has a meaning of its own. Choose another name.", key)
	}
	for _, tag := range settings.Tags {
		problems.If(strings.Contains(tag, ","), at("tags"), "The tag %q has a comma, which separates tags. Remove the comma.", tag)
	}
	for n, addresses := range identities.FixedIPs {
		for _, address := range addresses {
			problems.If(address != "" && !cloud.IsIPv4(address), at("network", n, "fixed_ips"), "%s is not an IPv4 address.", address)
		}
	}
	for n, network := range shape.Networks {
		repeated := slices.ContainsFunc(shape.Networks[:n], func(other cloud.Network) bool { return other.Name == network.Name })
		problems.If(network.Name != "" && repeated, at("network", n, "name"), "An instance can be on a network only once. Remove this block.")
	}
	for n, v := range shape.DataVolumes {
		repeated := slices.ContainsFunc(shape.DataVolumes[:n], func(other cloud.DataVolume) bool { return other.Path == v.Path })
		problems.If(v.Path != "" && (repeated || v.Path[0] != '/' || v.Path == "/"), at("data_volume", n, "path"),
			"Give each volume an absolute path of its own, such as /data.")
		for _, id := range cloud.ItemAt(identities.VolumeIDs, n) {
			problems.If(id != "" && strings.Count(id, "/") != 1, at("data_volume", n, "volume_ids"), "Write %q as POOL/NAME.", id)
		}
	}
	return problems.Err()
}

func isReserved(key string) bool {
	return key == keyTags || strings.HasPrefix(key, markPrefix) || strings.HasPrefix(key, "volatile.")
}

type image struct {
	Fingerprint, Type string
	Aliases           []struct{ Name string }
}

// names gives the image's aliases, and last its fingerprint as `incus image list` shows it. An empty image has no names.
func (i image) names() (names []string) {
	for _, alias := range i.Aliases {
		names = append(names, alias.Name)
	}
	return append(names, cloud.SplitList(fmt.Sprintf("%.12s", i.Fingerprint))...)
}

// image finds an image by one of its names or by its whole fingerprint. The result is empty if there is no such image.
func (c *client) image(ctx context.Context, name string) (image, error) {
	images, err := list[image](ctx, c, "/images")
	matches := func(i image) bool { return i.Fingerprint == name || slices.Contains(i.names(), name) }
	return cloud.ItemAt(images, slices.IndexFunc(images, matches)), err
}

func (c *client) findImage(ctx context.Context, name string) (string, []string, error) {
	found, err := c.image(ctx, name)
	return found.Fingerprint, found.names(), err
}

func (c *client) Resolve(ctx context.Context, shape cloud.Shape, pinnedImage string) (cloud.Resolved, error) {
	resolved := cloud.Resolved{FlavorID: shape.FlavorName, FlavorName: shape.FlavorName}
	// Incus lists nothing for an unknown project, so every name would seem wrong.
	if project, err := get[struct{}](ctx, c, pathOf("projects", c.project)); project == nil {
		return resolved, cmp.Or(err, c.unknownProject())
	}
	var problems cloud.Problems
	kind := shape.FlavorName
	problems.If(kind != "" && kind != Container && kind != VirtualMachine, at("type"),
		"%q is neither %q nor %q.", kind, Container, VirtualMachine)
	if name := cmp.Or(pinnedImage, shape.ImageID, shape.ImageName); name != "" {
		found, err := c.image(ctx, name)
		if err != nil {
			return resolved, err
		}
		problems.If(found.Fingerprint == "", at("image"), "The project %s has no image with the alias or fingerprint %q. "+
			"See `incus image list`, or copy one there, as with `incus image copy images:debian/13/cloud local: --alias debian/13`.",
			c.project, name)
		problems.If(found.Fingerprint != "" && kind != "" && found.Type != kind, at("image"),
			"The image %s is for a %s. Set type to that, or name another image.", name, found.Type)
		resolved.ImageID = found.Fingerprint
		resolved.ImageAliases = found.names()
	}
	for n, want := range shape.Networks {
		if want.Name != "" {
			_, err := c.network(ctx, n, want.Name)
			problems.Add(err)
		}
		resolved.NetworkIDs = append(resolved.NetworkIDs, want.Name)
	}
	resolved.NetworkNames = resolved.NetworkIDs
	_, err := c.profileDevices(ctx, shape)
	problems.Add(err)
	for n, v := range shape.DataVolumes {
		if v.Pool != "" {
			pool, err := get[struct{}](ctx, c, pathOf("storage-pools", v.Pool))
			problems.IfMissing(pool == nil, err, at("data_volume", n, "pool"),
				"There is no storage pool named %q. See `incus storage list`.", v.Pool)
		}
	}
	return resolved, problems.Err()
}

// network reads the network of the nth block.
func (c *client) network(ctx context.Context, n int, name string) (network, error) {
	found, err := get[network](ctx, c, pathOf("networks", name))
	if found == nil || (!found.Managed && found.Type != "bridge") {
		return network{}, cmp.Or(err, at("network", n, "name").Errorf(
			"The project %s has no network or bridge named %q. See `incus network list`.", c.project, name))
	}
	return *found, nil
}

func profilesOf(shape cloud.Shape) []string {
	if len(shape.Profiles) == 0 {
		return []string{"default"}
	}
	return shape.Profiles
}

// profileDevices gives the devices that an instance of the shape gets from its profiles.
func (c *client) profileDevices(ctx context.Context, shape cloud.Shape) (map[string]device, error) {
	devices := map[string]device{}
	var problems cloud.Problems
	for _, name := range cloud.Without(profilesOf(shape), []string{""}) {
		p, err := get[profile](ctx, c, pathOf("profiles", name))
		problems.IfMissing(p == nil, err, at("profiles"), "The project %s has no profile named %q. See `incus profile list`.", c.project, name)
		if p != nil {
			maps.Copy(devices, p.Devices)
		}
	}
	return devices, problems.Err()
}

// rootPool is the storage pool of the root disk that the shape's profiles give.
func (c *client) rootPool(ctx context.Context, shape cloud.Shape) (string, error) {
	devices, err := c.profileDevices(ctx, shape)
	for _, d := range devices {
		if d["type"] == "disk" && d["path"] == "/" {
			return d["pool"], err
		}
	}
	return "", cmp.Or(err, at("profiles").Errorf("None of these profiles has a root disk. Name one that has, "+
		"or run `incus profile device add %s root disk path=/ pool=POOL`.", profilesOf(shape)[0]))
}

func (c *client) Preflight(ctx context.Context, t *cloud.Template, settings *cloud.Settings, needs cloud.Needs) error {
	for key, value := range settings.Metadata {
		if value == "" {
			return at("metadata").Errorf("Incus stores no empty value. Give %s a value, or remove it.", key)
		}
	}
	if !needs.Building {
		return nil
	}
	_, err := c.rootPool(ctx, t.Shape)
	errs := []error{err, Validate(t.Shape, *settings, t.Identities), c.checkConfig(ctx, t.Shape.Config)}
	for n, name := range t.Resolved.NetworkIDs {
		found, err := c.network(ctx, n, name)
		if err == nil && t.Shape.Stable && !found.reserves() {
			err = at("network", n, "name").Errorf("Incus gives out no IPv4 addresses on %s, so a slot could not keep its address. "+
				"Use a managed bridge or an OVN network, or remove stable_identity.", name)
		}
		errs = append(errs, err, found.checkAddresses(n, cloud.ItemAt(t.Identities.FixedIPs, n)))
	}
	return errors.Join(errs...)
}

// CheckFixedIPs leaves an unknown network to Resolve.
func (c *client) CheckFixedIPs(ctx context.Context, networks []cloud.Network, addresses [][]string) error {
	var problems cloud.Problems
	for n, want := range networks {
		if given := cloud.ItemAt(addresses, n); want.Name != "" && len(given) > 0 {
			found, _ := c.network(ctx, n, want.Name)
			problems.Add(found.checkAddresses(n, given))
		}
	}
	return problems.Err()
}

// checkAddresses refuses the fixed_ips of a block that are outside the network's subnet, or are the gateway's.
func (n network) checkAddresses(block int, addresses []string) error {
	subnet, unknown := netip.ParsePrefix(n.Config["ipv4.address"])
	var problems cloud.Problems
	for _, text := range addresses {
		problems.If(unknown == nil && text != "" && !cloud.IsGuestAddress(text, subnet, subnet.Addr().String()),
			at("network", block, "fixed_ips"), "%s is no address for a guest of %s, which has %s.", text, n.Name, subnet)
	}
	return problems.Err()
}

// checkConfig has Incus judge the keys and their values, before a stable slot loses its instance to a typo.
// Incus has no dry run. But it checks a new profile's keys before it finds that the name "default" is taken, so nothing is made.
func (c *client) checkConfig(ctx context.Context, keys map[string]string) error {
	keys = maps.Clone(keys)
	// Only an instance may have the keys of its image.
	maps.DeleteFunc(keys, func(key, _ string) bool { return strings.HasPrefix(key, "image.") })
	if len(keys) == 0 {
		return nil
	}
	err := c.perform(ctx, request{method: http.MethodPost, path: "/profiles", body: object{"name": "default", "config": keys}})
	refusal, ok := errors.AsType[*cloud.RequestError](err)
	if ok && refusal.Status == http.StatusBadRequest && !refusal.Says("already exists") {
		return at("config").Errorf("Incus refuses this: %s. Correct or remove that key.", refusal.Message)
	}
	return nil
}
