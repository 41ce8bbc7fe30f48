package group

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
)

// search looks for an abandoned group on behalf of the new group, which is about to be created.
type search struct {
	login cloud.Cloud
	log   *report.Log
	// spec and networkIDs are the new group's.
	spec       Spec
	networkIDs []string
	// killed holds the ids of creates that are known to have been killed, so that their beats need no watching.
	killed []string

	// anchors are all anchors of the project. The servers are only those with the new group's name.
	anchors []cloud.Anchor
	servers []cloud.Server
	// ownersWithName holds the owners that had servers of that name when the search began.
	ownersWithName []string
	// running holds the owners whose objects a create in another process is working on.
	running map[string]bool
}

// abandonedGroup is a group that no state holds: its first create was killed, or a replacement has handed it over.
type abandonedGroup struct {
	cloud.Takeover
	// Others are the groups of the same name that some state or a running create holds.
	Others []namesake
	// Mismatch is the id of the abandoned group if that group may be another resource's, and otherwise "".
	Mismatch string
	// Handed is the id of the abandoned group if that group was handed over, and otherwise "".
	Handed string
	// Gone holds the ids of the killed creates that have left nothing to take over.
	Gone []string
}

// Empty reports whether there is nothing to take over.
func (a abandonedGroup) Empty() bool { return len(a.Owners) == 0 }

// hasSeveralOwners is true when a takeover was killed too, after it had moved only some objects.
func (a abandonedGroup) hasSeveralOwners() bool { return len(a.Owners) > 1 }

func (a abandonedGroup) hasOwner(id string) bool { return slices.Contains(a.Owners, id) }

// namesake is another group that has the new group's name.
type namesake struct {
	ID     string
	Stable bool
	// Size is the smallest size that has the slots of all the group's servers.
	Size int
	// SharesPool and SharesNetwork compare the group with the new group.
	SharesPool, SharesNetwork bool
	hasPools                  bool
	workspaces                []string
}

// BuiltElsewhere reports whether the group's servers are known to come from other workspaces than the given workspace.
func (n namesake) BuiltElsewhere(workspace string) bool {
	return len(n.workspaces) > 0 && !slices.Contains(n.workspaces, workspace)
}

// findAbandoned returns at most one abandoned group of the new group's name: see [chooseAbandoned].
func (s *search) findAbandoned(ctx context.Context) (abandonedGroup, error) {
	if err := s.list(ctx); err != nil {
		return abandonedGroup{}, err
	}
	namesakes := s.describeNamesakes()
	// The configuration may have changed since the kill. Then a shared pool or
	// network must show that the group is not another configuration's.
	found := chooseAbandoned(s.unfinishedCreates(), func(owner string) bool {
		other := namesakes[owner]
		bothHavePools := other.hasPools && len(s.spec.Settings.Pools) > 0
		return other.SharesPool || (other.SharesNetwork && !bothHavePools)
	})
	for _, id := range s.killed {
		isLeft := func(a cloud.Anchor) bool { return a.Owner == id && offeredToCreates(a.CreateMarks) }
		if s.running[id] || !slices.ContainsFunc(s.anchors, isLeft) {
			found.Gone = append(found.Gone, id)
		}
	}
	found.Anchors = slices.DeleteFunc(s.anchors, func(a cloud.Anchor) bool { return !found.hasOwner(a.Owner) })
	awaitsCreate := func(a cloud.Anchor) bool { return a.Handed && !s.running[a.Owner] }
	if i := slices.IndexFunc(found.Anchors, awaitsCreate); i >= 0 && found.Mismatch == "" {
		return abandonedGroup{Handed: found.Anchors[i].Owner, Gone: found.Gone}, nil
	}

	// An anchor names its server, even where the listing of servers lags.
	var unlisted []string
	for _, a := range found.Anchors {
		if a.ServerID != "" && !slices.ContainsFunc(s.servers, func(server cloud.Server) bool { return server.ID == a.ServerID }) {
			unlisted = append(unlisted, a.ServerID)
		}
	}
	omitted, err := s.login.ServersByID(ctx, unlisted)
	if err != nil {
		return abandonedGroup{}, err
	}
	ofOtherGroup := func(server cloud.Server) bool { return !found.hasOwner(server.Marks.Owner) }
	found.Servers = slices.DeleteFunc(slices.Concat(s.servers, omitted), ofOtherGroup)
	for _, id := range slices.DeleteFunc(ownersOf(s.servers), found.hasOwner) {
		found.Others = append(found.Others, namesakes[id])
	}
	return found, nil
}

// ownersOf returns the sorted ids of the groups that the servers belong to.
func ownersOf(servers []cloud.Server) []string {
	owners := map[string]bool{}
	for _, s := range servers {
		owners[s.Marks.Owner] = true
	}
	return slices.Sorted(maps.Keys(owners))
}

