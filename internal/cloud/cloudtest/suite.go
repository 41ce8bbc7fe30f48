package cloudtest

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// The ids of two groups that have the same name.
const (
	ours   = "aaaaaaaaaaaaaaaaaaaa"
	theirs = "bbbbbbbbbbbbbbbbbbbb"
)

var cases = map[string]func(*testing.T, Rig){
	"names are resolved":                   testResolve,
	"marks come back as written":           testMarks,
	"a group sees only its own objects":    testOwnership,
	"labels that others set stay":          testLabels,
	"a lost reply makes no duplicate":      testLostReply,
	"a half-made member is listed":         testHalfMadeMember,
	"half-made marks are never ready":      testHalfMadeMarks,
	"listings read every page":             testPaging,
	"a deletion can be resumed":            testDeletion,
	"a stopped server keeps its marks":     testPower,
	"a killed create can be taken over":    testTakeover,
	"a server can be adopted":              testAdoption,
	"nothing is written without the lease": testLease,
	"every group's servers are found":      testMarkedServers,
	"a server is described":                testDescribe,
}

// Run holds a cloud to the contract of [cloud.Cloud] and [cloud.Servers]. Each case gets a new rig.
func Run(t *testing.T, newRig func(*testing.T) Rig) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t))
		})
	}
}

// atEachWrite calls try with 1, 2 and so on, until try reports that the work has no such write.
func atEachWrite(t *testing.T, try func(nth int) (reached bool)) {
	t.Helper()
	nth := 1
	for try(nth) {
		nth++
	}
	if nth == 1 {
		t.Fatal("the rig saw no write")
	}
}

func testResolve(t *testing.T, rig Rig) {
	resolved := rig.open(t, ours).template.Resolved
	if resolved.FlavorID == "" || len(resolved.NetworkIDs) != len(rig.Shape.Networks) {
		t.Errorf("the shape resolves to %+v", resolved)
	}
	if image, err := rig.Cloud.Image(t.Context(), resolved.ImageID); !image.Usable || image.Name != rig.Shape.ImageName {
		t.Errorf("its image is %+v (%v)", image, err)
	}
	_, err := rig.Cloud.Resolve(t.Context(), cloud.Shape{ImageName: "no-such-image", FlavorName: "no-such-flavor"}, "")
	if err == nil || !strings.Contains(err.Error(), "no-such-image") || !strings.Contains(err.Error(), "no-such-flavor") {
		t.Errorf("got %v, want both unknown names", err)
	}
	if _, err := rig.Cloud.Resolve(t.Context(), cloud.Shape{}, ""); err != nil {
		t.Errorf("names that are not known yet give %v", err)
	}
}

func testMarks(t *testing.T, rig Rig) {
	r := rig.open(t, ours)
	m := r.spec("a")
	want := r.marks(m)
	want.Trigger, want.Workspace, want.Scripted = "04651ee1bb0a", "6c2fe0dca064", true
	want.Check = strings.Repeat("Az09+/=", 100)
	must(t, r.create(m, want))
	if created := rig.open(t, ours).Member("a").CreatedAt; time.Since(created).Abs() > time.Hour {
		t.Errorf("the new server was created at %v", created)
	}
	for _, change := range []func(*cloud.Marks){
		func(*cloud.Marks) {},
		func(marks *cloud.Marks) {
			marks.State = cloud.Ready
			marks.ReadyAt = time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)
			marks.Revision = "77176da489b0+e8d402ddf1a2"
			marks.ProvenSettings = "no"
			marks.Store = "5f0c6a1e"
			marks.HostKey = "ssh-rsa " + strings.Repeat("AAAAB3+/", 70)
			marks.Hooks = "0123456789ab-0123456789ab"
			marks.Held = `{"id":"rolling:a:0","lock":true}`
		},
		// A shorter value must leave nothing of the longer one.
		func(marks *cloud.Marks) { marks.Check, marks.HostKey, marks.Held = "e30=", "", "" },
	} {
		change(&want)
		must(t, r.SetMarks(t.Context(), m, change))
		for _, reader := range []*run{r, rig.open(t, ours)} {
			if got := reader.Member("a").Marks(); !reflect.DeepEqual(got, want) {
				t.Fatalf("got  %+v\nwant %+v", got, want)
			}
		}
	}
}

func testOwnership(t *testing.T, rig Rig) {
	// The two members differ in nothing but their owner and their name.
	other := rig.open(t, theirs)
	must(t, other.createReady(other.spec("a")))
	r := rig.open(t, ours)
	r.expect()
	must(t, r.remove(r.spec("a")))
	must(t, r.create(r.spec("a"), r.marks(r.spec("a"))))
	rig.expectServers(t, 2)
	if anchors := r.Anchors(); len(anchors) != 1 || anchors[0].Owner != ours {
		t.Errorf("the group has the anchors %+v", anchors)
	}
	rig.open(t, ours).expect("a unproven")
	must(t, r.remove(r.spec("a")))
	rig.open(t, theirs).expect("a ready")
}

