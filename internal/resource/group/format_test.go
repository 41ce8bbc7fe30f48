package group_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/openstack"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/openstack/auth"
	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

// The files in testdata/format1 are what the first release stored for
// frozenSpec. Users have their like, so they are never edited: a new format
// gets a new directory.
const frozenID = "5f0c6a1e9b7d42c38a10"

func frozenSpec() group.Spec {
	return group.Spec{
		Size: 2,
		Shape: cloud.Shape{
			Name: "db", UserData: []byte("#!/bin/sh\necho hello\n"), Triggers: map[string]string{"release": "1"}, Stable: true,
			ImageName: "app-v1", FlavorName: "small", Zones: []string{"az1", "az2"},
			Networks:   []cloud.Network{{Name: "private"}, {Name: "backend"}},
			FloatingIP: &cloud.FloatingIP{Pool: "public"}, DataVolumes: []cloud.DataVolume{{Size: 10}},
		},
		Check: health.Check{HTTP: &health.HTTP{Scheme: "http", Port: 8080, Path: "/", Status: [][2]int{{200, 299}}, Timeout: 3 * time.Second}},
		Settings: cloud.Settings{
			Tags: []string{"db"}, Metadata: map[string]string{"team": "data"}, SecurityGroups: []string{"web"},
			Pools: []cloud.Pool{{ID: sandbox.WebPoolID, Port: 8080, Drain: 15 * time.Second}},
		},
		Identities: cloud.Identities{FixedIPs: make([][]string, 2), VolumeIDs: make([][]string, 1), Triggers: map[string]string{"1": "INC-42"}},
		Policy:     rolling.Policy{MaxUnavailable: 1, Canary: 1, UpdateLimit: 2, StableSlots: true},
	}
}

func frozen(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "format1", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func frozenRecord(t *testing.T) group.Record {
	t.Helper()
	record, err := group.DecodeRecord([]byte(frozen(t, "private.json")))
	if err != nil {
		t.Fatal(err)
	}
	return record
}

// frozenCloud answers each listing from the text. The sandbox only logs the client in.
func frozenCloud(t *testing.T, text string) cloud.Cloud {
	t.Helper()
	var collections map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &collections); err != nil {
		t.Fatal(err)
	}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Base(strings.TrimSuffix(r.URL.Path, "/detail"))
		if r.Method != http.MethodGet || collections[name] == nil {
			t.Errorf("unexpected request: %s %s", r.Method, r.URL)
			http.NotFound(w, r)
			return
		}
		_ = json.NewEncoder(w).Encode(map[string]any{name: collections[name]})
	}))
	t.Cleanup(api.Close)
	keystone, err := sandbox.Start(sandbox.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(keystone.Close)
	login, err := openstack.Connect(t.Context(), auth.Config{
		Arguments: map[string]string{
			"auth_url":                      keystone.AuthURL(),
			"application_credential_id":     sandbox.ApplicationCredentialID("demo"),
			"application_credential_secret": sandbox.Password,
		},
		EndpointOverrides: map[string]string{"compute": api.URL, "network": api.URL, "load-balancer": api.URL, "block-storage": api.URL},
		Environment:       &auth.Environment{},
	}, "test")
	if err != nil {
		t.Fatal(err)
	}
	return login
}

func expectEmptyPlan(t *testing.T, record group.Record) {
	t.Helper()
	preview := group.Change{Prior: frozenSpec(), Spec: frozenSpec(), Record: record}.Preview()
	if preview.CloudWork || preview.Pending > 0 {
		t.Errorf("the plan is not empty: %s", preview.Summary)
	}
	stored := frozenRecord(t).Members(frozenSpec())
	// Format 1 lacks the other fields of a member, which the first refresh adds.
	format1 := func(m group.Member) [7]string {
		return [...]string{m.ID, m.Name, m.Address, m.FloatingIP, m.Zone, m.Revision, m.Status}
	}
	for slot, m := range preview.Members {
		if format1(m.Member) != format1(stored[slot]) || m.Status != group.StatusReady || m.Address == "" || m.FloatingIP == "" {
			t.Errorf("slot %s is planned as %+v, and was stored as %+v", slot, m, stored[slot])
		}
	}
}

