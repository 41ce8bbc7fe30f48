package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
)

// Resolve finds the ids behind the shape's names, and reports every name that
// is unknown or ambiguous. It skips what is empty, as a value is that is not
// known yet. A pinned image id stands in for the shape's image.
func (c *Cloud) Resolve(ctx context.Context, shape Shape, pinnedImage string) (Resolved, error) {
	resolved := Resolved{ImageID: pinnedImage, NetworkIDs: make([]string, len(shape.Networks))}
	errs := make([]error, 4+len(shape.Networks))
	if pinnedImage == "" {
		resolved.ImageID, errs[0] = c.image(ctx, shape)
	}
	resolved.FlavorID, errs[1] = c.flavor(ctx, shape)
	errs[2] = c.checkZones(ctx, shape.Zones)
	if f := shape.FloatingIP; f != nil && f.Pool != "" {
		resolved.FloatingNetwork, errs[3] = c.externalNetwork(ctx, f.Pool)
	}
	for i, n := range shape.Networks {
		resolved.NetworkIDs[i], errs[4+i] = c.network(ctx, i, n)
	}
	return resolved, errors.Join(errs...)
}

// pick returns the id of the only object whose name is name.
func pick(candidates []named, kind, name string, at report.Attribute, byID string) (string, error) {
	var ids, near []string
	for _, candidate := range candidates {
		if candidate.Name == name {
			ids = append(ids, candidate.ID)
		} else if candidate.Name != "" {
			near = append(near, fmt.Sprintf("%q", candidate.Name))
		}
	}
	switch {
	case len(ids) == 1:
		return ids[0], nil
	case len(ids) > 1:
		return "", at.Errorf("The name %q is ambiguous: it belongs to %d of this project's %ss (%s). Use %s.", name, len(ids), kind, some(ids), byID)
	case len(near) > 0:
		return "", at.Errorf("This project has no %s named %q. It has %s.", kind, name, some(near))
	default:
		return "", at.Errorf("This project has no %s named %q. Check the name and its letter case with `openstack %[1]s list`. If this apply creates it, use %[3]s.", kind, name, byID)
	}
}

