package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// mistake is a change to the default configuration, the argument that its error
// must name, and words that say what is wrong.
type mistake struct {
	change      set
	names, says string
}

// wrong is a mistake in one argument.
func wrong(path string, value any, says string) mistake { return mistake{set{path: value}, path, says} }

// writeMistakes gives each mistake a resource, so that one command judges them all.
func (f *fleet) writeMistakes(mistakes []mistake) {
	f.Write("")
	for i, m := range mistakes {
		f.WriteFile(fmt.Sprint(i, ".tf"), defaults.With(m.change).Resource("rolling_group", fmt.Sprint("case", i)))
	}
}

// diagnostic is an error or a warning, as the CLI prints it with -json.
type diagnostic struct {
	Severity, Summary, Detail, Address string
	Range                              struct{ Filename string }
	Snippet                            struct{ Code string }
}

// wantErrors matches diagnostics to mistakes by the resource or the file that they point at.
func (f *fleet) wantErrors(mistakes []mistake, diagnostics []diagnostic) {
	f.t.Helper()
	for i, m := range mistakes {
		got := ""
		for _, d := range diagnostics {
			if d.Severity == "error" && (d.Range.Filename == fmt.Sprint(i, ".tf") || d.Address == fmt.Sprint("rolling_group.case", i)) {
				got += d.Summary + ": " + d.Detail + "\n"
			}
		}
		if !strings.Contains(got, m.names) || !strings.Contains(got, m.says) {
			f.t.Errorf("%.200s: want an error that names %s and says %q, got %q", harness.Literal(m.change), m.names, m.says, got)
		}
	}
}

const scriptSecret = "hunter2-hunter2"

func scriptMistakes() []mistake {
	const script = "#!/bin/sh\necho " + scriptSecret + "\n"
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	mistakes := []mistake{
		wrong("user_data", encode(script), "base64 already"),
		wrong("user_data", encode(`{"ignition": {"version": "3.4.0"}, "passwd": "`+scriptSecret+`"}`), "base64 already"),
		wrong("user_data", "boot.sh", "file()"),
		{set{"user_data_wo": scriptSecret + ".yaml", "user_data_wo_version": 1}, "user_data_wo", "file()"},
		wrong("user_data_base64", expr(`base64gzip("#cloud-config\nruncmd: [")`), "not valid YAML"),
		wrong("user_data_base64", script, "not base64"),
		wrong("user_data_wo", script, "user_data_wo_version"),
		wrong("user_data_wo_version", 1, "not set"),
		{set{"user_data": script, "user_data_base64": encode(script)}, "user_data_base64", "only one"},
		{set{"user_data_wo": script, "user_data_wo_version": 1, "rollout.on_failure": "rollback"}, "rollout.on_failure", "never stored"},
	}
	for says, text := range map[string]string{
		"carriage return": strings.ReplaceAll(script, "\n", "\r"), "BOM": "\ufeff" + script, "white space": "\n" + script,
		"not valid YAML near line 2": "#cloud-config\npassword: " + scriptSecret + ": x\n",
		"49150 bytes":                script + strings.Repeat("#", 49_150-len(script)),
	} {
		mistakes = append(mistakes,
			wrong("user_data", text, says), wrong("user_data_base64", encode(text), says),
			mistake{set{"user_data_wo": text, "user_data_wo_version": 1}, "user_data_wo", says})
	}
	return mistakes
}

