package provider

import (
	"slices"
	"strings"
	"testing"
)

const (
	reloadable = webService + "ExecReload=/bin/true\n"
	packageDir = "/usr/lib/systemd/system/"
)

// watchActions returns a function that checks what systemd has done on each host since its last call.
func (h hosts) watchActions() func(want ...string) {
	counted := make([]int, len(h.all))
	news := func() (actions []string) {
		for i, host := range h.all {
			history := host.History()
			actions = append(actions, strings.ReplaceAll(strings.Join(history[counted[i]:], " "), " web.service", ""))
			counted[i] = len(history)
		}
		return actions
	}
	news()
	return func(want ...string) {
		h.t.Helper()
		if got := news(); !slices.Equal(got, want) {
			h.t.Errorf("the hosts have had %q, want %q", got, want)
		}
	}
}

// wantOutput checks what a script prints on each host.
func (h hosts) wantOutput(script string, want ...string) {
	h.t.Helper()
	var got []string
	for _, host := range h.all {
		got = append(got, host.Sh(script))
	}
	if !slices.Equal(got, want) {
		h.t.Errorf("on the hosts, %s prints %q, want %q", script, got, want)
	}
}

func TestEachFileHasItsOwnOnChange(t *testing.T) {
	h := newHosts(t, 1)
	unit := func(program, conf, notes string, more arguments) arguments {
		return merged(arguments{"content": reloadable, "file": []arguments{
			{"path": "/etc/web.bin", "content": program},
			{"path": "/etc/web.conf", "content": conf, "on_change": "reload"},
			{"path": "/etc/web.txt", "content": notes, "on_change": "none"},
		}}, more)
	}
	c := h.create(unit("1", "1", "1", nil), 0)
	wantActions := h.watchActions()
	apply := func(args arguments) string { return c.apply(c.config(h.webUnit(args, 0))) }

	wantSaid(t, c.must(apply(unit("1", "1", "2", nil))), "keeps serving")
	wantActions("start")
	wantSaid(t, c.must(apply(unit("1", "2", "3", nil))), "keeps serving")
	wantActions("reload")
	c.must(apply(unit("2", "3", "3", nil)))
	wantActions("restart")

	h.all[0].Sh("echo edited >/etc/web.conf")
	c.must(c.refresh())
	c.must(apply(unit("2", "3", "3", nil)))
	wantActions("reload")

	trigger := arguments{"member_triggers": map[string]string{"0": "1"}}
	c.must(apply(unit("2", "4", "3", trigger)))
	wantActions("restart")

	hook := arguments{"hook": []arguments{{"when": "after_healthy", "on": "member", "run": "! grep -q bad /etc/web.conf"}}}
	wantSaid(t, apply(unit("2", "bad", "3", hook)), "ERROR")
	wantActions("reload reload")
	h.wantOutput("cat /etc/web.conf", "4")

	noBudget := arguments{"on_change": "reload", "rollout": arguments{"max_unavailable": "0"}}
	restarting := unit("3", "4", "3", noBudget)
	restarting["file"].([]arguments)[0]["on_change"] = "restart"
	wantSaid(t, apply(restarting), "ERROR", `has on_change = "restart"`, "budget of 0")
	wantSaid(t, apply(unit("2", "4", "3", arguments{"on_change": "overlap"})), "ERROR", "every change starts new slices")
	wantActions("")
}

func TestADroppedFileKeepsItsOwnOnChange(t *testing.T) {
	h := newHosts(t, 1)
	key := arguments{"path": "/etc/web.key", "content": "1", "on_change": "restart"}
	conf := arguments{"path": "/etc/web.conf", "content": "1", "on_change": "reload"}
	unit := func(mode string, files ...arguments) arguments {
		return arguments{"content": reloadable, "on_change": mode, "file": files}
	}
	c := h.create(unit("none", key, conf), 0)
	wantActions := h.watchActions()
	apply := func(args arguments) string { return c.apply(c.config(h.webUnit(args, 0))) }

	if said := c.must(apply(unit("none", conf))); strings.Contains(said, "keeps serving") {
		t.Errorf("the plan hides a restart: %s", said)
	}
	wantActions("restart")

	failing := arguments{"hook": []arguments{{"when": "after_healthy", "on": "member", "run": "test -e /etc/web.conf"}}}
	wantSaid(t, apply(merged(unit("restart"), failing)), "ERROR")
	wantActions("reload reload")
	wantSaid(t, c.must(apply(unit("restart"))), "keeps serving")
	wantActions("reload")
}

