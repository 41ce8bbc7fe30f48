package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
)

// This file finds the ids behind the names in a shape.

func (c *client) Resolve(ctx context.Context, shape cloud.Shape, pinnedImage string) (cloud.Resolved, error) {
	if err := c.checkComputeURL(); err != nil {
		return cloud.Resolved{}, err
	}
	if pinnedImage != "" {
		shape.ImageID, shape.ImageName = pinnedImage, ""
	}
	image, imageErr := c.image(ctx, shape)
	flavor, flavorErr := c.flavor(ctx, shape)
	resolved := cloud.Resolved{ImageID: image.ID, ImageName: image.Name, FlavorID: flavor.ID, FlavorName: flavor.Name}
	errs := []error{imageErr, flavorErr, c.checkZones(ctx, shape.Zones)}
	if f := shape.FloatingIP; f != nil && f.Pool != "" {
		id, err := c.externalNetwork(ctx, f.Pool)
		resolved.FloatingNetwork = id
		errs = append(errs, err)
	}
	for i, n := range shape.Networks {
		network, err := c.network(ctx, i, n)
		resolved.NetworkIDs = append(resolved.NetworkIDs, network.ID)
		resolved.NetworkNames = append(resolved.NetworkNames, network.Name)
		if err == nil {
			err = c.checkPortSecurity(ctx, i, n, network.ID)
		}
		errs = append(errs, err)
	}
	return resolved, errors.Join(errs...)
}

// checkPortSecurity refuses security groups and address pairs on a port with no port security, as Neutron would.
func (c *client) checkPortSecurity(ctx context.Context, index int, n cloud.Network, networkID string) error {
	if networkID == "" || len(n.SecurityGroups)+len(n.AddressPairs) == 0 {
		return nil
	}
	if secured, err := c.portSecurity(ctx, n, networkID); secured || err != nil {
		return err
	}
	return report.At("openstack", "network", index).Errorf(
		"Network %s has port security off, so its ports take no security groups or address pairs. "+
			"Remove those, or set port_security_enabled = true.", networkID)
}

// fetchGiven reads an object whose id the user gives at an attribute, and refuses an unknown id.
func fetchGiven[T any](ctx context.Context, c *client, collection request, kind, id string, at report.Attribute) (T, error) {
	found, err := fetchIfExists[T](ctx, c, collection.get(id), kind)
	if found == nil {
		return *new(T), cmp.Or(err, at.Errorf("This project has no %s with the id %q. See `openstack %[1]s list`.", kind, id))
	}
	return *found, nil
}

// pick returns the id of the only candidate with the name. Errors advise byID, such as "flavor_id", in place of the name.
func pick(candidates []idAndName, kind, name string, at report.Attribute, byID string) (string, error) {
	var ids, otherNames []string
	for _, candidate := range candidates {
		if candidate.Name == name {
			ids = append(ids, candidate.ID)
		} else if candidate.Name != "" {
			otherNames = append(otherNames, fmt.Sprintf("%q", candidate.Name))
		}
	}
	switch {
	case len(ids) == 1:
		return ids[0], nil
	case len(ids) > 1:
		return "", at.Errorf("The name %q is ambiguous: it belongs to %d of this project's %ss (%s). Use %s.",
			name, len(ids), kind, listSome(ids), byID)
	case len(otherNames) > 0:
		return "", at.Errorf("This project has no %s named %q. It has %s.", kind, name, listSome(otherNames))
	default:
		return "", at.Errorf("This project has no %s named %q. "+
			"Check the name and its letter case with `openstack %[1]s list`. If this apply creates it, use %[3]s.",
			kind, name, byID)
	}
}

