package cloudtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// address is that of every server in memory. Nothing listens on their behalf.
const address = "127.0.0.1"

// group implements [cloud.Servers] for the memory cloud, whose writes all take effect at once.
type group struct {
	*cloud.Group
	api     *Memory
	listing *cloud.Listing

	// mu is held across each request, so that no listing overtakes a write.
	mu    sync.Mutex
	table cloud.Table[server]
}

// Open implements [cloud.Cloud].
func (m *Memory) Open(config *cloud.Group) cloud.Servers {
	g := &group{Group: config, api: m, table: cloud.NewTable[server]()}
	g.listing = cloud.NewListing(g)
	return g
}

func (g *group) Listing() *cloud.Listing { return g.listing }

// RetriesLimited is false, as this cloud has no max_retries: an outage is always waited out.
func (g *group) RetriesLimited() bool { return false }

// List ignores the request for all objects, as servers are this cloud's only objects.
func (g *group) List(_ context.Context, _ bool) (took time.Duration, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	started := time.Now()
	// This listing never omits a server. A real cloud also reads the ids of [cloud.Table.OmittedFrom].
	g.table.Merge(g.api.list(func(s server) bool { return s.Marks.Owner == g.Owner }), nil)
	return time.Since(started), nil
}

func (g *group) Lagging() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.table.Lagging
}

func (g *group) servers() []server {
	g.mu.Lock()
	defer g.mu.Unlock()
	byMember := func(a, b server) int { return strings.Compare(a.Marks.Member, b.Marks.Member) }
	return slices.SortedFunc(maps.Values(g.table.Items), byMember)
}

func (g *group) Members() (members []*cloud.Member) {
	for _, s := range g.servers() {
		members = append(members, s.member())
	}
	return members
}

func (s server) member() *cloud.Member {
	m := cloud.NewMember(s.Marks.Member)
	m.Address = address
	m.PortIDs = []string{s.ID}
	m.ReplacementPending = s.createMarks.ReplacementPending
	m.SetServer(s.Server)
	return m
}

func (g *group) Member(id string) *cloud.Member {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range g.table.Items {
		if s.Marks.Member == id {
			return s.member()
		}
	}
	return cloud.NewMember(id)
}

func (g *group) update(ctx context.Context, serverID string, change func(*server)) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	changed, err := g.api.update(ctx, serverID, change)
	if err == nil {
		g.table.Put(changed)
	}
	return err
}

