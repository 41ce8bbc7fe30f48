package record

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Servers is the cloud's part of a group's [Records].
type Servers interface {
	// Member and Rebuild come with a [cloud.Inventory].
	Member(id string) *cloud.Member
	Rebuild()
	// Holders lists every server in the project.
	Holders(ctx context.Context) ([]Holder, error)
	// KeepAddresses passes the addresses that a member's server has taken to [Records.GiveRecord].
	KeepAddresses(ctx context.Context, memberID string) error
}

// Records are one group's records. They give the [cloud.Servers] that embeds them the methods for anchors,
// [cloud.Remains] and [cloud.Addresses].
type Records struct {
	group   *cloud.Group
	wording cloud.Wording
	store   Store
	servers Servers
	// turn orders the writes.
	turn sync.Mutex

	mu       sync.Mutex
	table    cloud.Table[Record]
	byMember map[string]Record
}

// Open makes no request.
func Open(group *cloud.Group, wording cloud.Wording, store Store, servers Servers) *Records {
	return &Records{group: group, wording: wording, store: store, servers: servers, table: cloud.NewTable[Record]()}
}

func (g *Records) owns(r Record) bool { return r.owner() == g.group.Owner }

func (g *Records) find(match func(Record) bool) []Record {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.SortedFunc(slices.Values(g.table.Find(match)), func(a, b Record) int { return cmp.Compare(a.ID, b.ID) })
}

// change is the only way to change the table.
func (g *Records) change(do func()) {
	g.mu.Lock()
	do()
	g.table.Touched = nil
	g.byMember = map[string]Record{}
	for _, r := range g.table.Items {
		if !r.idle() {
			g.byMember[r.member()] = r
		}
	}
	g.mu.Unlock()
	g.servers.Rebuild()
}

// ListRecords reads the group's records again.
func (g *Records) ListRecords(ctx context.Context) error {
	listed, err := g.store.ListRecords(ctx)
	listed = cloud.Filter(listed, g.owns)
	for _, r := range listed {
		err = cmp.Or(err, r.FormatError)
	}
	if err == nil {
		g.change(func() { g.table.Merge(listed, nil) })
	}
	return err
}

func (g *Records) write(ctx context.Context, id string, next func(*Record) Edit) error {
	g.turn.Lock()
	defer g.turn.Unlock()
	written, err := g.store.WriteRecord(ctx, id, next)
	switch {
	case err != nil:
	case written == nil || !g.owns(*written):
		g.change(func() { g.table.Drop(id) })
	default:
		g.change(func() { g.table.Put(*written) })
	}
	return err
}

// edit does nothing to a record that is gone, or that another group has taken over.
func (g *Records) edit(ctx context.Context, id string, next func(Record) Edit) error {
	return g.write(ctx, id, func(r *Record) Edit {
		if r == nil || !g.owns(*r) {
			return Edit{}
		}
		return next(*r)
	})
}

func deletion(Record) Edit { return Edit{Delete: true} }

// RecordOf gives the zero Record for a member that has none.
func (g *Records) RecordOf(memberID string) Record {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.byMember[memberID]
}

// Remains is as in [cloud.Remains].
func (g *Records) Remains() []*cloud.Member {
	return cloud.Convert(g.find(func(r Record) bool { return !r.idle() }), func(r Record) *cloud.Member {
		a := r.anchor()
		m := cloud.NewMember(a.Member)
		m.Slot = r.slot()
		m.Revision = a.Revision
		m.ReplacementPending = a.ReplacementPending
		m.Address = r.Address(a.NetworkID)
		m.Lasting = a.Stable && m.Address != ""
		return m
	})
}

// Unbuilt gives the names of the servers that have a record, and that the listing lacks.
func (g *Records) Unbuilt() (names []string) {
	for _, r := range g.find(func(r Record) bool { return !r.idle() }) {
		if g.servers.Member(r.member()).Server == nil {
			names = append(names, r.Marks["instance"])
		}
	}
	return names
}

// Anchors is as in [cloud.Servers].
func (g *Records) Anchors() []cloud.Anchor {
	return cloud.Convert(g.find(g.owns), func(r Record) cloud.Anchor {
		a := r.anchor()
		a.ServerID = g.servers.Member(a.Member).ServerID
		return a
	})
}

// SetCreateMarks is as in [cloud.Servers].
func (g *Records) SetCreateMarks(ctx context.Context, anchorID string, change func(*cloud.CreateMarks)) error {
	return g.edit(ctx, anchorID, func(r Record) Edit {
		marks := r.anchor().CreateMarks
		change(&marks)
		return Edit{Marks: marks.Texts()}
	})
}

// TakeOverRecords is [cloud.Takeover.InOrder] for records.
func (g *Records) TakeOverRecords(ctx context.Context, t cloud.Takeover, moveOthers func() error) error {
	return t.InOrder(func(a cloud.Anchor) error {
		marks := a.Texts()
		marks["owner"] = g.group.Owner
		return g.write(ctx, a.ID, func(r *Record) Edit {
			if r == nil || (!g.owns(*r) && !slices.Contains(t.Owners, r.owner())) {
				return Edit{}
			}
			return Edit{Marks: marks}
		})
	}, moveOthers)
}

// ofSlot is a stable slot's record, or the zero Record.
func (g *Records) ofSlot(slot string) Record {
	return cloud.ItemAt(g.find(func(r Record) bool { return r.stable() && r.slot() == slot }), 0)
}

// GiveRecord gives a member a record: its own, its stable slot's, or a new one. Addresses are by network.
// Server has the [ServerMarks].
func (g *Records) GiveRecord(ctx context.Context, server, addresses map[string]string) error {
	member, slot := server["member"], server["slot"]
	id := g.RecordOf(member).ID
	if r := g.ofSlot(slot); server["stable"] != "" && g.servers.Member(r.member()).Server == nil {
		id = cmp.Or(id, r.ID)
	}
	id = cmp.Or(id, "rolling-"+g.group.Owner+"-"+slot+"-"+rolling.NewID(2))
	kept := map[string]string{"owner": g.group.Owner, "instance": server["name"]}
	for _, name := range []string{"member", "slot", "revision", "networks", "stable"} {
		kept[name] = server[name]
	}
	for network, address := range addresses {
		kept["address."+network] = address
	}
	fresh := g.group.NewCreateMarks().Texts()
	maps.Copy(fresh, kept)
	description := "The record of a member of the rolling_group " + g.group.Name + ". Do not use or delete it."
	return g.write(ctx, id, func(r *Record) Edit {
		switch {
		case r != nil && !g.owns(*r):
			return Edit{}
		case r != nil && r.member() == member:
			return Edit{Marks: kept}
		default:
			return Edit{Marks: fresh, Description: description}
		}
	})
}

// Release is as in [cloud.Servers].
func (g *Records) Release(ctx context.Context, m cloud.MemberSpec, _ string) error {
	switch r := g.RecordOf(m.ID); {
	case r.ID == "":
		return nil
	case r.stable():
		return g.edit(ctx, r.ID, func(Record) Edit { return Edit{Marks: map[string]string{"member": "", "due": ""}} })
	default:
		return g.edit(ctx, r.ID, deletion)
	}
}
