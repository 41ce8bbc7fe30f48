package provider

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// A disruption is the one message of a plan that disrupts or repairs members. Each text is one or more whole sentences.
type disruption struct {
	// subject names the resource. Terraform prints only one of the warnings that share a summary.
	subject string
	// noun is what the resource calls a member, in the singular.
	noun    string
	effects rolling.Effects
	// worstCase is set if the effects are the most that the apply may do.
	worstCase bool
	// uncounted is set if not even the number of members is known.
	uncounted bool

	why, floor, onFailure, wayBack string
	// window says what a closed window does to the work.
	window string
	// hooks says which of before_rollout and after_rollout run.
	hooks string
}

// announce gives the plan's message, with the remarks folded in. A plan that harms no member gets only the remarks.
func (p *planRequest[_, _]) announce(d disruption) {
	if p.failed() {
		return
	}
	e := d.effects
	d.hooks = p.hookSentences(d)
	if !d.uncounted && !e.Rolls && !e.Causes[rolling.Sick] && len(e.Replace)+len(e.Remove) == 0 {
		addNotices(p.diags, p.remarks)
		p.announceHooks(d)
		return
	}
	// Terraform plans a destroy only once.
	if !p.plan.IsNull() && p.repeatsPlan() {
		return
	}
	if !p.plan.IsNull() {
		d.window = windowSentences(p.config, time.Now())
	}
	if d.worstCase && (d.uncounted || !p.config.allKnown("rollout")) {
		d.effects.Pace = ""
	}
	paragraphs := []string{d.detail()}
	for _, remark := range p.remarks {
		paragraphs = append(paragraphs, remark.Summary+". "+remark.Detail)
	}
	p.diags.AddWarning(d.summary(), strings.Join(paragraphs, "\n\n"))
}

// verbSlots are the slots that one verb applies to.
type verbSlots struct {
	verb  string
	slots []string
}

// work lists the verbs that have slots. A worst case leaves out the creates, which harm no member.
func (d disruption) work() []verbSlots {
	e := d.effects
	all := []verbSlots{{"replace", e.Replace}, {"update", e.Update}, {"remove", e.Remove}}
	if !d.worstCase || len(e.Replace)+len(e.Update)+len(e.Remove) == 0 {
		all = append(all, verbSlots{"create", e.Create})
	}
	return slices.DeleteFunc(all, func(w verbSlots) bool { return len(w.slots) == 0 })
}

// summary is such as "web: this plan replaces 2 and removes 1 of 3 members", or "web: this plan may replace up to 3 of 3 members".
func (d disruption) summary() string {
	if d.uncounted {
		return fmt.Sprintf("%s: this plan may update every %s", d.subject, d.noun)
	}
	var counts, verbs, slots []string
	for _, w := range d.work() {
		counts = append(counts, fmt.Sprintf("%ss %d", w.verb, len(w.slots)))
		verbs = append(verbs, w.verb)
		slots = append(slots, w.slots...)
	}
	action := listInWords(counts, "and")
	if d.worstCase {
		action = fmt.Sprintf("may %s up to %d", listInWords(verbs, "or"), len(sortedSet(slots)))
	}
	return fmt.Sprintf("%s: this plan %s of %s", d.subject, action, counted(d.effects.Total, d.noun))
}

func (d disruption) detail() string {
	var lines []string
	add := func(label, text string) {
		if text != "" {
			lines = append(lines, label+": "+text)
		}
	}
	e := d.effects
	if !d.worstCase {
		for _, w := range d.work() {
			add(strings.ToUpper(w.verb[:1])+w.verb[1:], d.named(w.slots)+".")
		}
		if len(e.Leftover) > 0 {
			add("Clean up", "in "+d.named(e.Leftover)+", the ready server stays. The apply deletes the extra server beside it.")
		}
	}
	add("Why", d.why)
	add("Floor", d.floor)
	var pace []string
	if e.Pace != "" {
		pace = append(pace, e.Pace+".")
	}
	if e.HeldBack > 0 {
		pace = append(pace, fmt.Sprintf("update_limit holds back %s.", counted(e.HeldBack, "more "+d.noun)))
	}
	add("Pace", strings.Join(pace, " "))
	add("Window", d.window)
	add("Hooks", d.hooks)
	add("On failure", d.onFailure)
	add("Way back", d.wayBack)
	return strings.Join(lines, "\n")
}

// named is such as "slot 3" or "hosts a and b". A bare number would read as a count.
func (d disruption) named(keys []string) string {
	noun := d.noun
	if noun == "member" {
		noun = "slot"
	}
	if len(keys) != 1 {
		noun += "s"
	}
	return noun + " " + firstFew(keys, 10)
}

func startsBelowFloor(e rolling.Effects) bool { return e.ReadyKnown && e.Ready < e.Floor }

// floorSentence states P1. known is false if an argument that decides the floor is unknown.
func floorSentence(e rolling.Effects, noun string, known bool) string {
	switch {
	case !known:
		return fmt.Sprintf("not known until the apply. It is the number of %ss, less max_unavailable.", noun)
	case e.Floor == 0:
		return fmt.Sprintf("none. Every %s may be out of service at once.", noun)
	case startsBelowFloor(e):
		verb := "are"
		if e.Ready == 1 {
			verb = "is"
		}
		return fmt.Sprintf("%d of %s %s ready now, and no step takes a serving %s away unless that leaves %d serving.",
			e.Ready, counted(e.Total, noun), verb, noun, e.Floor)
	case !e.ReadyKnown:
		return fmt.Sprintf("no step takes a serving %s away unless that leaves %d serving.", noun, e.Floor)
	default:
		return fmt.Sprintf("no step leaves fewer than %s serving.", counted(e.Floor, noun))
	}
}

// failureSentence says what on_failure and keep_failed lead to. It is "" for a plan that rolls no member.
func failureSentence(e rolling.Effects, noun string, rollout value) string {
	switch {
	case !e.Rolls:
		return ""
	case !rollout.allKnown("on_failure"):
		return "the rollout halts or rolls back, as on_failure turns out."
	case e.RollsBack && e.Revertible > 0:
		return fmt.Sprintf("the apply rolls back, which also changes %s that an earlier apply moved.", counted(e.Revertible, noun))
	case e.RollsBack:
		return fmt.Sprintf("the apply rolls every %s back to what it ran.", noun)
	default:
		return fmt.Sprintf("the rollout halts. The %ss that are done keep the change.", noun)
	}
}

// counted is such as "1 member" or "2 members".
func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return strconv.Itoa(count) + " " + noun
}

// listInWords is such as "a, b and c".
func listInWords(items []string, conjunction string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	last := len(items) - 1
	return strings.Join(items[:last], ", ") + " " + conjunction + " " + items[last]
}

// firstFew lists keys, such as "0, 1, 2 and 197 more".
func firstFew(keys []string, most int) string {
	keys = inKeyOrder(keys)
	if len(keys) > most {
		keys = append(keys[:most], fmt.Sprintf("%d more", len(keys)-most))
	}
	return listInWords(keys, "and")
}
