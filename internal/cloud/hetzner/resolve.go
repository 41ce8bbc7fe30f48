package hetzner

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
)

// This file finds the objects that a shape and its settings name.

var at = Wording.At

// SetImage puts a number in the shape's ImageID, and anything else in its ImageName.
func SetImage(shape *cloud.Shape, image string) { shape.SetImage(image, idNumber(image) != 0) }

// imageName is "" for a snapshot.
func imageName(i schema.Image) string { return *cmp.Or(i.Name, new("")) }

func isUsable(i schema.Image) bool { return i.Status == "available" && i.Deleted == nil }

// imagesNamed gives the image of the name for each architecture.
func (c *client) imagesNamed(ctx context.Context, name string) ([]schema.Image, error) {
	match := func(i schema.Image) bool { return imageName(i) == name && isUsable(i) }
	return listRecent(ctx, c, match, images, "name", name, "include_deprecated", "true")
}

func (c *client) ImagesNamed(ctx context.Context, name string) ([]string, error) {
	found, err := c.imagesNamed(ctx, name)
	return cloud.Convert(found, func(i schema.Image) string { return idText(i.ID) }), err
}

func (c *client) Image(ctx context.Context, id string) (cloud.Image, error) {
	found, err := get[schema.Image](ctx, c, images.ref(id))
	if found == nil || !isUsable(*found) {
		return cloud.Image{}, err
	}
	return cloud.Image{Usable: true, Name: imageName(*found)}, nil
}

// Review first asks by name, as the refresh does that next, and the two then share a request.
func (c *client) Review(ctx context.Context, t cloud.Template) (cloud.Resolved, error) {
	resolved := t.Resolved
	if name := t.Shape.ImageName; name != "" {
		ids, err := c.ImagesNamed(ctx, name)
		if err != nil {
			return resolved, err
		}
		if slices.Contains(ids, resolved.ImageID) {
			resolved.ImageGone = false
			return resolved, nil
		}
	}
	image, err := c.Image(ctx, resolved.ImageID)
	if err == nil && resolved.ImageID != "" {
		resolved.ImageGone = !image.Usable
	}
	return resolved, err
}

func (c *client) Resolve(ctx context.Context, shape cloud.Shape, pinnedImage string) (resolved cloud.Resolved, err error) {
	serverType, err := c.serverType(ctx, shape)
	problems := cloud.Problems{err}
	if serverType.ID != 0 {
		resolved.FlavorID, resolved.FlavorName = idText(serverType.ID), serverType.Name
	}
	if name := cmp.Or(pinnedImage, shape.ImageID, shape.ImageName); name != "" {
		image, err := c.image(ctx, name, serverType)
		problems.Add(err)
		resolved.ImageID, resolved.ImageName = idText(image.ID), imageName(image)
	}
	_, err = c.sshKeys(ctx, shape.SSHKeys)
	problems.Add(err)
	for nic, network := range shape.Networks {
		resolved.NetworkIDs = append(resolved.NetworkIDs, network.ID)
		if nic > 0 {
			problems.Add(c.checkExists(ctx, networks.ref(network.ID), at("network", nic-1)))
		}
	}
	problems.Add(c.checkExists(ctx, placementGroups.ref(shape.PlacementGroup), at("placement_group_id")))
	return resolved, problems.Err()
}

// checkExists passes an empty id.
func (c *client) checkExists(ctx context.Context, r ref, argument report.Attribute) error {
	found, err := get[struct{}](ctx, c, r)
	if found != nil || err != nil || r.id == "" {
		return err
	}
	command := strings.ReplaceAll(r.in.item(), "_", "-")
	return argument.Errorf("The project has no %s with the id %s. See `hcloud %s list`.", strings.ReplaceAll(command, "-", " "), r.id, command)
}

// serverType also checks that each of the shape's locations offers the type. The result is empty if the type is not known.
func (c *client) serverType(ctx context.Context, shape cloud.Shape) (found schema.ServerType, err error) {
	if shape.FlavorName == "" {
		return found, nil
	}
	all, err := list[schema.ServerType](ctx, c, serverTypes)
	i := slices.IndexFunc(all, func(t schema.ServerType) bool { return t.Name == shape.FlavorName })
	if i < 0 {
		names := cloud.Convert(all, func(t schema.ServerType) string { return t.Name })
		return found, cmp.Or(err, cloud.NoSuch(at("server_type"), "server type", shape.FlavorName, names))
	}
	var offered []string
	for _, location := range all[i].Locations {
		if location.Deprecation == nil || time.Now().Before(location.Deprecation.UnavailableAfter) {
			offered = append(offered, location.Name)
		}
	}
	var problems cloud.Problems
	problems.If(len(offered) == 0, at("server_type"), "Hetzner no longer offers %s. See `hcloud server-type list`.", shape.FlavorName)
	for _, zone := range shape.Zones {
		problems.If(zone != "" && len(offered) > 0 && !slices.Contains(offered, zone), at("locations"),
			"Hetzner offers no %s in %q. Choose from: %s.", shape.FlavorName, zone, strings.Join(offered, ", "))
	}
	return all[i], problems.Err()
}

