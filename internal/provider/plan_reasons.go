package provider

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// argumentCauses says what work a change of an argument can cause. The keys are paths without indexes,
// such as "openstack.network.name". An argument with no entry has that of its block, and otherwise causes no work.
type argumentCauses map[string][]rolling.Cause

var blockIndex = regexp.MustCompile(`\[\d+\]`)

// of gives the causes of an argument. Those of a whole block include the causes of the arguments in it.
func (table argumentCauses) of(path string) []rolling.Cause {
	path = blockIndex.ReplaceAllString(path, "")
	var causes []rolling.Cause
	for inner, innerCauses := range table {
		if strings.HasPrefix(inner, path+".") {
			causes = append(causes, innerCauses...)
		}
	}
	for steps := strings.Split(path, "."); len(steps) > 0; steps = steps[:len(steps)-1] {
		if own, found := table[strings.Join(steps, ".")]; found {
			return append(causes, own...)
		}
	}
	return causes
}

// An edit is an argument or a block that differs from the state, or that is unknown and so may differ.
type edit struct {
	// path is such as "openstack.network[0].name". It ends before the keys of a map, which may be sensitive.
	path    string
	unknown bool
	// ofCreate is set if there is no state, so that every argument differs.
	ofCreate bool
	causes   []rolling.Cause
}

type edits []edit

// findEdits lists the edits that can cause work.
func findEdits(state, config value, table argumentCauses) edits {
	found := table.compare("", state.raw, config.raw)
	for i := range found {
		found[i].ofCreate = state.absent()
	}
	return found
}

// compare finds the edits in one part of the configuration.
func (table argumentCauses) compare(path string, was, now tftypes.Value) edits {
	var found edits
	switch {
	case now.IsKnown() && now.Type().Is(tftypes.Object{}):
		wasFields, nowFields := fieldsOrNulls(was), fieldsOrNulls(now)
		for _, name := range slices.Sorted(maps.Keys(nowFields)) {
			inner := strings.TrimPrefix(path+"."+name, ".")
			found = append(found, table.compare(inner, wasFields[name], nowFields[name])...)
		}
	case now.IsKnown() && isRepeatedBlock(now.Type()):
		found = table.compareRepeated(path, was, now)
	default:
		if causes := table.of(path); len(causes) > 0 && (!now.IsFullyKnown() || !now.Equal(was)) {
			found = edits{{path: path, unknown: !now.IsFullyKnown(), causes: causes}}
		}
	}
	return found
}

// compareRepeated compares blocks by position. If one is added or removed, positions mean little, and each edit names them all.
func (table argumentCauses) compareRepeated(path string, was, now tftypes.Value) edits {
	wasBlocks, nowBlocks := value{raw: was}.items(), value{raw: now}.items()
	blockAt := func(blocks []value, i int) tftypes.Value {
		if i < len(blocks) {
			return blocks[i].raw
		}
		return tftypes.NewValue(now.Type().(tftypes.List).ElementType, nil)
	}
	var found edits
	for i := range max(len(wasBlocks), len(nowBlocks)) {
		found = append(found, table.compare(fmt.Sprintf("%s[%d]", path, i), blockAt(wasBlocks, i), blockAt(nowBlocks, i))...)
	}
	if len(wasBlocks) != len(nowBlocks) {
		for i := range found {
			found[i].path = path
		}
	}
	return found
}

// fieldsOrNulls gives an object's attributes. Those of a null object are all null.
func fieldsOrNulls(object tftypes.Value) fields {
	if !object.IsNull() {
		return fieldsOf(object)
	}
	nulls := fields{}
	for name, of := range object.Type().(tftypes.Object).AttributeTypes {
		nulls[name] = tftypes.NewValue(of, nil)
	}
	return nulls
}

func isRepeatedBlock(of tftypes.Type) bool {
	list, isList := of.(tftypes.List)
	return isList && list.ElementType.Is(tftypes.Object{})
}

// sourceEdits finds the source arguments whose local file has another content than at the last apply.
// block is the rolling_unit or the unit block that the unit was read from.
func sourceEdits(block value, now, was systemd.Unit) edits {
	var found edits
	changed := now.ChangedSources(was)
	for _, file := range block.get("file").items() {
		if source := file.get("source"); source.present() && slices.Contains(changed, file.get("path").text()) {
			found = append(found, edit{path: source.path.String(), causes: []rolling.Cause{rolling.OtherRevision}})
		}
	}
	return found
}

