package incus

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// This file reads instances, whichever group they belong to.

// instances lists instances with their addresses. The caller checks the result, as the
// filter only spares the server some work: the filter ignores case, and takes its value for a pattern.
func (c *client) instances(ctx context.Context, filter string) (found []instance, err error) {
	err = c.read(ctx, request{path: "/instances", query: url.Values{"recursion": {"2"}, "filter": {filter}}}, &found)
	return found, err
}

// plainKeys are the config keys whose values an import may show. Any other key, such as environment.TOKEN, may hold a secret.
var plainKeys = regexp.MustCompile(`^(agent|boot|cluster|limits|linux|migration|nvidia|security|snapshots)\.`)

func (c *client) Describe(ctx context.Context, id string) (described cloud.Description, err error) {
	listed, err := c.instances(ctx, "config.volatile.uuid eq "+id)
	i := cloud.First(listed, func(i instance) bool { return i.Key() == id })
	if i == nil {
		return described, cmp.Or(err, cloud.ErrServerGone)
	}
	shape := cloud.DecodeShape(i.Config.mark("shape"))
	if !shape.Configured() {
		return described, fmt.Errorf("the mark %sshape of instance %s is damaged", markPrefix, i.Name)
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
	fingerprint := i.Config["volatile.base_image"]
	built, err := c.image(ctx, fingerprint)
	described.Spellings = shape.ImageSpellings(SetImage, append(built.names(), fingerprint))
	return described, err
}

func (c *client) Hosts(ctx context.Context, selector cloud.Selector) ([]cloud.Host, error) {
	hasTags := func(i instance) bool { return cloud.ContainsAll(cloud.SplitList(i.Config[keyTags]), selector.Tags) }
	instances, err := c.instances(ctx, "")
	return cloud.HostsAmong(cloud.Filter(instances, hasTags), func(i instance) string {
		if selector.FloatingIP {
			return ""
		}
		return i.On(selector.Network).Address()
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
