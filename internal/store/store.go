// Package store keeps what applies, controllers and FleetLock servers share:
// versioned records that change by compare-and-swap, and leases that die with
// their holders. It knows nothing of what the records mean.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// requestTimeout bounds every call to a back end.
const requestTimeout = 10 * time.Second

var (
	// ErrUnavailable means that the store did not answer, or refused the request.
	ErrUnavailable = errors.New("cannot use the store")
	// ErrConflict means that a record has changed since it was read.
	ErrConflict = errors.New("the record has changed since it was read")
)

// Version identifies one state of a record. The version of an absent record is "".
type Version string

// item is a record as a back end holds it.
type item struct {
	key     string
	data    []byte
	version Version
}

// candidate identifies one request in the queue for a lease. The first candidate in the queue holds the lease.
type candidate struct {
	lease, token string
}

// storedCandidate is a candidate as its queue stores it.
type storedCandidate struct {
	Token  string `json:"token"`
	Holder Holder `json:"holder"`
}

// backend is where the data lives. Keys are DIRECTORY/NAME.
type backend interface {
	get(ctx context.Context, key string) (item, error)
	// list is sorted by key.
	list(ctx context.Context, dir string) ([]item, error)
	// swap writes the item, or deletes the record if the item has no data. It fails with [ErrConflict] if the
	// record no longer has the item's version, and with [ErrLost] if a fence is given and has left its queue.
	// A fence is the candidate whose lease the write needs, or the zero candidate.
	swap(ctx context.Context, next item, fence candidate) error

	// join adds a candidate to the end of a queue, and keeps the candidate there while this process lives.
	join(ctx context.Context, lease string, holder Holder) (candidate, error)
	queue(ctx context.Context, lease string) ([]storedCandidate, error)
	// ttl is the least time for which the candidate would stay in its queue if this process died now.
	// It is negative if the candidate has gone.
	ttl(ctx context.Context, cand candidate) (time.Duration, error)
	leave(ctx context.Context, cand candidate) error

	close() error
}

// Store is an open store, with the keys that this process has for it. It is safe for concurrent use.
type Store struct {
	keyring
	backend  backend
	url      string
	loc      location
	identity atomic.Pointer[identity]
}

// identity is the record that makes a directory or a prefix a store.
type identity struct {
	ID string `json:"id"`
	// Keys holds the fingerprints of the keys that records must be sealed with, if any.
	Keys []string `json:"keys,omitempty"`
}

const identityName = "identity"

var identities = Table[identity]{Dir: "store", Format: 1, Remedy: "restore it from a backup"}

// Open connects to a store, and creates the store if there is none.
func Open(ctx context.Context, config Config) (*Store, error) { return open(ctx, config, true) }

// OpenExisting is [Open] for tools, where a missing store means a mistyped URL.
func OpenExisting(ctx context.Context, config Config) (*Store, error) {
	return open(ctx, config, false)
}

func open(ctx context.Context, config Config, create bool) (*Store, error) {
	loc, err := config.locate()
	if err != nil {
		return nil, err
	}
	s := &Store{url: config.URL, loc: loc}
	if s.keyring, err = parseKeys(config.Secret); err != nil {
		return nil, err
	}
	if loc.dir != "" {
		if err := checkOwner(loc.dir); err != nil {
			return nil, err
		}
		s.backend = &files{dir: loc.dir, writing: semaphore.NewWeighted(1)}
	} else {
		security, err := config.tls(loc)
		if err != nil {
			return nil, fmt.Errorf("%w at %s: %w", ErrUnavailable, s.url, err)
		}
		if s.backend, err = dialEtcd(loc, config, security); err != nil {
			return nil, s.explain(ctx, err)
		}
	}
	if err := s.identify(ctx, create); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// identify reads the store's identity. With create, it gives a store that has no identity a new one.
func (s *Store) identify(ctx context.Context, create bool) error {
	found, err := identities.Get(ctx, s, identityName)
	switch {
	case err != nil:
		return err
	case found.Value != nil:
		s.identity.Store(found.Value)
		return nil
	case !create:
		return fmt.Errorf("there is no store at %s; check the URL, as an apply or a controller would have started one", s.url)
	}
	return identities.Update(ctx, s, identityName, func(now *identity) (*identity, error) {
		if now == nil {
			now = &identity{ID: newToken()}
		}
		s.identity.Store(now)
		return now, nil
	})
}

// ID tells stores apart, which a URL does not: a directory differs from one
// machine to the next, and a cluster has many addresses.
func (s *Store) ID() string { return s.identity.Load().ID }

// Reidentify reads the store's id again. A long-running process needs that, as an emptied store starts again under a new id.
func (s *Store) Reidentify(ctx context.Context) error { return s.identify(ctx, true) }

// URL says where the store is. It holds no credentials.
func (s *Store) URL() string { return s.url }

// Close disconnects. Leases should be released first.
func (s *Store) Close() error { return s.backend.close() }

// call makes one request within its time limit.
func call[T any](ctx context.Context, s *Store, request func(context.Context) (T, error)) (T, error) {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := request(limited)
	return reply, s.explain(ctx, err)
}

// do is call for a request with no reply.
func (s *Store) do(ctx context.Context, request func(context.Context) error) error {
	_, err := call(ctx, s, func(ctx context.Context) (struct{}, error) { return struct{}{}, request(ctx) })
	return err
}

// explain turns a back end's error into [ErrUnavailable], with advice.
func (s *Store) explain(ctx context.Context, err error) error {
	switch {
	case err == nil || errors.Is(err, ErrConflict) || errors.Is(err, ErrLost) || errors.Is(err, ErrUnreadable):
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w at %s: no answer within %s; check that it is up and can be reached",
			ErrUnavailable, s.url, requestTimeout)
	default:
		return fmt.Errorf("%w at %s: %w; %s", ErrUnavailable, s.url, err, s.loc.advise(err))
	}
}

func newToken() string { return strings.ToLower(rand.Text()[:16]) }

var validName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,128}$`)

// checkName keeps a name fit for a file.
func checkName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%.140q cannot name anything in a store; "+
			"use up to 128 letters, digits, dots, hyphens and underscores", name)
	}
	return nil
}
