package unit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Change is a unit on its way from one configuration to another.
type Change struct {
	// After an import, Prior has only the unit's name. In a create Prior is zero, unless the create is part of a replacement.
	Prior, Spec Spec
	Record      Record
	// NewStage is set when the revision or update_limit is not the state's. Hosts that have the revision already may then lack their bake.
	NewStage bool
	// RolloutHooks is zero but in a plan and its apply.
	RolloutHooks resource.RolloutHooks
}

// Preview is what applying a change will do. It rests on the record alone, so
// a plan and its apply arrive at the same preview.
type Preview struct {
	Revision string
	// HostsKnown is false where only the apply will learn the hosts. Nothing below is known then.
	HostsKnown bool
	Summary    string
	// HostWork is set when an apply has something to do on a host.
	HostWork bool
	// StoreWork is set when an apply has something to do in the store.
	StoreWork         bool
	Pending, HeldBack int
	Members           map[string]Member
	// Touched holds the hosts whose revision and status the apply may change.
	Touched map[string]bool

	hosts   map[string]host.Endpoint
	policy  rolling.Policy
	want    rolling.Desired
	scope   rolling.Scope
	members []rolling.Member
	// statuses are by host key.
	statuses map[string]systemd.Status
	// triggered holds the hosts whose member trigger is new.
	triggered map[string]bool
}

// Preview makes no connection.
func (c Change) Preview() Preview {
	revisions := c.Spec.revisions()
	p := Preview{Revision: revisions.Whole, Members: map[string]Member{}, Touched: map[string]bool{}}
	if p.hosts, p.HostsKnown = c.Record.wanted(c.Spec); !p.HostsKnown {
		return p
	}
	p.policy = c.Spec.Policy(len(p.hosts))
	p.statuses = map[string]systemd.Status{}
	p.triggered = map[string]bool{}
	methods := map[string]rolling.Method{}
	p.want = rolling.Desired{
		Slots: slices.Sorted(maps.Keys(p.hosts)), Revision: p.Revision, LastGood: c.Record.LastGood,
		New: map[string]bool{}, Fixed: true,
		InPlace: func(m rolling.Member, _ string) rolling.Method { return methods[m.Slot] },
	}
	p.want.Wanted, p.want.Earlier = revisions, c.lastGoodRevisions()
	seen := c.Record.byLocation()
	// Comparing two units takes long, and the hosts of a large fleet run few different units.
	type comparison struct {
		runs      systemd.Status
		wanted    string
		triggered bool
	}
	methodCache := map[comparison]rolling.Method{}
	for _, key := range p.want.Slots {
		h := seen[p.hosts[key].Location()]
		h.Endpoint = p.hosts[key]
		status := h.Status
		p.Members[key] = h.member()
		p.statuses[key] = status
		p.triggered[key] = h.triggered(c.Spec, key)
		compared := comparison{wanted: p.want.RevisionOf(key), triggered: p.triggered[key], runs: systemd.Status{
			Name: status.Name, Revision: status.Revision, StartDigest: status.StartDigest,
			Drifted: status.Drifted, EditedStart: status.EditedStart,
		}}
		if _, cached := methodCache[compared]; !cached {
			methodCache[compared] = c.method(p, key)
		}
		methods[key] = methodCache[compared]
		if status.State != rolling.Absent {
			p.members = append(p.members, h.judge(c.Spec, key))
		}
		p.want.New[key] = status.State == rolling.Absent || (status.State == rolling.Unproven && status.Previous == "")
	}
	p.scope = rolling.Survey(p.want, p.members, p.policy)
	p.scope = p.scope.Watched(p.want, p.members, p.policy, c.standing(p))
	for key, goal := range p.scope.Goals {
		p.Touched[key] = goal.MayReplace()
	}
	leaving := len(c.Record.others(p.hosts))
	p.Pending, p.HeldBack = p.scope.Pending+leaving, p.scope.HeldBack
	summary := rolling.Summarize(p.want, p.scope, p.members, p.policy)
	if leaving > 0 && len(summary.Changes) == 0 {
		summary.Changes = []string{"no change on the other hosts"}
	}
	p.Summary = summary.String()
	if why := c.whyRestart(p); why != "" {
		p.Summary += "; restart it, as " + strings.ToLower(why[:1]) + why[1:]
	}
	if leaving > 0 {
		p.Summary += fmt.Sprintf("; take it off %d", leaving)
		// Only the apply can read a new host's machine id.
		neverRead := func(key string) bool { return seen[p.hosts[key].Location()].MachineID == "" }
		if c.Spec.Selector == nil && slices.ContainsFunc(p.want.Slots, neverRead) {
			p.Summary += ", unless a new address or login leads to the same machine"
		}
	}
	if storeWork := c.Record.Link.StoreWork(c.Spec.Healing); storeWork != "" {
		p.StoreWork = true
		p.Summary += "; " + storeWork
	}
	p.HostWork = p.scope.HasWork() || leaving > 0 || slices.ContainsFunc(c.Record.Hosts, Seen.needsCleanUp)
	if !p.HostWork && c.RolloutHooks.NeedApply(len(p.hosts), p.Pending) {
		p.HostWork = true
		p.Summary += resource.HookWorkSummary
	}
	return p
}

