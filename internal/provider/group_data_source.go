package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
)

type groupDataSource struct{ connection *connection }

var (
	_ datasource.DataSourceWithConfigure      = (*groupDataSource)(nil)
	_ datasource.DataSourceWithValidateConfig = (*groupDataSource)(nil)
)

func (d *groupDataSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_group"
}

func (d *groupDataSource) Configure(_ context.Context, req datasource.ConfigureRequest, _ *datasource.ConfigureResponse) {
	if configured, ok := req.ProviderData.(*connection); ok {
		d.connection = configured
	}
}

func (d *groupDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	members := computedMembers(memberFields, "The slots that have a server.")
	resp.Schema = schema.Schema{
		MarkdownDescription: "The members of a group that another configuration manages. It reads the cloud, and probes nothing.",
		Attributes: map[string]schema.Attribute{
			"name": schema.StringAttribute{Optional: true, Computed: true, MarkdownDescription: "The group's name. " +
				"Exactly one group with servers must have it. " +
				"One of this and `id` is required."},
			"id": schema.StringAttribute{Optional: true, Computed: true, MarkdownDescription: "The group's id. " +
				"A group with no servers gives no members. One of this and `name` is required."},
			"cloud": schema.StringAttribute{Optional: true, MarkdownDescription: "The cloud in which to look for `name`: " +
				quotedCloudNames() + ". An `id` names its cloud itself. Default: `\"openstack\"`."},
			"revision": schema.StringAttribute{Computed: true, MarkdownDescription: "The members' revision, or null while they differ."},
			"members":  schema.MapAttribute{Computed: true, MarkdownDescription: members.MarkdownDescription, ElementType: members.ElementType},
		},
	}
}

func (d *groupDataSource) ValidateConfig(_ context.Context, req datasource.ValidateConfigRequest, resp *datasource.ValidateConfigResponse) {
	config := rootValue(req.Config.Raw, &resp.Diagnostics)
	config.exactlyOneOf("name", "id")
	config.atMostOneOf("cloud", "id")
	readCloudName(config.get("cloud"))
	config.get("name").nonEmpty()
	config.get("id").nonEmpty()
}

func (d *groupDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	config := rootValue(req.Config.Raw, &resp.Diagnostics)
	id := config.get("id").text()
	kind, _ := cloud.SplitGroupID(id)
	if id == "" {
		kind = readCloudName(config.get("cloud"))
	}
	login, err := d.connection.groupCloud(ctx, kind)
	if err != nil {
		addError(&resp.Diagnostics, "Cannot read the group", err)
		return
	}
	if id == "" {
		id, err = group.Find(ctx, login, config.get("name").text())
	}
	var record group.Record
	if err == nil {
		_, owner := cloud.SplitGroupID(id)
		record, err = group.Refresh(ctx, group.Clients{Cloud: login}, owner, group.Spec{}, group.Record{})
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot read the group", err)
		return
	}
	name, _, revision := record.Describe()
	if config.get("name").present() {
		name = config.get("name").text()
	}
	resp.State.Raw = with(req.Config.Raw, fields{
		"id":       textValue(id),
		"name":     textValue(name),
		"revision": textValue(revision),
		"members":  membersValue(record.Members(group.Spec{Cloud: login.Wording()})),
	})
}
