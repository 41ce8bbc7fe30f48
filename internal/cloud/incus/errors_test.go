package incus_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/incus"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func TestFailedCreateIsBlamedRightly(t *testing.T) {
	const script = "#!/bin/sh\necho top-secret-password"
	for _, c := range []struct {
		failure, want string
		platform      bool
	}{
		{"Unknown configuration key: limits.cpus", "limits.cpus", false},
		{"Invalid value " + script, "Invalid value (user data withheld)", false},
		{"Reached maximum number of instances in project", "Reached maximum", true},
		{"write /var/lib/incus: no space left on device", "no space left", true},
	} {
		login := connect(t, map[string]any{
			"GET /1.0/profiles/default": struct{}{},
			"POST /1.0/instances": func(w http.ResponseWriter, _ *http.Request) {
				_, _ = w.Write([]byte(`{"type": "async", "operation": "/1.0/operations/7", "metadata": {"id": "7"}}`))
			},
			// Incus gives a failed operation's error with status 200.
			"GET /1.0/operations/7/wait": func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusOK, c.failure) },
			"GET /1.0/operations/7":      map[string]string{"status": "Failure", "err": c.failure},
		})
		err := login.Open(&cloud.Group{}).Create(t.Context(), cloud.MemberSpec{Name: "web-0", UserData: []byte(script)}, cloud.Marks{})
		expectError(t, err, c.want)
		if errors.Is(err, rolling.ErrPlatform) != c.platform || strings.Contains(err.Error(), "top-secret") {
			t.Errorf("got %v, which is to be the platform's fault: %v", err, c.platform)
		}
	}
}

func TestFailedWriteOfAnAnchorIsThePlatformsFault(t *testing.T) {
	fail := func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, http.StatusInternalServerError, "disk I/O error")
	}
	servers := connect(t, map[string]any{"POST /1.0/profiles": fail}).Open(&cloud.Group{})
	err := servers.(cloud.Addresses).CreatePorts(t.Context(), cloud.MemberSpec{ID: "a", Slot: "0"})
	expectError(t, err, "disk I/O error")
	if !errors.Is(err, rolling.ErrPlatform) {
		t.Errorf("%v is blamed on the release", err)
	}
}

func TestUnknownProjectIsTheErrorsTitle(t *testing.T) {
	_, err := connect(t, nil).Resolve(t.Context(), cloud.Shape{ImageName: "debian/13"}, "")
	if worded, ok := errors.AsType[*report.Error](err); !ok || worded.Summary != "Unknown Incus project" {
		t.Errorf("got %v", err)
	}
	expectError(t, err, `no project named "default"`)
}

func TestUnknownProjectStopsAListing(t *testing.T) {
	fail := func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, http.StatusNotFound, "Failed loading project: Project not found")
	}
	login := connect(t, map[string]any{"GET /1.0/profiles": fail, "GET /1.0/profiles/anchor": fail})
	expectError(t, login.Open(&cloud.Group{}).Listing().Reload(t.Context()), `no project named "default". Check incus.address`)
	_, err := login.Anchor(t.Context(), "anchor")
	expectError(t, err, `no project named "default"`)
}

func TestAPlanRefusesFixedIPsOutsideTheNetwork(t *testing.T) {
	login := connect(t, map[string]any{
		"GET /1.0/projects/default": struct{}{},
		"GET /1.0/profiles/default": struct{}{},
		"GET /1.0/networks/lab0":    map[string]any{"name": "lab0", "managed": true, "config": map[string]string{"ipv4.address": "10.0.0.1/24"}},
	})
	plan := func(addresses ...string) error {
		spec := group.Spec{Size: len(addresses), Shape: cloud.Shape{Stable: true, Networks: []cloud.Network{{Name: "lab0"}}}}
		spec.Identities.FixedIPs = [][]string{addresses}
		change := group.Change{Spec: spec}
		_, err := change.Resolve(t.Context(), login, change.Preview())
		return err
	}
	must(t, plan("10.0.0.7", ""))
	expectError(t, plan("10.0.1.7"), "10.0.1.7 is no address for a guest of lab0")
	expectError(t, plan("10.0.0.1"), "10.0.0.1 is no address for a guest of lab0")
}