// needsCleanUp reports a reachable host on which an interrupted run has left a mark, a lock or a cordon.
func (s Seen) needsCleanUp() bool {
	return s.Unreachable == "" && (s.Status.Creating || s.Status.Unfinished || s.HandingOver || s.Status.Held.Taken())
}

// Moved lists the hosts that have the unit and get another address, with the budget that they fall under.
func (c Change) Moved(p Preview) (keys []string, budget int) {
	for _, host := range c.Record.others(p.hosts) {
		if next, stays := p.hosts[host.Key]; stays && next.Address != host.Endpoint.Address {
			keys = append(keys, host.Key)
		}
	}
	return keys, p.policy.MaxUnavailable
}

// runs is the unit that a host has, as far as that is known, and its [systemd.Unit.StartDigest].
func (c Change) runs(status systemd.Status, key string) (from systemd.Unit, startDigest string) {
	template, whole := c.Record.Templates.find(status.Revision, key)
	stored, wanted := whole != "", c.Spec.Unit.For(key)
	switch {
	case stored && status.EditedStart:
		return template.Unit, ""
	case stored:
		return template.Unit, template.Unit.StartDigest()
	case status.State == rolling.Absent || status.Revision == c.Spec.Unit.RevisionOn(key):
		return wanted, wanted.StartDigest()
	case status.Managed() && status.Name != "":
		return status.Outline(c.Spec.Unit.User), status.StartDigest
	default:
		from = wanted
		from.Content, from.Packaged = "", false
		return from, status.StartDigest
	}
}

// onChange is the wanted unit with the mode that a host's update has, as the files may have modes of their own.
func (c Change) onChange(p Preview, key string) systemd.Unit {
	status := p.statuses[key]
	update := systemd.Update{Drifted: status.Drifted, Forced: p.triggered[key]}
	if !status.EditedStart {
		update.From, _ = c.runs(status, key)
	}
	return c.Spec.Unit.For(key).ForUpdate(update)
}

// method says whether the update of a host interrupts its service. Hosts are never replaced.
func (c Change) method(p Preview, key string) rolling.Method {
	if c.onChange(p, key).SeamlessFrom(c.runs(p.statuses[key], key)) && c.Spec.Gates.Kubernetes == nil {
		return rolling.Seamless
	}
	return rolling.Disrupt
}

// whyRestart says why a serving host must restart the unit although on_change asks for no restart, or "".
func (c Change) whyRestart(p Preview) string {
	handling := c.Spec.Unit.Handling
	if handling.OnChange == systemd.Restart && len(handling.FileOnChange) == 0 {
		return ""
	}
	for _, m := range p.members {
		if m.State != rolling.Ready || p.scope.Goals[m.Slot].Aim != rolling.Fill {
			continue
		}
		u := c.onChange(p, m.Slot)
		from, startDigest := c.runs(p.statuses[m.Slot], m.Slot)
		expected := handling.OnChange == systemd.Restart && u.Handling.OnChange == systemd.Restart
		if !expected && !u.SeamlessFrom(from, startDigest) {
			return u.WhyRestart(from)
		}
	}
	return ""
}

// templates gives the stored templates and the wanted template, by revision.
func (c Change) templates() templates {
	all := templates{}
	maps.Copy(all, c.Record.Templates)
	all[c.Spec.Unit.Revision()] = c.Spec.template()
	return all
}

// unitAt gives the unit to install for a host's revision, and whether its files are at hand.
// An earlier revision is enabled or disabled as the configuration now says.
func (c Change) unitAt(revision, key string) (systemd.Unit, bool) {
	if revision == c.Spec.Unit.RevisionOn(key) {
		return c.Spec.Unit.For(key), true
	}
	u, buildable := c.Record.unitAt(revision, key)
	u.Handling.Disabled = c.Spec.Unit.Handling.Disabled
	return u, buildable
}
