package systemd

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Units are the units of a group's member, sorted by name.
type Units []Unit

// Revision is "" for no units. Unlike [Unit.Revision] it covers `enabled`, as
// a group's refresh does not log in to see whether a unit is enabled.
func (us Units) Revision() string {
	if len(us) == 0 {
		return ""
	}
	var parts []any
	for _, u := range us {
		parts = append(parts, u.Revision(), u.Handling.Disabled, u.Dormant())
	}
	return revision.Digest("units/1", parts, 8)
}

// WriteOnly reports whether a stored copy lacks some content.
func (us Units) WriteOnly() bool { return slices.ContainsFunc(us, Unit.WriteOnly) }

// find returns the unit with the same name and scope. If there is no such unit, it returns like and false.
func (us Units) find(like Unit) (Unit, bool) {
	i := slices.IndexFunc(us, func(u Unit) bool { return u.Name == like.Name && u.User == like.User })
	if i < 0 {
		return like, false
	}
	return us[i], true
}

// changed lists the units that from lacks, or has in another revision.
func (us Units) changed(from Units) Units {
	return slices.DeleteFunc(slices.Clone(us), func(u Unit) bool {
		old, found := from.find(u)
		return found && old.Revision() == u.Revision()
	})
}

// Overlap reports whether the change from the given units starts new slices beside old slices.
func (us Units) Overlap(from Units) bool {
	return slices.ContainsFunc(us.changed(from), func(u Unit) bool { return u.Handling.OnChange == Overlap })
}

// Method says how a member changes from the given units to these. The member is replaced
// where an update in place could not be undone.
func (us Units) Method(from Units) rolling.Method {
	method := rolling.Seamless
	for _, old := range from {
		next, stays := us.find(old)
		fileMovesToOtherUnit := slices.ContainsFunc(us, func(u Unit) bool {
			isOther := !stays || u.Name != next.Name
			sharesFile := len(without(u.Paths("~"), old.Paths("~"))) < len(u.Paths("~"))
			return isOther && sharesFile
		})
		switch {
		case fileMovesToOtherUnit || (!stays && old.WriteOnly()):
			return rolling.Replace
		case !stays:
			method = rolling.Disrupt
		}
	}
	for _, u := range us.changed(from) {
		old, found := from.find(u)
		switch {
		case !found && u.Handling.Strongest() != Restart, u.Seamless(old):
			// Nothing stops.
		case found && u.RefusesStop():
			return rolling.Replace
		default:
			method = rolling.Disrupt
		}
	}
	return method
}

// memberOwner is the prefix of the owner of each unit on a group's member. The owner does not
// include the group's id: a server is in only one group, and that group's id can change.
const memberOwner = "group-"

func isMemberOwner(owner string) bool { return strings.HasPrefix(owner, memberOwner) }

// Set is the units on one member of a group.
type Set struct {
	// Stored is [Deployment.Stored].
	Stored []Unit

	timeout time.Duration
	// ignoreUnits is [Deployment.IgnoreUnits].
	ignoreUnits []string
	hosts       map[bool]*Host // by whether its scope is the user's

	mu       sync.Mutex
	deployed map[unitKey]*Deployment
}

// unitKey identifies a unit on a member. The system and the user may each have a unit of one name.
type unitKey struct {
	name string
	user bool
}

// NewSet makes no connection. The timeout bounds a start or a stop.
func NewSet(conn host.Conn, timeout time.Duration, ignoreUnits []string) *Set {
	return &Set{
		timeout: timeout, ignoreUnits: ignoreUnits, deployed: map[unitKey]*Deployment{},
		hosts: map[bool]*Host{false: NewHost(&host.Session{Conn: conn}), true: NewHost(&host.Session{Conn: conn, User: true})},
	}
}

// Login proves that the units' scopes can be reached, and reads what they have.
// With no units, the machine need not run systemd.
func (s *Set) Login(ctx context.Context, units Units) (*host.Session, error) {
	if len(units) == 0 {
		_, err := s.hosts[false].Call(ctx, "check_login")
		return s.hosts[false].Session, err
	}
	for user, h := range s.hosts {
		if !slices.ContainsFunc(units, func(u Unit) bool { return u.User == user }) {
			continue
		}
		if err := h.Read(ctx); err != nil {
			return nil, err
		}
		for _, owned := range h.OwnedUnits() {
			if isMemberOwner(owned.Owner) {
				s.deployment(unitKey{owned.Name, user})
			}
		}
	}
	return s.hosts[units[0].User].Session, nil
}

// System is the machine as root sees it.
func (s *Set) System() *Host { return s.hosts[false] }

// Close disconnects.
func (s *Set) Close() { s.System().Conn.Close() }

func (s *Set) deployment(key unitKey) *Deployment {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.deployed[key] == nil {
		s.deployed[key] = s.hosts[key.user].Deployment(memberOwner+revision.Digest("owner/1", key.name, 16), s.timeout)
		s.deployed[key].IgnoreUnits = s.ignoreUnits
	}
	return s.deployed[key]
}

func (s *Set) unitKeys() []unitKey {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Keys(s.deployed), func(a, b unitKey) int { return strings.Compare(a.name, b.name) })
}

// WatchProven is [Deployment.WatchProven] for all the units that have been read.
func (s *Set) WatchProven() host.Watch {
	var watches []host.Watch
	for _, key := range s.unitKeys() {
		watches = append(watches, s.deployment(key).WatchProven())
	}
	return host.InTurn(watches...)
}

// WithImpairment is [Host.WithImpairment] for the units that are not the group's.
func (s *Set) WithImpairment(ctx context.Context, reading rolling.Reading) rolling.Reading {
	asked := map[bool]bool{}
	for _, key := range s.unitKeys() {
		if !asked[key.user] {
			asked[key.user] = true
			reading = s.deployment(key).WithImpairment(ctx, reading)
		}
	}
	return reading
}

// CheckLogin is [Host.CheckLogin], with sudo unless all the units are the user's.
func (s *Set) CheckLogin(ctx context.Context) error {
	onlyUser := !slices.ContainsFunc(s.unitKeys(), func(key unitKey) bool { return !key.user })
	return s.hosts[onlyUser].CheckLogin(ctx)
}

// Journal quotes the units that this run has started.
func (s *Set) Journal(ctx context.Context) []rolling.LogExcerpt {
	var excerpts []rolling.LogExcerpt
	secret := slices.ContainsFunc(s.unitKeys(), func(key unitKey) bool { return s.deployment(key).current().Secret })
	for _, key := range s.unitKeys() {
		excerpts = append(excerpts, s.deployment(key).journal(ctx, secret)...)
	}
	return excerpts
}
