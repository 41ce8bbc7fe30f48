// Package provider is the Terraform face of the product. It owns schemas, plan
// values and diagnostics, and makes no rollout decision and no cloud call of its own.
package provider

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"terraform.local/rolling/terraform-provider-rolling/internal/openstack"
	"terraform.local/rolling/terraform-provider-rolling/internal/openstack/auth"
)

type rollingProvider struct{ version string }

// New returns the provider's constructor.
func New(version string) func() provider.Provider {
	return func() provider.Provider { return &rollingProvider{version: version} }
}

// changing counts the creates, updates and deletes in flight.
var changing atomic.Int32

// Busy reports whether anything is being changed.
func Busy() bool { return changing.Load() > 0 }

func (p *rollingProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = "rolling", p.version
}

func (p *rollingProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Replaces servers a few at a time, and proves each healthy before it touches the next.",
		Blocks:              map[string]schema.Block{"openstack": openstackProviderBlock()},
	}
}

func (p *rollingProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	c := &connection{userAgent: "terraform-provider-rolling/" + p.version, known: req.Config.Raw.IsFullyKnown()}
	if c.known {
		var model struct {
			OpenStack *openstackProviderModel `tfsdk:"openstack"`
		}
		resp.Diagnostics.Append(req.Config.Get(ctx, &model)...)
		c.config = model.OpenStack.config()
	}
	resp.ResourceData, resp.DataSourceData = c, c
}

func (p *rollingProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{func() resource.Resource { return &groupResource{} }}
}

func (p *rollingProvider) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{func() datasource.DataSource { return &groupDataSource{} }}
}

// connection logs in when first needed, as a plan may not know the credentials yet.
type connection struct {
	userAgent string
	known     bool
	config    auth.Config

	mu      sync.Mutex
	session *openstack.Cloud
}

func (c *connection) ready() bool { return c != nil && c.known }

func (c *connection) cloud(ctx context.Context) (*openstack.Cloud, error) {
	if !c.ready() {
		return nil, errors.New("the provider block depends on values that are not known yet; apply what it depends on first, with -target")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	if c.session == nil {
		c.session, err = openstack.Connect(ctx, c.config, c.userAgent)
	}
	return c.session, err
}