func TestProxys404IsNoVerdict(t *testing.T) {
	login := connect(t, map[string]any{"GET /1.0/profiles/anchor": http.NotFound})
	if _, err := login.Anchor(t.Context(), "anchor"); !errors.Is(err, rolling.ErrPlatform) {
		t.Errorf("a proxy's 404 gives %v", err)
	}
	if anchor, err := login.Anchor(t.Context(), "gone"); anchor != nil || err != nil {
		t.Errorf("Incus' own 404 gives %v (%v)", anchor, err)
	}
}

func TestListingWaitsForTheCreateOfAKilledRun(t *testing.T) {
	var created atomic.Bool
	running := map[string]any{
		"id": "7", "description": "Creating instance", "resources": map[string][]string{"instances": {"/1.0/instances/db-0?project=shop"}},
	}
	login := connect(t, map[string]any{
		"GET /1.0/profiles":   readFrozen(t, "profiles"),
		"GET /1.0/operations": map[string][]any{"running": {running}},
		"GET /1.0/operations/7/wait": func(w http.ResponseWriter, _ *http.Request) {
			created.Store(true)
			answer(w, map[string]string{"status": "Success"})
		},
		"GET /1.0/instances": func(w http.ResponseWriter, _ *http.Request) {
			if created.Load() {
				answer(w, readFrozen(t, "instances"))
			} else {
				answer(w, []any{})
			}
		},
	})
	servers := login.Open(&cloud.Group{Owner: frozenOwner})
	must(t, servers.Listing().Reload(t.Context()))
	expectEqual(t, servers.Member("6a6378cd").ServerID, frozenServer)
}

func TestConsoleIsAccumulated(t *testing.T) {
	for name, reads := range map[string][]string{
		"each read empties it": {"one\r\n", "", "two\r\nthree\r\n"},
		"each read repeats it": {"one\r\n", "one\r\n", "one\r\ntwo\r\nthree\r\n"},
	} {
		remaining := make(chan string, len(reads))
		login := connect(t, map[string]any{
			"GET /1.0/instances":             []any{map[string]any{"name": "web", "config": map[string]string{"volatile.uuid": "7"}}},
			"GET /1.0/instances/web/console": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(<-remaining)) },
		})
		var log string
		for _, read := range reads {
			remaining <- read
			var err error
			log, err = cloud.ReadConsole(t.Context(), login, "7", 0)
			must(t, err)
		}
		if log != "one\ntwo\nthree\n" {
			t.Errorf("%s: got %q", name, log)
		}
	}
}

func TestValidate(t *testing.T) {
	for want, shape := range map[string]cloud.Shape{
		"starts with a letter":     {Name: "web.prod"},
		"only text":                {UserData: []byte{0x1f, 0x8b}},
		"as the group's user_data": {Config: map[string]string{"cloud-init.user-data": "x"}},
		"set by Incus or by":       {Config: map[string]string{"user.rolling.owner": "x"}},
		"only once":                {Networks: []cloud.Network{{Name: "a"}, {Name: "a"}}},
		"absolute path":            {DataVolumes: []cloud.DataVolume{{Path: "data"}}},
	} {
		expectError(t, incus.Validate(shape, cloud.Settings{}, cloud.Identities{}), want)
	}
	settings := cloud.Settings{Tags: []string{"a,b"}, Metadata: map[string]string{"user-data": "x"}}
	err := incus.Validate(cloud.Shape{}, settings, cloud.Identities{FixedIPs: [][]string{{"2001:db8::1"}}})
	for _, want := range []string{"has a comma", "a meaning of its own", "not an IPv4 address"} {
		expectError(t, err, want)
	}
	unknown := cloud.Shape{Networks: make([]cloud.Network, 2), DataVolumes: make([]cloud.DataVolume, 2)}
	must(t, incus.Validate(unknown, cloud.Settings{}, cloud.Identities{FixedIPs: [][]string{{""}}}))
}
