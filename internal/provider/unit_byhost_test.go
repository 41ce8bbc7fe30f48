package provider

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// byHost gives the hosts "0", "1" and so on their contents.
func byHost(contents ...string) map[string]string {
	entries := map[string]string{}
	for i, content := range contents {
		entries[fmt.Sprint(i)] = content
	}
	return entries
}

// refusingBad fails a host whose /etc/web.conf holds the word "bad".
var refusingBad = []arguments{{"when": "after_healthy", "on": "member", "run": "! grep -q bad /etc/web.conf"}}

func (c *protocolClient) refreshAndApply(args arguments) (said string) {
	c.t.Helper()
	c.must(c.refresh())
	return c.apply(c.config(args))
}

func (c *protocolClient) wantPlannedHosts(list string, want ...string) {
	c.t.Helper()
	if got := c.stored().get("planned").get(list).textList(); !slices.Equal(got, want) {
		c.t.Errorf("planned.%s is %q, want %q", list, got, want)
	}
}

func TestOnlyTheHostsWhoseContentChangesAreDue(t *testing.T) {
	h := newHosts(t, 3)
	unit := func(rollout arguments, contents ...string) arguments {
		file := arguments{"path": "/etc/web.conf", "content_by_host": byHost(contents...)}
		return h.webUnit(arguments{"file": []arguments{file}, "rollout": rollout, "hook": refusingBad}, []int{0, 1, 2}[:len(contents)]...)
	}
	c := h.create(arguments{"file": []arguments{{"path": "/etc/web.conf", "content": "a1"}}}, 0, 1)
	wantActions := h.watchActions()

	// The first host has its content already, and the third is new.
	c.must(c.refreshAndApply(unit(nil, "a1", "b1", "c1")))
	wantActions("", "restart", "restart")
	c.wantPlannedHosts("update", "1")
	c.wantPlannedHosts("create", "2")

	// A host that stays as it is counts neither as the canary nor against update_limit.
	wantSaid(t, c.refreshAndApply(unit(arguments{"max_unavailable": "2"}, "a1", "bad", "bad")), "ERROR", "3 of 3 hosts ready")
	wantActions("", "restart restart", "")
	c.must(c.refreshAndApply(unit(arguments{"update_limit": "1"}, "a1", "b2", "c2")))
	wantActions("", "restart", "")
	h.wantOutput("cat /etc/web.conf", "a1", "b2", "c1")

	// The second host is two revisions from its last good content, which then comes from the state.
	wantSaid(t, c.refreshAndApply(unit(arguments{"on_failure": "rollback"}, "a1", "b3", "bad")), "ERROR")
	wantActions("", "restart restart", "restart restart")
	h.wantOutput("cat /etc/web.conf", "a1", "b1", "c1")
	c.must(c.refreshAndApply(unit(nil, "a1", "b1", "c1")))
	wantActions("", "", "")
}

func TestARenamedKeyRestartsNothing(t *testing.T) {
	h := newHosts(t, 1)
	file := func(key string) arguments {
		return arguments{"file": []arguments{{"path": "/etc/web.conf", "content_by_host": map[string]string{key: "a"}}}}
	}
	c := h.create(file("0"), 0)
	wantActions := h.watchActions()
	renamed := h.webUnit(file("new"), 0)
	renamed["hosts"] = map[string]arguments{"new": renamed["hosts"].(map[string]arguments)["0"]}
	c.must(c.refreshAndApply(renamed))
	c.must(c.refresh())
	c.planNothing(c.config(renamed))

	imported := h.client()
	imported.must(imported.importBy("web.service/"+h.id(0), nil))
	imported.must(imported.refreshAndApply(renamed))
	wantActions("")
}

func TestEachHostGetsOnlyItsOwnSecret(t *testing.T) {
	const secretsOnHost = "grep -rhoa 'secret-[a-z0-9]*' /etc /var | sort -u" //nolint:gosec // It searches for secrets, and holds none.
	h := newHosts(t, 3)
	unit := func(version string, secrets ...string) arguments {
		file := arguments{"path": "/etc/web.conf", "content_wo_by_host": byHost(secrets...), "content_wo_version": version}
		more := arguments{"file": []arguments{file}, "hook": refusingBad, "rollout": arguments{"on_failure": "rollback"}}
		return h.webUnit(more, []int{0, 1, 2}[:len(secrets)]...)
	}
	c := h.client()
	said := c.must(c.apply(c.config(unit("1", "secret-a1", "secret-b1"))))
	wantActions := h.watchActions()
	said += c.must(c.refreshAndApply(unit("1", "secret-a1", "secret-b1", "secret-c1")))
	wantActions("", "", "restart")
	h.wantOutput(secretsOnHost+"; stat -c %a /etc/web.conf", "secret-a1\n600", "secret-b1\n600", "secret-c1\n600")

	rotated := unit("2", "secret-a1", "secret-b2", "secret-c1")
	said += c.must(c.refreshAndApply(rotated))
	wantActions("", "restart", "")
	c.must(c.refresh())
	c.planNothing(c.config(rotated))

	failure := c.refreshAndApply(unit("3", "secret-a3", "secret-b2", "secret-bad"))
	wantSaid(t, failure, "ERROR")
	wantActions("restart restart", "", "restart restart")
	h.wantOutput("cat /etc/web.conf", "secret-a1", "secret-b2", "secret-c1")
	h.wantOutput(secretsOnHost, "secret-a1", "secret-b1\nsecret-b2", "secret-c1")
	c.must(c.refresh())
	c.planNothing(c.config(rotated))

	// "c2VjcmV0" is how "secret" starts in base64.
	if kept := said + failure + c.state.String() + string(c.private); strings.Contains(kept, "secret-") || strings.Contains(kept, "c2VjcmV0") {
		t.Errorf("a secret has leaked:\n%s", kept)
	}
}

func TestContentByHostMustFitTheHosts(t *testing.T) {
	h := newHosts(t, 2)
	for want, file := range map[string]arguments{
		`content_by_host has no key "1"`:                 {"content_by_host": byHost("a")},
		`content_wo_by_host has no key "1"`:              {"content_wo_by_host": byHost("a"), "content_wo_version": "1"},
		`content_by_host has a key, "2", that is not in`: {"content_by_host": byHost("a", "b", "c")},
		"content_wo_by_host has a key that is not in":    {"content_wo_by_host": byHost("a", "b", "c"), "content_wo_version": "1"},
		"It needs content_wo_version":                    {"content_wo_by_host": byHost("a", "b")},
		"Set only one of":                                {"content_by_host": byHost("a", "b"), "content": "a"},
		"larger than 1 MiB":                              {"content_by_host": byHost("a", strings.Repeat("b", 1<<20+1))},
	} {
		file["path"] = "/etc/web.conf"
		c := h.client()
		_, said := c.plan(c.config(h.webUnit(arguments{"file": []arguments{file}}, 0, 1)))
		wantSaid(t, said, "ERROR", want)
	}

	// A host that match leaves out needs no entry, and an entry may be unknown.
	unit := h.webUnit(arguments{
		"file":  []arguments{{"path": "/etc/web.conf", "content_by_host": byHost(unknownText)}},
		"match": map[string][]string{"role": {"web"}},
	}, 0, 1)
	unit["hosts"].(map[string]arguments)["0"]["metadata"] = map[string]string{"role": "web"}
	c := h.client()
	_, said := c.plan(c.config(unit))
	c.must(said)
}