func (g *group) Create(ctx context.Context, m cloud.MemberSpec, marks cloud.Marks) error {
	s := server{createMarks: g.NewCreateMarks(), Server: cloud.Server{
		Name:      m.Name,
		CreatedAt: time.Now(),
		Zone:      m.Zone(),
		Marks:     marks,
		Image:     m.Template.Resolved.ImageID,
		Flavor:    m.Template.Resolved.FlavorName,
		Tags:      m.Settings.Tags,
		Metadata:  m.Settings.Metadata,
	}}
	s.setClaim(rolling.Running)
	if s.Image == BrokenImage {
		s.setClaim(rolling.Faulty)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for {
		// Asking again without this look-up would make a second server after a lost reply.
		found := g.api.list(func(s server) bool { return s.Marks.Owner == g.Owner && s.Marks.Member == m.ID })
		if len(found) > 0 {
			g.table.Put(found[0])
			return nil
		}
		err := g.api.write(ctx, func() {
			g.api.created++
			s.ID = fmt.Sprintf("server-%06d", g.api.created)
			g.api.servers = append(g.api.servers, s)
		})
		if err != nil && !errors.Is(err, errReplyLost) {
			return err
		}
	}
}

func (s *server) setClaim(claim rolling.Claim) {
	s.Claim = claim
	s.Running = claim == rolling.Running
	s.Status = cmp.Or(string(claim), "running")
}

func (g *group) AwaitBoot(_ context.Context, m cloud.MemberSpec) error { return g.Fault(m) }

func (g *group) Fault(m cloud.MemberSpec) error {
	switch s := g.Member(m.ID).Server; {
	case s == nil:
		return cloud.ErrServerGone
	case !s.Running:
		return fmt.Errorf("the server is %s", s.Status)
	default:
		return nil
	}
}

// SetMarks takes two requests, so that a test can kill a run between them. The state Ready is written
// after the other marks, and any other state before them, so a half-changed member never looks ready.
func (g *group) SetMarks(ctx context.Context, m cloud.MemberSpec, change func(*cloud.Marks)) error {
	member := g.Member(m.ID)
	marks := member.Marks()
	change(&marks)
	if member.Server == nil && (marks.State == cloud.Leaving || marks.State == cloud.Failed) {
		return nil
	}
	halfway := member.Marks()
	if marks.State == cloud.Ready {
		halfway = marks
		halfway.State = member.Marks().State
	} else {
		halfway.State = marks.State
	}
	if err := g.update(ctx, member.ServerID, func(s *server) { s.Marks = halfway }); err != nil {
		return err
	}
	return g.update(ctx, member.ServerID, func(s *server) { s.Marks = marks })
}

func (g *group) Configure(ctx context.Context, m cloud.MemberSpec, change func(*cloud.Marks)) error {
	if err := g.SetMarks(ctx, m, change); err != nil {
		return err
	}
	return g.update(ctx, g.Member(m.ID).ServerID, func(s *server) {
		s.Tags, s.Metadata = m.Settings.Relabel(s.Server)
		s.Marks.LabelFingerprints = m.Settings.Fingerprints()
	})
}

func (g *group) Start(ctx context.Context, m cloud.MemberSpec) (wasOff bool, err error) {
	member := g.Member(m.ID)
	if member.Server != nil && member.Claim != rolling.Stopped {
		return false, nil
	}
	err = g.update(ctx, member.ServerID, func(s *server) { s.setClaim(rolling.Running) })
	return err == nil, err
}

func (g *group) Stop(ctx context.Context, m cloud.MemberSpec) error {
	return ignoreGone(g.update(ctx, g.Member(m.ID).ServerID, func(s *server) { s.setClaim(rolling.Stopped) }))
}

func ignoreGone(err error) error {
	if errors.Is(err, cloud.ErrServerGone) {
		return nil
	}
	return err
}

func (g *group) Delete(ctx context.Context, m cloud.MemberSpec) error {
	id := g.Member(m.ID).ServerID
	err := g.api.repeat(ctx, func() {
		g.api.servers = slices.DeleteFunc(g.api.servers, func(s server) bool { return s.ID == id })
	})
	if err != nil {
		return rolling.Classify(err, rolling.ErrStuck)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.table.Drop(id)
	return nil
}

func (g *group) AwaitDeletion(ctx context.Context, m cloud.MemberSpec) error {
	return g.listing.Await(ctx, g.BootTimeout, func() (bool, error) { return g.Member(m.ID).Server == nil, nil })
}

// Release has nothing to delete, as a member in memory has only its server.
func (*group) Release(context.Context, cloud.MemberSpec, string) error { return nil }

func (g *group) Inspect(_ context.Context, serverID string, _ cloud.Template) (*cloud.Candidate, error) {
	s, exists := g.api.get(serverID)
	if !exists {
		return nil, nil
	}
	adopt := func(ctx context.Context, _ cloud.MemberSpec, marks cloud.Marks) error {
		return g.update(ctx, serverID, func(s *server) {
			s.Marks = marks
			s.createMarks = g.NewCreateMarks()
		})
	}
	return &cloud.Candidate{Server: s.Server, Addresses: [][]string{{address}}, Adopt: adopt}, nil
}

func (g *group) Anchors() (anchors []cloud.Anchor) {
	for _, s := range g.servers() {
		anchors = append(anchors, s.anchor())
	}
	return anchors
}

func (g *group) SetCreateMarks(ctx context.Context, anchorID string, change func(*cloud.CreateMarks)) error {
	return ignoreGone(g.update(ctx, anchorID, func(s *server) { change(&s.createMarks) }))
}

func (g *group) TakeOver(ctx context.Context, t cloud.Takeover) error {
	move := func(a cloud.Anchor) error {
		return ignoreGone(g.update(ctx, a.ID, func(s *server) {
			s.Marks.Owner = g.Owner
			s.createMarks = a.CreateMarks
		}))
	}
	// A member in memory has no other object than its anchor.
	return t.InOrder(move, func() error { return nil })
}
