package sandbox

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// filter reports whether item matches one value of a query parameter.
type filter[T any] func(item T, want string) bool

// filters are the query parameters that a listing understands.
type filters[T any] map[string]filter[T]

// equals matches whole values and ignores case, as the services' database does.
func equals[T any](field func(T) string) filter[T] {
	return func(item T, want string) bool { return strings.EqualFold(field(item), want) }
}

func commonFilters[T resource](more filters[T]) filters[T] {
	all := filters[T]{
		"id":         equals(idOf[T]),
		"name":       equals(func(item T) string { return item.base().name }),
		"project_id": equals(func(item T) string { return item.base().projectID() }),
		"tenant_id":  equals(func(item T) string { return item.base().projectID() }),
	}
	maps.Copy(all, more)
	return all
}

// withTags adds the four tag filters that the services share.
func (f filters[T]) withTags(tags func(T) []string) filters[T] {
	count := func(item T, want string) (found, wanted int) {
		for tag := range strings.SplitSeq(want, ",") {
			wanted++
			if slices.ContainsFunc(tags(item), func(have string) bool { return strings.EqualFold(have, tag) }) {
				found++
			}
		}
		return found, wanted
	}
	f["tags"] = func(item T, want string) bool { found, wanted := count(item, want); return found == wanted }
	f["tags-any"] = func(item T, want string) bool { found, _ := count(item, want); return found > 0 }
	f["not-tags"] = func(item T, want string) bool { found, wanted := count(item, want); return found < wanted }
	f["not-tags-any"] = func(item T, want string) bool { found, _ := count(item, want); return found == 0 }
	return f
}

// match ANDs the parameters. A repeated one is an OR, except that repeated
// tags add up to one list.
func (f filters[T]) match(item T, query url.Values) bool {
	for key, values := range query {
		matches, known := f[key]
		if !known {
			continue
		}
		if strings.Contains(key, "tags") {
			values = []string{strings.Join(values, ",")}
		}
		if !slices.ContainsFunc(values, func(want string) bool { return matches(item, want) }) {
			return false
		}
	}
	return true
}

// unknown returns a parameter that neither filters nor pages, if there is one.
func (f filters[T]) unknown(query url.Values) string {
	for key := range query {
		if f[key] == nil && key != "limit" && key != "marker" && key != "fields" {
			return key
		}
	}
	return ""
}

// listing says how one collection is filtered, ordered and paged.
type listing[T resource] struct {
	key     string
	items   map[string]T
	filters filters[T]
	order   order
	view    func(T) doc
	// maxPage is the service's own page size; 0 is no limit.
	maxPage int
	// gone holds deleted items that still work as markers.
	gone      map[string]T
	badMarker func(id string) *reply
}

const defaultMaxPage = 1000

// page returns one page, and the query for the next. As in the real services,
// a full page has a next one even if that will be empty.
func (l listing[T]) page(c *call, pageSize int) (views []doc, next string, refusal *reply) {
	limit, refusal := pageLimit(c, cmp.Or(pageSize, l.maxPage))
	if refusal != nil {
		return nil, "", refusal
	}
	var marker *object
	if id := c.query.Get("marker"); id != "" {
		item, ok := find(l.items, c.project, id)
		if !ok {
			item, ok = find(l.gone, c.project, id)
		}
		if !ok {
			return nil, "", l.badMarker(id)
		}
		marker = item.base()
	}

	var items []T
	for _, item := range l.items {
		o := item.base()
		if o.visibleTo(c.project) && (marker == nil || l.order(marker, o) < 0) && l.filters.match(item, c.query) {
			items = append(items, item)
		}
	}
	slices.SortFunc(items, func(a, b T) int { return l.order(a.base(), b.base()) })
	if limit > 0 && len(items) >= limit {
		items = items[:limit]
		query := maps.Clone(c.query)
		query.Set("marker", items[limit-1].base().id)
		next = query.Encode()
	}
	return core.Each(items, l.view), next, nil
}

func pageLimit(c *call, most int) (int, *reply) {
	if !c.query.Has("limit") {
		return most, nil
	}
	limit, err := strconv.Atoi(c.query.Get("limit"))
	if err != nil || limit < 0 {
		return 0, badRequest("Limit must be an integer 0 or greater and not '%s'", c.query.Get("limit"))
	}
	if limit == 0 || (most > 0 && limit > most) {
		return most, nil
	}
	return limit, nil
}

// list answers in the KEY and KEY_links form that all but Glance use.
func list[T resource](s *Sandbox, c *call, l listing[T]) *reply {
	views, next, refusal := l.page(c, s.opts.PageSize)
	if refusal != nil {
		return refusal
	}
	body := doc{l.key: views}
	if next != "" {
		body[l.key+"_links"] = []doc{{"rel": "next", "href": s.URL() + c.URL.Path + "?" + next}}
	}
	return respond(http.StatusOK, body)
}

// selectFields applies the fields parameter of Neutron and Octavia.
func selectFields(c *call, view doc) doc {
	if fields := c.query["fields"]; len(fields) > 0 {
		maps.DeleteFunc(view, func(key string, _ any) bool { return !slices.Contains(fields, key) })
	}
	return view
}
