package incus

import (
	"context"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/record"
)

// group implements [cloud.Servers], [cloud.Addresses] and [cloud.Volumes].
type group struct {
	*record.Records[instance]
	*cloud.StableVolumes
	api *client
}

var _ interface {
	cloud.Addresses
	cloud.Volumes
	cloud.Mounts
	cloud.Remains
} = (*group)(nil)

func (c *client) Open(config *cloud.Group) cloud.Servers {
	g := &group{api: c}
	g.StableVolumes = cloud.NewStableVolumes(config, Wording, g)
	g.Records = record.Open[instance](config, Wording, c, g)
	return g
}

// Lagging is false, as Incus lists each write as soon as the write has ended.
func (*group) Lagging() bool { return false }

func (g *group) ListServers(ctx context.Context) ([]instance, error) {
	return g.api.instances(ctx, "config."+markPrefix+"owner eq "+g.Owner)
}

func (g *group) ProjectServers(ctx context.Context) ([]instance, error) {
	return g.api.instances(ctx, "")
}

func (g *group) ReadServer(ctx context.Context, _, name string) (*instance, error) {
	return get[instance](ctx, g.api, pathOf("instances", name))
}

// AwaitCreates is needed as Incus lists a new instance only some time after it has accepted the create.
func (g *group) AwaitCreates(ctx context.Context, names []string) error {
	return g.api.settle(ctx, names...)
}