// CheckStock is no promise: Hetzner reserves nothing, so a create can fail all the same.
func (c *client) CheckStock(ctx context.Context, flavorID string, zones []string) error {
	serverType, err := get[schema.ServerType](ctx, c, serverTypes.ref(flavorID))
	if serverType == nil {
		return err
	}
	var soldOut []string
	for _, location := range serverType.Locations {
		if len(zones) > 0 && !slices.Contains(zones, location.Name) {
			continue
		}
		if location.Available {
			return nil
		}
		soldOut = append(soldOut, location.Name)
	}
	if len(soldOut) == 0 {
		return nil
	}
	return at("server_type").Errorf("Hetzner has no %s left in %s, so the slot keeps its old server. Apply again later, or change server_type.",
		serverType.Name, strings.Join(soldOut, " or "))
}

// image finds the image of a name or an id that fits the server type. An empty server type takes any image.
func (c *client) image(ctx context.Context, name string, serverType schema.ServerType) (image schema.Image, err error) {
	var found []schema.Image
	if idNumber(name) == 0 {
		found, err = c.imagesNamed(ctx, name)
	} else {
		var byID *schema.Image
		if byID, err = get[schema.Image](ctx, c, images.ref(name)); byID != nil && isUsable(*byID) {
			found = append(found, *byID)
		}
	}
	fits := func(i schema.Image) bool { return serverType.ID == 0 || i.Architecture == serverType.Architecture }
	image = cloud.ItemAt(found, slices.IndexFunc(found, fits))
	switch {
	case err != nil:
		return image, err
	case len(found) == 0:
		return image, at("image").Errorf("No image that is available has the name or id %q. "+
			"See `hcloud image list`. A snapshot has no name, so give its id.", name)
	case image.ID == 0:
		return image, at("image").Errorf("The image %s is for %s, and %s is %s. Change one of the two.",
			name, found[0].Architecture, serverType.Name, serverType.Architecture)
	case serverType.ID != 0 && image.DiskSize > float32(serverType.Disk):
		return image, at("image").Errorf("The image %s needs a disk of %g GB, and %s has %d. Choose a larger server_type.",
			name, image.DiskSize, serverType.Name, serverType.Disk)
	default:
		return image, nil
	}
}

// sshKeys runs for each create, as a key that is replaced keeps its name and gets another id.
func (c *client) sshKeys(ctx context.Context, names []string) (ids []int64, err error) {
	for _, name := range cloud.Without(names, []string{""}) {
		found, err := listRecent(ctx, c, func(k schema.SSHKey) bool { return k.Name == name || idText(k.ID) == name }, "ssh_keys")
		if len(found) == 0 {
			return nil, cmp.Or(err, at("ssh_keys").Errorf("The project has no SSH key with the name or id %q. See `hcloud ssh-key list`.", name))
		}
		ids = append(ids, found[0].ID)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids))), nil
}

// CheckSettings refuses a load balancer that would select the members by their labels, or that could not reach or hold them.
func (c *client) CheckSettings(ctx context.Context, shape cloud.Shape, settings cloud.Settings, members int) error {
	all, err := list[schema.LoadBalancer](ctx, c, loadBalancers)
	problems := cloud.Problems{err}
	for _, b := range all {
		if slices.ContainsFunc(settings.Pools, cloud.Pool{ID: idText(b.ID)}.SameAs) {
			problems.Add(c.checkZone(ctx, shape.Zones, b.Location.NetworkZone, "load balancer "+b.Name))
			problems.If(members > b.LoadBalancerType.MaxTargets, at("load_balancer"),
				"The load balancer %s takes %d targets, and a rollout needs room for %d. Give it a larger type, or lower the size or max_surge.",
				b.Name, b.LoadBalancerType.MaxTargets, members)
		}
		for _, target := range b.Targets {
			if by := target.LabelSelector; by != nil {
				problems.If(selects(by.Selector, settings.Metadata), at("labels"),
					"The load balancer %s selects its targets by %q, which the members match. It would send a member traffic before "+
						"the member is proven, and until the member is deleted, with no drain. Add load_balancer { id = %d }, and remove that "+
						"target or the label. With servers that exist, add the block in an apply that builds none, and remove the target then.",
					b.Name, by.Selector, b.ID)
			}
		}
	}
	return cmp.Or(c.checkNamed(ctx, settings), problems.Err())
}

