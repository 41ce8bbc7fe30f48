package provider

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// The planned attribute tells a policy check what a plan does to the members.
//
// Terraform plans again just before the apply, and fails if a known value has changed. That second plan
// knows every argument, and cannot tell what the first did not know. So a list that depends on an unknown
// argument has to be unknown, and only the plan's message can give the worst case.

var (
	plannedLists = []string{"create", "replace", "update", "remove", "because"}
	textListType = tftypes.List{ElementType: tftypes.String}
	plannedType  = tftypes.Object{AttributeTypes: map[string]tftypes.Type{
		"create": textListType, "replace": textListType, "update": textListType, "remove": textListType, "because": textListType,
	}}
)

// plannedAttribute takes the descriptions of the four lists of members.
func plannedAttribute(descriptions map[string]string) schema.Attribute {
	descriptions["because"] = "The changed arguments that cause the work, as paths and never as values. " +
		"Also `repair` for a member that is lost, stopped or unhealthy, `drift` for a change by hand, " +
		"`age` for a member that is older than `max_member_age`, " +
		"and `pending` for work that an earlier apply left."
	lists := attributes{}
	for name, text := range descriptions {
		lists[name] = schema.ListAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: text}
	}
	return schema.SingleNestedAttribute{
		Computed: true,
		MarkdownDescription: "What this plan does to the members, for reviewers and policy checks. " +
			"Every plan starts from empty lists. A list that depends on an unknown value is unknown, and `show -json` leaves it out: " +
			"a policy must take a missing list for the worst case.",
		Attributes: lists,
	}
}

// uniformPlanned is the planned attribute with one content in every list: nil, an empty slice, or [tftypes.UnknownValue].
func uniformPlanned(content any) tftypes.Value {
	lists := fields{}
	for _, name := range plannedLists {
		lists[name] = tftypes.NewValue(textListType, content)
	}
	return tftypes.NewValue(plannedType, lists)
}

func textListValue(texts []string) tftypes.Value {
	values := make([]tftypes.Value, len(texts))
	for i, text := range texts {
		values[i] = textValue(text)
	}
	return tftypes.NewValue(textListType, values)
}

// setPlanned sets the planned attribute. The lists with the given names depend on unknown values.
func (p *planRequest[_, _]) setPlanned(effects rolling.Effects, why reasons, unknownLists ...string) {
	lists := fields{
		"create":  textListValue(inKeyOrder(effects.Create)),
		"replace": textListValue(inKeyOrder(effects.Replace)),
		"update":  textListValue(inKeyOrder(effects.Update)),
		"remove":  textListValue(inKeyOrder(effects.Remove)),
		"because": textListValue(slices.Concat(why.changed, why.others)),
	}
	if len(why.unknown) > 0 {
		lists["because"] = unknown(textListType)
	}
	for _, name := range unknownLists {
		lists[name] = unknown(textListType)
	}
	p.planned["planned"] = tftypes.NewValue(plannedType, lists)
}

// inKeyOrder sorts numbers first and by value, so that slot "2" comes before slot "10", and then the other keys.
func inKeyOrder(keys []string) []string {
	number := func(key string) int {
		if n, err := strconv.Atoi(key); err == nil {
			return n
		}
		return math.MaxInt
	}
	return slices.SortedFunc(slices.Values(keys), func(a, b string) int {
		return cmp.Or(cmp.Compare(number(a), number(b)), cmp.Compare(a, b))
	})
}
