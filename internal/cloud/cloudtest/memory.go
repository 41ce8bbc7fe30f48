// Package cloudtest has the conformance suite that every cloud must pass, and a cloud in memory.
// Only tests import it.
package cloudtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// The names that [Memory] knows. Each name is also the id.
const (
	ImageV1 = "v1"
	ImageV2 = "v2"
	// BrokenImage builds servers that are in error.
	BrokenImage = "broken"
	Flavor      = "small"
	Network     = "private"
)

const memoryPageSize = 2

var errReplyLost = errors.New("the reply was lost")

// Memory is the smallest [cloud.Cloud]: it has no optional interface, and each server is its own anchor.
// Like a real API, it lists in pages, can lose replies, and cannot change all of a server's marks in one request.
type Memory struct {
	mu      sync.Mutex
	servers []server // sorted by id
	created int
	decide  func() Fate
}

// server is what the memory cloud stores. A stored value is replaced, and its slices and maps are never changed.
type server struct {
	cloud.Server
	createMarks cloud.CreateMarks
}

func (s server) Key() string                        { return s.ID }
func (s server) WithFieldsOf(written server) server { return written }
func (s server) OurFields() string                  { return fmt.Sprint(s.Marks, s.createMarks, s.Tags, s.Metadata) }

func (s server) anchor() cloud.Anchor {
	return cloud.Anchor{
		ID:          s.ID,
		Owner:       s.Marks.Owner,
		Member:      s.Marks.Member,
		Revision:    s.Marks.Revision,
		ServerID:    s.ID,
		NetworkID:   Network,
		CreateMarks: s.createMarks,
	}
}

// NewMemory returns an empty cloud.
func NewMemory() *Memory { return &Memory{} }

// Rig prepares the cloud for [Run].
func (m *Memory) Rig() Rig {
	return Rig{
		Cloud:    m,
		Shape:    cloud.Shape{ImageName: ImageV1, FlavorName: Flavor, Networks: []cloud.Network{{Name: Network}}},
		PageSize: memoryPageSize,
		OnWrite: func(decide func() Fate) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.decide = decide
		},
	}
}

// write is one request that changes the cloud.
func (m *Memory) write(ctx context.Context, effect func()) error {
	if err := cmp.Or(context.Cause(ctx), rolling.CheckLease(ctx)); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	fate := Deliver
	if m.decide != nil {
		fate = m.decide()
	}
	if fate == Refuse {
		return errors.New("the request was refused")
	}
	effect()
	if fate == LoseReply {
		return errReplyLost
	}
	return nil
}

// repeat makes a write that is safe to repeat, until a reply arrives.
func (m *Memory) repeat(ctx context.Context, effect func()) error {
	for {
		if err := m.write(ctx, effect); !errors.Is(err, errReplyLost) {
			return err
		}
	}
}

// update changes a server, and returns the server as changed.
func (m *Memory) update(ctx context.Context, id string, change func(*server)) (changed server, err error) {
	err = m.repeat(ctx, func() {
		if i := slices.IndexFunc(m.servers, func(s server) bool { return s.ID == id }); i >= 0 {
			change(&m.servers[i])
			changed = m.servers[i]
		}
	})
	if err == nil && changed.ID == "" {
		err = cloud.ErrServerGone
	}
	return changed, err
}

// page is one request for the servers whose ids follow the marker.
func (m *Memory) page(marker string) []server {
	m.mu.Lock()
	defer m.mu.Unlock()
	rest := slices.DeleteFunc(slices.Clone(m.servers), func(s server) bool { return s.ID <= marker })
	return rest[:min(len(rest), memoryPageSize)]
}

// list reads every page, and keeps the servers that match.
func (m *Memory) list(match func(server) bool) (found []server) {
	for page := m.page(""); len(page) > 0; page = m.page(page[len(page)-1].ID) {
		for _, s := range page {
			if match(s) {
				found = append(found, s)
			}
		}
	}
	return found
}

func (m *Memory) get(id string) (s server, exists bool) {
	found := m.list(func(s server) bool { return s.ID == id })
	return cloud.ItemAt(found, 0), len(found) > 0
}

// Wording implements [cloud.Cloud].
func (*Memory) Wording() cloud.Wording { return cloud.Wording{Name: "Memory", Block: "memory"} }

// Location implements [cloud.Cloud].
func (*Memory) Location() cloud.Location { return cloud.Location{Project: "memory"} }