func TestFormat1OfThePrivateState(t *testing.T) {
	record := frozenRecord(t)
	expectEmptyPlan(t, record)
	if revision := record.Templates[record.LastGood].Shape.Revision(); revision != record.LastGood {
		t.Errorf("the template of %s now has the revision %s", record.LastGood, revision)
	}

	rewritten, err := group.DecodeRecord(record.Encode())
	if record.Version = rewritten.Version; err != nil || !reflect.DeepEqual(rewritten, record) {
		t.Errorf("writing and reading it gives something else (%v): %s", err, record.Encode())
	}
	if len(record.Snapshot.Members) != 2 || record.Snapshot.Members[0].Labels == "" || record.Settings.Metadata["team"] != "data" {
		t.Errorf("a part of it is lost: %s", record.Encode())
	}
}

func TestFormat2OfThePrivateState(t *testing.T) {
	data, err := os.ReadFile(filepath.Join("testdata", "format2", "private.json"))
	if err != nil {
		t.Fatal(err)
	}
	record, err := group.DecodeRecord(data)
	if err != nil {
		t.Fatal(err)
	}
	expectEmptyPlan(t, record)
	var before, after any
	if json.Unmarshal(data, &before) != nil || json.Unmarshal(record.Encode(), &after) != nil || !reflect.DeepEqual(before, after) {
		t.Errorf("reading and writing it gives something else: %s", record.Encode())
	}
}

func TestFormat1OfTheMarks(t *testing.T) {
	login := frozenCloud(t, frozen(t, "cloud.json"))
	for name, record := range map[string]group.Record{"with the private state": frozenRecord(t), "after an import": {}} {
		t.Run(name, func(t *testing.T) {
			spec := frozenSpec()
			if record.Version == 0 {
				// An import has no configuration yet.
				spec = group.Spec{}
			}
			record, err := group.Refresh(t.Context(), group.Clients{Cloud: login}, frozenID, spec, record)
			if err != nil {
				t.Fatal(err)
			}
			expectEmptyPlan(t, record)
		})
	}
	if kept, err := keptVolumes(t, login); len(kept) != 2 || err != nil {
		t.Errorf("found the volumes %q (%v), want 2", kept, err)
	}
}

func keptVolumes(t *testing.T, login cloud.Cloud) ([]string, error) {
	return login.Open(&cloud.Group{Owner: frozenID}).(cloud.Volumes).DisposeOfVolumes(t.Context(), nil)
}

func TestNewerMarksAreRefused(t *testing.T) {
	refresh := func(t *testing.T, login cloud.Cloud) error {
		_, err := group.Refresh(t.Context(), group.Clients{Cloud: login}, frozenID, frozenSpec(), group.Record{})
		return err
	}
	for kind, c := range map[string]struct {
		old, newer string
		read       func(*testing.T, cloud.Cloud) error
	}{
		"server": {`"rolling:format": "1"`, `"rolling:format": "2"`, refresh},
		"port":   {"rolling:v1 ", "rolling:v2 ", refresh},
		"volume": {`"rolling:format": "1"`, `"rolling:format": "2"`, func(t *testing.T, login cloud.Cloud) error {
			_, err := keptVolumes(t, login)
			return err
		}},
	} {
		t.Run(kind, func(t *testing.T) {
			err := c.read(t, frozenCloud(t, strings.ReplaceAll(frozen(t, "cloud.json"), c.old, c.newer)))
			if err == nil || !strings.Contains(err.Error(), kind+" ") || !strings.Contains(err.Error(), "upgrade the provider") {
				t.Errorf("got %v, want a refusal that names the %s", err, kind)
			}
		})
	}
}

func TestDecodeRecord(t *testing.T) {
	for name, c := range map[string]struct{ data, refusal string }{
		"none, as after an import":      {"", ""},
		"a field that was added later":  {`{"version": 1, "later": true}`, ""},
		"a newer format":                {`{"version": 3}`, "upgrade the provider"},
		"a newer one, of another shape": {`{"version": 3, "templates": []}`, "upgrade the provider"},
		"cut short":                     {`{"version": 1, "templ`, "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := group.DecodeRecord([]byte(c.data))
			if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("got %v, want %q", err, c.refusal)
			}
		})
	}
}
