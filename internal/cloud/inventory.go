package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// ServerObject is a cloud's own form of a server.
type ServerObject[S any] interface {
	Object[S]
	// Neutral gives no marks for a server that is no group's.
	Neutral() Server
}

// Backend is a cloud's part of an [Inventory]. The type that embeds the inventory implements it, and so has
// the inventory's [Source]. That type overrides List if the group has objects other than servers.
type Backend[S any] interface {
	Source
	// ListServers lists the group's servers. The inventory leaves out any server of another owner.
	ListServers(ctx context.Context) ([]S, error)
	// ReadServer reads a server that the listing omits. The result is nil if there is no such server.
	ReadServer(ctx context.Context, id, name string) (*S, error)
	// Complete sets what [Member.SetServer] cannot know, such as Address and PortIDs. It runs under the inventory's lock.
	Complete(m *Member, s S)
}

// Remains is a [Backend] whose members can outlive their servers.
type Remains interface {
	// Remains gives the members as their other objects show them. It runs under the inventory's lock.
	Remains() []*Member
}

// Inventory keeps one group's servers, and builds the members from them.
// It gives the [Servers] that embeds it the methods Listing, Members, Member and Fault.
type Inventory[S ServerObject[S]] struct {
	*Group
	// CreatesRepeat is set if a lost reply can leave two servers for one member. The second is then a [Member.Duplicate].
	CreatesRepeat bool

	backend Backend[S]
	listing *Listing

	mu      sync.Mutex
	servers Table[S]
	// members is nil after a change. A map that has been built is never changed.
	members map[string]memberParts[S]
}

type memberParts[S any] struct {
	member *Member
	server *S
}

// NewInventory makes no request.
func NewInventory[S ServerObject[S]](group *Group, backend Backend[S]) *Inventory[S] {
	return &Inventory[S]{Group: group, backend: backend, listing: NewListing(backend), servers: NewTable[S]()}
}

// Listing is as in [Servers].
func (v *Inventory[S]) Listing() *Listing { return v.listing }

// RetriesLimited is as in [Source].
func (*Inventory[S]) RetriesLimited() bool { return false }

// Lagging is as in [Source].
func (v *Inventory[S]) Lagging() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.servers.Lagging
}

// Change runs do under the inventory's lock, and has the members built again. The lock also guards whatever the backend's Complete reads.
func (v *Inventory[S]) Change(do func(servers *Table[S])) {
	v.mu.Lock()
	defer v.mu.Unlock()
	do(&v.servers)
	v.servers.Touched = nil
	v.members = nil
}

// Rebuild has the members built again, after a change of the objects that the backend keeps under a lock of its own.
func (v *Inventory[S]) Rebuild() { v.Change(func(*Table[S]) {}) }

// Owns reports whether the server has the group's owner mark (P5).
func (v *Inventory[S]) Owns(s S) bool { return s.Neutral().Marks.Owner == v.Owner }

// List is as in [Source]. It reads only the servers.
func (v *Inventory[S]) List(ctx context.Context, all bool) (time.Duration, error) {
	started := time.Now()
	listed, err := v.backend.ListServers(ctx)
	took := time.Since(started)
	if err != nil {
		return 0, err
	}
	listed = Filter(listed, v.Owns)
	omitted, err := v.readOmitted(ctx, listed, all)
	for _, s := range slices.Concat(listed, omitted) {
		err = cmp.Or(err, s.Neutral().FormatError)
	}
	if err != nil {
		return 0, err
	}
	v.Change(func(servers *Table[S]) { servers.Merge(listed, omitted) })
	return took, nil
}

// readOmitted reads each server that was seen before and that the listing lacks (P9).
func (v *Inventory[S]) readOmitted(ctx context.Context, listed []S, all bool) (found []S, err error) {
	names := map[string]string{}
	if all {
		for _, o := range v.Known.Members {
			names[o.ServerID] = o.Name
		}
	}
	v.mu.Lock()
	for id, s := range v.servers.Items {
		names[id] = s.Neutral().Name
	}
	missing := v.servers.OmittedFrom(listed, slices.Collect(maps.Keys(names)), func(S) bool { return true })
	v.mu.Unlock()
	for _, id := range missing {
		s, err := v.backend.ReadServer(ctx, id, names[id])
		if err != nil {
			return nil, err
		}
		if s != nil && (*s).Key() == id && v.Owns(*s) {
			found = append(found, *s)
		}
	}
	return found, nil
}

