package provider

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/incus"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/upgrade"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

func incusGroup(root, cloudBlock arguments) arguments {
	usual := arguments{"image": "debian", "network": []arguments{{"name": "incusbr0"}}}
	return merged(arguments{"name": "web", "size": 1, "health": quickHealth, "incus": merged(usual, cloudBlock)}, root)
}

// configOf gives a configuration, and a function that returns the errors which reading it has found.
func configOf(t *testing.T, of schema.Schema, args arguments) (config value, said func() string) {
	diags := &diag.Diagnostics{}
	return rootValue(buildValue(of.Type().TerraformType(t.Context()), args), diags), func() (text string) {
		for _, d := range diags.Errors() {
			text += d.Summary() + ": " + d.Detail() + "\n"
		}
		return text
	}
}

func readValidGroup(t *testing.T, args arguments) group.Spec {
	t.Helper()
	config, said := configOf(t, groupSchema(t.Context()), args)
	spec := readGroup(config, planning)
	if said() != "" {
		t.Fatal(said())
	}
	return spec
}

func TestTheIncusLoginReachesItsConfig(t *testing.T) {
	block := buildValue(incusProviderBlock().Type().TerraformType(t.Context()), arguments{
		"address": "a", "client_certificate": "b", "client_key": "c", "server_certificate": "d", "project": "e",
	})
	want := incus.Config{Address: "a", ClientCertificate: "b", ClientKey: "c", ServerCertificate: "d", Project: "e"}
	if got := readIncusLogin(rootValue(block, &diag.Diagnostics{})); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAnIncusBlockIsReadBackAsItWasWritten(t *testing.T) {
	written := incusGroup(arguments{"stable_identity": true}, arguments{
		"type": "virtual-machine", "profiles": []string{"default", "large"}, "config": map[string]string{"limits.cpu": "2"},
		"tags": []string{"a"}, "metadata": map[string]string{"role": "web"},
		"data_volume": []arguments{{"path": "/a", "pool": "fast", "size": 2}, {"path": "/b", "volume_ids": []string{"fast/b"}}},
	})
	want, _ := configOf(t, groupSchema(t.Context()), written)
	got, _ := configOf(t, groupSchema(t.Context()), groupArguments(&incusSupport, readValidGroup(t, written)))
	if !got.get("incus").raw.Equal(want.get("incus").raw) {
		t.Errorf("got %s, want %s", got.get("incus").raw, want.get("incus").raw)
	}
}

func TestIncusDefaultsAndLabelsRollNothing(t *testing.T) {
	plain := readValidGroup(t, incusGroup(nil, nil))
	spelled := readValidGroup(t, incusGroup(nil, arguments{"type": "container", "profiles": []string{"default"}, "tags": []string{"a"}}))
	if plain.Revision() != spelled.Revision() {
		t.Errorf("%+v and %+v have different revisions", plain.Shape, spelled.Shape)
	}
}

func TestNovasLimitOnUserDataIsNotIncus(t *testing.T) {
	large := script + strings.Repeat("#", maxUserData)
	if spec := readValidGroup(t, incusGroup(arguments{"user_data": large}, nil)); string(spec.Shape.UserData) != large {
		t.Error("the user data was changed")
	}
}

func TestAGroupsCloudBlockIsValidated(t *testing.T) {
	stable := arguments{"stable_identity": true}
	for want, args := range map[string]arguments{
		"An openstack, incus, hetzner or digitalocean block is required": incusGroup(arguments{"incus": nil}, nil),
		"Set only one of openstack, incus":                               incusGroup(arguments{"openstack": webGroup(nil, nil)["openstack"]}, nil),
		"The image argument is required":                                 incusGroup(nil, arguments{"image": nil}),
		"At least one network":                                           incusGroup(nil, arguments{"network": nil}),
		`Use "container" or "virtual-machine"`:                           incusGroup(nil, arguments{"type": "vm"}),
		"joins no load balancer":                                         incusGroup(arguments{"health": arguments{"load_balancer": true}}, nil),
		"Set stable_identity = true":                                     incusGroup(nil, arguments{"data_volume": []arguments{{"path": "/a"}}}),
		"Invalid name":                                                   incusGroup(arguments{"name": "web_1"}, nil),
		"Set only one of pool, volume_ids": incusGroup(stable, arguments{
			"data_volume": []arguments{{"path": "/a", "pool": "fast", "volume_ids": []string{"fast/a"}}},
		}),
	} {
		config, said := configOf(t, groupSchema(t.Context()), args)
		readGroup(config, planning)
		wantSaid(t, said(), want)
	}
}

func TestCloudHostsIsValidated(t *testing.T) {
	const id = "incus:7abe183c00d7f332880a"
	for want, block := range map[string]arguments{
		"Set one of group, cloud":         {"tags": []string{"a"}},
		"Set only one of group, cloud":    {"group": id, "cloud": "incus"},
		"Set only one of group, network":  {"group": id, "network": "a"},
		`"web" is not the id of a group`:  {"group": "web"},
		"it would pick every server":      {"cloud": "incus"},
		`Use "openstack" or "incus"`:      {"cloud": "aws", "tags": []string{"a"}},
		"Incus has no floating IPs":       {"group": id, "floating_ip": true},
		`No server can have the tag "a,b`: {"cloud": "openstack", "tags": []string{"a,b"}},
	} {
		config, said := configOf(t, unitSchema(t.Context()), arguments{"cloud_hosts": block})
		readCloudHosts(config.get("cloud_hosts"))
		wantSaid(t, said(), want)
	}
}

func TestAGroupStaysOnItsCloud(t *testing.T) {
	p := newProject(t)
	// Nothing listens there, so each step on OpenStack also shows that no login to Incus is needed.
	t.Setenv("INCUS_ADDRESS", "unix://"+filepath.Join(t.TempDir(), "none"))
	c := p.create(webGroup(nil, nil))
	servers := p.serverIDs()
	onIncus := c.config(incusGroup(nil, nil))
	wantSaid(t, c.apply(onIncus), "ERROR: A group cannot move to another cloud", "need the openstack block")

	// The create of a tainted group is planned with no state. Here the plan does not know the provider block either.
	unconfigured := *c
	unconfigured.server = NewServer("test").(protocolServer)
	unconfigured.state, unconfigured.private, unconfigured.identity = tftypes.NewValue(c.state.Type(), nil), nil, nil
	plan, said := unconfigured.plan(onIncus)
	c.must(said)
	deleted, err := c.server.ApplyResourceChange(t.Context(), &tfprotov6.ApplyResourceChangeRequest{
		TypeName: c.typeName, PriorState: c.encode(c.state), PlannedPrivate: plan.PlannedPrivate,
		Config: c.encode(unconfigured.state), PlannedState: c.encode(unconfigured.state),
	})
	noError(t, err)
	wantSaid(t, describeDiagnostics(deleted.Diagnostics), "ERROR: A group cannot move to another cloud")

	c.refresh()
	c.planNothing(c.config(webGroup(nil, nil)))
	p.wantServers(servers)
}

func TestListedHostsStandInForTheBlock(t *testing.T) {
	p := newProject(t)
	p.create(webGroup(arguments{"stable_identity": true}, arguments{"tags": []string{"web"}, "metadata": map[string]string{"role": "a"}}))
	other := p.create(webGroup(arguments{"name": "db", "size": 1, "stable_identity": true}, arguments{"tags": []string{"web"}}))
	addresses := map[string]string{}
	for _, s := range p.Servers() {
		addresses[s.Name] = s.Addresses[0]
	}
	c := newConnection()
	c.known = true
	c.logins = readLogins(rootValue(buildValue(providerSchema().Type().TerraformType(t.Context()), arguments{
		"openstack": arguments{"auth_url": p.AuthURL(), "user_name": "demo", "password": sandbox.Password, "tenant_name": "demo"},
	}), &diag.Diagnostics{}))

	for want, block := range map[string]arguments{
		"db-0":             {"group": other.stored().get("id").text()},
		"db-0 web-0 web-1": {"cloud": "openstack", "tags": []string{"web"}},
		"web-0 web-1":      {"cloud": "openstack", "metadata": map[string]string{"role": "a"}},
	} {
		config, said := configOf(t, upgradeSchema(t.Context()), arguments{"cloud_hosts": block})
		r := &upgradeRequest{kind: upgradeKind, connection: c, written: config, listed: listedHosts{}, diags: config.diags}
		got, wanted := map[string]string{}, map[string]string{}
		for key, endpoint := range readHosts(r.withAppliedHosts(t.Context()).get("hosts"), false) {
			got[key] = endpoint.Address
		}
		for name := range strings.FieldsSeq(want) {
			wanted[name] = addresses[name]
		}
		if !reflect.DeepEqual(got, wanted) || said() != "" {
			t.Errorf("%v picks %v, want %v. %s", block, got, wanted, said())
		}
	}
	wantReplacedServerForgotten(t, c, other, addresses["db-0"])
	for want, block := range map[string]arguments{
		"It picks no server":      {"cloud": "openstack", "tags": []string{"wbe"}},
		"block asks for: db-0. S": {"group": other.stored().get("id").text(), "floating_ip": true},
	} {
		config, said := configOf(t, upgradeSchema(t.Context()), arguments{"cloud_hosts": block})
		r := &upgradeRequest{kind: upgradeKind, connection: c, written: config, listed: listedHosts{}, diags: config.diags}
		r.withAppliedHosts(t.Context())
		wantSaid(t, said(), want)
	}
}

// wantReplacedServerForgotten rolls a stable group of one, whose next server has the same name and address.
func wantReplacedServerForgotten(t *testing.T, c *connection, db *protocolClient, address string) {
	t.Helper()
	state, _ := configOf(t, upgradeSchema(t.Context()), arguments{"cloud_hosts": arguments{"group": db.stored().get("id").text()}})
	seen := map[string]upgrade.Seen{host.Endpoint{Address: address}.Login(): {Pinned: "key"}}
	r := &upgradeRequest{kind: upgradeKind, connection: c, state: state, record: upgrade.Record{Hosts: seen}, diags: &diag.Diagnostics{}}
	r.relistHosts(t.Context())
	// The location changes with a renewed certificate on Incus, and the server shows that the login is still right.
	for key, listing := range r.listed {
		listing.Location.Project = "earlier"
		r.listed[key] = listing
	}
	r.relistHosts(t.Context())
	if len(r.record.Hosts) != 1 || r.failed() {
		t.Fatalf("with the same server, the record has %v. %v", r.record.Hosts, *r.diags)
	}
	db.must(db.apply(db.generated(arguments{"triggers": map[string]string{"a": "b"}})))
	r.relistHosts(t.Context())
	if len(r.record.Hosts) != 0 || r.prior.Hosts["db-0"].Address != address || r.failed() {
		t.Errorf("with the next server, the record has %v and the hosts are %v. %v", r.record.Hosts, r.prior.Hosts, *r.diags)
	}
}