var groupMistakes = []mistake{
	wrong("size", -1, "0 to 2000"),
	wrong("size", 2001, "0 to 2000"),
	wrong("size", 1.5, "whole number"),
	wrong("size", expr("1e30"), "out of range"),
	wrong("rollout.max_failures", 0.5, "whole number"),
	wrong("openstack.block_device[0].volume_size", "2.5", "whole number"),
	wrong("name", "", "empty"),
	wrong("name", " web", "space"),
	wrong("name", strings.Repeat("n", 201), "at most 200"),
	wrong("member_triggers", dict{"01": "x"}, "not a slot"),
	wrong("adopt", dict{"0": "a", "1": "a"}, "both slot 0 and slot 1"),

	wrong("size", nil, "add a scaling block").naming("size"),
	{scaled.And(set{"size": 2}), "size", "the controller chooses the size"},
	{scaled.And(set{"self_heal": nil}), "scaling", "Set self_heal = true"},
	{scaled.And(set{"scaling.min": 7}), "scaling.min", "above the max of 6"},
	{scaled.And(set{"scaling.max": nil}), "scaling", "max argument is required"},
	{scaled.And(set{"scaling.metric[0].run": "true", "scaling.metric[0].per_member": 0}), "per_member", "above 0"},
	{scaled.And(set{schedule + ".start": "7:00", schedule + ".duration": "1h", schedule + ".min": 7}), schedule + ".min", "above the max"},
	{scaled.And(set{"stable_identity": true, "openstack.network[0].fixed_ips": []string{"127.0.0.2", "127.0.0.3"}}), "fixed_ips", "6 slots"},

	wrong("rollout.max_surge", "lots", "lots"),
	wrong("rollout.max_surge", -1, "-1"),
	wrong("rollout.max_unavailable", "101%", "101%"),
	wrong("rollout.canary", "2.5%", "2.5%"),
	wrong("rollout.update_limit", "%", "%"),
	wrong("rollout.pause", "10", "not a duration"),
	wrong("rollout.pause", "-1s", "too short"),
	wrong("rollout.max_failures", -1, "out of range"),
	wrong("rollout.on_failure", "retry", `"halt" or "rollback"`),
	{set{"rollout.max_surge": 0, "rollout.max_unavailable": 0}, "rollout.max_unavailable", "max_surge"},
	{set{"rollout.max_surge": 1, "stable_identity": true}, "rollout.max_surge", "stable_identity"},
	{set{"rollout.keep_failed": true, "rollout.on_failure": "rollback"}, "rollout.keep_failed", "only place"},

	wrong("health.interval", "1ms", "too short"),
	wrong(timeout, "five minutes", "not a duration"),
	{set{"health.min_healthy_time": "1h"}, timeout, "min_healthy_time"},
	wrong("health.load_balancer", true, "no pool"),
	{set{"health.http": nil, "health.repair": true}, "health.repair", "nothing to probe"},
	{set{"health.http.port": nil}, "health.http", "port argument is required"},
	wrong("health.http.port", 65536, "1 to 65535"),
	wrong("health.http.path", "healthz", `start with "/"`),
	wrong("health.http.status", "ok", "ok"),
	wrong("health.http.body", "(", "regular expression"),
	wrong("health.http.headers", dict{"Authorization": scriptSecret + "\n"}, "trimspace"),
	wrong("health.http.ca_cert", "ca.pem", "no PEM certificate"),
	wrong("health.tcp.port", 0, "1 to 65535"),
	wrong("health.command.run", " ", "empty"),
	wrong("health.console.pattern", "[", "regular expression"),
	{set{"hook[0].when": "before_start", "hook[0].run": "true"}, "hook[0].when", "not an option"},
	{set{"hook[0].when": "before_stop", "hook[0].run": "true", "hook[0].on": "moon"}, "hook[0].on", "not an option"},
	wrong("timeouts.update", "soon", "duration"),
}

var openstackMistakes = []mistake{
	wrong("openstack", nil, "required"),
	wrong("openstack.network[0]", nil, "At least one").naming("openstack.network"),
	wrong(image, nil, "Set one of").naming("image_name"),
	wrong("openstack.flavor_id", "1", "only one").naming("flavor_id"),
	wrong("openstack.availability_zones", expr(`["az1", null]`), "null"),
	wrong("openstack.tags", []string{"a,b"}, "Nova refuses"),
	wrong("openstack.tags", []string{"rolling:owner"}, "group's own"),
	wrong("openstack.metadata", dict{"rolling:slot": "7"}, "group's own"),
	wrong("openstack.metadata", dict{"key": strings.Repeat("v", 256)}, "at most 255"),
	wrong("openstack.network[0].allowed_address_pairs[0].ip_address", "any", "neither an address"),
	wrong("openstack.network[0].fixed_ips", []string{"127.0.0.2", "127.0.0.3"}, "stable_identity"),
	wrong("openstack.floating_ip.addresses", []string{"127.0.0.2", "127.0.0.3"}, "stable_identity"),
	{set{"stable_identity": true, "openstack.network[0].fixed_ips": []string{"127.0.0.2"}}, "fixed_ips", "one for each"},
	{set{"stable_identity": true, "openstack.network[0].fixed_ips": []string{"127.0.0.2", "127.0.0.2"}}, "fixed_ips", "twice"},
	{set{volume + ".size": 1}, volume, "stable_identity"},
	{inPool("web"), pool + ".pool_id", "not an id"},
	{inPool(sandbox.WebPoolID).And(set{pool + ".drain_time": "15"}), pool + ".drain_time", "not a duration"},
	{set{"openstack.block_device[0].source_type": "image"}, "openstack.block_device[0]", "volume_size"},
	wrong("openstack.scheduler_hints.group", "spread", "not an id"),
}

