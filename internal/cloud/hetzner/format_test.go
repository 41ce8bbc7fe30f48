package hetzner

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// frozen reads the labels in testdata/format1, which must never be edited.
func frozen(t *testing.T, name string) (l labels) {
	data, err := os.ReadFile("testdata/format1/" + name + ".json")
	must(t, err)
	must(t, json.Unmarshal(data, &l))
	return l
}

func wantEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestFormat1OpensWhole(t *testing.T) {
	r := start(t, core.Options{}, nil)
	must(t, r.build(r.spec("a")))
	id := r.Member("a").ServerID
	r.sim.SetLabels(id, frozen(t, "server"))
	r = r.again()
	wantEqual(t, r.Member("6a6378cd").Marks(), cloud.Marks{
		Owner: owner, Group: "db-eu", Slot: "0", Member: "6a6378cd", Image: "114", Trigger: "04651ee1bb0a",
		Workspace: "6c2fe0dca064", Adopted: cloud.AdoptedAndCompared, Scripted: true, Revision: "a2b5dcfeefd4+e8d402ddf1a2", State: cloud.Ready,
		ReadyAt: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), ProvenSettings: "no", Check: "e30=", LabelFingerprints: "1a2b3c",
		Pools: []cloud.Pool{{ID: "1", Drain: 15 * time.Second}}, HostKey: "ssh-ed25519 AAAAC3", Store: "77176da4",
		Held: `{"id":"rolling:db:0","lock":true}`,
	})
	wantEqual(t, r.Member("6a6378cd").Server.Metadata, map[string]string{"role": "primary"})
	wantEqual(t, r.Anchors(), []cloud.Anchor{{
		ID: "servers/" + id, Owner: owner, Member: "6a6378cd", Revision: "a2b5dcfeefd4+e8d402ddf1a2", ServerID: id, NetworkID: "1", Stable: true,
		CreateMarks: cloud.CreateMarks{
			Creating: "c0ffee", Beat: "7", From: []string{"aa", "bb"}, Handed: true, ReplacementPending: true, Unfinished: true, First: true,
		},
	}})
	described, err := r.api.Describe(t.Context(), id)
	must(t, err)
	wantEqual(t, described.Spellings[0], cloud.Shape{
		ImageName: "debian-13", FlavorName: "cx23", Zones: []string{"fsn1", "nbg1"}, SSHKeys: []string{"demo"}, PlacementGroup: "1", NoIPv6: true,
		Networks: []cloud.Network{{ID: Public}, {ID: "1", Access: true}}, DataVolumes: []cloud.DataVolume{{Size: 10, Type: "ext4"}},
	})
	wantEqual(t, described.VolumeIDs, []string{"42"})
	wantEqual(t, described.SecurityGroups, []cloud.SecurityGroup{{ID: "1", Name: "1"}, {ID: "2", Name: "2"}})

	volume := part{ID: 42, Labels: frozen(t, "volume")}
	wantEqual(t, volume.volume(), cloud.Volume{ID: "42", Slot: "0", Block: "1", Users: []string{}})
	wantEqual(t, volume.Labels.anchor(volume.ref()), cloud.Anchor{
		ID: "volumes/42", Owner: owner, Revision: "a2b5dcfeefd4", NetworkID: Public, Stable: true, CreateMarks: cloud.CreateMarks{From: []string{}},
	})

	r.sim.SetLabels(id, frozen(t, "server").withMarks(map[string]string{"format": "2"}))
	wantError(t, r.Listing().Reload(t.Context()), "upgrade the provider")
}