func (v *Inventory[S]) index() map[string]memberParts[S] {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.members != nil {
		return v.members
	}
	v.members = map[string]memberParts[S]{}
	if backend, offered := v.backend.(Remains); offered {
		for _, m := range backend.Remains() {
			v.members[m.ID] = memberParts[S]{member: m}
		}
	}
	for _, s := range v.serversByPrecedence() {
		server := s.Neutral()
		id := server.Marks.Member
		second := v.members[id].server != nil
		if second {
			// Two servers claim one member, as after a repeated create, or when a backup is restored. Neither may be overlooked.
			id += "-" + server.ID
		}
		m := cmp.Or(v.members[id].member, NewMember(id))
		m.Duplicate = second && v.CreatesRepeat
		m.SetServer(server)
		v.backend.Complete(m, s)
		v.members[id] = memberParts[S]{member: m, server: &s}
	}
	return v.members
}

// serversByPrecedence puts first the servers that have got past their start, and then those that this run works on.
func (v *Inventory[S]) serversByPrecedence() []S {
	ranks := map[string]int{}
	for id, s := range v.servers.Items {
		switch {
		case s.Neutral().Marks.State != Starting:
			ranks[id] = -2
		case v.servers.Written(id):
			ranks[id] = -1
		}
	}
	return slices.SortedFunc(maps.Values(v.servers.Items), func(a, b S) int {
		return cmp.Or(cmp.Compare(ranks[a.Key()], ranks[b.Key()]), cmp.Compare(a.Key(), b.Key()))
	})
}

// Members is as in [Servers].
func (v *Inventory[S]) Members() []*Member {
	index := v.index()
	return Convert(slices.Sorted(maps.Keys(index)), func(id string) *Member { return index[id].member })
}

// Member is as in [Servers].
func (v *Inventory[S]) Member(id string) *Member { return cmp.Or(v.index()[id].member, NewMember(id)) }

// ServerOf is nil if the member has no server.
func (v *Inventory[S]) ServerOf(memberID string) *S { return v.index()[memberID].server }

// Fault is as in [Servers].
func (v *Inventory[S]) Fault(m MemberSpec) error {
	s := v.Member(m.ID).Server
	if s == nil || s.Deleting {
		return ErrServerGone
	}
	return s.Fault
}

// AwaitServer calls done after each listing, as [Listing.Await] does. It gives [ErrServerGone] if the member has no server.
func (v *Inventory[S]) AwaitServer(ctx context.Context, memberID string, limit time.Duration, done func(S) (bool, error)) error {
	return v.listing.Await(ctx, limit, func() (bool, error) {
		s := v.ServerOf(memberID)
		if s == nil {
			return false, ErrServerGone
		}
		return done(*s)
	})
}

// AwaitGone is [Servers.AwaitDeletion]. It calls still after each listing that has the server, which may ask for the deletion again.
// A server that does not go must not halt the work on the others (P8), so a timeout matches [rolling.ErrStuck].
func (v *Inventory[S]) AwaitGone(ctx context.Context, memberID string, still func(S) error) error {
	err := v.AwaitServer(ctx, memberID, v.BootTimeout, func(s S) (bool, error) { return false, still(s) })
	if errors.Is(err, ErrTimedOut) {
		return rolling.Classify(fmt.Errorf("the server is still there after %s", v.BootTimeout), rolling.ErrStuck)
	}
	return IgnoreGone(err)
}

// ChangeMarks is [Servers.SetMarks]. It calls change once, as change may read the clock.
// Write gets those of the new [Marks.Texts] that differ from the old.
func (v *Inventory[S]) ChangeMarks(memberID string, change func(*Marks), write func(s S, changed map[string]string) error) error {
	parts := v.index()[memberID]
	marks := cmp.Or(parts.member, NewMember(memberID)).Marks()
	old := marks.Texts()
	change(&marks)
	changed := marks.Texts()
	maps.DeleteFunc(changed, func(name, text string) bool { return old[name] == text })
	err := ErrServerGone
	if parts.server != nil {
		err = write(*parts.server, changed)
	}
	if marks.State == Leaving || marks.State == Failed {
		return IgnoreGone(err)
	}
	return err
}

// StopWithin is [Servers.Stop]. Shutdown asks for a clean shutdown, and waits for it until the limit.
func (g *Group) StopWithin(m MemberSpec, shutdown func(limit time.Duration) error) error {
	const shortest, longest = 10 * time.Second, 2 * time.Minute
	limit := min(max(g.BootTimeout, shortest), longest)
	err := shutdown(limit)
	if IsRefusal(err) || errors.Is(err, ErrTimedOut) {
		g.Warn("A server was deleted with no clean shutdown", fmt.Sprintf("%s did not stop within %s: %v", m.Name, limit, err))
		return nil
	}
	return IgnoreGone(err)
}
