package provider

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// protocolClient makes the calls of a CLI for one resource, at a small part of a real CLI's cost.
type protocolClient struct {
	t        *testing.T
	server   protocolServer
	typeName string
	schema   *tfprotov6.Schema
	// identityType is that of the resource's identity.
	identityType tftypes.Type

	// These three are what the CLI would store.
	state    tftypes.Value
	private  []byte
	identity *tfprotov6.ResourceIdentityData
}

// isolate keeps the provider from the machine's own credentials and files.
func isolate(t *testing.T) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); name != "PATH" && name != "TMPDIR" {
			t.Setenv(name, "")
		}
	}
	home := t.TempDir()
	clouds := filepath.Join(home, "clouds.yaml")
	noError(t, os.WriteFile(clouds, nil, 0o600))
	t.Setenv("OS_CLIENT_CONFIG_FILE", clouds)
	t.Setenv("INCUS_SOCKET", filepath.Join(home, "incus.socket"))
	t.Setenv("INCUS_CONF", filepath.Join(home, "incus"))
	t.Setenv("HOME", home)
	t.Chdir(home)
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newProtocolClient starts a provider, and has an empty state.
func newProtocolClient(t *testing.T, typeName string, login arguments) *protocolClient {
	t.Helper()
	c := &protocolClient{t: t, server: NewServer("test").(protocolServer), typeName: typeName}
	schemas, err := c.server.GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	noError(t, err)
	identities, err := c.server.GetResourceIdentitySchemas(t.Context(), &tfprotov6.GetResourceIdentitySchemasRequest{})
	noError(t, err)
	c.schema = schemas.ResourceSchemas[typeName]
	c.identityType = identities.IdentitySchemas[typeName].ValueType()
	c.state = tftypes.NewValue(c.schema.ValueType(), nil)
	config := c.encode(buildValue(schemas.Provider.ValueType(), login))
	resp, err := c.server.ConfigureProvider(t.Context(), &tfprotov6.ConfigureProviderRequest{Config: config})
	noError(t, err)
	c.must(describeDiagnostics(resp.Diagnostics))
	return c
}

func (c *protocolClient) encode(v tftypes.Value) *tfprotov6.DynamicValue {
	c.t.Helper()
	encoded, err := tfprotov6.NewDynamicValue(v.Type(), v)
	noError(c.t, err)
	return &encoded
}

func (c *protocolClient) decode(encoded *tfprotov6.DynamicValue, of tftypes.Type) tftypes.Value {
	c.t.Helper()
	v, err := encoded.Unmarshal(of)
	noError(c.t, err)
	return v
}

// describeDiagnostics gives a line for each, which starts with "ERROR" or "WARNING".
func describeDiagnostics(diagnostics []*tfprotov6.Diagnostic) (said string) {
	for _, d := range diagnostics {
		said += d.Severity.String() + ": " + d.Summary + ": " + d.Detail + "\n"
	}
	return said
}

func hasError(said string) bool { return strings.Contains("\n"+said, "\nERROR: ") }

// must fails the test if a call has reported an error.
func (c *protocolClient) must(said string) string {
	c.t.Helper()
	if hasError(said) {
		c.t.Fatal(said)
	}
	return said
}

// unknownText stands for a string that the plan does not know, in the arguments of [protocolClient.config].
const unknownText = "(known after apply)"

func (c *protocolClient) config(args arguments) tftypes.Value {
	c.t.Helper()
	markUnknown := func(_ *tftypes.AttributePath, v tftypes.Value) (tftypes.Value, error) {
		if v.Type().Is(tftypes.String) && v.Equal(textValue(unknownText)) {
			return unknown(tftypes.String), nil
		}
		return v, nil
	}
	config, err := tftypes.Transform(buildValue(c.schema.ValueType(), args), markUnknown)
	noError(c.t, err)
	return config
}

func (c *protocolClient) stored() value { return rootValue(c.state, &diag.Diagnostics{}) }

// generated is the configuration that a CLI would generate from the state, with further arguments.
func (c *protocolClient) generated(more arguments) tftypes.Value {
	changes, given := fields{}, fieldsOf(c.config(merged(arguments{}, more)))
	for _, attribute := range c.schema.Block.Attributes {
		if attribute.Computed && !attribute.Optional {
			changes[attribute.Name] = given[attribute.Name]
		}
	}
	for name := range more {
		changes[name] = given[name]
	}
	return with(c.state, changes)
}

func (c *protocolClient) identityTexts() map[string]string {
	c.t.Helper()
	return rootValue(c.decode(c.identity.IdentityData, c.identityType), &diag.Diagnostics{}).textMap()
}

