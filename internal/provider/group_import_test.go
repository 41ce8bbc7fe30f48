package provider

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servergroups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

const script = "#!/bin/sh\necho top-secret\n"

// project is a sandbox, whose listings have several pages.
type project struct {
	*sandbox.Sandbox
	t *testing.T
	// store is the provider's store block, or nil.
	store arguments
}

func newProject(t *testing.T) project {
	t.Helper()
	isolate(t)
	cloud, err := sandbox.Start(sandbox.Options{PageSize: 2})
	noError(t, err)
	t.Cleanup(cloud.Close)
	return project{Sandbox: cloud, t: t}
}

func (p project) login() arguments {
	return arguments{"auth_url": p.AuthURL(), "user_name": "demo", "password": sandbox.Password, "tenant_name": "demo"}
}

func (p project) client() *protocolClient {
	p.t.Helper()
	return newProtocolClient(p.t, "rolling_group", arguments{"openstack": p.login(), "store": p.store})
}

var quickHealth = arguments{"http": arguments{"port": 8080}, "interval": "10ms", "min_healthy_time": "0s"}

func webGroup(root, cloudBlock arguments) arguments {
	usual := arguments{"image_name": "app-v1", "flavor_name": "small", "network": []arguments{{"name": "private"}}}
	return merged(arguments{"name": "web", "size": 2, "health": quickHealth, "openstack": merged(usual, cloudBlock)}, root)
}

func (p project) create(args arguments) *protocolClient {
	p.t.Helper()
	c := p.client()
	c.must(c.apply(c.config(args)))
	return c
}

// importGroup imports another client's group into an empty state, by its identity.
func (p project) importGroup(lost *protocolClient) *protocolClient {
	p.t.Helper()
	c := p.client()
	c.must(c.importBy("", arguments{"id": lost.identityTexts()["id"]}))
	return c
}

func (p project) serverGroupAndFloatingIPs(count int) (serverGroupID string, addresses []string) {
	t := p.t
	login, err := openstack.AuthenticatedClient(t.Context(), gophercloud.AuthOptions{
		IdentityEndpoint:            p.AuthURL(),
		ApplicationCredentialID:     sandbox.ApplicationCredentialID("demo"),
		ApplicationCredentialSecret: sandbox.Password,
	})
	noError(t, err)
	nova, err := openstack.NewComputeV2(login, gophercloud.EndpointOpts{})
	noError(t, err)
	neutron, err := openstack.NewNetworkV2(login, gophercloud.EndpointOpts{})
	noError(t, err)
	options := servergroups.CreateOpts{Name: "web", Policies: []string{"anti-affinity"}}
	made, err := servergroups.Create(t.Context(), nova, options).Extract()
	noError(t, err)
	for range count {
		ip, err := floatingips.Create(t.Context(), neutron, floatingips.CreateOpts{FloatingNetworkID: p.NetworkID("public")}).Extract()
		noError(t, err)
		addresses = append(addresses, ip.FloatingIP)
	}
	return made.ID, addresses
}

func (p project) serverIDs() (ids []string) {
	for _, s := range p.Servers() {
		ids = append(ids, s.ID)
	}
	slices.Sort(ids)
	return ids
}

func (p project) wantServers(want []string) {
	p.t.Helper()
	if got := p.serverIDs(); !slices.Equal(got, want) {
		p.t.Fatalf("the servers are %q, want %q", got, want)
	}
}