func (s *search) list(ctx context.Context) (err error) {
	if err := s.listAnchors(ctx); err != nil {
		return err
	}
	if s.servers, err = s.login.ServersNamed(ctx, s.spec.Shape.Name); err != nil {
		return err
	}
	s.ownersWithName = ownersOf(s.servers)
	waited, err := s.findRunningCreates(ctx)
	if err == nil && waited {
		s.servers, err = s.login.ServersNamed(ctx, s.spec.Shape.Name)
	}
	return err
}

// isOffered reports whether the new group may take the anchor over.
// A replacement that renames the group is also found by the name that its servers still have.
func (s *search) isOffered(a cloud.Anchor) bool {
	marked := a.Creating == cloud.NameDigest(s.spec.Shape.Name) || (a.Handed && slices.Contains(s.ownersWithName, a.Owner))
	return marked && !s.running[a.Owner]
}

// describeNamesakes compares the owner of each server and anchor with the new group.
func (s *search) describeNamesakes() map[string]namesake {
	namesakes := map[string]namesake{}
	for _, server := range s.servers {
		marks := server.Marks
		other := namesakes[marks.Owner]
		other.ID = marks.Owner
		other.Size = max(other.Size, slotIndex(marks.Slot)+1)
		if marks.Workspace != "" {
			other.workspaces = append(other.workspaces, marks.Workspace)
		}
		for _, pool := range marks.Pools {
			other.hasPools = true
			other.SharesPool = other.SharesPool || hasPoolID(s.spec.Settings.Pools, pool.ID)
		}
		namesakes[marks.Owner] = other
	}
	for _, a := range s.anchors {
		other := namesakes[a.Owner]
		other.Stable = other.Stable || a.Stable
		other.SharesNetwork = other.SharesNetwork || slices.Contains(s.networkIDs, a.NetworkID)
		namesakes[a.Owner] = other
	}
	return namesakes
}

// unfinishedCreates gives each create that is on offer. The owners of a takeover that was killed count as one create.
func (s *search) unfinishedCreates() []abandonedGroup {
	wanted := s.spec.template().withSlots(s.spec.Revision())
	adopting := slices.Collect(maps.Values(s.spec.Adopt))
	for _, server := range s.servers {
		if s.spec.Cloud.UniqueNames && slices.Contains(adopting, server.Name) {
			adopting = append(adopting, server.ID)
		}
	}
	var creates []abandonedGroup
	for _, a := range s.anchors {
		if !s.isOffered(a) || a.NewerFormat {
			continue
		}
		var create abandonedGroup
		create.Owners = append([]string{a.Owner}, a.From...)
		_, isWanted := wanted[a.Revision]
		fits := isWanted || slices.Contains(adopting, a.ServerID)
		if a.Handed || !fits {
			create.Mismatch = a.Owner
		}
		var unrelated []abandonedGroup
		for _, other := range creates {
			if slices.ContainsFunc(other.Owners, create.hasOwner) {
				create.Owners = append(create.Owners, other.Owners...)
				create.Mismatch = cmp.Or(create.Mismatch, other.Mismatch)
			} else {
				unrelated = append(unrelated, other)
			}
		}
		slices.Sort(create.Owners)
		create.Owners = slices.Compact(create.Owners)
		creates = append(unrelated, create)
	}
	return creates
}

// chooseAbandoned prefers a create of the same revision, and then a related create. It adds its choice to reservedIDs.
// Any other create may be another resource's, so that create is returned with Mismatch set and is not reserved,
// unless its killed takeover must be finished.
func chooseAbandoned(creates []abandonedGroup, related func(owner string) bool) abandonedGroup {
	matchesFirst := func(a, b abandonedGroup) int { return cmp.Compare(len(a.Mismatch), len(b.Mismatch)) }
	slices.SortStableFunc(creates, matchesFirst)
	for i, create := range creates {
		if slices.ContainsFunc(create.Owners, related) {
			creates[i].Mismatch = ""
		}
	}
	slices.SortStableFunc(creates, matchesFirst)
	for _, create := range creates {
		if slices.ContainsFunc(create.Owners, reservedByThisProcess) {
			continue
		}
		if create.Mismatch != "" && !create.hasSeveralOwners() {
			return create
		}
		if _, taken := reservedIDs.LoadOrStore(create.Owners[0], true); !taken {
			return create
		}
	}
	return abandonedGroup{}
}

// TakeOver moves the abandoned objects to this group's id.
func (d *driver) TakeOver(ctx context.Context, a abandonedGroup) error {
	if a.Empty() {
		return nil
	}
	takeover := a.Takeover
	takeover.Anchors = slices.Clone(a.Anchors)
	for i := range takeover.Anchors {
		takeover.Anchors[i].Creating = cloud.NameDigest(d.Group.Name)
		takeover.Anchors[i].Beat = cloud.FirstBeat
	}
	return d.servers.TakeOver(ctx, takeover)
}