// importBy imports by the id, or else by the identity, and then refreshes.
func (c *protocolClient) importBy(id string, identity arguments) (said string) {
	c.t.Helper()
	req := &tfprotov6.ImportResourceStateRequest{TypeName: c.typeName, ID: id}
	if identity != nil {
		req.Identity = &tfprotov6.ResourceIdentityData{IdentityData: c.encode(buildValue(c.identityType, identity))}
	}
	resp, err := c.server.ImportResourceState(c.t.Context(), req)
	noError(c.t, err)
	if said = describeDiagnostics(resp.Diagnostics); hasError(said) {
		return said
	}
	imported := resp.ImportedResources[0]
	c.state, c.private, c.identity = c.decode(imported.State, c.state.Type()), imported.Private, imported.Identity
	return said + c.refresh()
}

func (c *protocolClient) refresh() (said string) {
	c.t.Helper()
	// The CLI gets this from UpgradeResourceState, whenever it loads a state.
	c.state = withNothingPlanned(c.state)
	resp, err := c.server.ReadResource(c.t.Context(), &tfprotov6.ReadResourceRequest{
		TypeName: c.typeName, CurrentState: c.encode(c.state), Private: c.private, CurrentIdentity: c.identity,
	})
	noError(c.t, err)
	said = c.must(describeDiagnostics(resp.Diagnostics))
	c.state, c.private, c.identity = c.decode(resp.NewState, c.state.Type()), resp.Private, resp.NewIdentity
	return said
}

func (c *protocolClient) plan(config tftypes.Value) (resp *tfprotov6.PlanResourceChangeResponse, said string) {
	c.t.Helper()
	computed := fields{}
	for _, attribute := range c.schema.Block.Attributes {
		if attribute.Computed && fieldsOf(config)[attribute.Name].IsNull() && !c.state.IsNull() {
			computed[attribute.Name] = c.stored().get(attribute.Name).raw
		}
	}
	proposed := config
	if !config.IsNull() {
		proposed = with(config, computed)
	}
	resp, err := c.server.PlanResourceChange(c.t.Context(), &tfprotov6.PlanResourceChangeRequest{
		TypeName:         c.typeName,
		PriorState:       c.encode(c.state),
		PriorPrivate:     c.private,
		PriorIdentity:    c.identity,
		Config:           c.encode(config),
		ProposedNewState: c.encode(proposed),
	})
	noError(c.t, err)
	return resp, describeDiagnostics(resp.Diagnostics)
}

// planNothing fails the test unless the plan is empty.
func (c *protocolClient) planNothing(config tftypes.Value) (said string) {
	c.t.Helper()
	plan, said := c.plan(config)
	c.must(said)
	differences, err := c.state.Diff(c.decode(plan.PlannedState, c.state.Type()))
	if len(differences) > 0 || err != nil {
		c.t.Fatalf("the plan is not empty: %v (%v)", differences[len(differences)-1:], err)
	}
	return said
}

// withoutState is a client of the same provider process for a resource that is to be created.
func (c *protocolClient) withoutState() *protocolClient {
	fresh := *c
	fresh.state, fresh.private, fresh.identity = tftypes.NewValue(c.state.Type(), nil), nil, nil
	return &fresh
}

// planReplacement plans the create of a tainted resource, for which the CLI passes on nothing.
func (c *protocolClient) planReplacement(config tftypes.Value) (said string) {
	c.t.Helper()
	_, said = c.withoutState().plan(config)
	return said
}

// planForcedReplacement plans as -replace does: an update, and then a create with the update's private state.
func (c *protocolClient) planForcedReplacement(config tftypes.Value) (said string) {
	c.t.Helper()
	update, said := c.plan(config)
	c.must(said)
	create := c.withoutState()
	create.private = update.PlannedPrivate
	_, said = create.plan(config)
	return said
}

// apply plans, and applies the plan unless that has an error.
func (c *protocolClient) apply(config tftypes.Value) (said string) {
	c.t.Helper()
	plan, said := c.plan(config)
	if hasError(said) {
		return said
	}
	resp, err := c.server.ApplyResourceChange(c.t.Context(), &tfprotov6.ApplyResourceChangeRequest{
		TypeName:        c.typeName,
		PriorState:      c.encode(c.state),
		Config:          c.encode(config),
		PlannedState:    plan.PlannedState,
		PlannedPrivate:  plan.PlannedPrivate,
		PlannedIdentity: plan.PlannedIdentity,
	})
	noError(c.t, err)
	c.state, c.private, c.identity = c.decode(resp.NewState, c.state.Type()), resp.Private, resp.NewIdentity
	return said + describeDiagnostics(resp.Diagnostics)
}

// wantSaid fails the test unless the diagnostics have all the words.
func wantSaid(t *testing.T, said string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(said, word) {
			t.Fatalf("want %q in:\n%s", word, said)
		}
	}
}
