package cloud_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// volumes is a backend whose listing shows only the volumes that have marks.
type volumes []cloud.Volume

func (volumes) Members() []*cloud.Member                   { return nil }
func (volumes) DeleteVolume(context.Context, string) error { return nil }

func (volumes) CreateVolume(context.Context, cloud.MemberSpec, int) (string, error) {
	return "new", nil
}

// ResizeVolume takes effect and fails, as the repeat of a request whose reply was lost does.
func (all volumes) ResizeVolume(ctx context.Context, id string, size int) error {
	v, _ := all.ReadVolume(ctx, id)
	v.Size = size
	return fmt.Errorf("the volume has %d GB already", size)
}

func (all volumes) MarkedVolumes(context.Context) ([]cloud.Volume, error) {
	return cloud.Filter(all, func(v cloud.Volume) bool { return v.Slot != "" }), nil
}

func (all volumes) ReadVolume(_ context.Context, id string) (*cloud.Volume, error) {
	if n := slices.IndexFunc(all, func(v cloud.Volume) bool { return v.ID == id }); n >= 0 {
		return &all[n], nil
	}
	return nil, nil
}

func TestSlotGetsANewVolumeOnlyIfItHasNone(t *testing.T) {
	t.Parallel()
	marked := func(id string) cloud.Volume { return cloud.Volume{ID: id, Slot: "0", Block: "0"} }
	for name, c := range map[string]struct {
		all            volumes
		recorded, want string
	}{
		"never had one":      {volumes{{ID: "a", Slot: "1", Block: "0"}}, "", "[new] <nil> []"},
		"found by its marks": {volumes{marked("a")}, "", "[a] <nil> []"},
		"lost its marks":     {volumes{{ID: "a"}, marked("b")}, "a", "[a] <nil> []"},
		"deleted":            {nil, "a", "[new] <nil> [A slot gets a new, empty volume]"},
		"two are marked":     {volumes{marked("a"), marked("b")}, "", "a and b are both marked"},
		"another's":          {volumes{{ID: "a", Users: []string{"mail"}}}, "a", "which mail has"},
		"too small":          {volumes{{ID: "a", Size: 5}}, "a", "[a] <nil> []"},
	} {
		var warnings []string
		group := &cloud.Group{Volumes: cloud.SlotVolumes{"0": {c.recorded}}}
		group.Warn = func(summary, _ string) { warnings = append(warnings, summary) }
		m := cloud.MemberSpec{Slot: "0", Template: cloud.Template{Shape: cloud.Shape{DataVolumes: []cloud.DataVolume{{Size: 10}}}}}
		ids, err := cloud.NewStableVolumes(group, cloud.Wording{}, c.all).PrepareVolumes(t.Context(), m)
		if got := fmt.Sprint(ids, err, warnings); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

// withMember is a backend whose group has one member.
type withMember struct {
	volumes
	member *cloud.Member
}

func (b withMember) Members() []*cloud.Member { return []*cloud.Member{b.member} }

func TestAnAttachedVolumeThatSeemsGoneIsNotReplaced(t *testing.T) {
	t.Parallel()
	old := &cloud.Member{Observed: cloud.Observed{Slot: "0", Volumes: []string{"a"}}, Server: &cloud.Server{}}
	group := &cloud.Group{Volumes: cloud.SlotVolumes{"0": {"a"}}}
	next := cloud.MemberSpec{Slot: "0", Template: cloud.Template{Shape: cloud.Shape{DataVolumes: []cloud.DataVolume{{Size: 10}}}}}
	err := cloud.NewStableVolumes(group, cloud.Wording{}, withMember{member: old}).SecureVolumes(t.Context(), next, old.ID)
	if err == nil || !strings.Contains(err.Error(), "Slot 0 needs the volume a") {
		t.Errorf("got %v, want a refusal that names the volume", err)
	}
}

func TestWholeGiB(t *testing.T) {
	for text, want := range map[string]int{"": 0, "0": 0, "ten": 0, "10GiB": 10, "20GB": 18, "512MiB": 1, "2TiB": 2048, "3221225472": 3} {
		if got := cloud.WholeGiB(text); got != want {
			t.Errorf("%q is read as %d GiB, want %d", text, got, want)
		}
	}
}
