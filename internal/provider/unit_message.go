package provider

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/unit"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

var unitCauses = argumentCauses{
	"name":                    {rolling.OtherRevision},
	"drop_ins":                {rolling.OtherRevision},
	"companions":              {rolling.OtherRevision},
	"slices":                  {rolling.OtherRevision},
	"scope":                   {rolling.OtherRevision},
	"prepare":                 {rolling.OtherRevision},
	"triggers":                {rolling.OtherRevision},
	updateLimit:               {rolling.OtherRevision},
	"file":                    {rolling.OtherRevision},
	"file.mode":               {rolling.OtherRevision, rolling.Mismatch},
	"file.url":                nil,
	"file.validate":           nil,
	"file.on_change":          nil,
	"file.content_wo_by_host": nil,
	"file.content_wo":         nil,
	"on_change":               {rolling.OtherRevision, rolling.OtherSettings},
	"enabled":                 {rolling.OtherSettings},
	"member_triggers":         {rolling.Triggered},
	"hosts":                   {rolling.OtherSlots},
	"cloud_hosts":             {rolling.OtherSlots},
	"openstack_hosts":         {rolling.OtherSlots},
	"match":                   {rolling.OtherSlots},
	// An [X-Fleet] section picks hosts.
	"content": {rolling.OtherRevision, rolling.OtherSlots},
}

// forecastUnit sets the planned attribute, and returns the message of a plan that updates the resource.
func forecastUnit(p *unitPlan, change unit.Change, preview unit.Preview) disruption {
	keysKnown := preview.HostsKnown && memberKeysKnown(p.config, p.spec)
	var unknownLists []string
	switch {
	case !keysKnown || !p.config.allKnown("hosts"):
		unknownLists = plannedLists
	case !unitWorkIsKnown(p.config):
		unknownLists = []string{"update", "because"}
	}

	edited := append(findEdits(p.state, p.config, unitCauses), sourceEdits(p.config, p.spec.Unit, p.prior.Unit)...)
	edited = append(edited, p.connection.selectedGroupEdits(p.config.get("cloud_hosts"), rolling.OtherSlots)...)
	// Unknown content can pick other hosts only if the hosts have metadata.
	sameHostsAsPreview := keysKnown || (preview.HostsKnown && unitSuccessor(p.config, p.spec).Complete)
	effects := change.EffectsOnAnyHost()
	if sameHostsAsPreview {
		effects = worstUnitEffects(p, change, preview, edited)
	}
	why := edited.explain(effects.Causes)
	if !sameHostsAsPreview {
		// The causes are guesses, and only those that an edit explains are worth telling.
		why.others = nil
	}
	if p.spec.Selector != nil && effects.Causes[rolling.OtherSlots] && len(why.changed)+len(why.unknown) == 0 {
		// The selector picks other servers than it did.
		effects.Causes[rolling.OtherSlots] = false
		why = edited.explain(effects.Causes)
		why.others = sortedSet(append(why.others, becauseDrift))
	}
	p.setPlanned(effects, why, unknownLists...)

	d := unitDisruption(p, effects, why.sentence(effects, "unit"), sameHostsAsPreview)
	d.worstCase = len(unknownLists) > 0
	if len(effects.Update) > 0 && !effects.Interrupts && !d.worstCase {
		d.floor += " Each host keeps serving through its update."
	}
	d.wayBack = unitWayBack(effects, why)
	return d
}

func unitWayBack(effects rolling.Effects, why reasons) string {
	losesHosts := len(effects.Remove)+len(effects.Replace) > 0
	switch {
	case (effects.Causes[rolling.OtherRevision] || losesHosts) && why.revertible():
		return "revert the configuration and apply, which rolls the hosts again."
	case effects.Causes[rolling.OtherRevision] || losesHosts:
		return "apply the earlier unit to the earlier hosts."
	default:
		return "not needed, as the hosts keep their revision."
	}
}

