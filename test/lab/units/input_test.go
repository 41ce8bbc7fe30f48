package units

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// nowhere is a host for plans, which log in to no new host.
var nowhere = set{"hosts": map[string]dict{"a": {"address": "127.0.0.1"}}}

type diagnostic struct{ Severity, Address, Summary, Detail string }

func validate(t *testing.T, tf *harness.Fixture) (diagnostics []diagnostic, output string) {
	t.Helper()
	var result struct{ Diagnostics []diagnostic }
	output = tf.Run("validate", "-json").Stdout
	if err := json.Unmarshal([]byte(output), &result); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return result.Diagnostics, output
}

func TestBadInputFailsAtValidate(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	file := func(more set) set { return set{"file.path": "/etc/web.conf", "file.content": "x"}.And(more) }
	fleet := func(option string) set { return set{"content": web(secret) + "[X-Fleet]\n" + option + "\n"} }
	host := func(fields map[string]any) set { return set{"hosts": map[string]any{"a": fields}} }
	cases := []struct {
		change   set
		at, says string
	}{
		{set{"name": "web"}, "name", "has no type"},
		{set{"name": "../web.service"}, "name", `has a "/"`},
		{set{"name": "web;reboot.service"}, "name", `has ";"`},
		{set{"name": "café.service"}, "name", `write it as \xc3\xa9`},
		{set{"name": "web\n.service"}, "name", `has "\n"`},
		{set{"name": "-web.service"}, "name", "for an option"},
		{set{"name": "web.servce"}, "name", "not a unit type"},
		{set{"content": ""}, "content", "treats an empty unit as masked"},
		{set{"content": "files/" + secret + ".service"}, "content", "rather than its path"},
		{set{"content": "[Service]\n" + secret + "\n"}, "content", "line 2"},
		{set{"content": expr(`format("[Service]\n#%1048576s", "` + secret + `")`)}, "content", "larger than 1 MiB"},
		{fleet("MachineOf=db.service"), "content", "MachineOf places the unit"},
		{fleet("Conflicts=web*"), "content", "Conflicts keeps units apart"},
		{fleet("Global=false"), "content", "Global is not true"},
		{fleet("MachineMetadata=" + secret), "content", "not one key=value pair"},
		{set{"drop_ins": dict{"limits": "[Service]\n"}}, "drop_ins", "doesn't end in .conf"},
		{set{"drop_ins": dict{"a.conf": "A=" + secret}}, `drop_ins["a.conf"]`, "before any section"},
		{set{"drop_ins": dict{"a.conf": "[X-Fleet]\n#" + secret}}, `drop_ins["a.conf"]`, "Move it there"},
		{set{"companions": dict{"t-web.sock": "[Socket]\n"}}, "companions", "not a unit type"},
		{set{"companions": dict{"t-web.socket": secret}}, `companions["t-web.socket"]`, "before any section"},
		{set{"companions": dict{"t-web.container": "[Container]\n"}}, "companions", "would be the same unit"},
		{set{"content": "[Unit]\nRefuseManualStart=yes\n" + web(secret)}, "content", "forbids starting the unit"},
		{set{"content": "[Unit]\nRefuseManualStop=yes\n" + web("v1"), "on_change": "overlap"}, "on_change", "forbids stopping the old slices"},
		{set{"health.ignore_units": []string{"exim4"}}, "health.ignore_units", "matches no unit"},
		{file(set{"file.path": "etc/web.conf"}), "file[0].path", "relative path"},
		{file(set{"file.path": "/etc/"}), "file[0].path", "names a directory"},
		{file(set{"file.path": "/etc/../web.conf"}), "file[0].path", "plain form"},
		{file(set{"file.path": "/var/lib/rolling/lock"}), "file[0].path", "own records"},
		{file(set{"file.path": "/etc/systemd/system/" + name}), "file", "the unit's own file"},
		{file(set{"file[1].path": "/etc/web.conf", "file[1].content": "y"}), "file[1].path", "Two file blocks"},
		{file(set{"file[1].path": "/etc/web.conf/more", "file[1].content": "y"}), "file", "cannot be both a file and a directory"},
		{file(set{"file.content": expr(`format("%1048577s", "` + secret + `")`)}), "file[0].content", "larger than 1 MiB"},
		{file(set{"file.content": nil, "file.source": "."}), "file[0].source", "not a regular file"},
		{file(set{"file.content": nil}), "file[0]", "Set one of content, source, url, content_wo"},
		{file(set{"file.source": "small"}), "file[0]", "Set only one of content, source, url, content_wo"},
		{file(set{"file.content": nil, "file.content_wo": secret}), "file[0].content_wo", "needs content_wo_version"},
		{file(set{"file.content_wo_version": 1}), "file[0].content_wo_version", "which is not set"},
		{file(set{"file.mode": "rw-r--r--"}), "file[0].mode", "in octal"},
		{file(set{"file.owner": "www:www"}), "file[0].owner", "the group in group"},
		{file(set{"file.validate": "nginx -t"}), "file[0].validate", "has no %s"},
		{set{"slices": 65}, "slices", "Use 1 to 64"},
		{set{"name": "web@a.service", "slices": 2}, "slices", "is one already"},
		{set{"name": "web.timer", "on_change": "overlap"}, "on_change", "Only a service or a container"},
		{set{"name": "web.timer", "on_change": "reload"}, "on_change", "cannot reload a .timer"},
		{set{"name": "web.container", "enabled": false}, "enabled", "[Install]"},
		{set{"on_change": "bounce"}, "on_change", "not an option"},
		{set{"scope": "global"}, "scope", "not an option"},
		{set{"unreachable": "ignore"}, "unreachable", "not an option"},
		// giantswarm/inago#80: an impossible budget fails at plan.
		{set{"rollout.max_unavailable": 0}, "rollout.max_unavailable", "no host could ever be updated"},
		{set{"health.min_healthy_time": "2m"}, "health.timeout", "which none can"},
		{set{"health.http": nil, "health.repair": true}, "health.repair", "nothing to probe"},
		{set{"match": map[string][]string{"role": {}}}, `match["role"]`, "no values"},
		{set{"hosts": nil}, "", "Set one of hosts, cloud_hosts, openstack_hosts"},
		{set{"openstack_hosts.tags": []string{"web"}}, "", "Set only one of hosts, cloud_hosts, openstack_hosts"},
		{set{"hosts": nil, "openstack_hosts.tags": []string{}}, "openstack_hosts.tags", "every server"},
		{host(map[string]any{"ip": "127.0.0.1"}), `hosts["a"]`, "address argument is required"},
		{host(map[string]any{"address": "127.0.0.1:22"}), `hosts["a"].address`, "port"},
		{host(map[string]any{"address": "127.0.0.1", "port": 0}), `hosts["a"].port`, "out of range"},
		{host(map[string]any{"address": "127.0.0.1", "host_key": "SHA256:abc"}), `hosts["a"].host_key`, "ssh-ed25519"},
		{set{"hosts": map[string]dict{"a": {"address": "localhost"}, "b": {"address": "LOCALHOST"}}}, "hosts", "are both"},
	}
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		t.Parallel()
		tf := harness.New(t, cli)
		tf.WriteFile("small", "x")
		var module strings.Builder
		for i, c := range cases {
			module.WriteString(defaults.With(nowhere, c.change).Resource("rolling_unit", fmt.Sprint("case", i)))
		}
		tf.Write(module.String())
		diagnostics, output := validate(t, tf)
		for i, c := range cases {
			own := slices.DeleteFunc(slices.Clone(diagnostics), func(d diagnostic) bool { return d.Address != fmt.Sprint("rolling_unit.case", i) })
			if len(own) != 1 || own[0].Severity != "error" || !strings.HasSuffix(own[0].Summary, c.at) || !strings.Contains(own[0].Detail, c.says) {
				t.Errorf("want one error at %s that says %q, got %+v", c.at, c.says, own)
			}
		}
		if strings.Contains(output, secret) {
			t.Errorf("content is echoed: %s", output)
		}
	})
}

