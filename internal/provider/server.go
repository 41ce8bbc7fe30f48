package provider

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// Serve answers a CLI until that ends the provider. With debug, it waits for one to attach.
func Serve(version, address string, debug bool) error {
	var options []tf6server.ServeOpt
	if debug {
		options = append(options, tf6server.WithManagedDebug())
	} else if err := muteUnreadLogs(); err != nil {
		return err
	}
	return tf6server.Serve(address, func() tfprotov6.ProviderServer { return newServer(version) }, options...)
}

// muteUnreadLogs acts unless a log is asked for. The libraries would write
// several lines for each attribute of each member, which the CLI parses and drops.
func muteUnreadLogs() error {
	if slices.ContainsFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TF_LOG") }) {
		return nil
	}
	if err := os.Setenv("TF_LOG_SDK", "error"); err != nil {
		return err
	}
	return os.Setenv("TF_LOG_PROVIDER_ROLLING", "error")
}

// server does what the framework has no place for. It judges whole numbers before
// the framework does, and keeps the members out of the framework's planning.
type server struct {
	tfprotov6.ProviderServer
	provider    *rollingProvider
	resources   map[string]resource.Resource
	dataSources map[string]datasource.DataSource
}

func newServer(version string) tfprotov6.ProviderServer {
	ctx := context.Background()
	p := &rollingProvider{version: version}
	s := server{
		ProviderServer: providerserver.NewProtocol6(p)(),
		provider:       p,
		resources:      map[string]resource.Resource{},
		dataSources:    map[string]datasource.DataSource{},
	}
	for _, construct := range p.Resources(ctx) {
		var named resource.MetadataResponse
		r := construct()
		r.Metadata(ctx, resource.MetadataRequest{ProviderTypeName: typeName}, &named)
		s.resources[named.TypeName] = r
	}
	for _, construct := range p.DataSources(ctx) {
		var named datasource.MetadataResponse
		d := construct()
		d.Metadata(ctx, datasource.MetadataRequest{ProviderTypeName: typeName}, &named)
		s.dataSources[named.TypeName] = d
	}
	return printableServer{s}
}

func (s server) ValidateProviderConfig(ctx context.Context, req *tfprotov6.ValidateProviderConfigRequest) (*tfprotov6.ValidateProviderConfigResponse, error) {
	var described provider.SchemaResponse
	s.provider.Schema(ctx, provider.SchemaRequest{}, &described)
	if refusals := checkWholeNumbers(ctx, req.Config, described.Schema); refusals != nil {
		return &tfprotov6.ValidateProviderConfigResponse{Diagnostics: refusals}, nil
	}
	return s.ProviderServer.ValidateProviderConfig(ctx, req)
}

func (s server) ValidateResourceConfig(ctx context.Context, req *tfprotov6.ValidateResourceConfigRequest) (*tfprotov6.ValidateResourceConfigResponse, error) {
	if r, known := s.resources[req.TypeName]; known {
		var described resource.SchemaResponse
		r.Schema(ctx, resource.SchemaRequest{}, &described)
		if refusals := checkWholeNumbers(ctx, req.Config, described.Schema); refusals != nil {
			return &tfprotov6.ValidateResourceConfigResponse{Diagnostics: refusals}, nil
		}
	}
	return s.ProviderServer.ValidateResourceConfig(ctx, req)
}

func (s server) ValidateDataResourceConfig(ctx context.Context, req *tfprotov6.ValidateDataResourceConfigRequest) (*tfprotov6.ValidateDataResourceConfigResponse, error) {
	if d, known := s.dataSources[req.TypeName]; known {
		var described datasource.SchemaResponse
		d.Schema(ctx, datasource.SchemaRequest{}, &described)
		if refusals := checkWholeNumbers(ctx, req.Config, described.Schema); refusals != nil {
			return &tfprotov6.ValidateDataResourceConfigResponse{Diagnostics: refusals}, nil
		}
	}
	return s.ProviderServer.ValidateDataResourceConfig(ctx, req)
}

// PlanResourceChange hides the members from the framework, whose cost grows with
// the square of their number. Each ModifyPlan sets them from scratch anyway.
func (s server) PlanResourceChange(ctx context.Context, req *tfprotov6.PlanResourceChangeRequest) (*tfprotov6.PlanResourceChangeResponse, error) {
	if r, known := s.resources[req.TypeName]; known && req.ProposedNewState != nil {
		var described resource.SchemaResponse
		r.Schema(ctx, resource.SchemaRequest{}, &described)
		req.ProposedNewState = withoutMembers(req.ProposedNewState, described.Schema.Type().TerraformType(ctx))
	}
	return s.ProviderServer.PlanResourceChange(ctx, req)
}

// withoutMembers leaves a value that it cannot read for the framework to report.
func withoutMembers(encoded *tfprotov6.DynamicValue, of tftypes.Type) *tfprotov6.DynamicValue {
	object, err := encoded.Unmarshal(of)
	if err != nil || fieldsOf(object)["members"].IsNull() {
		return encoded
	}
	bare, err := tfprotov6.NewDynamicValue(of, with(object, fields{"members": tftypes.NewValue(fieldsOf(object)["members"].Type(), nil)}))
	if err != nil {
		return encoded
	}
	return &bare
}