// Each configuration is written as an import writes it, so the openstack block must come back as it is.
func TestAnImportReadsAGroupBack(t *testing.T) {
	stable := arguments{"stable_identity": true}
	for name, config := range map[string]func(project) arguments{
		"names": func(project) arguments { return webGroup(nil, nil) },
		"ids": func(p project) arguments {
			return webGroup(nil, arguments{
				"image_name": "", "image_id": p.ImageID("app-v1"),
				"network":         []arguments{{"uuid": p.NetworkID("private")}, {"subnet_id": p.SubnetID("backend")}},
				"security_groups": []string{"web", p.SecurityGroupID("closed")},
			})
		},
		"settings": func(p project) arguments {
			pool := arguments{
				"pool_id": sandbox.WebPoolID, "protocol_port": 8080, "monitor_port": 8080,
				"drain_time": "0s", "subnet_id": p.SubnetID("private"),
			}
			return webGroup(arguments{"size": 3}, arguments{
				"key_pair": "demo", "config_drive": true, "availability_zones": []string{"az2", "az1"},
				"tags": []string{"a", "b"}, "metadata": map[string]string{"role": "web", "empty": ""},
				"load_balancer": []arguments{pool}, "floating_ip": arguments{"pool": "public"},
			})
		},
		"ports": func(project) arguments {
			return webGroup(nil, arguments{"network": []arguments{
				{"name": "isolated", "port_security_enabled": new(false)},
				{
					"name": "private", "access_network": true, "security_groups": []string{"web"}, "port_security_enabled": true,
					"allowed_address_pairs": []arguments{{"ip_address": "192.0.2.0/24"}},
				},
			}})
		},
		"a server group and the user's floating IPs": func(p project) arguments {
			serverGroup, addresses := p.serverGroupAndFloatingIPs(2)
			return webGroup(stable, arguments{
				"scheduler_hints": arguments{"group": serverGroup},
				"floating_ip":     arguments{"addresses": addresses},
			})
		},
		"volumes": func(project) arguments {
			disk := func(source string, bootIndex int) arguments {
				return arguments{
					"source_type": source, "destination_type": "volume", "boot_index": &bootIndex,
					"volume_size": 3, "delete_on_termination": true,
				}
			}
			return webGroup(stable, arguments{
				"block_device": []arguments{disk("image", 0), disk("blank", -1)},
				"data_volume":  []arguments{{"size": 1}, {"size": 2, "volume_type": "ssd"}},
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			lost := p.create(config(p))
			c := p.importGroup(lost)
			for _, name := range []string{"id", "name", "size", "stable_identity", "openstack", "revision", "members"} {
				if got, want := c.stored().get(name).raw, lost.stored().get(name).raw; !got.Equal(want) {
					differences, _ := got.Diff(want)
					t.Errorf("%s differs: %v", name, differences)
				}
			}
			if said := c.planNothing(c.generated(nil)); said != "" {
				t.Errorf("the plan says %s", said)
			}
		})
	}
}

func TestAnImportReadsBackTheVolumesThatWereSupplied(t *testing.T) {
	p := newProject(t)
	withVolumes := func(name string, volume arguments) arguments {
		return webGroup(arguments{"name": name, "stable_identity": true}, arguments{"data_volume": []arguments{volume}})
	}
	maker := p.create(withVolumes("maker", arguments{"size": 1}))
	maker.must(maker.apply(maker.config(merged(withVolumes("maker", arguments{"size": 1}), arguments{"size": new(0)}))))
	ids := []string{p.Volumes()[1].ID, p.Volumes()[0].ID}
	lost := p.create(withVolumes("web", arguments{"volume_ids": ids}))

	c := p.importGroup(lost)
	if got := c.stored().get("openstack").get("data_volume").items()[0].get("volume_ids").textList(); !slices.Equal(got, ids) {
		t.Errorf("the volumes are %q, want %q", got, ids)
	}

	p.DeleteServer(lost.stored().get("members").entries()["0"].get("id").text())
	c = p.importGroup(lost)
	wantSaid(t, c.planNothing(c.generated(nil)), "Add the data_volume blocks")
	wantSaid(t, c.apply(c.generated(arguments{"health": quickHealth})), "ERROR", "have data volumes")
}

func TestAnIncompleteGroupIsLeftAloneUntilItIsCompleted(t *testing.T) {
	for name, test := range map[string]struct {
		lacking         arguments
		advice, refusal string
	}{
		"user data": {arguments{"user_data": script}, "Add user_data", "have a bootstrap script"},
		"write-only": {
			arguments{"user_data_wo": script, "user_data_wo_version": "1"}, "Add user_data", "have a bootstrap script",
		},
		"triggers": {arguments{"triggers": map[string]string{"round": "1"}}, "built with more", "give triggers any value"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			// The import cannot know that these were given by id.
			lost := p.create(webGroup(merged(test.lacking, arguments{"stable_identity": true}), arguments{
				"image_name": "", "image_id": p.ImageID("app-v1"), "data_volume": []arguments{{"size": 1}},
				"network": []arguments{{"uuid": p.NetworkID("private"), "subnet_id": p.SubnetID("private")}},
			}))
			before := p.serverIDs()
			c := p.importGroup(lost)
			if strings.Contains(c.state.String()+string(c.private), "top-secret") {
				t.Error("the state has the script")
			}
			wantSaid(t, c.planNothing(c.generated(nil)), "is incomplete", test.advice)
			wantSaid(t, c.apply(c.generated(arguments{"size": 3})), "ERROR", test.refusal)
			wantSaid(t, c.planReplacement(c.generated(nil)), "ERROR", "lacks what the imported members have")
			p.wantServers(before)

			c = p.importGroup(lost)
			complete := c.generated(merged(test.lacking, arguments{"health": quickHealth}))
			c.must(c.apply(complete))
			p.wantServers(before)
			c.refresh()
			if said := c.planNothing(complete); said != "" {
				t.Errorf("the plan says %s", said)
			}

			// From now on the group is like any other, and can drop what it had.
			dropped := fields{}
			for name := range test.lacking {
				dropped[name] = fieldsOf(c.config(arguments{}))[name]
			}
			c.must(c.apply(with(complete, dropped)))
			if after := p.serverIDs(); slices.Contains(after, before[0]) || len(p.Volumes()) != 2 {
				t.Errorf("the servers %q became %q, with the volumes %v", before, after, p.Volumes())
			}
		})
	}
}