func isImage(name string) bool { return name == ImageV1 || name == ImageV2 || name == BrokenImage }

// Resolve implements [cloud.Cloud].
func (*Memory) Resolve(_ context.Context, shape cloud.Shape, pinnedImage string) (cloud.Resolved, error) {
	image := cmp.Or(pinnedImage, shape.ImageID, shape.ImageName)
	flavor := cmp.Or(shape.FlavorID, shape.FlavorName)
	resolved := cloud.Resolved{ImageID: image, ImageName: image, FlavorID: flavor, FlavorName: flavor}
	var errs []error
	check := func(kind, name string, known bool) {
		if name != "" && !known {
			errs = append(errs, fmt.Errorf("there is no %s named %q", kind, name))
		}
	}
	check("image", image, isImage(image))
	check("flavor", flavor, flavor == Flavor)
	for _, n := range shape.Networks {
		name := cmp.Or(n.ID, n.Name)
		check("network", name, name == Network)
		resolved.NetworkIDs = append(resolved.NetworkIDs, name)
		resolved.NetworkNames = append(resolved.NetworkNames, name)
	}
	return resolved, errors.Join(errs...)
}

// Review implements [cloud.Cloud]. Nothing here is ever renamed or deleted.
func (*Memory) Review(_ context.Context, t cloud.Template) (cloud.Resolved, error) {
	return t.Resolved, nil
}

// Preflight implements [cloud.Cloud]. It refuses what a real cloud's block would not offer.
func (*Memory) Preflight(_ context.Context, t *cloud.Template, settings *cloud.Settings, _ cloud.Needs) error {
	if t.Shape.Stable || t.Shape.FloatingIP != nil || len(settings.Pools)+len(settings.SecurityGroups) > 0 {
		return errors.New("the memory cloud has no stable slots, floating IPs, pools or security groups")
	}
	return nil
}

// Image implements [cloud.Cloud].
func (*Memory) Image(_ context.Context, id string) (cloud.Image, error) {
	if !isImage(id) {
		return cloud.Image{}, nil
	}
	return cloud.Image{Usable: true, Name: id}, nil
}

// ImagesNamed implements [cloud.Cloud].
func (*Memory) ImagesNamed(_ context.Context, name string) ([]string, error) {
	if !isImage(name) {
		return nil, nil
	}
	return []string{name}, nil
}

// Hosts implements [cloud.Cloud].
func (m *Memory) Hosts(_ context.Context, selector cloud.Selector) (hosts []cloud.Host, err error) {
	for _, s := range m.list(func(s server) bool { return cloud.ContainsAll(s.Tags, selector.Tags) }) {
		faulty := s.Claim == rolling.Faulty
		hosts = append(hosts, cloud.Host{ID: s.ID, Name: s.Name, Address: address, Zone: s.Zone, Metadata: s.Metadata, Faulty: faulty})
	}
	return hosts, nil
}

// Exists implements [cloud.Cloud].
func (m *Memory) Exists(_ context.Context, id string) (bool, error) {
	_, exists := m.get(id)
	return exists, nil
}

// ServersNamed implements [cloud.Cloud].
func (m *Memory) ServersNamed(_ context.Context, name string) (servers []cloud.Server, err error) {
	for _, s := range m.list(func(s server) bool { return s.Marks.Group == name }) {
		servers = append(servers, s.Server)
	}
	return servers, nil
}

// ServersByID implements [cloud.Cloud].
func (m *Memory) ServersByID(_ context.Context, ids []string) (servers []cloud.Server, err error) {
	for _, id := range ids {
		if s, exists := m.get(id); exists {
			servers = append(servers, s.Server)
		}
	}
	return servers, nil
}

// Anchors implements [cloud.Cloud].
func (m *Memory) Anchors(context.Context) (anchors []cloud.Anchor, err error) {
	for _, s := range m.list(func(s server) bool { return s.Marks.Owner != "" }) {
		anchors = append(anchors, s.anchor())
	}
	return anchors, nil
}

// Anchor implements [cloud.Cloud].
func (m *Memory) Anchor(_ context.Context, id string) (*cloud.Anchor, error) {
	if s, exists := m.get(id); exists {
		return new(s.anchor()), nil
	}
	return nil, nil
}

// WriteAnchor implements [cloud.Cloud].
func (m *Memory) WriteAnchor(ctx context.Context, a cloud.Anchor) error {
	_, err := m.update(ctx, a.ID, func(s *server) { s.createMarks = a.CreateMarks })
	return err
}