// unknownFor reports whether an unknown argument can cause work of that kind. It skips the arguments with the given paths.
func (all edits) unknownFor(cause rolling.Cause, except ...string) bool {
	return slices.ContainsFunc(all, func(e edit) bool {
		return e.unknown && slices.Contains(e.causes, cause) && !slices.Contains(except, e.path)
	})
}

// The reasons for work that no argument explains.
const (
	becauseRepair  = "repair"
	becauseDrift   = "drift"
	becausePending = "pending"
	becauseAge     = "age"
)

// reasons say why a plan has work.
type reasons struct {
	// changed and unknown hold the paths of arguments.
	changed, unknown []string
	// others holds becauseRepair, becauseDrift, becausePending and becauseAge.
	others []string
	// creates is set if the changed arguments are those of a new resource.
	creates bool
}

// explain gives the edits that lead to the causes, and another reason for each cause that no edit leads to.
func (all edits) explain(causes map[rolling.Cause]bool) reasons {
	var why reasons
	for cause, applies := range causes {
		if !applies {
			continue
		}
		explaining := all.leadingTo(cause)
		for _, e := range explaining {
			if e.unknown {
				why.unknown = append(why.unknown, e.path)
			} else {
				why.changed = append(why.changed, e.path)
				why.creates = why.creates || e.ofCreate
			}
		}
		if len(explaining) == 0 {
			why.others = append(why.others, reasonWithoutEdit(cause))
		}
	}
	return reasons{changed: sortedSet(why.changed), unknown: sortedSet(why.unknown), others: sortedSet(why.others), creates: why.creates}
}

// updateLimit causes work when it is raised. Beside a change of the revision, it only holds work back.
const updateLimit = "rollout.update_limit"

// leadingTo picks the edits that lead to work with that cause.
func (all edits) leadingTo(cause rolling.Cause) edits {
	leading := slices.DeleteFunc(slices.Clone(all), func(e edit) bool { return !slices.Contains(e.causes, cause) })
	if others := slices.DeleteFunc(slices.Clone(leading), func(e edit) bool { return e.path == updateLimit }); len(others) > 0 {
		return others
	}
	return leading
}

// revertible reports whether reverting the edits would take the work back. A lower update_limit takes nothing back.
func (why reasons) revertible() bool {
	return slices.ContainsFunc(slices.Concat(why.changed, why.unknown), func(path string) bool { return path != updateLimit })
}

// onlyPending reports whether no edit, repair, drift or age explains the work.
func (why reasons) onlyPending() bool {
	return len(why.changed)+len(why.unknown) == 0 && slices.Equal(why.others, []string{becausePending})
}

func reasonWithoutEdit(cause rolling.Cause) string {
	switch cause {
	case rolling.Sick:
		return becauseRepair
	case rolling.Mismatch, rolling.OtherSettings:
		return becauseDrift
	case rolling.Aged:
		return becauseAge
	default:
		return becausePending
	}
}

func sortedSet(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

// repairClause is such as "a repair is needed for 2 missing members and 1 stopped member".
func repairClause(ailments []string, noun string) string {
	counts := map[string]int{}
	for _, ailment := range ailments {
		counts[ailment]++
	}
	var sick []string
	for _, ailment := range sortedSet(ailments) {
		sick = append(sick, counted(counts[ailment], ailment+" "+noun))
	}
	return strings.TrimSuffix("a repair is needed for "+listInWords(sick, "and"), " for ")
}

// sentence gives the reasons as one sentence, or "" if there are none. noun is what a repair mends.
func (why reasons) sentence(effects rolling.Effects, noun string) string {
	var clauses []string
	switch {
	case why.creates:
		clauses = append(clauses, "the resource is new")
	case len(why.changed) > 0:
		clauses = append(clauses, listInWords(why.changed, "and")+" changed")
	}
	for _, other := range why.others {
		clauses = append(clauses, map[string]string{
			becauseRepair:  repairClause(effects.Ailments, noun),
			becauseDrift:   "there is drift, such as a change by hand",
			becauseAge:     "members are older than max_member_age",
			becausePending: "work is pending, as after a rollout that failed, was held or was deferred",
		}[other])
	}
	if len(why.unknown) > 0 {
		clauses = append(clauses, listInWords(why.unknown, "and")+" will be known only in the apply, so this is the worst case")
	}
	if len(clauses) == 0 {
		return ""
	}
	return strings.Join(clauses, "; ") + "."
}
