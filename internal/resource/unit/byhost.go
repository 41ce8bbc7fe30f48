package unit

import (
	"context"
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// With content_by_host, a template's revision is that of the whole unit, and no host runs it. Each host has
// a revision of its own, which stays the same for as long as the host's content does (P7).

// templates holds templates by the revision of the whole unit.
type templates map[string]Template

// find gives the template of a host's revision, with the unit as that host gets it, and the revision of the whole unit.
// Several templates can give a host the same revision. The preferred templates are then tried first.
func (all templates) find(revision, key string, preferred ...string) (found Template, whole string) {
	for _, whole := range slices.Concat(preferred, slices.Sorted(maps.Keys(all))) {
		template, stored := all[whole]
		if stored && whole == revision && !template.Unit.VariesByHost() {
			template.Unit = template.Unit.For(key)
			return template, whole
		}
		if u, has := template.Unit.At(revision, key); has {
			template.Unit = u
			return template, whole
		}
	}
	return Template{}, ""
}

// revisionOn is the revision that a template gives the host. It is the whole revision if the template has none for the host.
func (all templates) revisionOn(seen Seen, whole string) string {
	u := all[whole].Unit
	if own, found := u.Handling.HostRevisions[seen.Key]; found {
		return own
	}
	// The host may have had another key.
	for _, revision := range []string{seen.Status.Revision, seen.Status.Previous} {
		if _, had := u.At(revision, seen.Key); had {
			return revision
		}
	}
	return whole
}

// templateOf is [templates.find] for the revision that the host has.
func (r Record) templateOf(seen Seen) (found Template, whole string) {
	return r.Templates.find(seen.Status.Revision, seen.Key, r.LastGood)
}

// lastGoodOn is the last good revision as the host has it, or would get it.
func (r Record) lastGoodOn(seen Seen) string { return r.Templates.revisionOn(seen, r.LastGood) }

// revisions is the wanted revision, host by host.
func (s Spec) revisions() rolling.Revisions {
	whole := s.Unit.Revision()
	return rolling.Revisions{Whole: whole, Shared: whole, Own: s.Unit.Handling.HostRevisions}
}

// hasRevision reports whether the spec gives the revision to all hosts, or to one.
func (s Spec) hasRevision(revision string) bool {
	_, found := s.Unit.At(revision, "")
	return found || s.Unit.Revision() == revision
}

// lastGoodRevisions is the last good revision, host by host.
func (c Change) lastGoodRevisions() rolling.Revisions {
	lastGood := c.Record.LastGood
	earlier := rolling.Revisions{Whole: lastGood, Shared: lastGood}
	if c.Record.Templates[lastGood].Unit.VariesByHost() {
		earlier.Own = map[string]string{}
		for _, seen := range c.Record.wantedHosts(c.Spec) {
			earlier.Own[seen.Key] = c.Record.lastGoodOn(seen)
		}
	}
	return earlier
}

// spareSameSecrets takes out of the goals each host for which a new content_wo_version brings no new content,
// and returns those hosts. A plan cannot tell, as it may neither store nor hash write-only content (P10).
func (o *Operation) spareSameSecrets(ctx context.Context, p Preview, goals map[string]rolling.Goal) []*machine {
	paths := o.Spec.Unit.SecretsByHost()
	if len(paths) == 0 {
		return nil
	}
	_ = each(o.fleet.wanted(), func(m *machine) error {
		key := m.seen.Key
		member := m.seen.judge(o.Spec, key)
		serves := member.State == rolling.Ready && member.Health != rolling.Down
		intact := !member.MustReplace && member.Drift == rolling.InSync
		due := goals[key].Aim == rolling.Fill && goals[key].Revision == p.want.RevisionOf(key)
		if serves && intact && due {
			from, _ := o.Record.templateOf(m.seen)
			m.hasContent = m.unit.HasContentOf(ctx, o.Spec.Unit.For(key), from.Unit, paths)
		}
		return nil
	})
	spared := slices.DeleteFunc(o.fleet.wanted(), func(m *machine) bool { return !m.hasContent })
	for _, m := range spared {
		key, revision := m.seen.Key, m.seen.Status.Revision
		delete(goals, key)
		if lastGood := p.want.LastGoodOf(key); p.policy.Rollback && lastGood != "" && revision != lastGood {
			goals[key] = rolling.Goal{Aim: rolling.Keep, Revision: revision, Revertible: true}
		}
	}
	return spared
}

// relabel gives the wanted revision to the hosts that have its content already.
func (o *Operation) relabel(ctx context.Context, hosts []*machine) error {
	return each(hosts, func(m *machine) error {
		return m.track(func() error { return m.unit.Relabel(ctx, o.Spec.Unit.For(m.seen.Key)) })
	})
}

// unitsOn lists the units as the host has them, or would get them.
func (all templates) unitsOn(seen Seen) []systemd.Unit {
	var units []systemd.Unit
	for whole := range all {
		if template, found := all.find(all.revisionOn(seen, whole), seen.Key, whole); found != "" {
			units = append(units, template.Unit)
		}
	}
	return units
}
