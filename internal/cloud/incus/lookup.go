package incus

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// This file reads instances, whichever group they belong to.

// instances lists the instances that match, with their addresses.
// The filter only spares the server some work: it ignores case, and takes its value for a pattern.
func (c *client) instances(ctx context.Context, filter string, match func(instance) bool) (found []instance, err error) {
	err = c.read(ctx, request{path: "/instances", query: url.Values{"recursion": {"2"}, "filter": {filter}}}, &found)
	return cloud.Filter(found, match), err
}

func anyInstance(instance) bool { return true }

// plainKeys are the config keys whose values an import may show. Any other key, such as environment.TOKEN, may hold a secret.
var plainKeys = regexp.MustCompile(`^(agent|boot|cluster|limits|linux|migration|nvidia|security|snapshots)\.`)

func (c *client) Describe(ctx context.Context, id string) (described cloud.Description, err error) {
	found, err := c.instances(ctx, "config.volatile.uuid eq "+id, func(i instance) bool { return i.Key() == id })
	if len(found) == 0 {
		return described, cmp.Or(err, cloud.ErrServerGone)
	}
	i := found[0]
	var shape cloud.Shape
	if err := json.Unmarshal([]byte(i.Config.mark("shape")), &shape); err != nil {
		return described, fmt.Errorf("the mark %sshape of instance %s is damaged: %w", markPrefix, i.Name, err)
	}
	for _, key := range slices.Sorted(maps.Keys(shape.Config)) {
		if plainKeys.MatchString(key) {
			shape.Config[key] = i.Config[key]
		} else {
			delete(shape.Config, key)
			described.WithheldConfig = append(described.WithheldConfig, key)
		}
	}
	for _, v := range shape.DataVolumes {
		described.VolumeIDs = append(described.VolumeIDs, i.volumes()[v.Path])
	}
	// The configuration may have named the same image in another way since the instance was built.
	built, err := c.image(ctx, i.Config["volatile.base_image"])
	described.Spellings = []cloud.Shape{shape}
	for _, name := range append(built.names(), i.Config["volatile.base_image"]) {
		SetImage(&shape, name)
		described.Spellings = append(described.Spellings, shape)
	}
	return described, err
}

func (c *client) Hosts(ctx context.Context, selector cloud.Selector) ([]cloud.Host, error) {
	hasTags := func(i instance) bool { return cloud.ContainsAll(cloud.SplitList(i.Config[keyTags]), selector.Tags) }
	instances, err := c.instances(ctx, "", hasTags)
	return cloud.HostsAmong(instances, func(i instance) string {
		if selector.FloatingIP {
			return ""
		}
		return i.address(selector.Network)
	}), err
}

// Console accumulates, as Incus 6.0 empties a running container's console at each read. Later releases give all of it again.
func (c *client) Console(ctx context.Context, id string, lines int) (string, error) {
	return c.consoles.Read(id, lines, func() (string, error) {
		// The name is looked up each time, as it may be a successor's by now.
		servers, err := c.ServersByID(cloud.FailFast(ctx), []string{id})
		if len(servers) == 0 {
			return "", cmp.Or(err, cloud.ErrServerGone)
		}
		answer, err := c.send(ctx, request{path: pathOf("instances", servers[0].Name, "console"), plain: true})
		return string(answer.raw), err
	})
}
