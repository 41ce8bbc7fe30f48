package provider

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// groupCauses leaves out the cloud's block.
var groupCauses = argumentCauses{
	"name":                 {rolling.OtherRevision},
	"user_data":            {rolling.OtherRevision},
	"user_data_base64":     {rolling.OtherRevision},
	"user_data_wo_version": {rolling.OtherRevision},
	"member":               {rolling.OtherRevision},
	"member.user_data_wo":  nil,
	"triggers":             {rolling.OtherRevision},
	"stable_identity":      {rolling.OtherRevision},
	updateLimit:            {rolling.OtherRevision},
	"unit":                 {rolling.OtherRevision},
	"unit.validate":        nil,
	"unit.file.validate":   nil,
	"unit.file.on_change":  nil,
	"unit.file.url":        nil,
	"unit.file.content_wo": nil,
	"size":                 {rolling.OtherSlots},
	"scaling.min":          {rolling.OtherSlots},
	"scaling.max":          {rolling.OtherSlots},
	"member_triggers":      {rolling.Triggered},
	"max_member_age":       {rolling.Aged},
	"adopt":                {rolling.Adopted},
}

func groupEdits(p *groupPlan) edits {
	support, _ := configuredCloud(p.config)
	causes := merged(groupCauses, support.causes)
	// A volume grows in place, unless its member is replaced anyway.
	causes[support.wording.Block+".data_volume.size"] = []rolling.Cause{rolling.OtherSettings}
	if p.config.get("size").absent() {
		// The state has the controller's size, which is no edit.
		causes["size"] = nil
	}
	found := findEdits(p.state, p.config, causes)
	for _, block := range p.config.get("unit").items() {
		named := func(u systemd.Unit) bool { return u.Name == block.get("name").text() }
		now, was := slices.IndexFunc(p.spec.Units, named), slices.IndexFunc(p.prior.Units, named)
		if now >= 0 && was >= 0 {
			found = append(found, sourceEdits(block, p.spec.Units[now], p.prior.Units[was])...)
		}
	}
	return found
}

// forecastGroup sets the planned attribute, and returns the plan's message.
func forecastGroup(p *groupPlan, change group.Change, open uncertainty) disruption {
	if p.creating() {
		var unknownLists []string
		if !sizeIsKnown(p.config) {
			unknownLists = []string{"create"}
		}
		p.setPlanned(rolling.Effects{Create: group.Slots(p.spec.Size)}, reasons{}, unknownLists...)
		return disruption{}
	}

	edited := groupEdits(p)
	var unknownLists []string
	var effects rolling.Effects
	switch open {
	case certain:
		effects = change.Effects(change.Preview())
	case settingsUnknown:
		unknownLists = []string{"update", "because"}
		effects = change.Effects(change.Preview())
	case replacementsUnknown:
		unknownLists = []string{"replace", "update", "because"}
		effects = worstReplacements(p.config, change, edited)
	}
	if support, _ := configuredCloud(p.config); edited.unknownFor(rolling.OtherSettings, support.labels...) {
		for _, slot := range occupiedSlots(p.spec.Size, effects) {
			if !slices.Contains(effects.Replace, slot) && !slices.Contains(effects.Update, slot) {
				effects.Update = append(effects.Update, slot)
			}
			effects.Causes[rolling.OtherSettings] = true
			effects.Rolls = true
		}
	}
	if !sizeIsKnown(p.config) {
		unknownLists = plannedLists
		effects.Remove = append(effects.Remove, occupiedSlots(change.Prior.Size, effects)...)
		effects.Causes[rolling.OtherSlots] = true
	}
	why := edited.explain(effects.Causes)
	p.setPlanned(effects, why, unknownLists...)

	d := groupDisruption(p, effects, why.sentence(effects, "member"))
	d.worstCase = open == replacementsUnknown || len(why.unknown) > 0
	d.wayBack = groupWayBack(change, effects, why)
	if p.spec.Scaling != nil && d.floor != "" {
		d.floor += " The controller may scale the group meanwhile, and the apply covers the members that exist by then."
	}
	return d
}

