package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/endpoint"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/upgrade/channel"
)

type channelDataSource struct{}

var _ datasource.DataSourceWithValidateConfig = channelDataSource{}

func (channelDataSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_channel"
}

func (channelDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	text := func(description string) schema.Attribute {
		return schema.StringAttribute{Optional: true, MarkdownDescription: description}
	}
	caCert := text("PEM certificates that replace the system's roots for an `https` URL. Default: the system's.")
	resp.Schema = schema.Schema{
		MarkdownDescription: "The version that a release channel offers now, from a Cincinnati update graph or from a URL that " +
			"redirects to it.",
		Attributes: map[string]schema.Attribute{
			"version": schema.StringAttribute{Computed: true, MarkdownDescription: "The version on offer."},
			"payload": schema.StringAttribute{Computed: true, MarkdownDescription: "Its image with digest, or its OSTree commit. " +
				"Null for `redirect`."},
			"upgrade_paths": schema.ObjectAttribute{
				Computed: true, AttributeTypes: upgradePathsType.AttrTypes,
				MarkdownDescription: "The way from each release to `version`, for the `rpm_ostree` block of `rolling_host_upgrade`. " +
					"Null for `redirect`.",
			},
		},
		Blocks: map[string]schema.Block{
			"cincinnati": schema.SingleNestedBlock{
				MarkdownDescription: "A Cincinnati server, such as that of Fedora CoreOS. One of this and `redirect` is required.",
				Attributes: map[string]schema.Attribute{
					"url":      text("The server's base URL, to which `/v1/graph` is added. Required."),
					"stream":   text("Such as `stable`, `testing` or `next`. Required."),
					"basearch": text("The hosts' architecture, such as `x86_64` or `aarch64`. Required."),
					"wariness": schema.Float64Attribute{Optional: true, MarkdownDescription: "How far a phased rollout must have come " +
						"before its release is taken, " +
						"from `0` (at once) to `1` (when it is complete). Default `1`."},
					"oci": schema.BoolAttribute{Optional: true, MarkdownDescription: "Whether the hosts boot OCI images, " +
						"and not OSTree commits. Default `true`."},
					"ca_cert": caCert,
				},
			},
			"redirect": schema.SingleNestedBlock{
				MarkdownDescription: "A URL that redirects to one that ends in the version.",
				Attributes:          map[string]schema.Attribute{"url": text("The channel's URL. Required."), "ca_cert": caCert},
			},
		},
	}
}

func (channelDataSource) ValidateConfig(_ context.Context, req datasource.ValidateConfigRequest, resp *datasource.ValidateConfigResponse) {
	readChannelSource(rootValue(req.Config.Raw, &resp.Diagnostics))
}

func (channelDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	source := readChannelSource(rootValue(req.Config.Raw, &resp.Diagnostics))
	if resp.Diagnostics.HasError() {
		return
	}
	offer, err := source.Read(ctx)
	if err != nil {
		addError(&resp.Diagnostics, "Cannot read the channel", err)
		return
	}
	resp.State.Raw = with(req.Config.Raw, fields{
		"version":       textValue(offer.Version),
		"payload":       textValue(offer.Payload),
		"upgrade_paths": upgradePathsValue(ctx, offer.Paths),
	})
}

func readChannelSource(config value) channel.Source {
	config.exactlyOneOf("cincinnati", "redirect")
	if block := config.get("redirect"); block.present() {
		return channel.Redirect{Server: readChannelServer(block)}
	}
	block := config.get("cincinnati")
	return channel.Cincinnati{
		Server:   readChannelServer(block),
		Stream:   block.need("stream").nonEmpty(),
		Basearch: readBasearch(block.need("basearch")),
		Wariness: readWariness(block.get("wariness")),
		OCI:      block.get("oci").flag(true),
	}
}

func readChannelServer(block value) *endpoint.Endpoint {
	url := block.need("url")
	caCert := block.get("ca_cert").nonEmpty()
	if !url.present() {
		return nil
	}
	// The first try has no certificates, so that an error is known to be the URL's.
	if _, err := endpoint.New(url.text(), ""); err != nil {
		url.failQuietly(err)
		return nil
	}
	server, err := endpoint.New(url.text(), caCert)
	block.get("ca_cert").failQuietly(err)
	return server
}

func readBasearch(v value) string {
	switch v.text() {
	case "amd64":
		v.errorf(`Cincinnati calls that architecture "x86_64".`)
	case "arm64":
		v.errorf(`Cincinnati calls that architecture "aarch64".`)
	}
	return v.nonEmpty()
}

func readWariness(v value) float64 {
	wariness := v.float(1)
	if wariness < 0 || wariness > 1 {
		v.errorf("%g is out of range. Use 0, to take a new release at once, to 1, to wait until its rollout is complete.", wariness)
	}
	return wariness
}
