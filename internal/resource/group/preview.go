package group

import (
	"slices"
	"strconv"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Change is a group on its way from one configuration to another.
type Change struct {
	// Prior is the zero Spec for a first create, and has no shape after an import.
	Prior, Spec Spec
	Record      Record
	// Handed is set in the Create of a replacement. Prior and Record are then those of the resource that is replaced.
	Handed bool
	// NewStage is set when the revision or update_limit is not the state's. Members that have the revision already may then lack their bake.
	NewStage bool
	// RolloutHooks is zero but in a plan and its apply.
	RolloutHooks resource.RolloutHooks
}

// Preview is what applying a change will do. It rests on the record alone, so
// a plan and its apply arrive at the same preview.
type Preview struct {
	Revision string
	Summary  string
	// CloudWork is set when an apply has something to do in the cloud.
	CloudWork bool
	// StoreWork is set when an apply has something to do in the store.
	StoreWork bool
	// Pending counts the slots that are not as wanted, and HeldBack those that will stay so.
	Pending, HeldBack int
	Members           map[string]Planned

	want    rolling.Desired
	scope   rolling.Scope
	members []rolling.Member
	bySlot  map[string][]rolling.Member
	// staying holds the slots whose members are updated in place, and so keep their servers.
	staying map[string]bool
	// adopting holds the server ids that are to join, by slot.
	adopting map[string]string
}

// Planned is a slot after the apply. Where Replaced is set, only the fields
// that are not empty are known.
type Planned struct {
	Member
	Replaced bool
	// NoFloatingIP is set when it is known that there will be none.
	NoFloatingIP bool
	// NoPorts and NoVolumes are set when it is known that there will be none.
	NoPorts, NoVolumes bool
}

// Preview makes no request.
func (c Change) Preview() Preview {
	wanted := c.Spec.revisions()
	p := Preview{Revision: wanted.Whole, members: c.Record.compareWith(c.Spec), adopting: c.adopting()}
	p.want = rolling.Desired{
		Slots: Slots(c.Spec.Size), Revision: p.Revision, LastGood: c.Record.buildableLastGood(c.Spec),
		Wanted: wanted, Earlier: c.earlier(wanted),
		New: map[string]bool{}, InPlace: c.inPlace(), AddInOrder: c.addsInOrder(),
	}
	for _, slot := range p.want.Slots[min(c.Prior.Size, c.Spec.Size):] {
		p.want.New[slot] = true
	}
	p.scope = c.leaveToController(rolling.Survey(p.want, p.members, c.Spec.Policy))
	p.scope = p.scope.Watched(p.want, p.members, c.Spec.Policy, c.standing(p.want))
	p.Pending, p.HeldBack = p.scope.Pending, p.scope.HeldBack
	p.Summary = rolling.Summarize(p.want, p.scope, p.members, c.Spec.Policy).String()
	if running, newer := c.newerImage(p); newer != "" {
		p.Summary += "; the image " + c.Spec.Shape.ImageName + " changes from " + running + " to " + newer
	}
	if n := len(p.adopting); n > 0 {
		p.Summary += "; " + strconv.Itoa(n) + " of those by adopting a server"
	}
	p.CloudWork = p.scope.HasWork()
	if !p.CloudWork && c.Record.Snapshot.Untidy(c.Spec.Settings) && !c.controllerIsScaling() {
		p.CloudWork = true
		p.Summary += "; clean up what an earlier apply left"
	}
	if !p.CloudWork && c.RolloutHooks.NeedApply(c.Spec.Size, p.Pending) {
		p.CloudWork = true
		p.Summary += resource.HookWorkSummary
	}
	if storeWork := c.Record.Link.StoreWork(c.Spec.Healing); storeWork != "" {
		p.StoreWork = true
		p.Summary += "; " + storeWork
	}
	c.planMembers(&p)
	return p
}

// planMembers fills in what each slot will hold after the apply.
func (c Change) planMembers(p *Preview) {
	p.Members = map[string]Planned{}
	p.bySlot = rolling.BySlot(p.members)
	p.staying = map[string]bool{}
	current, stored := c.Record.Members(c.Spec), c.Record.slotTemplates()
	for _, slot := range p.want.Slots {
		m, goal := current[slot], p.scope.Goals[slot]
		switch {
		case !goal.MayReplace():
			if goal.Aim == rolling.Keep && m.Revision != "" {
				// A member that the new revision would build alike takes that revision's name.
				m.Revision = goal.Revision
			}
			p.Members[slot] = Planned{Member: m}
		case c.keepsServer(*p, slot):
			p.staying[slot] = true
			m.Revision, m.Status = "", lastingStatus(m)
			p.Members[slot] = Planned{
				Member: m, Replaced: true, NoFloatingIP: m.FloatingIP == "", NoPorts: m.PortIDs == "", NoVolumes: m.VolumeIDs == "",
			}
		default:
			p.Members[slot] = c.successor(*p, slot, m, stored)
		}
	}
}

// newerImage gives the ids of the running image and the newer image, where a rollout
// would ship another image under an unchanged image_name.
func (c Change) newerImage(p Preview) (running, newer string) {
	name := c.Spec.Shape.ImageName
	if name == "" || name != c.Record.Newer.Name || c.pinnedImage(p.want.Wanted) != "" || !p.fillsSlotWith(p.want.Wanted) {
		return "", ""
	}
	return c.Record.Templates[c.Prior.Revision()].Resolved.ImageID, c.Record.Newer.ID
}

// inPlace lets a member keep its server where only its units change, and the budget allows.
func (c Change) inPlace() func(rolling.Member, string) rolling.Method {
	hasUnits := slices.ContainsFunc(c.Record.Snapshot.Members, func(o cloud.Observed) bool { return hasUnits(o.Revision) })
	if !hasUnits && len(c.Spec.Units) == 0 {
		return nil
	}
	templates := withSlots(c.Record.withTemplate(c.Spec.template()).Templates, c.Spec.Revision())
	lastGood := c.Record.buildableLastGood(c.Spec)
	return func(m rolling.Member, revision string) rolling.Method {
		method := updateMethod(templates, m.Revision, revision)
		if method == rolling.Seamless && c.Spec.Gates.Kubernetes != nil {
			// The node is drained even for a change that needs no restart.
			method = rolling.Disrupt
		}
		switch {
		case method == rolling.Replace || m.MustReplace || m.Claim != rolling.Running:
			return rolling.Replace
		case m.State == rolling.Unproven:
			return rolling.Disrupt
		case m.State != rolling.Ready || c.Record.Failing[m.ID] != "" || (m.Health == rolling.Down && m.Revision == revision):
			return rolling.Replace
		case templates[m.Revision].Shape.Name == "" && lastGood == "":
			// A failed update would have no template to go back to.
			return rolling.Replace
		case method == rolling.Disrupt && c.Spec.Policy.MaxUnavailable == 0:
			return rolling.Replace
		default:
			return method
		}
	}
}

// keepsServer reports a slot whose member is sure to be updated in place.
// With max_failures above 0 that is not sure, as a retry gets a new server.
func (c Change) keepsServer(p Preview, slot string) bool {
	members, goal := p.bySlot[slot], p.scope.Goals[slot]
	return c.Spec.Policy.MaxFailures == 0 && goal.Aim == rolling.Fill && len(members) == 1 &&
		members[0].State == rolling.Ready && p.want.Method(members[0], goal.Revision) != rolling.Replace
}

func slotIndex(slot string) int {
	i, _ := strconv.Atoi(slot)
	return i
}

// adopting picks the items of adopt that are new. An item acts only once, so it
// can stay in the configuration after its server has been replaced.
func (c Change) adopting() map[string]string {
	adopting := map[string]string{}
	for slot, id := range c.Spec.Adopt {
		alreadyMember := slices.ContainsFunc(c.Record.Snapshot.Members, func(o cloud.Observed) bool {
			return o.ServerID == id || (c.Spec.Cloud.UniqueNames && o.Name == id && o.Live())
		})
		filledBefore := c.Handed && slices.ContainsFunc(c.Record.Snapshot.Members, func(o cloud.Observed) bool {
			return o.Slot == slot && o.Live()
		})
		if c.Prior.Adopt[slot] != id && !alreadyMember && !filledBefore {
			adopting[slot] = id
		}
	}
	return adopting
}

// fillsSlotWith reports whether a slot is to get a member of the revision.
func (p Preview) fillsSlotWith(revisions rolling.Revisions) bool {
	for slot, goal := range p.scope.Goals {
		if goal.Aim == rolling.Fill && goal.Revision == revisions.Of(slot) {
			return true
		}
	}
	return false
}

// mayBuild reports whether the apply may make a member of the revision.
func (p Preview) mayBuild(revisions rolling.Revisions) bool {
	for slot, goal := range p.scope.Goals {
		if goal.Revision == revisions.Of(slot) && ((goal.Aim == rolling.Fill && !p.staying[slot]) || p.scope.Trial) {
			return true
		}
	}
	return false
}

// outgoing are the ready members that are to be replaced or updated.
func (p Preview) outgoing() []rolling.Member {
	return slices.DeleteFunc(slices.Clone(p.members), func(m rolling.Member) bool {
		goal := p.scope.Goals[m.Slot]
		return m.State != rolling.Ready || goal.Aim != rolling.Fill || (m.Revision == goal.Revision && !m.MustReplace)
	})
}

// rolls reports whether ready members are to move to another revision.
func (p Preview) rolls() bool { return slices.ContainsFunc(p.members, p.moves) }

// replacesServers reports whether any ready member gets a new server for its move to another revision.
func (p Preview) replacesServers() bool {
	return slices.ContainsFunc(p.members, func(m rolling.Member) bool {
		return p.moves(m) && p.want.Method(m, p.scope.Goals[m.Slot].Revision) == rolling.Replace
	})
}

func (p Preview) moves(m rolling.Member) bool {
	goal := p.scope.Goals[m.Slot]
	return m.State == rolling.Ready && goal.Aim == rolling.Fill && goal.Revision != m.Revision
}