// everything sets each argument, to a value that would be invalid beside the default of some other.
var everything = defaults.With(nowhere, set{
	"name": "web.service", "drop_ins": dict{"a.conf": "[Service]\n"}, "on_change": "overlap", "slices": 2, "enabled": true, "scope": "system",
	"triggers": dict{"a": "1"}, "member_triggers": dict{"a": "1"}, "unreachable": "skip", "match": map[string][]string{"role": {"web"}},
	"hosts":        map[string]any{"a": map[string]any{"address": "127.0.0.1", "metadata": dict{"role": "web"}}},
	"file[0].path": "/etc/a", "file[0].content": "a", "file[0].mode": "0600", "file[0].owner": "www", "file[0].group": "www", "file[0].validate": "cat %s",
	"file[1].path": "/etc/b", "file[1].source": "main.tf", "file[2].path": "/etc/c", "file[2].content_wo": "c", "file[2].content_wo_version": "1",
	"rollout.max_unavailable": 0, "rollout.canary": 0, "rollout.lockstep": true, "rollout.pause": "1s", "rollout.update_limit": "50%",
	"rollout.max_failures": 1, "rollout.on_failure": "rollback", "rollout.keep_failed": true,
	"health.repair": true, "health.command.run": "true", "health.command.on": "member", "health.tcp.port": 22,
	"hook.when": "before_stop", "hook.run": "true", "hook.on": "member", "hook.timeout": "1s", "timeouts.update": "1h",
})

