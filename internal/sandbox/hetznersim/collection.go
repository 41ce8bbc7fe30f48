package hetznersim

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// object is what every resource has in common.
type object struct {
	id      int64
	kind    string
	name    string
	labels  map[string]string
	created time.Time
	// running counts the actions that lock the object.
	running   int
	protected bool
}

type resource interface{ base() *object }

func (o *object) base() *object { return o }

func (o *object) key() string { return strconv.FormatInt(o.id, 10) }

func idOf[T resource](item T) int64 { return item.base().id }

// firstID keeps new ids apart from the seeded ones. It needs more than 32 bits, as Hetzner's ids may.
const firstID = 5_000_000_000

// collection is one kind of resource, with what its requests need to know about it.
type collection[T resource] struct {
	// kind is the key of one item in a reply, such as "server". Paths and listings add an s.
	kind string
	view func(T) any
	// filters are the listing's parameters besides name and label_selector. Each gives the value to compare.
	filters map[string]func(T) string
	// checkName, if set, refuses a name that the kind does not allow.
	checkName func(string) *reply
	items     map[int64]T
}

// newCollection makes an empty collection, and routes its listing and its reads.
func newCollection[T resource](s *Sandbox, kind string, view func(T) any, filters map[string]func(T) string) *collection[T] {
	all := &collection[T]{kind: kind, view: view, filters: filters, items: map[int64]T{}}
	s.route("GET", kind+"s", func(c *call) *reply { return all.list(c.URL.Query(), all.sorted(), s.Opts.PageSize) })
	s.route("GET", kind+"s/{id}", all.with(func(_ *call, item T) *reply { return ok(doc{kind: view(item)}) }))
	return all
}

// add stores an item. It keeps an id that the item already has.
func (all *collection[T]) add(s *Sandbox, item T) T {
	o := item.base()
	if o.id == 0 {
		s.lastID++
		o.id = s.lastID
	}
	if o.labels == nil {
		o.labels = map[string]string{}
	}
	o.kind = all.kind
	o.created = time.Now().UTC().Truncate(time.Second)
	all.items[o.id] = item
	return item
}

// sorted returns the items, oldest first.
func (all *collection[T]) sorted() []T {
	return core.Each(slices.Sorted(maps.Keys(all.items)), func(id int64) T { return all.items[id] })
}

func (all *collection[T]) where(wanted func(T) bool) []T {
	return slices.DeleteFunc(all.sorted(), func(item T) bool { return !wanted(item) })
}

// named returns the oldest item with that name or id.
func (all *collection[T]) named(nameOrID string) (item T, found bool) {
	for _, item := range all.sorted() {
		if o := item.base(); o.name == nameOrID || o.key() == nameOrID {
			return item, true
		}
	}
	return item, false
}

func reference(r schema.IDOrName) string { return cmp.Or(r.Name, strconv.FormatInt(r.ID, 10)) }

func (all *collection[T]) get(id int64) (T, *reply) {
	item, found := all.items[id]
	if !found {
		return item, refuse(http.StatusNotFound, "not_found", "%s with ID '%d' not found", all.kind, id)
	}
	return item, nil
}

func (all *collection[T]) getAll(ids []int64) ([]T, *reply) {
	var items []T
	for i, id := range ids {
		item, refusal := all.get(id)
		if refusal != nil {
			return nil, refusal
		}
		if slices.Contains(ids[:i], id) {
			return nil, invalid(all.kind+"s", "must not contain duplicates")
		}
		items = append(items, item)
	}
	return items, nil
}

// with gives a handler the item that the path names.
func (all *collection[T]) with(h func(*call, T) *reply) handler {
	return func(c *call) *reply {
		id, _ := strconv.ParseInt(c.PathValue("id"), 10, 64)
		item, refusal := all.get(id)
		if refusal != nil {
			return refusal
		}
		return h(c, item)
	}
}

// whenIdle is with for a request that a running action blocks.
func (all *collection[T]) whenIdle(h func(*call, T) *reply) handler {
	return all.with(func(c *call, item T) *reply {
		if refusal := item.base().requireIdle(); refusal != nil {
			return refusal
		}
		return h(c, item)
	})
}

func (o *object) requireIdle() *reply {
	if o.running > 0 {
		return refuse(http.StatusLocked, "locked", "cannot perform operation because %s is locked", o.kind)
	}
	return nil
}

// routeAction routes one of the kind's actions.
func (all *collection[T]) routeAction(s *Sandbox, name string, h func(*call, T) *reply) {
	s.route("POST", all.kind+"s/{id}/actions/"+name, all.whenIdle(h))
}

// routeDelete routes the delete, which an action or a protection blocks.
func (all *collection[T]) routeDelete(s *Sandbox, h func(T) *reply) {
	s.route("DELETE", all.kind+"s/{id}", all.whenIdle(func(_ *call, item T) *reply {
		if item.base().protected {
			return refuse(http.StatusLocked, "protected", "%s is delete protected", all.kind)
		}
		return h(item)
	}))
}

func (all *collection[T]) routeProtection(s *Sandbox) {
	all.routeAction(s, "change_protection", func(c *call, item T) *reply {
		var in schema.ServerActionChangeProtectionRequest
		if refusal := c.decode(&in); refusal != nil {
			return refusal
		}
		o := item.base()
		return s.act("change_protection", 0, func() { o.protected = valueOr(in.Delete, o.protected) }, o)
	})
}

// routeUpdate routes a PUT that takes a name and labels.
func (all *collection[T]) routeUpdate(s *Sandbox) {
	s.route("PUT", all.kind+"s/{id}", all.with(func(c *call, item T) *reply {
		var in schema.ServerUpdateRequest
		if refusal := c.decode(&in); refusal != nil {
			return refusal
		}
		answer := all.update(item, in.Name, in.Labels)
		s.syncSelectors()
		return answer
	}))
}

// update renames an item, and replaces its whole set of labels, as far as the request has those.
func (all *collection[T]) update(item T, name string, labels *map[string]string) *reply {
	o := item.base()
	name = cmp.Or(name, o.name)
	if refusal := all.check(o, name, labels); refusal != nil {
		return refusal
	}
	o.name = name
	o.labels = valueOr(labels, o.labels)
	return ok(doc{all.kind: all.view(item)})
}

// describe gives a new object its name and labels, or refuses them.
func (all *collection[T]) describe(o *object, name string, labels *map[string]string) *reply {
	o.name = name
	o.labels = valueOr(labels, nil)
	return all.check(o, name, labels)
}

func (all *collection[T]) check(o *object, name string, labels *map[string]string) *reply {
	if name == "" {
		return invalid("name", "Missing data for required field.")
	}
	if all.checkName != nil {
		if refusal := all.checkName(name); refusal != nil {
			return refusal
		}
	}
	if refusal := checkLabels(valueOr(labels, nil)); refusal != nil {
		return refusal
	}
	for _, other := range all.items {
		if other.base() != o && other.base().name == name {
			return refuse(http.StatusConflict, "uniqueness_error", "%s name is already used", all.kind)
		}
	}
	return nil
}
