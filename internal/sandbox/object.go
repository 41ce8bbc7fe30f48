package sandbox

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
)

// object is what every resource of the cloud has in common.
type object struct {
	id, name string
	// project is nil for what the operator provides to everyone.
	project          *project
	sequence         int
	created, updated time.Time
}

type resource interface{ base() *object }

func (o *object) base() *object { return o }

func (o *object) touch() { o.updated = time.Now() }

func (o *object) visibleTo(p *project) bool { return o.project == nil || o.project == p }

func (o *object) projectID() string {
	if o.project == nil {
		return stableHex("project/admin")
	}
	return o.project.id
}

func (s *Sandbox) newObject(p *project, name string) object {
	s.sequence++
	now := time.Now()
	return object{id: newID(), name: name, project: p, sequence: s.sequence, created: now, updated: now}
}

func newID() string { return stableID(rand.Text()) }

// stableID derives a UUID from key.
func stableID(key string) string {
	h := stableHex(key)
	return h[:8] + "-" + h[8:12] + "-4" + h[13:16] + "-8" + h[17:20] + "-" + h[20:]
}

// stableHex derives an id in Keystone's format from key.
func stableHex(key string) string {
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%x", sum[:16])
}

// find returns the resource with that id, unless it is another project's.
func find[T resource](all map[string]T, p *project, id string) (T, bool) {
	if item, ok := all[id]; ok && item.base().visibleTo(p) {
		return item, true
	}
	var none T
	return none, false
}

// findNamed returns the oldest resource with that id or name.
func findNamed[T resource](all map[string]T, p *project, nameOrID string) (T, bool) {
	for _, item := range sorted(all, oldestFirst) {
		if o := item.base(); o.visibleTo(p) && (o.name == nameOrID || o.id == nameOrID) {
			return item, true
		}
	}
	var none T
	return none, false
}

func countOwned[T resource](all map[string]T, p *project) int {
	n := 0
	for _, item := range all {
		if item.base().project == p {
			n++
		}
	}
	return n
}

// atLimit reports whether p may own no more of them.
func atLimit[T resource](all map[string]T, p *project, limit int) bool {
	return limit > 0 && countOwned(all, p) >= limit
}

type order func(a, b *object) int

func oldestFirst(a, b *object) int { return cmp.Compare(a.sequence, b.sequence) }
func newestFirst(a, b *object) int { return cmp.Compare(b.sequence, a.sequence) }
func byID(a, b *object) int        { return strings.Compare(a.id, b.id) }

func sorted[T resource](all map[string]T, by order) []T {
	items := make([]T, 0, len(all))
	for _, item := range all {
		items = append(items, item)
	}
	slices.SortFunc(items, func(a, b T) int { return by(a.base(), b.base()) })
	return items
}

func idOf[T resource](item T) string { return item.base().id }

func orEmpty[T any](items []T) []T { return append([]T{}, items...) }

func orNull[T comparable](value T) any {
	var zero T
	if value == zero {
		return nil
	}
	return value
}

// assign applies one optional field of a request.
func assign[T any](target, value *T) {
	if value != nil {
		*target = *value
	}
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05Z") }