// worstUnitEffects takes each unknown argument for the value that disrupts most. If all are known, the effects are exact.
func worstUnitEffects(p *unitPlan, change unit.Change, preview unit.Preview, edited edits) rolling.Effects {
	if unitWorkIsKnown(p.config) {
		return change.Effects(preview)
	}
	if !p.config.get("health").allKnown("repair") {
		change.Spec.Repair = true
	}
	// An unknown update_limit reads as no limit, which is its worst case.
	if edited.unknownFor(rolling.OtherRevision, "rollout", updateLimit) {
		change = change.WithNewRevision()
	}
	effects := change.Effects(change.Preview())
	if !p.config.allShallowKnown("member_triggers") {
		causes := effects.Causes
		causes[rolling.Triggered] = true
		change = change.WithEveryHostDue()
		effects = change.Effects(change.Preview())
		effects.Causes = causes
	}
	return effects
}

func unitDisruption(p *unitPlan, effects rolling.Effects, why string, hostsCounted bool) disruption {
	rollout := p.config.get("rollout")
	return disruption{
		subject:   subjectWithHosts(cmp.Or(p.spec.Unit.Name, p.prior.Unit.Name, "rolling_unit"), effects),
		noun:      "host",
		effects:   effects,
		why:       why,
		floor:     floorSentence(effects, "host", hostsCounted && rollout.allKnown("max_unavailable")),
		onFailure: failureSentence(effects, "host", rollout),
	}
}

// subjectWithHosts is such as "web.service on a, b and 4 more". Several resources may have one name, each on other hosts.
func subjectWithHosts(name string, e rolling.Effects) string {
	keys := sortedSet(slices.Concat(e.Create, e.Replace, e.Update, e.Remove))
	if len(keys) == 0 {
		return name
	}
	return name + " on " + firstFew(keys, 2)
}

// forecastUnitCreate has a message only if the create may take over the hosts of another resource, and then rolls them all.
func forecastUnitCreate(p *unitPlan, preview unit.Preview, mayReplace bool) disruption {
	keys := slices.Collect(maps.Keys(preview.Members))
	keysKnown := preview.HostsKnown && memberKeysKnown(p.config, p.spec)
	if !mayReplace {
		var unknownLists []string
		if !keysKnown {
			unknownLists = []string{"create"}
		}
		p.setPlanned(rolling.Effects{Create: keys}, reasons{}, unknownLists...)
		return disruption{}
	}
	p.setPlanned(rolling.Effects{}, reasons{}, plannedLists...)
	effects := rolling.Effects{
		Update: keys, Total: len(keys), Rolls: true, Floor: max(0, len(keys)-p.spec.Policy(len(keys)).MaxUnavailable),
	}
	found := "the state has this unit on these hosts."
	if !unitHostsKnown(p, preview) {
		found = "the state has a unit of this name."
	}
	d := unitDisruption(p, effects, found+" If this resource replaces that one, "+
		"as after a taint, it takes the hosts over and rolls them.", keysKnown)
	d.worstCase = true
	d.uncounted = len(keys) == 0
	d.wayBack = "revert any change of the configuration and apply."
	return d
}

func forecastUnitDestroy(p *unitPlan) disruption {
	hosts := p.state.get("members").entries()
	maps.DeleteFunc(hosts, func(_ string, host value) bool { return host.get("status").text() == unit.StatusMissing })
	effects := rolling.Effects{Remove: slices.Collect(maps.Keys(hosts)), Total: len(hosts)}
	return disruption{
		subject: subjectWithHosts(p.prior.Unit.Name, effects),
		noun:    "host",
		effects: effects,
		why:     "the resource is destroyed.",
		floor:   "none. The unit stops on all hosts together, unless they go back to a unit that they ran before.",
		wayBack: "create the resource again.",
	}
}

// noticeReplacedHosts looks for hosts that another resource replaces. Terraform replaces all of them before it updates the unit.
func noticeReplacedHosts(change unit.Change, preview unit.Preview) []report.Notice {
	moved, budget := change.Moved(preview)
	if len(moved) <= budget {
		return nil
	}
	return []report.Notice{{
		Summary: "Hosts of " + change.Spec.Unit.Name + " may be replaced beyond its budget",
		Detail: fmt.Sprintf("%d hosts get a new address in this plan (%s), and max_unavailable is %d. If they are being replaced, "+
			"Terraform does that before this resource can act, "+
			"and the new ones run without the unit until then. For the members of a rolling_group, use its unit block.",
			len(moved), firstFew(moved, 10), budget),
		AboutRollout: true,
	}}
}
