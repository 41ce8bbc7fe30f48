package cloudtest

import (
	"cmp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// Rig is an empty project in a cloud under test, and the means to make its API fail.
type Rig struct {
	Cloud cloud.Cloud
	// Shape has an image, a flavor and a network that the cloud knows by name.
	Shape cloud.Shape
	// PageSize is the most servers in one page of a listing. Keep it small.
	PageSize int
	// BootTimeout defaults to a minute.
	BootTimeout time.Duration
	// NoTags and NoMetadata are for a cloud that has only one of the two kinds of label.
	NoTags, NoMetadata bool
	// OnWrite has decide choose the fate of each later request that changes something. Nil ends that.
	OnWrite func(decide func() Fate)
}

// Fate is what becomes of one request.
type Fate int

const (
	// Deliver lets the request succeed.
	Deliver Fate = iota
	// LoseReply carries the request out, and closes the connection with no reply.
	LoseReply
	// Refuse answers with an error that is not worth a retry. The request has no effect.
	Refuse
)

const groupName = "web"

// run is one process's access to a group. A new run knows nothing of earlier runs, as after a kill.
type run struct {
	cloud.Servers
	t        *testing.T
	config   *cloud.Group
	template cloud.Template
}

// open starts a run, and lists the group.
func (r Rig) open(t *testing.T, owner string) *run {
	t.Helper()
	shape := r.Shape
	shape.Name = groupName
	resolved, err := r.Cloud.Resolve(t.Context(), shape, "")
	must(t, err)
	config := &cloud.Group{
		Owner:       owner,
		Name:        groupName,
		BootTimeout: cmp.Or(r.BootTimeout, time.Minute),
		ShapeOf:     func(string) (cloud.Shape, bool) { return shape, true },
		Warn:        func(summary, detail string) { t.Errorf("unexpected notice: %s: %s", summary, detail) },
	}
	opened := &run{Servers: r.Cloud.Open(config), t: t, config: config, template: cloud.Template{Shape: shape, Resolved: resolved}}
	must(t, opened.Listing().Reload(t.Context()))
	return opened
}

// withFault does the work while the nth write has the fate. After a refusal every later write is
// refused too, as if the process had been killed. It reports whether the work made an nth write.
func (r Rig) withFault(nth int, fate Fate, work func() error) (reached bool, err error) {
	var writes atomic.Int64
	r.OnWrite(func() Fate {
		count := int(writes.Add(1))
		if count == nth || (count > nth && fate == Refuse) {
			return fate
		}
		return Deliver
	})
	defer r.OnWrite(nil)
	err = work()
	return int(writes.Load()) >= nth, err
}

// labelled gives settings with a tag and a metadata key of each name, as far as the cloud has those.
func (r Rig) labelled(names ...string) cloud.Settings {
	settings := cloud.Settings{Metadata: map[string]string{}}
	for _, name := range names {
		if !r.NoTags {
			settings.Tags = append(settings.Tags, name)
		}
		if !r.NoMetadata {
			settings.Metadata[name] = "1"
		}
	}
	return settings
}

// expectServers checks the whole project, and so finds duplicates and leaks that a group's own listing could miss.
func (r Rig) expectServers(t *testing.T, want int) {
	t.Helper()
	servers, err := r.Cloud.ServersNamed(t.Context(), groupName)
	must(t, err)
	anchors, err := r.Cloud.Anchors(t.Context())
	must(t, err)
	if len(servers) != want || len(anchors) != want {
		t.Fatalf("the project has %d servers and %d anchors, want %d of each", len(servers), len(anchors), want)
	}
}

func (r *run) spec(id string) cloud.MemberSpec {
	// A cloud may demand unique names, so the name has a part of the owner.
	name := groupName + "-" + r.config.Owner[:2] + "-" + id
	return cloud.MemberSpec{ID: id, Name: name, Slot: "0", Revision: "r1", Template: r.template}
}

func (r *run) marks(m cloud.MemberSpec) cloud.Marks {
	return cloud.Marks{
		Owner:             r.config.Owner,
		Group:             groupName,
		Slot:              m.Slot,
		Member:            m.ID,
		Revision:          m.Revision,
		Image:             m.Template.Resolved.ImageID,
		LabelFingerprints: m.Settings.Fingerprints(),
		State:             cloud.Starting,
	}
}

// create makes the calls with which the group's driver builds a member.
func (r *run) create(m cloud.MemberSpec, marks cloud.Marks) error {
	ctx := r.t.Context()
	if addresses, offered := r.Servers.(cloud.Addresses); offered {
		if err := addresses.CreatePorts(ctx, m); err != nil {
			return err
		}
	}
	if err := r.Create(ctx, m, marks); err != nil {
		return err
	}
	return r.AwaitBoot(ctx, m)
}

func (r *run) createReady(m cloud.MemberSpec) error {
	if err := r.create(m, r.marks(m)); err != nil {
		return err
	}
	return r.SetMarks(r.t.Context(), m, func(marks *cloud.Marks) { marks.State = cloud.Ready })
}

// remove makes the calls with which the group's driver removes a member.
func (r *run) remove(m cloud.MemberSpec) error {
	ctx := r.t.Context()
	if err := r.SetMarks(ctx, m, func(marks *cloud.Marks) { marks.State = cloud.Leaving }); err != nil {
		return err
	}
	if err := r.Delete(ctx, m); err != nil {
		return err
	}
	if err := r.AwaitDeletion(ctx, m); err != nil {
		return err
	}
	return r.Release(ctx, m, "")
}

// expect checks the listed members, each given as "id state".
func (r *run) expect(want ...string) {
	r.t.Helper()
	var got []string
	for _, m := range r.Members() {
		got = append(got, m.ID+" "+string(m.State))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("group %s has the members %q, want %q", r.config.Owner, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
