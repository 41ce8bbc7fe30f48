package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// maxRecord is what fits in a request to etcd. Directories share the limit, so
// that moving to etcd breaks nothing.
const maxRecord = 1_400_000

// ErrUnreadable marks a record that is damaged, or of a newer format. Such a
// record is never overwritten or deleted.
var ErrUnreadable = errors.New("the record is unreadable")

type unreadable struct{ error }

func (unreadable) Is(target error) bool { return target == ErrUnreadable }
func (u unreadable) Unwrap() error      { return u.error }

// Table is the records of one kind.
type Table[T any] struct {
	Dir string
	// Format is the one that is written, and the newest that is read.
	Format int
	// Remedy ends the error for a damaged record.
	Remedy string
	// Check, if set, finds damage that still parses.
	Check func(name string, value *T) error
	// Sealing says what a key does for the records.
	Sealing Sealing
}

// Record is one reading of a record. An absent one has no value.
type Record[T any] struct {
	Name    string
	Value   *T
	Version Version
	// Sealed is set when the record is stored encrypted.
	Sealed bool
	// Err is why the record is unreadable.
	Err error
}

// Writer is a [*Store], or a [*Lease], whose writes fail once it is lost.
type Writer interface {
	fenced() (*Store, place)
	expired() error
}

func (s *Store) fenced() (*Store, place) { return s, place{} }
func (s *Store) expired() error          { return nil }

type envelope[T any] struct {
	Version int `json:"version"`
	Value   *T  `json:"value,omitempty"`
	// Sealed takes the place of Value.
	Sealed *Sealed `json:"sealed,omitempty"`
}

// decode looks at the version first, as a newer format may have another shape.
func (t Table[T]) decode(keys keyring, found item) Record[T] {
	record := Record[T]{Name: strings.TrimPrefix(found.key, t.Dir+"/"), Version: found.version}
	if found.version == "" {
		return record
	}
	var (
		head  struct{ Version int }
		whole envelope[T]
	)
	err := json.Unmarshal(found.data, &head)
	if head.Version > t.Format {
		record.Err = unreadable{fmt.Errorf("the store's record %s has format %d, and this release reads up to %d; upgrade the provider and rollingctl", found.key, head.Version, t.Format)}
		return record
	}
	if err == nil {
		err = json.Unmarshal(found.data, &whole)
	}
	if record.Sealed = err == nil && whole.Sealed != nil; record.Sealed {
		packed, locked := keys.unseal(recordPurpose(found.key, whole.Version), *whole.Sealed)
		if locked != nil {
			record.Err = sealedError(found.key, locked)
			return record
		}
		whole.Value, err = unpack[T](packed)
	}
	if err == nil && (whole.Version <= 0 || whole.Value == nil) {
		err = errors.New("it has no version or no value")
	}
	if err == nil && t.Check != nil {
		err = t.Check(record.Name, whole.Value)
	}
	if err != nil {
		record.Err = t.Damaged(record.Name, err)
		return record
	}
	switch exposed := t.seals(keys) && !record.Sealed; {
	case exposed && t.Sealing == RefuseUnsealed:
		record.Err = t.Unsealed(record.Name)
	case exposed && t.Sealing == IgnoreUnsealed:
	default:
		record.Value = whole.Value
	}
	return record
}

// Damaged is the error for a record that is not as it was written.
func (t Table[T]) Damaged(name string, why error) error {
	return unreadable{fmt.Errorf("the store's record %s/%s is damaged (%w), and is left as it is; %s", t.Dir, name, why, t.Remedy)}
}

// encode gives the record unsealed.
func (t Table[T]) encode(name string, value *T) ([]byte, error) {
	if value == nil {
		return nil, nil
	}
	data, err := json.Marshal(envelope[T]{Version: t.Format, Value: value})
	if len(data) > maxRecord {
		err = fmt.Errorf("the record %s/%s would have %d bytes, and a store takes %d; make its files or scripts smaller", t.Dir, name, len(data), maxRecord)
	}
	return data, err
}

// Get reads a record. An unreadable one is an error.
func (t Table[T]) Get(ctx context.Context, s *Store, name string) (Record[T], error) {
	if err := checkName(name); err != nil {
		return Record[T]{}, err
	}
	found, err := call(ctx, s, func(ctx context.Context) (item, error) { return s.backend.get(ctx, t.Dir+"/"+name) })
	if err != nil {
		return Record[T]{}, err
	}
	record := t.decode(s.keys, found)
	return record, record.Err
}

// List reads every record, in the order of their names. One that is unreadable hides no other.
func (t Table[T]) List(ctx context.Context, s *Store) ([]Record[T], error) {
	found, err := call(ctx, s, func(ctx context.Context) ([]item, error) { return s.backend.list(ctx, t.Dir) })
	records := make([]Record[T], len(found))
	for i := range found {
		records[i] = t.decode(s.keys, found[i])
	}
	return records, err
}

// Swap replaces a record that is still as it was read, or fails with
// [ErrConflict]. No value deletes it.
func (t Table[T]) Swap(ctx context.Context, w Writer, was Record[T], value *T) error {
	data, err := t.encode(was.Name, value)
	if err = errors.Join(was.Err, checkName(was.Name), err, w.expired()); err != nil {
		return err
	}
	s, fence := w.fenced()
	if value != nil && t.seals(s.keys) {
		if data, err = t.seal(s.keys, was.Name, value); err != nil {
			return err
		}
	}
	return s.do(ctx, func(ctx context.Context) error {
		return s.backend.swap(ctx, item{key: t.Dir + "/" + was.Name, data: data, version: was.Version}, fence)
	})
}

// Update reads, changes and swaps a record until no other writer comes between.
// Nil stands for an absent record, both ways. What is unchanged is not written,
// unless it has yet to be sealed.
func (t Table[T]) Update(ctx context.Context, w Writer, name string, change func(*T) (*T, error)) error {
	const longestPause = 100 * time.Millisecond
	s, _ := w.fenced()
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		record, err := t.Get(ctx, s, name)
		if err != nil {
			return err
		}
		before, _ := t.encode(name, record.Value)
		next, err := change(record.Value)
		if err != nil {
			return err
		}
		exposed := record.Version != "" && t.seals(s.keys) && !record.Sealed
		if after, _ := t.encode(name, next); bytes.Equal(before, after) && !exposed {
			return nil
		}
		if err := t.Swap(ctx, w, record, next); !errors.Is(err, ErrConflict) {
			return err
		}
		if err := rolling.Sleep(ctx, rand.N(pause)); err != nil { //nolint:gosec // It only spreads the retries.
			return err
		}
	}
}

// Delete removes a record. It needs no key, but leaves a record that is damaged or of a newer format.
func (t Table[T]) Delete(ctx context.Context, w Writer, name string) error {
	s, _ := w.fenced()
	for {
		record, err := t.Get(ctx, s, name)
		if errors.Is(err, ErrKey) {
			record.Err, err = nil, nil
		}
		if err != nil || record.Version == "" {
			return err
		}
		if err := t.Swap(ctx, w, record, nil); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}