// worstReplacements takes each unknown argument for the value that replaces the most members.
func worstReplacements(config value, change group.Change, edited edits) rolling.Effects {
	if !sizeIsKnown(config) {
		// Any larger size has the same members to replace. The spec's update limit is a share of a size of 0.
		change.Spec.Size = change.Prior.Size
		change.Spec.Policy.UpdateLimit = change.Prior.Size
	}
	if !config.get("health").allKnown("repair") {
		change.Spec.Repair = true
	}
	if allMembers(config, func(block value) bool { return block.allKnown("slot") }) {
		// Each block with an unknown value reads as changed, and concerns no other slot.
		edited = slices.DeleteFunc(slices.Clone(edited), func(e edit) bool { return blockIndex.Split(e.path, 2)[0] == "member" })
	}
	// An unknown update_limit reads as no limit, which is its worst case.
	if edited.unknownFor(rolling.OtherRevision, "rollout", updateLimit) {
		change = change.WithNewRevision()
	}
	effects := change.Effects(change.Preview())

	// An unknown entry of member_triggers reads as a new value. If the whole map is unknown, any slot may get an entry.
	anyTrigger := !config.allShallowKnown("member_triggers")
	anyMismatch := edited.unknownFor(rolling.Mismatch)
	anyAge := edited.unknownFor(rolling.Aged)
	if anyTrigger || anyMismatch || anyAge {
		causes := effects.Causes
		causes[rolling.Aged] = causes[rolling.Aged] || anyAge
		causes[rolling.Triggered] = causes[rolling.Triggered] || anyTrigger
		causes[rolling.Mismatch] = causes[rolling.Mismatch] || anyMismatch
		change = change.WithEveryMemberDue()
		effects = change.Effects(change.Preview())
		effects.Causes = causes
	}
	return effects
}

// occupiedSlots lists the slots of a group of that size that have a member before the apply.
func occupiedSlots(size int, effects rolling.Effects) []string {
	return slices.DeleteFunc(group.Slots(size), func(slot string) bool { return slices.Contains(effects.Create, slot) })
}

func groupDisruption(p *groupPlan, effects rolling.Effects, why string) disruption {
	rollout := p.config.get("rollout")
	floorKnown := sizeIsKnown(p.config) && p.config.allKnown("stable_identity") && rollout.allKnown("max_surge", "max_unavailable")
	if !floorKnown {
		effects.Pace = ""
	}
	return disruption{
		subject:   cmp.Or(p.spec.Shape.Name, p.prior.Shape.Name, "rolling_group"),
		noun:      "member",
		effects:   effects,
		why:       why,
		floor:     floorSentence(effects, "member", floorKnown),
		onFailure: failureSentence(effects, "member", rollout),
	}
}

const serversDoNotComeBack = "A deleted server does not come back, nor does what is on its own disks."

func groupWayBack(change group.Change, effects rolling.Effects, why reasons) string {
	edited := why.revertible()
	var sentences []string
	switch {
	case effects.Causes[rolling.OtherRevision] && change.LastGoodImageIsGone():
		sentences = append(sentences, "the image of the last good revision is gone, so a revert needs another image.")
	case effects.Causes[rolling.OtherRevision] && !edited:
		sentences = append(sentences, "apply the configuration of the earlier revision, which rolls the members again.")
	case effects.Causes[rolling.OtherRevision]:
		sentences = append(sentences, "revert the configuration and apply, which rolls the members again.")
	case effects.Causes[rolling.OtherSlots] && len(effects.Remove) > 0 && change.Spec.Scaling != nil:
		sentences = append(sentences, "raise scaling.max and apply, after which the controller can build new servers.")
	case effects.Causes[rolling.OtherSlots] && len(effects.Remove) > 0:
		sentences = append(sentences, "raise size and apply, which builds new servers.")
	case (effects.Causes[rolling.OtherSettings] || effects.Causes[rolling.Mismatch]) && edited:
		sentences = append(sentences, "revert the configuration and apply.")
	default:
		sentences = append(sentences, "not needed, as the members keep their revision.")
	}
	if change.GrowsVolumes() {
		sentences = append(sentences, "A volume cannot shrink, so keep its new size.")
	}
	if len(effects.Replace)+len(effects.Remove) > 0 {
		sentences = append(sentences, serversDoNotComeBack)
	}
	return strings.Join(sentences, " ")
}

// forecastGroupReplacement is for a create that may take over the members of another resource, and then rolls them all.
func forecastGroupReplacement(p *groupPlan) disruption {
	p.setPlanned(rolling.Effects{}, reasons{}, plannedLists...)
	size := p.spec.Size
	effects := rolling.Effects{
		Replace: group.Slots(size), Total: size, Rolls: size > 0, Floor: max(0, size-p.spec.Policy.MaxUnavailable),
	}
	d := groupDisruption(p, effects, "the state has a group of this name. If this resource replaces that group, "+
		"as after a taint, it takes the members over and rolls them.")
	d.worstCase = true
	d.uncounted = !sizeIsKnown(p.config) || p.spec.Scaling != nil
	if p.spec.Scaling != nil {
		d.floor = floorSentence(effects, "member", false)
	}
	d.wayBack = "revert any change of the configuration and apply. " + serversDoNotComeBack
	return d
}

func forecastGroupDestroy(p *groupPlan) disruption {
	members := p.state.get("members").entries()
	maps.DeleteFunc(members, func(_ string, member value) bool { return member.get("id").absent() })
	return disruption{
		subject: p.prior.Shape.Name,
		noun:    "member",
		effects: rolling.Effects{Remove: slices.Collect(maps.Keys(members)), Total: len(members)},
		why:     "the resource is destroyed.",
		floor:   "none. All members go together.",
		wayBack: "create the group again. " + serversDoNotComeBack,
	}
}
