package cloud

import (
	"context"
	"maps"
	"sync"
)

// BalancerReader is a cloud's part of a [BalancerCache]. B is the cloud's own form of a load balancer.
type BalancerReader[B any] interface {
	// ListBalancers gives the project's load balancers by id.
	ListBalancers(ctx context.Context) (map[string]*B, error)
	// ReadBalancer gives nil if there is no such load balancer.
	ReadBalancer(ctx context.Context, id string) (*B, error)
}

// BalancerCache holds a group's load balancers as last read, on a cloud where a pool is a whole load balancer that lists its entries.
// Nobody changes a load balancer that the cache has given out. The backend's Complete may read the cache.
type BalancerCache[B any] struct {
	reader  BalancerReader[B]
	changed func()

	mu sync.Mutex
	// byID has nil for a load balancer that is gone.
	byID map[string]*B
}

// NewBalancerCache makes no request. The cache calls changed, which is [Inventory.Rebuild], after each change.
func NewBalancerCache[B any](reader BalancerReader[B], changed func()) *BalancerCache[B] {
	return &BalancerCache[B]{reader: reader, changed: changed, byID: map[string]*B{}}
}

// All gives each load balancer that has been read, by id. A load balancer that is gone is nil.
func (c *BalancerCache[B]) All() map[string]*B {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.byID)
}

// Cached gives nil for a load balancer that is gone, or that has not been read.
func (c *BalancerCache[B]) Cached(id string) *B { return c.All()[id] }

// Set records a load balancer as it is after a write. Nil stands for a load balancer that is gone.
func (c *BalancerCache[B]) Set(id string, b *B) {
	c.mu.Lock()
	c.byID[id] = b
	c.mu.Unlock()
	c.changed()
}

// Get reads the load balancer only if the cache has never had it. The result is nil if the load balancer is gone.
func (c *BalancerCache[B]) Get(ctx context.Context, id string) (*B, error) {
	if b, known := c.All()[id]; known {
		return b, nil
	}
	err := c.Read(ctx, id)
	return c.Cached(id), err
}

// List lists the load balancers again, and reads by id each one that the listing omits (P9).
func (c *BalancerCache[B]) List(ctx context.Context, ids []string) error {
	listed, err := c.reader.ListBalancers(ctx)
	if err != nil {
		return err
	}
	return ForEach(ids, func(id string) error {
		if listed[id] == nil {
			return c.Read(ctx, id)
		}
		c.Set(id, listed[id])
		return nil
	})
}

// Read reads one load balancer again.
func (c *BalancerCache[B]) Read(ctx context.Context, id string) error {
	b, err := c.reader.ReadBalancer(ctx, id)
	if err == nil {
		c.Set(id, b)
	}
	return err
}

// PoolsInUse is [Group.PoolIDs] with the marks of all members.
func (v *Inventory[S]) PoolsInUse() []string {
	var marked []Pool
	for _, m := range v.Members() {
		marked = append(marked, m.Marks().Pools...)
	}
	return v.PoolIDs(marked)
}