// CheckReach refuses a location outside a load balancer's network zone.
func (c *client) CheckReach(ctx context.Context, locations []string, pools []cloud.Pool) error {
	var problems cloud.Problems
	for _, pool := range pools {
		b, err := c.ReadBalancer(ctx, pool.ID)
		if problems.Add(err); b != nil {
			problems.Add(c.checkZone(ctx, locations, b.Location.NetworkZone, "load balancer "+b.Name))
		}
	}
	return problems.Err()
}

// checkZone refuses a location outside the network zone of an object that the servers need.
func (c *client) checkZone(ctx context.Context, locations []string, zone, object string) error {
	outside := func(l schema.Location) bool { return slices.Contains(locations, l.Name) && l.NetworkZone != zone }
	all, err := listRecent(ctx, c, func(schema.Location) bool { return true }, "locations")
	if i := slices.IndexFunc(all, outside); i >= 0 {
		return at("locations").Errorf("The %s is in the network zone %s, and cannot reach %s. Choose locations in that zone.",
			object, zone, all[i].Name)
	}
	return err
}

func (c *client) checkNamed(ctx context.Context, settings cloud.Settings) error {
	var problems cloud.Problems
	for _, id := range settings.SecurityGroups {
		problems.Add(c.checkExists(ctx, firewalls.ref(id), at("firewall_ids")))
	}
	for n, pool := range settings.Pools {
		problems.Add(c.checkExists(ctx, loadBalancers.ref(pool.ID), at("load_balancer", n, "id")))
	}
	return problems.Err()
}

// Preflight checks subnets, services and attachments, which are resources of their own that the same apply may create.
func (c *client) Preflight(ctx context.Context, t *cloud.Template, settings *cloud.Settings, needs cloud.Needs) error {
	settings.GroupIDs = settings.SecurityGroups
	problems := cloud.Problems{c.checkNamed(ctx, *settings)}
	for n, pool := range settings.Pools {
		b, err := c.ReadBalancer(ctx, pool.ID)
		if problems.Add(err); b == nil {
			continue
		}
		shared := func(n schema.LoadBalancerPrivateNet) bool {
			return slices.Contains(t.Resolved.NetworkIDs, idText(n.Network))
		}
		problems.If(needs.Building && pool.SubnetID == Private && !slices.ContainsFunc(b.PrivateNet, shared), at("load_balancer", n),
			"The load balancer %s is on none of the members' networks. Attach it, and name that in this group's depends_on.", b.Name)
		problems.If(needs.Monitors && len(b.Services) == 0, report.At("health", "load_balancer"),
			"The load balancer %s has no service, so it checks no member. Add one, and name that in this group's depends_on.", b.Name)
	}
	for nic := range t.Shape.Networks {
		if nic > 0 && needs.Building {
			problems.Add(c.checkSubnets(ctx, t, nic))
		}
	}
	return problems.Err()
}

func (c *client) checkSubnets(ctx context.Context, t *cloud.Template, nic int) error {
	want, block := t.Shape.Networks[nic], at("network", nic-1)
	network, err := get[schema.Network](ctx, c, networks.ref(want.ID))
	if network == nil {
		return err
	}
	subnets := cloud.Filter(network.Subnets, func(s schema.NetworkSubnet) bool {
		return s.Type != "vswitch" && (want.SubnetID == "" || want.SubnetID == want.ID+"-"+s.IPRange)
	})
	if len(subnets) == 0 {
		return block.Errorf("The network %s has no subnet for the members. Add it, and name it in subnet_id or in depends_on.", network.Name)
	}
	problems := cloud.Problems{c.checkZone(ctx, t.Shape.Zones, subnets[0].NetworkZone, "network "+network.Name)}
	for _, text := range cloud.ItemAt(t.Identities.FixedIPs, nic) {
		problems.If(!slices.ContainsFunc(subnets, func(s schema.NetworkSubnet) bool {
			subnet, _ := netip.ParsePrefix(s.IPRange)
			return cloud.IsGuestAddress(text, subnet, s.Gateway)
		}), block, "%s is no address for a server in the members' subnets of %s. Correct fixed_ips.", text, network.Name)
	}
	return problems.Err()
}
