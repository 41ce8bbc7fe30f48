package hetznersim_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/hetznersim"
)

func TestCreateRefusesBadInput(t *testing.T) {
	p := start(t, core.Options{})
	p.create("server", server("taken"))
	elsewhere := p.create("volume", `{"name": "data", "size": 10, "location": "nbg1"}`)
	p.SetStock("cx33", "fsn1", false)
	before := p.Objects()
	for _, test := range []struct {
		field  string
		status int
		says   string
	}{
		{`"datacenter": "fsn1-dc14"`, 400, "json_error"},
		{`"name": "taken"`, 409, "uniqueness_error"},
		{`"name": "under_score"`, 422, "field 'name'"},
		{`"labels": {"rolling:owner": "a"}`, 422, "field 'labels'"},
		{`"labels": {"a": "YQ=="}`, 422, "field 'labels'"},
		{`"labels": {"a": "ends-"}`, 422, "field 'labels'"},
		{`"labels": {"a": "` + strings.Repeat("x", 64) + `"}`, 422, "field 'labels'"},
		{`"user_data": "` + strings.Repeat("x", 32<<10+1) + `"`, 422, "field 'user_data'"},
		{`"image": "none"`, 422, "field 'image'"},
		{`"server_type": "cax11", "location": "ash"`, 422, "unsupported location"},
		{`"server_type": "cx33"`, 412, "resource_unavailable"},
		{`"ssh_keys": [7]`, 404, "not_found"},
		{`"volumes": [` + elsewhere + `]`, 422, "same location"},
		{`"location": "ash", "networks": [1]`, 422, "no_subnet_available"},
		{`"public_net": {}, "networks": [1], "firewalls": [{"firewall": 1}]`, 422, "private_net_only_server"},
		{`"public_net": {"enable_ipv4": true, "enable_ipv6": true, "ipv6": 7}`, 404, "not_found"},
	} {
		p.expect("POST /servers", server("new", test.field), test.status, test.says)
	}
	p.SetQuota(core.Quota{Servers: 1})
	p.expect("POST /servers", server("new"), 403, "resource_limit_exceeded")
	if after := p.Objects(); !slices.Equal(after, before) {
		t.Errorf("refused creates changed %v to %v", before, after)
	}
}

func TestOnlyACreateWithNoKeyGivesARootPassword(t *testing.T) {
	p := start(t, core.Options{})
	p.expect("POST /servers", server("a"), 201, hetznersim.RootPassword)
	p.expect("POST /servers", server("b", `"ssh_keys": [1]`), 201, `"root_password":null`)
}

func TestLabelsAreReplacedWholeAndSelected(t *testing.T) {
	p := start(t, core.Options{})
	id := p.create("server", server("a", `"labels": {"old": "1"}`))
	p.create("server", server("b", `"labels": {"example.org/role": "db"}`))
	p.expect("PUT /servers/"+id, `{"labels": {"example.org/role": "web", "empty": ""}}`, 200, `"labels":{"empty":"","example.org/role":"web"}`)
	for selector, count := range map[string]int{
		"old": 0, "!old": 2, "empty": 1, "empty=": 1, "example.org/role==web": 1, "example.org/role!=web,empty": 0,
		"example.org/role in (web, db)": 2, "example.org/role notin (web),!empty": 1,
	} {
		p.expect("GET /servers?label_selector="+url.QueryEscape(selector), "", 200, fmt.Sprintf(`"total_entries":%d`, count))
	}
	p.expect("GET /servers?label_selector=a:b", "", 422, "invalid_input")
	p.expect("GET /servers?label=a", "", 422, "invalid_input")
}

func TestADeleteBetweenPagesHidesAServer(t *testing.T) {
	p := start(t, core.Options{PageSize: 2})
	for _, name := range []string{"a", "b", "c", "d"} {
		p.create("server", server(name))
	}
	p.expect("GET /servers?sort=id&per_page=50", "", 200, `"name":"a"`, `"name":"b"`, `"next_page":2`)
	p.DeleteServer("a")
	if second := p.expect("GET /servers?sort=id&page=2", "", 200, `"name":"d"`, `"next_page":null`); strings.Contains(second.body, `"name":"c"`) {
		t.Errorf("the second page is %s", second.body)
	}
}

func TestARunningActionLocksItsServer(t *testing.T) {
	p := start(t, core.Options{BuildTime: time.Hour})
	id := p.create("server", server("a", `"networks": [1]`))
	p.expect("GET /servers/"+id, "", 200, `"status":"initializing"`, `"private_net":[]`)
	p.expect("GET /servers/"+id+"/actions?status=running", "", 200, "create_server", "start_server", "attach_to_network")
	p.expect("DELETE /servers/"+id, "", 423, `"locked"`)
	p.expect("POST /servers/"+id+"/actions/shutdown", "", 423, `"locked"`)
	p.expect("GET /actions", "", 410, "deprecated_api_endpoint")
}

func TestOnlyTheActionTellsOfAFailedCreate(t *testing.T) {
	p := start(t, core.Options{})
	id := p.create("server", server("a", `"image": "no-boot"`))
	p.expect("GET /servers/"+id, "", 200, `"status":"off"`)
	p.expect("GET /servers/"+id+"/actions?status=error", "", 200, "create_server", "action_failed")
}

