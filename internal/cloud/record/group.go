package record

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Backend is the cloud's part of a group's [Records]. The type that embeds the records implements it,
// and has the List and the Complete of [cloud.Backend] from them.
type Backend[S any] interface {
	cloud.Backend[S]
	// ProjectServers lists every server in the project, with its addresses.
	ProjectServers(ctx context.Context) ([]S, error)
	// AwaitCreates waits until the cloud has ended its work on the servers with the names, whichever run asked for that work.
	AwaitCreates(ctx context.Context, names []string) error
	// WriteMarks sets the marks in one request. An empty text removes its mark. A server that is gone gives [cloud.ErrServerGone].
	WriteMarks(ctx context.Context, listed S, texts map[string]string) error
	// Reserve makes the cloud keep the addresses, which are by network, for the server. An interface that has a reservation keeps it.
	Reserve(ctx context.Context, listed S, addresses map[string]string) error
	// TakeOverVolumes gives the group the volumes of the takeover's owners.
	TakeOverVolumes(ctx context.Context, t cloud.Takeover) error
}

// Records are one group's records and servers. They give the [cloud.Servers] that embeds them
// the methods for listing, marks, anchors, adoption and takeover, and all of [cloud.Addresses].
type Records[S Server[S]] struct {
	*cloud.Inventory[S]
	wording cloud.Wording
	store   Store
	backend Backend[S]
	// turn orders the writes.
	turn sync.Mutex

	mu       sync.Mutex
	table    cloud.Table[Record]
	byMember map[string]Record
}

// Open makes no request.
func Open[S Server[S]](group *cloud.Group, wording cloud.Wording, store Store, backend Backend[S]) *Records[S] {
	inventory := cloud.NewInventory[S](group, backend)
	return &Records[S]{Inventory: inventory, wording: wording, store: store, backend: backend, table: cloud.NewTable[Record]()}
}

func (g *Records[S]) owns(r Record) bool { return r.owner() == g.Owner }

func (g *Records[S]) find(match func(Record) bool) []Record {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.SortedFunc(slices.Values(g.table.Find(match)), func(a, b Record) int { return cmp.Compare(a.ID, b.ID) })
}

// change is the only way to change the table.
func (g *Records[S]) change(do func()) {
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
	g.Rebuild()
}

// List is as in [cloud.Source].
func (g *Records[S]) List(ctx context.Context, all bool) (time.Duration, error) {
	if !all {
		return g.Inventory.List(ctx, false)
	}
	if err := g.listRecords(ctx); err != nil {
		return 0, err
	}
	took, err := g.Inventory.List(ctx, true)
	if err != nil || len(g.unbuilt()) == 0 {
		return took, err
	}
	// A cloud accepts a create some time before it lists the server. The create of a killed run must not be overlooked (P4).
	brief, cancel := context.WithTimeout(ctx, cloud.ListingLag)
	defer cancel()
	// A create that lasts longer has been listed by then, and the listing reports any other trouble.
	_ = g.backend.AwaitCreates(brief, g.unbuilt())
	return g.Inventory.List(ctx, false)
}

func (g *Records[S]) listRecords(ctx context.Context) error {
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

func (g *Records[S]) write(ctx context.Context, id string, next func(*Record) Edit) error {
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
func (g *Records[S]) edit(ctx context.Context, id string, next func(Record) Edit) error {
	return g.write(ctx, id, func(r *Record) Edit {
		if r == nil || !g.owns(*r) {
			return Edit{}
		}
		return next(*r)
	})
}

func deletion(Record) Edit { return Edit{Delete: true} }

// recordOf gives the zero Record for a member that has none.
func (g *Records[S]) recordOf(memberID string) Record {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.byMember[memberID]
}

// Remains is as in [cloud.Remains].
func (g *Records[S]) Remains() []*cloud.Member {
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

// unbuilt gives the names of the servers that have a record, and that the listing lacks.
func (g *Records[S]) unbuilt() (names []string) {
	for _, r := range g.find(func(r Record) bool { return !r.idle() }) {
		if g.Member(r.member()).Server == nil {
			names = append(names, r.Marks["instance"])
		}
	}
	return names
}

// Anchors is as in [cloud.Servers].
func (g *Records[S]) Anchors() []cloud.Anchor {
	return cloud.Convert(g.find(g.owns), func(r Record) cloud.Anchor {
		a := r.anchor()
		a.ServerID = g.Member(a.Member).ServerID
		return a
	})
}

// SetCreateMarks is as in [cloud.Servers].
func (g *Records[S]) SetCreateMarks(ctx context.Context, anchorID string, change func(*cloud.CreateMarks)) error {
	return g.edit(ctx, anchorID, func(r Record) Edit { return Edit{Marks: cloud.ChangeCreateMarks(r.mark, change)} })
}

// ofSlot is a stable slot's record, or the zero Record.
func (g *Records[S]) ofSlot(slot string) Record {
	return cloud.ItemAt(g.find(func(r Record) bool { return r.stable() && r.slot() == slot }), 0)
}

// giveRecord gives a member a record: its own, its stable slot's, or a new one. Addresses are by network.
// Server has the result of [Records.FirstMarks].
func (g *Records[S]) giveRecord(ctx context.Context, server, addresses map[string]string) error {
	member, slot := server["member"], server["slot"]
	id := g.recordOf(member).ID
	if r := g.ofSlot(slot); server["stable"] != "" && g.Member(r.member()).Server == nil {
		id = cmp.Or(id, r.ID)
	}
	id = cmp.Or(id, "rolling-"+g.Owner+"-"+slot+"-"+rolling.NewID(2))
	kept := map[string]string{"owner": g.Owner, "instance": server["name"]}
	for _, name := range []string{"member", "slot", "revision", "networks", "stable"} {
		kept[name] = server[name]
	}
	for network, address := range addresses {
		kept["address."+network] = address
	}
	fresh := g.NewCreateMarks().Texts()
	maps.Copy(fresh, kept)
	description := "The record of a member of the rolling_group " + g.Name + ". Do not use or delete it."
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
func (g *Records[S]) Release(ctx context.Context, m cloud.MemberSpec, _ string) error {
	switch r := g.recordOf(m.ID); {
	case r.ID == "":
		return nil
	case r.stable():
		return g.edit(ctx, r.ID, func(Record) Edit { return Edit{Marks: map[string]string{"member": "", "due": ""}} })
	default:
		return g.edit(ctx, r.ID, deletion)
	}
}
