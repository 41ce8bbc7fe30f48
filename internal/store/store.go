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
)

// requestTimeout bounds every call to a back end.
const requestTimeout = 10 * time.Second

var (
	// ErrUnavailable means that the store did not answer, or refused the request.
	ErrUnavailable = errors.New("cannot use the store")
	// ErrConflict means that a record has changed since it was read.
	ErrConflict = errors.New("the record has changed since it was read")
)

// Version identifies one state of a record. That of an absent record is "".
type Version string

type item struct {
	key     string
	data    []byte
	version Version
}

// place is a position in the queue for a lease. The first in the queue holds it.
type place struct {
	lease, token string
}

type ticket struct {
	Token  string `json:"token"`
	Holder Holder `json:"holder"`
}

// backend is where the data lives. Keys are DIRECTORY/NAME.
type backend interface {
	get(ctx context.Context, key string) (item, error)
	// list is sorted by key.
	list(ctx context.Context, dir string) ([]item, error)
	// swap writes the item, or with no data deletes it, if the record still has
	// the item's version and the fence, unless it is zero, is still in its queue.
	swap(ctx context.Context, next item, fence place) error

	// join takes the last place in a queue, and keeps it while this process lives.
	join(ctx context.Context, lease string, holder Holder) (place, error)
	queue(ctx context.Context, lease string) ([]ticket, error)
	// life is the least time for which the place would outlast this process's silence.
	life(ctx context.Context, at place) (time.Duration, error)
	leave(ctx context.Context, at place) error

	close() error
}

// Store is safe for concurrent use.
type Store struct {
	backend  backend
	url      string
	at       location
	identity atomic.Pointer[identity]
	keys     keyring
}

type identity struct {
	ID string `json:"id"`
	// Keys holds the fingerprints of the keys that records must be sealed with, if any.
	Keys []string `json:"keys,omitempty"`
}

var identities = Table[identity]{Dir: "store", Format: 1, Remedy: "restore it from a backup"}

// Open connects to a store, and starts one where there is none.
func Open(ctx context.Context, config Config) (*Store, error) { return open(ctx, config, true) }

// OpenExisting is for tools, where a missing store means a mistyped URL.
func OpenExisting(ctx context.Context, config Config) (*Store, error) {
	return open(ctx, config, false)
}

func open(ctx context.Context, config Config, create bool) (*Store, error) {
	at, err := config.locate()
	if err != nil {
		return nil, err
	}
	s := &Store{url: config.URL, at: at}
	if s.keys, err = parseKeys(config.Secret); err != nil {
		return nil, err
	}
	if at.dir != "" {
		if err := checkOwner(at.dir); err != nil {
			return nil, err
		}
		s.backend = newFiles(at.dir)
	} else {
		security, err := config.tls(at)
		if err != nil {
			return nil, fmt.Errorf("%w at %s: %w", ErrUnavailable, s.url, err)
		}
		if s.backend, err = dialEtcd(at, config, security); err != nil {
			return nil, s.explain(ctx, err)
		}
	}
	if err := s.identify(ctx, create); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) identify(ctx context.Context, create bool) error {
	found, err := identities.Get(ctx, s, "identity")
	switch {
	case err != nil:
		return err
	case found.Value != nil:
		s.identity.Store(found.Value)
		return nil
	case !create:
		return fmt.Errorf("there is no store at %s; check the URL, as an apply or a controller would have started one", s.url)
	}
	return identities.Update(ctx, s, "identity", func(now *identity) (*identity, error) {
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

// Reidentify is for a process that runs for long, as a store that is emptied starts again under another id.
func (s *Store) Reidentify(ctx context.Context) error { return s.identify(ctx, true) }

// URL holds no credentials.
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

func (s *Store) do(ctx context.Context, request func(context.Context) error) error {
	_, err := call(ctx, s, func(ctx context.Context) (struct{}, error) { return struct{}{}, request(ctx) })
	return err
}

func (s *Store) explain(ctx context.Context, err error) error {
	switch {
	case err == nil || errors.Is(err, ErrConflict) || errors.Is(err, ErrLost) || errors.Is(err, ErrUnreadable):
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w at %s: no answer within %s; check that it is up and can be reached", ErrUnavailable, s.url, requestTimeout)
	default:
		return fmt.Errorf("%w at %s: %w; %s", ErrUnavailable, s.url, err, s.at.advise(err))
	}
}

func newToken() string { return strings.ToLower(rand.Text()[:16]) }

var validName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,128}$`)

// checkName keeps a name fit for a file.
func checkName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%.140q cannot name anything in a store; use up to 128 letters, digits, dots, hyphens and underscores", name)
	}
	return nil
}
