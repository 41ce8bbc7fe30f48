package hetzner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
)

// This file has what a stable slot's primary IPs and volumes have in common, and the volumes.

// releaseTime is how long a deleted server may go on holding its primary IPs and volumes.
const releaseTime = 2 * time.Minute

// listParts also reads by id each part that was seen before and that the listing omits (P9).
func (g *group) listParts(ctx context.Context, kinds ...collection) error {
	owned := func(p part) bool { return p.Labels.mark("owner") == g.Owner }
	listed := g.findParts(func(p part) bool { return !slices.Contains(kinds, p.ref().in) })
	for _, kind := range kinds {
		found, err := list[part](ctx, g.api, kind, g.ownerFilter()...)
		if err != nil {
			return err
		}
		listed = append(listed, cloud.Filter(found, owned)...)
	}
	expected := slices.Clone(g.Known.IdlePorts)
	for _, o := range g.Known.Members {
		expected = append(expected, cloud.ItemAt(o.PortIDs, 0))
	}
	g.locked(func() { expected = g.parts.OmittedFrom(listed, expected, func(part) bool { return true }) })
	omitted, err := cloud.ReadEach(expected, func(key string) (*part, error) { return get[part](ctx, g.api, parseRef(key)) })
	if err != nil {
		return err
	}
	listed = append(listed, cloud.Filter(omitted, owned)...)
	for _, p := range listed {
		if err := p.Labels.formatError(p.ref()); err != nil {
			return err
		}
	}
	g.locked(func() { g.parts.Merge(listed, nil) })
	return nil
}

func (g *group) findParts(match func(part) bool) (found []part) {
	g.locked(func() { found = g.parts.Find(match) })
	slices.SortFunc(found, func(a, b part) int { return cmp.Compare(a.ID, b.ID) })
	return found
}

func (g *group) allParts() []part { return g.findParts(func(part) bool { return true }) }

// partMarks make a primary IP or a volume the slot's.
func (g *group) partMarks(m cloud.MemberSpec) map[string]string {
	texts := g.NewCreateMarks().Texts()
	maps.Copy(texts, map[string]string{
		"format": marksFormat, "owner": g.Owner, "group": g.Name, "slot": m.Slot, "revision": m.Revision,
		"stable": "1", "networks": strings.Join(m.Template.Resolved.NetworkIDs, ","),
	})
	return texts
}

// createPart gives the part a name that follows from the slot, so that a later run's create finds the part too.
func (g *group) createPart(ctx context.Context, m cloud.MemberSpec, in collection, role string, body func(name string) any) (part, error) {
	name := fmt.Sprintf("%.30s-%s-%s-%.8s", g.Name, m.Slot, role, g.Owner)
	created, _, err := create[part](ctx, g, in, name, map[string]string{"owner": g.Owner, "slot": m.Slot}, body(name))
	return created, err
}

// awaitFree waits while the part is being made, or has a server that no longer exists. The result is nil if the part is gone.
func (g *group) awaitFree(ctx context.Context, r ref) (p *part, err error) {
	err = cloud.Poll(ctx, releaseTime, func(ctx context.Context) (bool, error) {
		if p, err = get[part](ctx, g.api, r); p == nil {
			return true, err
		}
		if p.holder() == "" {
			return p.Status != "creating", nil
		}
		exists, err := g.api.Exists(ctx, p.holder())
		if exists {
			err = fmt.Errorf("the server %s has it; take it from that server first", p.holder())
		}
		return false, err
	})
	if err != nil {
		return nil, cloud.BlamePlatform(fmt.Errorf("%s %s is not free: %w", r.in.item(), r.id, err))
	}
	return p, nil
}

func (g *group) deletePart(ctx context.Context, r ref) error {
	p, err := g.awaitFree(ctx, r)
	if p != nil && p.Labels.mark("owner") == g.Owner {
		err = rest.Delete(ctx, g.api, r.String(), nil)
	}
	if err == nil {
		g.locked(func() { g.parts.Drop(r.String()) })
	}
	return err
}

func (p part) volume() cloud.Volume {
	return cloud.Volume{
		ID: idText(p.ID), Slot: p.Labels.mark("slot"), Block: p.Labels.mark("volume"), Size: p.Size, Users: cloud.SplitList(p.holder()),
	}
}

func (g *group) MarkedVolumes(ctx context.Context) ([]cloud.Volume, error) {
	err := g.listParts(ctx, volumes)
	return cloud.Convert(g.findParts(func(p part) bool { return p.ref().in == volumes }), part.volume), err
}

func (g *group) ReadVolume(ctx context.Context, id string) (*cloud.Volume, error) {
	p, err := get[part](ctx, g.api, volumes.ref(id))
	return cloud.ConvertFound(p, part.volume), err
}

func (g *group) CreateVolume(ctx context.Context, m cloud.MemberSpec, block int) (string, error) {
	want := m.Template.Shape.DataVolumes[block]
	marks := g.partMarks(m)
	marks["volume"] = strconv.Itoa(block)
	created, err := g.createPart(ctx, m, volumes, "data"+marks["volume"], func(name string) any {
		request := schema.VolumeCreateRequest{
			Name: name, Size: want.Size, Location: &schema.IDOrName{Name: m.Zone()}, Labels: labels{}.withMarks(marks).field(),
		}
		if want.Type != "" {
			request.Format = &want.Type
		}
		return request
	})
	if err != nil {
		return "", err
	}
	if p, err := g.awaitFree(ctx, created.ref()); p == nil {
		return "", cmp.Or(err, cloud.BlamePlatform(fmt.Errorf("the new volume %s is gone", created.Name)))
	}
	return idText(created.ID), nil
}

func (g *group) ResizeVolume(ctx context.Context, id string, size int) error {
	return g.act(ctx, volumes.ref(id), "resize", schema.VolumeActionResizeVolumeRequest{Size: size})
}

func (g *group) DeleteVolume(ctx context.Context, id string) error {
	return g.deletePart(ctx, volumes.ref(id))
}

// CheckVolumes also refuses a volume in another location than its slot, as no server of the slot could have that volume.
func (g *group) CheckVolumes(ctx context.Context, t cloud.Template, slots []string) error {
	if len(slots) == 0 || len(t.Shape.DataVolumes) == 0 {
		return nil
	}
	all, err := list[part](ctx, g.api, volumes, "sort", "id")
	problems := cloud.Problems{err}
	for _, m := range g.NextMembers(t, slots) {
		for n, block := range t.Shape.DataVolumes {
			for _, p := range all {
				v := p.volume()
				isOwn := p.Labels.mark("owner") == g.Owner && v.Slot == m.Slot && v.Block == strconv.Itoa(n)
				if v.ID == m.VolumeID(n) || (isOwn && !block.Supplied) {
					problems.Add(checkLocation(m, p))
				}
			}
		}
	}
	return errors.Join(problems.Err(), g.StableVolumes.CheckVolumes(ctx, t, slots))
}

func checkLocation(m cloud.MemberSpec, p part) error {
	if p.Location.Name == m.Zone() {
		return nil
	}
	return at("locations").Errorf("Slot %s needs the %s %s, which cannot leave %s, and this list gives the slot %s. "+
		"Order the list so that the slot gets %[4]s.", m.Slot, p.ref().in.item(), p.Name, p.Location.Name, m.Zone())
}