func listSome(items []string) string {
	const most = 8
	slices.Sort(items)
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

func (c *client) Image(ctx context.Context, id string) (cloud.Image, error) {
	var reply struct{ Name, Status string }
	err := c.do(ctx, glance.get("images", id).into(&reply))
	if reply.Status != "active" {
		return cloud.Image{}, ignoreNotFound(err)
	}
	return cloud.Image{Usable: true, Name: reply.Name}, nil
}

// ImagesNamed counts community images, which anyone can publish, only if no other image has the name.
func (c *client) ImagesNamed(ctx context.Context, name string) ([]string, error) {
	// Glance reads a name with a colon as an operator and a value.
	filter := name
	if strings.HasPrefix(name, "in:") || strings.HasPrefix(name, "eq:") {
		filter = "eq:" + name
	}
	for _, visibility := range [][]string{nil, {"visibility", "community"}} {
		filters := append(visibility, "name", filter, "status", "active")
		found, err := list[idAndName](ctx, c, glance.get("images").where(filters...), "images")
		var ids []string
		for _, image := range found {
			if image.Name == name {
				ids = append(ids, image.ID)
			}
		}
		if len(ids) > 0 || err != nil {
			return ids, err
		}
	}
	return nil, nil
}

func (c *client) image(ctx context.Context, shape cloud.Shape) (idAndName, error) {
	if shape.ImageID != "" {
		image, err := c.Image(ctx, shape.ImageID)
		if !image.Usable && err == nil {
			err = report.At("openstack", "image_id").Errorf(
				"This project has no active image with the id %q. See `openstack image list`.", shape.ImageID)
		}
		return idAndName{ID: shape.ImageID, Name: image.Name}, err
	}
	if shape.ImageName == "" {
		return idAndName{}, nil
	}
	ids, err := c.ImagesNamed(ctx, shape.ImageName)
	if err != nil {
		return idAndName{}, err
	}
	found := cloud.Convert(ids, func(id string) idAndName { return idAndName{ID: id, Name: shape.ImageName} })
	id, err := pick(found, "image", shape.ImageName, report.At("openstack", "image_name"), "image_id")
	return idAndName{ID: id, Name: shape.ImageName}, err
}

func (c *client) flavor(ctx context.Context, shape cloud.Shape) (idAndName, error) {
	if shape.FlavorID != "" {
		flavor, err := fetchGiven[idAndName](ctx, c, nova.get("flavors"), "flavor", shape.FlavorID, report.At("openstack", "flavor_id"))
		if err == nil {
			flavor.ID = shape.FlavorID
		}
		return flavor, err
	}
	if shape.FlavorName == "" {
		return idAndName{}, nil
	}
	found, err := list[idAndName](ctx, c, nova.get("flavors", "detail").where("is_public", "None"), "flavors")
	if err != nil {
		return idAndName{}, err
	}
	id, err := pick(found, "flavor", shape.FlavorName, report.At("openstack", "flavor_name"), "flavor_id")
	return idAndName{ID: id, Name: shape.FlavorName}, err
}

func (c *client) network(ctx context.Context, index int, n cloud.Network) (idAndName, error) {
	at := func(name string) report.Attribute { return report.At("openstack", "network", index, name) }
	network := idAndName{Name: n.Name}
	switch {
	case n.ID != "":
		found, err := fetchGiven[idAndName](ctx, c, neutron.get("networks"), "network", n.ID, at("uuid"))
		if err != nil {
			return idAndName{}, err
		}
		network = found
	case n.Name != "":
		found, err := list[idAndName](ctx, c, neutron.get("networks").where("name", n.Name), "networks")
		if err != nil {
			return idAndName{}, err
		}
		if network.ID, err = pick(found, "network", n.Name, at("name"), "uuid"); err != nil {
			return idAndName{}, err
		}
	}
	if n.SubnetID == "" {
		return network, nil
	}
	subnet, err := fetchGiven[struct {
		NetworkID string `json:"network_id"`
	}](ctx, c, neutron.get("subnets"), "subnet", n.SubnetID, at("subnet_id"))
	if err != nil {
		return idAndName{}, err
	}
	if network.ID != "" && network.ID != subnet.NetworkID {
		return idAndName{}, at("subnet_id").Errorf(
			"Subnet %s belongs to network %s, not to %s. Name one of that network's subnets.",
			n.SubnetID, subnet.NetworkID, network.ID)
	}
	network.ID = subnet.NetworkID
	return network, nil
}

func (c *client) Review(ctx context.Context, t cloud.Template) (cloud.Resolved, error) {
	resolved := t.Resolved
	if resolved.ImageID != "" {
		image, err := c.Image(ctx, resolved.ImageID)
		if err != nil {
			return resolved, err
		}
		resolved.ImageName, resolved.ImageGone = image.Name, !image.Usable
	}
	resolved.FlavorName = cmp.Or(resolved.FlavorName, t.Shape.FlavorName)
	if resolved.FlavorName == "" && resolved.FlavorID != "" {
		flavor, err := fetchIfExists[idAndName](ctx, c, nova.get("flavors", resolved.FlavorID).trusting404(), "flavor")
		if err != nil {
			return resolved, err
		}
		if flavor != nil {
			resolved.FlavorName = flavor.Name
		}
	}
	if len(resolved.NetworkNames) == len(resolved.NetworkIDs) {
		return resolved, nil
	}
	var networks []idAndName
	if slices.ContainsFunc(t.Shape.Networks, func(n cloud.Network) bool { return n.ID != "" }) {
		var err error
		if networks, err = list[idAndName](ctx, c, neutron.get("networks"), "networks"); err != nil {
			return resolved, err
		}
	}
	resolved.NetworkNames = make([]string, len(resolved.NetworkIDs))
	for nic, id := range resolved.NetworkIDs {
		resolved.NetworkNames[nic] = cloud.ItemAt(t.Shape.Networks, nic).Name
		if found := cloud.First(networks, func(n idAndName) bool { return n.ID == id }); found != nil {
			resolved.NetworkNames[nic] = found.Name
		}
	}
	return resolved, nil
}

func (c *client) externalNetwork(ctx context.Context, nameOrID string) (string, error) {
	found, err := list[idAndName](ctx, c, neutron.get("networks").where("router:external", "true"), "networks")
	if err != nil || slices.ContainsFunc(found, func(n idAndName) bool { return n.ID == nameOrID }) {
		return nameOrID, err
	}
	return pick(found, "external network", nameOrID, report.At("openstack", "floating_ip", "pool"), "its id")
}

func (c *client) zones(ctx context.Context, service request) ([]string, error) {
	type zone struct{ ZoneName string }
	found, err := list[zone](ctx, c, service.get("os-availability-zone"), "availabilityZoneInfo")
	return cloud.Convert(found, func(z zone) string { return z.ZoneName }), err
}

func (c *client) checkZones(ctx context.Context, wanted []string) error {
	if len(wanted) == 0 {
		return nil
	}
	zones, err := c.zones(ctx, nova)
	if err != nil {
		return err
	}
	for _, zone := range wanted {
		// An administrator may add a host, as "zone:host".
		if name, _, _ := strings.Cut(zone, ":"); name != "" && !slices.Contains(zones, name) {
			return report.At("openstack", "availability_zones").Errorf("This cloud has no zone %q. It has %s.", name, listSome(zones))
		}
	}
	return nil
}
