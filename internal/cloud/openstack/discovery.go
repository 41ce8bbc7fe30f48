package openstack

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

func (c *client) MarkedServers(ctx context.Context) ([]cloud.Server, error) {
	// Nova filters on whole tags only, and no tag is common to all groups.
	servers, err := list[server](ctx, c, nova.get("servers", "detail"), "servers")
	servers = slices.DeleteFunc(servers, func(s server) bool { return s.owner() == "" })
	return cloud.Convert(servers, server.neutral), err
}

// builtServer has the fields of a server that only a description needs.
type builtServer struct {
	server
	KeyPair string `json:"key_name"`
	// ConfigDrive is "True" or "".
	ConfigDrive string `json:"config_drive"`
}

// describer reads one server's objects into a description.
type describer struct {
	api    *client
	server builtServer
	// plain gives objects by name, and omits what may be a default. explicit gives them by id, and omits nothing.
	plain, explicit cloud.Shape
	// neededSubnets has, for each network, the port's subnet if Neutron could choose another, or else "".
	neededSubnets  []string
	securityGroups []cloud.SecurityGroup
	volumeIDs      []string
}

func (c *client) Describe(ctx context.Context, serverID string) (cloud.Description, error) {
	s, err := fetchIfExists[builtServer](ctx, c, nova.get("servers", serverID), "server")
	if s == nil {
		return cloud.Description{}, cmp.Or(err, cloud.ErrServerGone)
	}
	d := &describer{api: c, server: *s}
	d.plain = cloud.Shape{KeyPair: s.KeyPair, ConfigDrive: strings.EqualFold(s.ConfigDrive, "true")}
	d.explicit = d.plain
	for _, read := range []func(context.Context) error{d.readImage, d.readFlavor, d.readServerGroup, d.readPorts, d.readVolumes} {
		if err := read(ctx); err != nil {
			return cloud.Description{}, fmt.Errorf("describing %s: %w", s.Name, err)
		}
	}
	return cloud.Description{Spellings: d.spellings(), SecurityGroups: d.securityGroups, VolumeIDs: d.volumeIDs}, nil
}

func (d *describer) spellings() []cloud.Shape {
	// The best spelling is plain, but states whatever a new server might otherwise get in another way.
	best := d.plain
	best.BlockDevices, best.DataVolumes = d.explicit.BlockDevices, d.explicit.DataVolumes
	best.Networks = slices.Clone(best.Networks)
	for i, subnet := range d.neededSubnets {
		best.Networks[i].SubnetID = subnet
	}
	bySubnet := d.explicit
	bySubnet.Networks = slices.Clone(bySubnet.Networks)
	for i := range bySubnet.Networks {
		bySubnet.Networks[i].ID = ""
	}
	return []cloud.Shape{best, d.plain, d.explicit, bySubnet}
}

// readImage prefers the mark to Nova's field, which is empty for a boot volume and changes with a rebuild.
func (d *describer) readImage(ctx context.Context) error {
	id := cmp.Or(d.server.Metadata[keyImage], d.server.Image.ID)
	if id == "" {
		return nil
	}
	image, err := d.api.Image(ctx, id)
	d.explicit.ImageID = id
	d.plain.ImageName = image.Name
	if image.Name == "" {
		d.plain.ImageID = id
	}
	return err
}

func (d *describer) readFlavor(ctx context.Context) error {
	name := d.server.Flavor.Name
	d.plain.FlavorName, d.explicit.FlavorName = name, name
	flavors, err := list[idAndName](ctx, d.api, nova.get("flavors", "detail").where("is_public", "None"), "flavors")
	if i := slices.IndexFunc(flavors, func(f idAndName) bool { return f.Name == name }); i >= 0 {
		d.explicit.FlavorID, d.explicit.FlavorName = flavors[i].ID, ""
	}
	return err
}

// readServerGroup finds the only scheduler hint that Nova shows again.
func (d *describer) readServerGroup(ctx context.Context) error {
	type serverGroup struct {
		ID      string
		Members []string
	}
	groups, err := list[serverGroup](ctx, d.api, nova.get("os-server-groups"), "server_groups")
	for _, group := range groups {
		if slices.Contains(group.Members, d.server.ID) {
			d.plain.Hints = map[string]any{"group": group.ID}
			d.explicit.Hints = d.plain.Hints
		}
	}
	return err
}