func TestValidateSeesTheNewFilesAndAFailureStopsNothing(t *testing.T) {
	h := newHosts(t, 2)
	unit := func(files ...arguments) arguments {
		return h.webUnit(arguments{
			"file":     files,
			"validate": "cat /etc/web/*.conf | tee /var/validated\r\n! grep -rq bad /etc/web\r\n",
			"hook":     []arguments{{"when": "before_stop", "on": "member", "run": "cat /etc/web/*.conf >>/var/drained"}},
		}, 0, 1)
	}
	file := func(name, content string) arguments { return arguments{"path": "/etc/web/" + name, "content": content} }
	c := h.client()
	c.must(c.apply(c.config(unit(file("a.conf", "a1"), file("b.conf", "b1")))))
	h.all[0].Sh("printf edited >/etc/web/b.conf")
	c.must(c.refresh())
	wantActions := h.watchActions()

	wantSaid(t, c.apply(c.config(unit(file("a.conf", "a2"), file("new/c.conf", "bad")))), "ERROR", "validate refuses the new files")
	wantActions("", "")
	h.wantOutput("cat /var/validated", "a2", "a1b1")
	h.wantOutput("ls /etc/web; ls /var | grep drained || :; cat /etc/web/*",
		"a.conf\nb.conf\na1edited", "a.conf\nb.conf\na1b1")

	good := c.config(unit(file("a.conf", "a3")))
	c.must(c.refresh())
	c.must(c.apply(good))
	wantActions("restart", "restart")
	h.wantOutput("cat /var/drained /var/validated /etc/web/*", "a1editeda3a3", "a1b1a3a3")
	c.must(c.refresh())
	c.planNothing(good)
}

func TestAUnitWithNoContentStaysThePackages(t *testing.T) {
	const (
		packaged = reloadable + "EnvironmentFile=/etc/default/web\n"
		snapshot = "cd /etc; find . -type f -o -type l | sort | xargs stat -c %a; find . | sort; cat web.conf"
	)
	h := newHosts(t, 1)
	host := h.all[0]
	c := h.client()
	unit := func(conf string, more arguments) arguments {
		files := []arguments{{"path": "/etc/web.conf", "content": conf}}
		return h.webUnit(merged(arguments{"content": nil, "on_change": "reload", "file": files}, more), 0)
	}
	wantSaid(t, c.apply(c.config(unit("1", nil))), "ERROR", "the host has no web.service of its own")

	host.Sh("mkdir -p " + packageDir + "; printf '" + packaged + "' >" + packageDir + "web.service; printf 0 >/etc/web.conf")
	host.Sh("systemctl start web.service")
	before := host.Sh(snapshot)
	wantActions := h.watchActions()
	environmentFile := arguments{"file": []arguments{{"path": "/etc/default/web", "content": "A=1"}}}
	wantSaid(t, c.apply(c.config(unit("1", environmentFile))), "ERROR", "reads /etc/default/web only when it starts")
	wantActions("")

	host.FailStarts("BROKEN")
	broken := arguments{"drop_ins": map[string]string{"10-a.conf": "[Service]\nEnvironment=BROKEN=1\n"}}
	wantSaid(t, c.apply(c.config(unit("1", broken))), "ERROR")
	wantActions("restart restart")
	h.wantOutput(snapshot, before)

	c = h.client()
	c.must(c.apply(c.config(unit("1", nil))))
	wantActions("reload")
	dropIn := arguments{"drop_ins": map[string]string{"10-a.conf": environment}}
	configured := c.config(unit("2", dropIn))
	c.must(c.apply(configured))
	wantActions("restart")
	h.wantOutput("ls /etc/systemd/system | grep web; systemctl is-enabled web.service", "web.service.d\nenabled")
	c.must(c.refresh())
	c.planNothing(configured)

	imported := h.client()
	imported.must(imported.importBy("web.service/"+h.id(0), nil))
	if got, want := imported.stored().get("revision").text(), c.stored().get("revision").text(); got != want {
		t.Errorf("the import has the revision %s, want %s", got, want)
	}
	imported.planNothing(imported.generated(nil))

	c.must(c.apply(c.config(unit("2", arguments{"content": reloadable}))))
	c.must(c.apply(configured))
	wantActions("restart restart")
	if running := host.Running("web.service") + "\n"; running != packaged+environment {
		t.Errorf("the unit runs as %q", running)
	}
	h.wantOutput("readlink /etc/systemd/system/*.wants/web.service", packageDir+"web.service")

	c.must(c.destroy())
	wantActions("restart")
	h.wantOutput(snapshot, before)
	if running := host.Running("web.service") + "\n"; running != packaged {
		t.Errorf("after the destroy, the unit runs as %q", running)
	}
}

// destroy plans and applies the resource's removal.
func (c *protocolClient) destroy() (said string) {
	c.t.Helper()
	return c.apply(c.withoutState().state)
}
