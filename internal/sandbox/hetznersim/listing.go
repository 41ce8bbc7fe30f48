package hetznersim

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const (
	defaultPerPage = 25
	maxPerPage     = 50
)

// list answers with one numbered page of the items that the query picks.
// Pages are cut afresh for each request, so a delete between two of them hides an item.
func (all *collection[T]) list(query url.Values, items []T, pageSize int) *reply {
	page, perPage := 1, defaultPerPage
	numbers := map[string]*int{"page": &page, "per_page": &perPage}
	for parameter, values := range query {
		var wanted func(T) bool
		switch filter := all.filters[parameter]; {
		case filter != nil:
			wanted = func(item T) bool { return slices.Contains(values, filter(item)) }
		case parameter == "name":
			wanted = func(item T) bool { return item.base().name == values[0] }
		case parameter == "label_selector":
			matches, refusal := parseSelector(values[0])
			if refusal != nil {
				return refusal
			}
			wanted = func(item T) bool { return matches(item.base().labels) }
		case numbers[parameter] != nil:
			n, err := strconv.Atoi(values[0])
			if err != nil || n < 1 {
				return invalid(parameter, "must be a positive integer")
			}
			*numbers[parameter] = n
			continue
		case parameter == "sort" || (parameter == "include_deprecated" && all.kind == "image"):
			continue
		default:
			return invalid(parameter, "unknown, or not simulated by the sandbox")
		}
		items = slices.DeleteFunc(items, func(item T) bool { return !wanted(item) })
	}
	if refusal := all.sort(items, query["sort"]); refusal != nil {
		return refusal
	}
	perPage = min(perPage, maxPerPage, cmp.Or(pageSize, maxPerPage))
	part, lastPage := core.Page(items, page, perPage)
	return ok(doc{all.kind + "s": core.Each(part, all.view), "meta": pagination(page, perPage, lastPage, len(items))})
}

// sort orders the items by keys such as "id" or "created:desc". The first key counts most.
func (all *collection[T]) sort(items []T, keys []string) *reply {
	for _, key := range slices.Backward(keys) {
		field, direction, _ := strings.Cut(key, ":")
		var compare func(a, b T) int
		switch filter := all.filters[field]; {
		case field == "id" || field == "created" || field == "started":
			compare = func(a, b T) int { return cmp.Compare(idOf(a), idOf(b)) }
		case field == "name":
			compare = func(a, b T) int { return cmp.Compare(a.base().name, b.base().name) }
		case filter != nil:
			compare = func(a, b T) int { return cmp.Compare(filter(a), filter(b)) }
		}
		sign := map[string]int{"": 1, "asc": 1, "desc": -1}[direction]
		if compare == nil || sign == 0 {
			return invalid("sort", "invalid value "+key)
		}
		slices.SortStableFunc(items, func(a, b T) int { return sign * compare(a, b) })
	}
	return nil
}

// pagination is not schema.Meta, which would write 0 where Hetzner writes null.
func pagination(page, perPage, lastPage, total int) doc {
	numbers := doc{
		"page": page, "per_page": perPage, "last_page": lastPage, "total_entries": total, "previous_page": nil, "next_page": nil,
	}
	if page > 1 {
		numbers["previous_page"] = page - 1
	}
	if page < lastPage {
		numbers["next_page"] = page + 1
	}
	return doc{"pagination": numbers}
}