func some(items []string) string {
	const most = 8
	slices.Sort(items)
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

// HasImage reports whether a server can still be built from the image.
func (c *Cloud) HasImage(ctx context.Context, id string) (bool, error) {
	var image struct{ Status string }
	err := c.do(ctx, glance(http.MethodGet, "images", id).into(&image))
	return image.Status == "active", ignoreNotFound(err)
}

func (c *Cloud) image(ctx context.Context, shape Shape) (string, error) {
	if shape.ImageID != "" {
		found, err := c.HasImage(ctx, shape.ImageID)
		if !found && err == nil {
			err = report.At("openstack", "image_id").Errorf("This project has no active image with the id %q. See `openstack image list`.", shape.ImageID)
		}
		return shape.ImageID, err
	}
	if shape.ImageName == "" {
		return "", nil
	}
	// Glance reads a name with a colon as an operator and a value.
	name := shape.ImageName
	if strings.HasPrefix(name, "in:") || strings.HasPrefix(name, "eq:") {
		name = "eq:" + name
	}
	found, err := list[named](ctx, c, glance(http.MethodGet, "images").where("name", name, "status", "active"), "images")
	if err != nil {
		return "", err
	}
	return pick(found, "image", shape.ImageName, report.At("openstack", "image_name"), "image_id")
}

func (c *Cloud) flavor(ctx context.Context, shape Shape) (string, error) {
	if shape.FlavorID != "" {
		found, err := get[named](ctx, c, nova(http.MethodGet, "flavors", shape.FlavorID), "flavor")
		if found == nil && err == nil {
			err = report.At("openstack", "flavor_id").Errorf("This project has no flavor with the id %q. See `openstack flavor list`.", shape.FlavorID)
		}
		return shape.FlavorID, err
	}
	if shape.FlavorName == "" {
		return "", nil
	}
	found, err := list[named](ctx, c, nova(http.MethodGet, "flavors", "detail").where("is_public", "None"), "flavors")
	if err != nil {
		return "", err
	}
	return pick(found, "flavor", shape.FlavorName, report.At("openstack", "flavor_name"), "flavor_id")
}

func (c *Cloud) network(ctx context.Context, index int, n Network) (id string, err error) {
	at := func(name string) report.Attribute { return report.At("openstack", "network", index, name) }
	switch {
	case n.ID != "":
		found, err := get[named](ctx, c, neutron(http.MethodGet, "networks", n.ID), "network")
		if found == nil {
			return "", cmp.Or(err, at("uuid").Errorf("This project has no network with the id %q. See `openstack network list`.", n.ID))
		}
		id = found.ID
	case n.Name != "":
		found, err := list[named](ctx, c, neutron(http.MethodGet, "networks").where("name", n.Name), "networks")
		if err != nil {
			return "", err
		}
		if id, err = pick(found, "network", n.Name, at("name"), "uuid"); err != nil {
			return "", err
		}
	}
	if n.SubnetID == "" {
		return id, nil
	}
	subnet, err := get[struct {
		NetworkID string `json:"network_id"`
	}](ctx, c, neutron(http.MethodGet, "subnets", n.SubnetID), "subnet")
	if subnet == nil {
		return "", cmp.Or(err, at("subnet_id").Errorf("This project has no subnet with the id %q. See `openstack subnet list`.", n.SubnetID))
	}
	if id != "" && id != subnet.NetworkID {
		return "", at("subnet_id").Errorf("Subnet %s belongs to network %s, not to %s. Name one of that network's subnets.", n.SubnetID, subnet.NetworkID, id)
	}
	return subnet.NetworkID, nil
}

func (c *Cloud) externalNetwork(ctx context.Context, nameOrID string) (string, error) {
	found, err := list[named](ctx, c, neutron(http.MethodGet, "networks").where("router:external", "true"), "networks")
	if err != nil || slices.ContainsFunc(found, func(n named) bool { return n.ID == nameOrID }) {
		return nameOrID, err
	}
	return pick(found, "external network", nameOrID, report.At("openstack", "floating_ip", "pool"), "its id")
}

func (c *Cloud) zones(ctx context.Context, r request) ([]string, error) {
	found, err := list[struct{ ZoneName string }](ctx, c, r, "availabilityZoneInfo")
	names := make([]string, len(found))
	for i, zone := range found {
		names[i] = zone.ZoneName
	}
	return names, err
}

func (c *Cloud) checkZones(ctx context.Context, wanted []string) error {
	if len(wanted) == 0 {
		return nil
	}
	zones, err := c.zones(ctx, nova(http.MethodGet, "os-availability-zone"))
	if err != nil {
		return err
	}
	for _, zone := range wanted {
		// An administrator may add a host, as "zone:host".
		if name, _, _ := strings.Cut(zone, ":"); name != "" && !slices.Contains(zones, name) {
			return report.At("openstack", "availability_zones").Errorf("This cloud has no zone %q. It has %s.", name, some(zones))
		}
	}
	return nil
}

// securityGroups returns the sorted ids of groups that are given by name or id.
func (c *Cloud) securityGroups(ctx context.Context, wanted []string) ([]string, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	all, err := list[struct {
		named
		ProjectID string `json:"project_id"`
	}](ctx, c, neutron(http.MethodGet, "security-groups"), "security_groups")
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, name := range wanted {
		var own, shared []named
		for _, group := range all {
			switch {
			case group.ID == name:
				own = append(own, named{ID: name, Name: name})
			case group.ProjectID == c.session.ProjectID():
				own = append(own, group.named)
			case group.Name == name:
				shared = append(shared, group.named)
			}
		}
		// An administrator sees every project's "default".
		if !slices.ContainsFunc(own, func(n named) bool { return n.Name == name }) {
			own = append(own, shared...)
		}
		id, err := pick(own, "security group", name, report.At("openstack", "security_groups"), "its id")
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// Preflight checks, before anything is made, what the same apply may only just
// have created, and so what a plan cannot. It returns the settings with their ids.
func (c *Cloud) Preflight(ctx context.Context, template Template, settings Settings, identities Identities, building bool) (Settings, error) {
	var err error
	settings.GroupIDs, err = c.securityGroups(ctx, settings.SecurityGroups)
	errs := []error{err}
	for i, pool := range settings.Pools {
		found, err := get[named](ctx, c, octavia(http.MethodGet, "pools", pool.ID), "pool")
		if found == nil {
			err = cmp.Or(err, report.At("openstack", "load_balancer", i, "pool_id").Errorf("This project has no pool with the id %q. See `openstack loadbalancer pool list`.", pool.ID))
		} else if template.Check.LoadBalancer {
			_, err = c.monitorLag(ctx, pool.ID)
		}
		errs = append(errs, err)
	}
	if building {
		errs = append(errs, c.checkKeyPair(ctx, template.Shape.KeyPair), c.checkSupplied(ctx, identities))
	}
	return settings, errors.Join(errs...)
}

func (c *Cloud) checkKeyPair(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	if found, err := get[struct{}](ctx, c, nova(http.MethodGet, "os-keypairs", name), "keypair"); found == nil {
		return cmp.Or(err, report.At("openstack", "key_pair").Errorf("This user has no key pair named %q. See `openstack keypair list`.", name))
	}
	return nil
}

func (c *Cloud) checkSupplied(ctx context.Context, identities Identities) error {
	errs := []error{each(identities.FloatingIPs, func(address string) error {
		_, err := c.suppliedFloatingIP(ctx, address)
		return err
	})}
	for i, ids := range identities.VolumeIDs {
		errs = append(errs, each(ids, func(id string) error {
			if found, err := c.volume(ctx, id); found == nil {
				return cmp.Or(err, report.At("openstack", "data_volume", i, "volume_ids").Errorf("This project has no volume with the id %q. See `openstack volume list`.", id))
			}
			return nil
		}))
	}
	return errors.Join(errs...)
}