func testLabels(t *testing.T, rig Rig) {
	r := rig.open(t, ours)
	m := r.spec("a")
	set := rig.labelled("old")
	// The marks leave out the labels named "foreign", so those look as if someone else had added them.
	m.Settings = rig.labelled("foreign", "old")
	marks := r.marks(m)
	marks.LabelFingerprints = set.Fingerprints()
	must(t, r.create(m, marks))
	m.Settings = rig.labelled("new")
	must(t, r.Configure(t.Context(), m, func(marks *cloud.Marks) { marks.ProvenSettings = "no" }))

	got := rig.open(t, ours).Member("a")
	for label, want := range map[string]bool{"foreign": true, "old": false, "new": true} {
		_, hasKey := got.Server.Metadata[label]
		hasTag := slices.Contains(got.Server.Tags, label)
		if hasTag != (want && !rig.NoTags) || hasKey != (want && !rig.NoMetadata) {
			t.Errorf("%s: the tag is there: %v, and the key: %v; want %v", label, hasTag, hasKey, want)
		}
	}
	if got.ProvenSettings != "no" || got.Labels != cloud.LabelsDigest(m.Settings.Fingerprints(), m.Settings.Tags, m.Settings.Metadata) {
		t.Errorf("the marks do not record the change: %+v", got.Marks())
	}
	hosts, err := cloud.SelectHosts(t.Context(), rig.Cloud, cloud.Selector{Tags: m.Settings.Tags, Metadata: m.Settings.Metadata})
	if len(hosts) != 1 || hosts[0].ID != got.ServerID || hosts[0].Address != got.Address || hosts[0].Zone != got.Zone {
		t.Errorf("the new label selects %+v (%v)", hosts, err)
	}
}

func testLostReply(t *testing.T, rig Rig) {
	atEachWrite(t, func(nth int) bool {
		r := rig.open(t, ours)
		inCreate, err := rig.withFault(nth, LoseReply, func() error { return r.createReady(r.spec("a")) })
		must(t, err)
		r.expect("a ready")
		rig.expectServers(t, 1)
		inRemove, err := rig.withFault(nth, LoseReply, func() error { return r.remove(r.spec("a")) })
		must(t, err)
		r.expect()
		rig.expectServers(t, 0)
		return inCreate || inRemove
	})
}

func testHalfMadeMember(t *testing.T, rig Rig) {
	atEachWrite(t, func(nth int) bool {
		r := rig.open(t, ours)
		reached, err := rig.withFault(nth, Refuse, func() error { return r.createReady(r.spec("a")) })
		if reached != (err != nil) {
			t.Fatalf("write %d was refused: %v, and the error is %v", nth, reached, err)
		}
		next := rig.open(t, ours)
		for _, m := range next.Members() {
			if m.Slot != "0" || m.Revision != "r1" || (m.State == rolling.Ready) == reached {
				t.Fatalf("a create that was killed at write %d leaves %+v", nth, m.Observed)
			}
			must(t, next.remove(next.spec(m.ID)))
		}
		rig.expectServers(t, 0)
		return reached
	})
}

// testHalfMadeMarks goes through the marks of an update in place. A member that
// is marked ready must have either all of the old marks or all of the new.
func testHalfMadeMarks(t *testing.T, rig Rig) {
	r := rig.open(t, ours)
	m := r.spec("a")
	must(t, r.createReady(m))
	update := func(r *run, revision string) error {
		err := r.SetMarks(t.Context(), m, func(marks *cloud.Marks) { marks.State, marks.Revision = cloud.Updating, revision })
		if err != nil {
			return err
		}
		return r.SetMarks(t.Context(), m, func(marks *cloud.Marks) { marks.State, marks.ProvenSettings = cloud.Ready, revision })
	}
	atEachWrite(t, func(nth int) bool {
		must(t, update(rig.open(t, ours), "old"))
		reached, _ := rig.withFault(nth, Refuse, func() error { return update(rig.open(t, ours), "new") })
		if marks := rig.open(t, ours).Member("a").Marks(); marks.State == cloud.Ready && marks.Revision != marks.ProvenSettings {
			t.Fatalf("an update that was killed at write %d leaves %+v", nth, marks)
		}
		must(t, update(rig.open(t, ours), "new"))
		marks := rig.open(t, ours).Member("a").Marks()
		if marks.State != cloud.Ready || marks.Revision != "new" || marks.ProvenSettings != "new" {
			t.Fatalf("repeating an update that was killed at write %d leaves %+v", nth, marks)
		}
		return reached
	})
}

func testPaging(t *testing.T, rig Rig) {
	r := rig.open(t, ours)
	var want []string
	for i := range 2*rig.PageSize + 1 {
		id := fmt.Sprintf("%04d", i)
		must(t, r.createReady(r.spec(id)))
		want = append(want, id+" ready")
	}
	rig.open(t, ours).expect(want...)
	rig.expectServers(t, len(want))
}