// later is an expression whose value is known only at apply.
func later(value any) expr {
	return expr(fmt.Sprintf(`[%s][terraform_data.later.id == "" ? 1 : 0]`, harness.Literal(value)))
}

const laterSource = "resource \"terraform_data\" \"later\" {}\n"

func TestAnyArgumentMayBeUnknownAtPlan(t *testing.T) {
	t.Parallel()
	cases := map[string]set{
		"nothing":         {},
		"a host":          {"hosts": "{ a = " + later(dict{"address": "127.0.0.1"}) + " }"},
		"two addresses":   {"hosts": "{ a = { address = " + later("a") + ` , metadata = { role = "web" } }, b = { address = ` + later("b") + " } }"},
		"a host's fields": {"hosts": `{ a = { address = "127.0.0.1", port = ` + later(22) + ", user = " + later("x") + ", host_key = " + later("x") + ", metadata = " + later(dict{}) + " } }"},
		"a drop-in":       {"drop_ins": `{ "a.conf" = ` + later("x") + " }"},
		"a match":         {"match": "{ role = [" + later("web") + "] }"},
		"tags":            {"hosts": nil, "openstack_hosts.tags": later([]string{"web"})},
		"two tags":        {"hosts": nil, "openstack_hosts.tags": "[" + later("a") + "," + later("b") + "]", "openstack_hosts.network": later("x")},
		"two paths":       {"file[0].path": later("/a"), "file[1].path": later("/b")},
	}
	for argument, value := range everything {
		cases[argument] = set{argument: later(value)}
	}
	shaping := []string{"name", "content", "drop_ins", "a drop-in", "on_change", "slices", "enabled", "scope", "triggers", "two paths"}
	tf, module, names := harness.New(t, harness.CLIs(t)[0]), laterSource, slices.Sorted(maps.Keys(cases))
	for i, what := range names {
		module += everything.With(cases[what]).Resource("rolling_unit", fmt.Sprint("case", i))
	}
	for block, body := range map[string]string{"file": `path = "/a"` + "\n" + `content = "a"`, "hook": `when = "before_stop"` + "\n" + `run = "true"`, "rollout": "", "health": ""} {
		resource := strings.TrimSuffix(everything.With(set{"file[0]": nil, "file[1]": nil, "file[2]": nil, block: nil}).Resource("rolling_unit", block), "}\n")
		module += fmt.Sprintf("%sdynamic %q {\nfor_each = %s\ncontent {\n%s\n}\n}\n}\n", resource, block, later([]int{1}), body)
	}
	tf.Write(module)
	plan := tf.SavePlan()
	for i, what := range names {
		_, known := plan.Change(fmt.Sprint("rolling_unit.case", i)).After.(map[string]any)["revision"]
		shapes := slices.Contains(shaping, what) || strings.HasPrefix(what, "file") && what != "file[0].validate" && what != "file[2].content_wo"
		equal(t, "with "+what+" unknown, the revision is known", known, !shapes)
	}
	if plan.Says("No host matches") {
		t.Errorf("an unknown value was taken for its default: %s", plan.Result)
	}
}