func TestADeletedServerHoldsItsIPAndVolumeUntilTheActionEnds(t *testing.T) {
	p := start(t, core.Options{})
	ip := `"public_net": {"enable_ipv4": true, "ipv4": ` + p.create("primary_ip", `{"name": "ip", "type": "ipv4", "location": "fsn1"}`) + `}`
	volumeID := p.create("volume", `{"name": "data", "size": 10, "location": "fsn1"}`)
	volume := `"volumes": [` + volumeID + `]`
	p.expect("DELETE /servers/"+p.create("server", server("a", ip, volume)), "", 200)
	id := p.create("server", server("a", ip, volume))

	p.setDeleteTime(time.Hour)
	p.expect("DELETE /servers/"+id, "", 200, "delete_server")
	p.expect("GET /servers/"+id, "", 404)
	p.expect("POST /servers", server("a", ip), 422, "primary_ip_assigned")
	p.expect("POST /servers", server("a", volume), 422, "volume_already_attached")
	p.expect("DELETE /volumes/"+volumeID, "", 422, "still attached")
}

func TestASpreadGroupHoldsTen(t *testing.T) {
	p := start(t, core.Options{})
	for i := range 10 {
		p.create("server", server(fmt.Sprint("s", i), `"placement_group": 1`))
	}
	p.expect("POST /servers", server("more", `"placement_group": 1`), 422, "placement_error")
	p.DeleteServer("s0")
	p.expect("POST /servers/"+p.create("server", server("more"))+"/actions/add_to_placement_group", `{"placement_group": 1}`, 422, "server_not_stopped")
}

func TestASpentRateLimitQuotesHalfTheTokenAndRecovers(t *testing.T) {
	p := start(t, core.Options{})
	if left := p.expect("GET /locations", "", 200).header.Get("RateLimit-Remaining"); left != "3599" {
		t.Errorf("%s requests are left after the first", left)
	}
	// Below zero, so that a slow machine does not earn a request back.
	p.SetRequestsLeft(-600)
	refusal := p.expect("GET /locations", "", 429, "rate_limit_exceeded", hetznersim.Token[:32])
	if reset, _ := strconv.ParseInt(refusal.header.Get("RateLimit-Reset"), 10, 64); time.Until(time.Unix(reset, 0)) < 59*time.Minute {
		t.Errorf("the reset, at %d, is not when all requests are back", reset)
	}
	p.SetRequestsLeft(0)
	p.await(p.Endpoint()+"/locations", "fsn1")
}

func TestFirewallsGuardOnlyThePublicAddress(t *testing.T) {
	p := start(t, core.Options{})
	id := p.create("server", server("a", `"networks": [1]`, `"firewalls": [{"firewall": 3}]`))
	addresses := p.Servers()[0].Addresses
	public, private := "http://"+addresses[0]+":8080", "http://"+addresses[1]+":8080"
	if p.fetch("GET", public, "").status != 0 || p.fetch("GET", private, "").status != 200 {
		t.Error("the closed firewall does not block exactly the public address")
	}
	apply := `{"apply_to": [{"type": "server", "server": {"id": ` + id + `}}]}`
	p.expect("POST /firewalls/1/actions/apply_to_resources", apply, 201)
	p.expect("POST /firewalls/1/actions/apply_to_resources", apply, 422, "firewall_already_applied")
	p.await(public, "v1 a")
}

func TestTheBalancerSendsTrafficOnlyToHealthyTargets(t *testing.T) {
	p := start(t, core.Options{})
	const add, remove = "POST /load_balancers/1/actions/add_target", "POST /load_balancers/1/actions/remove_target"
	broken := `{"type": "server", "server": {"id": ` + p.create("server", server("broken", `"image": "broken-500"`)) + `}`
	p.expect(add, broken+`, "use_private_ip": true}`, 422, "server_not_attached_to_network")
	p.expect(add, broken+`}`, 201)
	p.expect(add, broken+`}`, 409, "target_already_defined")
	p.await(p.Endpoint()+"/load_balancers/1", `"status":"unhealthy","detail":"unexpected_http_status","http_status_code":500`)
	p.await(p.PoolURL("web"), "no member is available")

	p.expect(add, `{"type": "label_selector", "label_selector": {"selector": "role=web"}}`, 201)
	p.create("server", server("good", `"labels": {"role": "web"}`))
	p.await(p.PoolURL("web"), "v1 good")
	p.expect(remove, broken+`}`, 201)
	p.expect(remove, broken+`}`, 422, "load_balancer_target_not_found")
	p.SetLabels("good", nil)
	if got := p.fetch("GET", p.PoolURL("web"), ""); got.status != http.StatusServiceUnavailable {
		t.Errorf("with no target left, the load balancer answered %d %s", got.status, got.body)
	}
}

func TestFaultsUseHetznersFormats(t *testing.T) {
	p := start(t, core.Options{})
	p.Inject("method=POST status=504 after-effect times=1")
	p.expect("POST /servers", server("a"), 504, `"code":"timeout"`)
	p.Inject("empty times=1")
	p.expect("GET /servers", "", 200, `"servers":[]`, `"total_entries":0`)
	p.Inject("server-status=migrating times=1")
	p.expect("GET /servers", "", 200, `"status":"migrating"`)

	p.Inject("stick-delete times=1")
	id := p.Servers()[0].ID
	p.expect("DELETE /servers/"+id, "", 200)
	p.expect("GET /servers/"+id, "", 200, `"status":"deleting"`)
	p.fetch("DELETE", p.FaultsURL(), "")
	p.expect("GET /servers/"+id, "", 404)
}
