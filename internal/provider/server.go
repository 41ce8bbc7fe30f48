package provider

import (
	"context"
	"os"
	"slices"
	"strings"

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

// server keeps the members out of the framework's own planning, whose cost grows
// with the square of their number. Each ModifyPlan sets them from scratch anyway.
type server struct {
	tfprotov6.ProviderServer
	resources map[string]resource.Resource
}

func newServer(version string) server {
	p := &rollingProvider{version: version}
	s := server{ProviderServer: providerserver.NewProtocol6(p)(), resources: map[string]resource.Resource{}}
	for _, construct := range p.Resources(context.Background()) {
		var named resource.MetadataResponse
		r := construct()
		r.Metadata(context.Background(), resource.MetadataRequest{ProviderTypeName: typeName}, &named)
		s.resources[named.TypeName] = r
	}
	return s
}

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
