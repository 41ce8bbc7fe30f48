package unit

import (
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// selecting is a change whose selector has found the servers, and whose file has content for the keys.
func selecting(servers []string, keys ...string) Change {
	file := systemd.File{Path: "/etc/web.conf", ByHost: map[string][]byte{}}
	for _, key := range keys {
		file.ByHost[key] = []byte("name=" + key)
	}
	spec := Spec{
		Unit:     systemd.Unit{Name: "web.service", Packaged: true, Files: []systemd.File{file}}.WithHostRevisions(),
		Selector: &cloud.Selector{Group: "web"}, SelectorBlock: "cloud_hosts",
		Policy: func(size int) rolling.Policy {
			return rolling.Policy{MaxUnavailable: 1, UpdateLimit: size, Rollback: true}
		},
	}
	record := Record{Selector: spec.Selector, Servers: map[string]host.Endpoint{}}
	for _, id := range servers {
		record.Servers[id] = host.Endpoint{Address: id + ".test", ServerID: id}
	}
	return Change{Prior: spec, Spec: spec, Record: record}
}

func TestASelectedServerWithNoContent(t *testing.T) {
	c := selecting([]string{"a", "b"}, "a")
	if _, err := c.Review(c.Preview()); err == nil || !strings.Contains(err.Error(), `has no key "b"`) {
		t.Errorf("the plan gives %v", err)
	}
	if found := c.finding(); !strings.Contains(found.Spared["b"], "waits for an apply") || len(found.Want.Slots) != 1 {
		t.Errorf("the controller spares %q, and wants %q", found.Spared, found.Want.Slots)
	}
}

func TestContentForAServerThatHasGoneOnlyWarns(t *testing.T) {
	c := selecting([]string{"a"}, "a", "gone")
	if notices, err := c.Review(c.Preview()); err != nil || len(notices) != 1 || !strings.Contains(notices[0].Detail, `"gone"`) {
		t.Errorf("the plan gives %v and %v", notices, err)
	}
}

func TestNoRollbackToARevisionThatLacksTheHost(t *testing.T) {
	lastGood := selecting(nil, "a").Spec
	c := selecting([]string{"a", "b"}, "a", "b")
	c.Record.LastGood = lastGood.Unit.Revision()
	c.Record.Templates = templates{c.Record.LastGood: lastGood.template()}
	c.Record.Hosts = []Seen{{Key: "b", Endpoint: c.Record.Servers["b"], Status: systemd.Status{State: rolling.Ready, Revision: "failed"}}}
	if _, err := c.Review(c.Preview()); err == nil || !strings.Contains(err.Error(), "content_by_host has no entry for the host") {
		t.Errorf("the plan gives %v", err)
	}
}