func TestAGeneratedGroupNeverRollsUnderAWeakerCheck(t *testing.T) {
	p := newProject(t)
	check := merged(quickHealth, arguments{"http": arguments{"port": 8080, "path": "/healthz"}})
	pool := arguments{"load_balancer": []arguments{{"pool_id": sandbox.WebPoolID, "protocol_port": 8080, "drain_time": "0s"}}}
	lost := p.create(webGroup(arguments{"health": check, "user_data": script}, pool))
	before := p.serverIDs()
	c := p.client()
	wantSaid(t, c.must(c.importBy(lost.stored().get("id").text(), nil)), "health check", "http on port 8080")
	if health := c.stored().get("health"); health.present() {
		t.Errorf("the import invents %s", health.raw)
	}
	newImage := webGroup(nil, merged(pool, arguments{"image_name": "app-v2"}))["openstack"]
	wantSaid(t, c.apply(c.generated(arguments{"openstack": newImage})), "ERROR", "Add user_data", "byte for byte")

	c.must(c.apply(c.generated(arguments{"user_data": script})))
	c.refresh()
	wantSaid(t, c.apply(c.generated(arguments{"openstack": newImage})), "ERROR", "Add the members' check", "http on port 8080")
	p.wantServers(before)
	for _, health := range []arguments{check, {"unchecked": true}, {"load_balancer": true}} {
		_, said := c.plan(c.generated(arguments{"openstack": newImage, "health": health}))
		c.must(said)
	}

	// Once a check has been applied, the group is like any other, and can go by its pool's monitor.
	unchecked := c.generated(arguments{"openstack": newImage})
	c.must(c.apply(c.generated(arguments{"health": check})))
	_, said := c.plan(unchecked)
	c.must(said)
}

func TestCompletingAnImportChangesNoMember(t *testing.T) {
	for _, zones := range [][]string{nil, {"az2", "az1"}} {
		p := newProject(t)
		check := arguments{"tcp": arguments{"port": 8080}, "interval": "10ms", "min_healthy_time": "0s"}
		original := webGroup(arguments{"user_data": script, "health": check}, arguments{"availability_zones": zones})
		lost := p.create(original)
		c := p.client()
		if said := c.must(c.importBy(lost.stored().get("id").text(), nil)); strings.Contains(said, "health check") {
			t.Errorf("the import of a whole check says %s", said)
		}
		complete := c.generated(arguments{"user_data": script})
		if zones != nil {
			wantSaid(t, c.apply(complete), "ERROR", `Add availability_zones = ["az2", "az1"]`)
			complete = c.generated(arguments{"user_data": script, "openstack": original["openstack"]})
		}
		p.ResetRequests()
		c.must(c.apply(complete))
		if slices.ContainsFunc(p.Requests(), func(r sandbox.Request) bool { return r.Mutating }) {
			t.Errorf("with the zones %q, the apply did this: %s", zones, c.stored().get("rollout_summary").text())
		}
	}
}

func TestARealChangeAfterAnImportIsNotTakenForASpelling(t *testing.T) {
	p := newProject(t)
	lost := p.create(webGroup(arguments{"user_data": script}, nil))
	c := p.importGroup(lost)
	c.must(c.apply(c.config(webGroup(arguments{"user_data": script}, arguments{"image_name": "app-v2"}))))
	for _, s := range p.Servers() {
		if s.Image != "app-v2" || s.UserData != script {
			t.Errorf("%s runs %s with the script %q", s.Name, s.Image, s.UserData)
		}
	}
}

func TestAGeneratedConfigurationFinishesNoRollout(t *testing.T) {
	p := newProject(t)
	lost := p.create(webGroup(nil, nil))
	lost.must(lost.apply(lost.config(webGroup(arguments{"rollout": arguments{"update_limit": "1"}}, arguments{"image_name": "app-v2"}))))
	c := p.importGroup(lost)
	wantSaid(t, c.planNothing(c.generated(nil)), "Not every member", "replace 1")
}

func TestAGeneratedConfigurationDoesNotEndSelfHealing(t *testing.T) {
	p := newProject(t)
	p.store = arguments{"url": "file://" + t.TempDir()}
	c := p.importGroup(p.create(webGroup(arguments{"self_heal": true}, nil)))
	wantSaid(t, c.planNothing(c.generated(nil)), "Add self_heal = true")
	before := p.serverIDs()
	c.must(c.apply(c.generated(arguments{"self_heal": true})))
	p.wantServers(before)
}