func (m mistake) naming(argument string) mistake {
	m.names = argument
	return m
}

func TestValidateRefusesBadInput(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, f *fleet) {
		mistakes := slices.Concat(scriptMistakes(), groupMistakes, openstackMistakes, []mistake{
			wrong("rollout.max_surg", 1, "not expected here").naming("max_surg"),
		})
		f.writeMistakes(mistakes)
		result := f.MustFail(f.Run("validate", "-json"))
		var report struct{ Diagnostics []diagnostic }
		f.ok(json.Unmarshal([]byte(result.Stdout), &report))
		f.wantErrors(mistakes, report.Diagnostics)
		// This covers the lines of source that the CLI quotes with each error.
		for _, d := range report.Diagnostics {
			if reveals(harness.Literal(d), 1, scriptSecret) {
				t.Errorf("an error echoes a secret: %.600s", harness.Literal(d))
			}
		}
		equal(t, "requests", f.cloud.Requests(), nil)
	})
}

// cluster-api-provider-openstack#1062: names are resolved before anything is made.
func TestPlanRefusesBadNames(t *testing.T) {
	t.Parallel()
	const missing = "00000000-0000-4000-8000-00000000dead"
	f := newFleet(t, sandbox.Options{})
	twins := []string{f.cloud.AddImage("twin", "app-v1"), f.cloud.AddImage("twin", "app-v2")}
	mistakes := []mistake{
		wrong(image, "app-v9", `no image named "app-v9"`),
		wrong(image, "twin", strings.Join(sorted(twins), ", ")),
		{set{image: nil, "openstack.image_id": missing}, "openstack.image_id", missing},
		wrong("openstack.flavor_name", "smal", `"medium", "small"`),
		{set{"openstack.flavor_name": nil, "openstack.flavor_id": "99"}, "openstack.flavor_id", "99"},
		wrong("openstack.network[1].name", "Backend", `no network named "Backend"`),
		wrong("openstack.network[1].name", "isolated", f.cloud.AddNetwork("isolated")),
		wrong("openstack.network[1].uuid", missing, missing),
		wrong("openstack.network[0].subnet_id", f.cloud.SubnetID("backend"), "belongs to network"),
		wrong("openstack.availability_zones", []string{"az1", "az3"}, `no zone "az3"`),
		wrong("openstack.floating_ip.pool", "private", "no external network"),
	}
	f.writeMistakes(mistakes)
	f.wantErrors(mistakes, f.diagnostics("plan", "-json"))
	f.wantUntouched()
}

// The same apply could make these, so a plan cannot judge them.
func TestApplyChecksReferencesBeforeMakingAnything(t *testing.T) {
	t.Parallel()
	const missing = "00000000-0000-4000-8000-00000000dead"
	f := newFleet(t, sandbox.Options{})
	stable := set{"size": 1, "stable_identity": true}
	mistakes := []mistake{
		wrong("openstack.key_pair", "nobody", `no key pair named "nobody"`),
		wrong("openstack.security_groups", []string{"web", "wbe"}, `no security group named "wbe"`),
		{inPool(missing), pool + ".pool_id", missing},
		{stable.And(set{volume + ".volume_ids": []string{missing}}), volume + ".volume_ids", missing},
		{stable.And(set{"openstack.floating_ip.addresses": []string{f.cloud.FreeAddress("private")}}), "openstack.floating_ip.addresses", "no floating IP"},
	}
	f.writeMistakes(mistakes)
	f.wantErrors(mistakes, f.diagnostics("apply", "-auto-approve", "-json"))
	f.wantUntouched()
	equal(t, "groups in the state", len(f.Groups()), 0)
}

// diagnostics runs a command that must fail, and that prints a stream of JSON.
func (f *fleet) diagnostics(args ...string) []diagnostic {
	f.t.Helper()
	var all []diagnostic
	for line := range strings.Lines(f.MustFail(f.Run(args...)).Stdout) {
		var message struct{ Diagnostic diagnostic }
		f.ok(json.Unmarshal([]byte(line), &message))
		all = append(all, message.Diagnostic)
	}
	return all
}