func testDeletion(t *testing.T, rig Rig) {
	atEachWrite(t, func(nth int) bool {
		r := rig.open(t, ours)
		m := r.spec("a")
		must(t, r.createReady(m))
		id := r.Member("a").ServerID
		reached, _ := rig.withFault(nth, Refuse, func() error { return r.remove(m) })

		next := rig.open(t, ours)
		must(t, next.remove(m))
		must(t, next.remove(m))
		next.expect()
		rig.expectServers(t, 0)
		if exists, err := rig.Cloud.Exists(t.Context(), id); exists || err != nil {
			t.Errorf("the server exists: %v (%v)", exists, err)
		}
		if err := next.Fault(m); !errors.Is(err, cloud.ErrServerGone) {
			t.Errorf("the fault of a deleted server is %v", err)
		}
		return reached
	})
}

func testPower(t *testing.T, rig Rig) {
	r := rig.open(t, ours)
	m := r.spec("a")
	must(t, r.createReady(m))
	must(t, r.Stop(t.Context(), m))
	next := rig.open(t, ours)
	if got := next.Member("a"); got.State != rolling.Ready || got.Claim != rolling.Stopped {
		t.Fatalf("a stopped member is %+v", got.Observed)
	}
	for _, want := range []bool{true, false} {
		wasOff, err := next.Start(t.Context(), m)
		if running := next.Member("a").Server.Running; err != nil || wasOff != want || !running {
			t.Errorf("the server was off: %v, want %v; it runs: %v (%v)", wasOff, want, running, err)
		}
	}
}

func testTakeover(t *testing.T, rig Rig) {
	killed := rig.open(t, theirs)
	killed.config.Creating = true
	must(t, killed.createReady(killed.spec("a")))
	must(t, killed.createReady(killed.spec("b")))
	anchors, err := rig.Cloud.Anchors(t.Context())
	must(t, err)
	for _, a := range anchors {
		if a.Owner != theirs || a.Creating != cloud.NameDigest(groupName) || a.Beat != cloud.FirstBeat || a.ServerID == "" {
			t.Fatalf("a create leaves the anchor %+v", a)
		}
	}
	anchors[0].Beat = "7"
	must(t, rig.Cloud.WriteAnchor(t.Context(), anchors[0]))
	if a, err := rig.Cloud.Anchor(t.Context(), anchors[0].ID); a == nil || a.Beat != "7" {
		t.Fatalf("after a new beat the anchor is %+v (%v)", a, err)
	}

	servers, err := rig.Cloud.ServersByID(t.Context(), []string{anchors[0].ServerID, anchors[1].ServerID})
	must(t, err)
	r := rig.open(t, ours)
	must(t, r.TakeOver(t.Context(), cloud.Takeover{Owners: []string{theirs}, Anchors: anchors, Servers: servers}))
	must(t, r.SetCreateMarks(t.Context(), anchors[0].ID, func(c *cloud.CreateMarks) { c.ReplacementPending = true }))
	rig.open(t, theirs).expect()
	next := rig.open(t, ours)
	next.expect("a ready", "b ready")
	for _, a := range next.Anchors() {
		if len(a.From) > 0 || next.Member(a.Member).ReplacementPending != (a.ID == anchors[0].ID) {
			t.Errorf("after the takeover the anchor is %+v", a)
		}
	}
}

func testAdoption(t *testing.T, rig Rig) {
	other := rig.open(t, theirs)
	must(t, other.createReady(other.spec("a")))
	existing := other.Member("a")
	r := rig.open(t, ours)
	candidate, err := r.Inspect(t.Context(), existing.ServerID, r.template)
	must(t, err)
	if candidate.Marks.Owner != theirs || !candidate.Running || candidate.Addresses[0][0] != existing.Address {
		t.Fatalf("the candidate is %+v", candidate)
	}
	marks := r.marks(r.spec("a"))
	marks.State, marks.Adopted = cloud.Ready, cloud.AdoptedAndCompared
	must(t, candidate.Adopt(t.Context(), r.spec("a"), marks))
	must(t, r.Listing().Reload(t.Context()))
	if got := r.Member("a"); !got.Adopted || got.State != rolling.Ready || got.Address != existing.Address {
		t.Errorf("the adopted member is %+v", got.Observed)
	}
	must(t, r.remove(r.spec("a")))
	if candidate, err := r.Inspect(t.Context(), existing.ServerID, r.template); candidate != nil || err != nil {
		t.Errorf("a deleted server is the candidate %+v (%v)", candidate, err)
	}
}

func testLease(t *testing.T, rig Rig) {
	r := rig.open(t, ours)
	m := r.spec("a")
	must(t, r.createReady(m))
	lost := errors.New("the lease has run out")
	ctx := rolling.WithLease(t.Context(), func() error { return lost })
	for name, err := range map[string]error{
		"Create":   r.Create(ctx, r.spec("b"), r.marks(r.spec("b"))),
		"SetMarks": r.SetMarks(ctx, m, func(marks *cloud.Marks) { marks.State = cloud.Updating }),
		"Stop":     r.Stop(ctx, m),
		"Delete":   r.Delete(ctx, m),
	} {
		if !errors.Is(err, lost) {
			t.Errorf("%s gives %v", name, err)
		}
	}
	rig.open(t, ours).expect("a ready")
}