func TestAnImportedGroupCanRollBackAtOnce(t *testing.T) {
	p := newProject(t)
	c := p.importGroup(p.create(webGroup(nil, nil)))
	_, said := c.plan(c.config(webGroup(arguments{"rollout": arguments{"on_failure": "rollback"}}, arguments{"image_name": "app-v2"})))
	c.must(said)
}

func TestAGroupIsImportedAlthoughItCannotBeDescribed(t *testing.T) {
	p := newProject(t)
	lost := p.create(webGroup(nil, nil))
	before := p.serverIDs()
	p.Intercept(func(r sandbox.Request) (fault sandbox.Fault) {
		if strings.HasSuffix(r.Path, "os-server-groups") {
			fault.Status = 403
		}
		return fault
	})
	c := p.client()
	wantSaid(t, c.must(c.importBy(lost.stored().get("id").text(), nil)), "must be written by hand", "403")
	c.must(c.apply(c.config(webGroup(nil, nil))))
	p.wantServers(before)
}

func TestAGroupAlwaysHasItsIdentity(t *testing.T) {
	p := newProject(t)
	c := p.create(webGroup(arguments{"size": 1}, nil))
	want := map[string]string{"id": c.stored().get("id").text()}
	impatient := merged(quickHealth, arguments{"timeout": "100ms"})
	failing := webGroup(arguments{"size": 1, "health": impatient}, arguments{"image_name": "broken"})
	for name, step := range map[string]func(){
		"a refresh":       func() { c.refresh() },
		"an update":       func() { c.must(c.apply(c.config(webGroup(arguments{"size": 1, "deletion_protection": true}, nil)))) },
		"a failed update": func() { wantSaid(t, c.apply(c.config(failing)), "ERROR") },
	} {
		// OpenTofu stores no identity, and nor did earlier releases of the provider.
		c.identity = nil
		step()
		if got := c.identityTexts(); !maps.Equal(got, want) {
			t.Errorf("after %s the identity is %v, want %v", name, got, want)
		}
	}
}

// list returns "NAME ID" for each result, and the states.
func (c *protocolClient) list(name string, limit int64, includeResource bool) (found []string, states []tftypes.Value) {
	c.t.Helper()
	configType := tftypes.Object{AttributeTypes: map[string]tftypes.Type{"name": tftypes.String, "cloud": tftypes.String}}
	config := buildValue(configType, arguments{"name": name})
	stream, err := c.server.ListResource(c.t.Context(), &tfprotov6.ListResourceRequest{
		TypeName: c.typeName, Config: c.encode(config), Limit: limit, IncludeResource: includeResource,
	})
	noError(c.t, err)
	for result := range stream.Results {
		c.must(describeDiagnostics(result.Diagnostics))
		c.identity = result.Identity
		found = append(found, result.DisplayName+" "+c.identityTexts()["id"])
		if includeResource {
			states = append(states, c.decode(result.Resource, c.state.Type()))
		}
	}
	return found, states
}

func TestAQueryListsTheProjectsGroups(t *testing.T) {
	p := newProject(t)
	c := p.client()
	if found, _ := c.list("", 100, true); len(found) > 0 {
		t.Fatalf("an empty project has %q", found)
	}
	web := p.create(webGroup(arguments{"size": 3}, nil))
	api := p.create(webGroup(arguments{"name": "api", "size": 1, "user_data": script}, nil))
	all := []string{"api " + api.identityTexts()["id"], "web " + web.identityTexts()["id"]}
	for _, test := range []struct {
		name  string
		limit int64
		want  []string
	}{{"", 100, all}, {"", 1, all[:1]}, {"web", 1, all[1:]}, {"we", 100, nil}} {
		if found, _ := c.list(test.name, test.limit, false); !slices.Equal(found, test.want) {
			t.Errorf("%+v: found %q", test, found)
		}
	}
	_, states := c.list("", 100, true)
	for i, lost := range []*protocolClient{api, web} {
		if imported := p.importGroup(lost).state; !states[i].Equal(imported) {
			t.Errorf("the query gives %s, and an import %s", states[i], imported)
		}
	}
}

func TestAnUnknownRevisionHidesNoOmissionOfAGroup(t *testing.T) {
	p := newProject(t)
	c := p.importGroup(p.create(webGroup(arguments{"user_data": script}, nil)))
	newImage := arguments{"image_name": unknownText}
	noScript := c.config(webGroup(nil, newImage))
	for _, lacking := range []tftypes.Value{noScript, with(noScript, fields{"size": unknown(tftypes.Number)})} {
		_, said := c.plan(lacking)
		wantSaid(t, said, "ERROR", "have a bootstrap script")
		wantSaid(t, c.planReplacement(lacking), "ERROR", "have a bootstrap script")
	}
	for _, root := range []arguments{{"user_data": script}, {"user_data": unknownText}, {"size": new(0)}} {
		_, said := c.plan(c.config(webGroup(root, newImage)))
		c.must(said)
	}
}
