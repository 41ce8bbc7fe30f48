package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

// files is a store in a directory, for the processes of one user on one machine.
// Each record is a file. A place in a queue lasts while its process has a lock
// on the place's own file, which the kernel frees when the process dies.
type files struct {
	dir string
	// turn is held together with the directory's lock, so that goroutines need not poll.
	turn chan struct{}
	// locks holds the *flock.Flock of each of this process's places, by token.
	locks sync.Map
}

const recordSuffix = ".json"

var queues = Table[[]ticket]{Dir: "leases", Format: 1, Remedy: "delete the file while no apply or controller is running"}

func newFiles(dir string) *files { return &files{dir: dir, turn: make(chan struct{}, 1)} }

func (f *files) path(key string) string { return filepath.Join(f.dir, key+recordSuffix) }

func (f *files) lockOf(token string) *flock.Flock {
	return flock.New(filepath.Join(f.dir, queues.Dir, token+".lock"))
}

// exclusively runs change while no other process changes anything.
func (f *files) exclusively(ctx context.Context, change func() error) error {
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := os.MkdirAll(filepath.Join(f.dir, queues.Dir), 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(f.dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return err
	}
	return errors.Join(change(), lock.Unlock())
}

// get goes by the content for a version: a record that has changed back is as good as unchanged.
func (f *files) get(_ context.Context, key string) (item, error) {
	data, err := os.ReadFile(f.path(key))
	if err != nil {
		return item{key: key}, ignoreMissing(err)
	}
	digest := sha256.Sum256(data)
	return item{key: key, data: data, version: Version(hex.EncodeToString(digest[:]))}, nil
}

func (f *files) list(ctx context.Context, dir string) ([]item, error) {
	entries, err := os.ReadDir(filepath.Join(f.dir, dir))
	var items []item
	for _, entry := range entries {
		if name, isRecord := strings.CutSuffix(entry.Name(), recordSuffix); isRecord {
			found, err := f.get(ctx, dir+"/"+name)
			if err != nil {
				return nil, err
			}
			if found.version != "" {
				items = append(items, found)
			}
		}
	}
	slices.SortFunc(items, func(a, b item) int { return strings.Compare(a.key, b.key) })
	return items, ignoreMissing(err)
}

func (f *files) swap(ctx context.Context, next item, fence place) error {
	return f.exclusively(ctx, func() error {
		if fence != (place{}) {
			queue, err := f.living(ctx, fence.lease)
			if err != nil {
				return err
			}
			if len(queue) == 0 || queue[0].Token != fence.token {
				return ErrLost
			}
		}
		now, err := f.get(ctx, next.key)
		if err != nil {
			return err
		}
		if now.version != next.version {
			return ErrConflict
		}
		return f.write(next.key, next.data)
	})
}

// write leaves either the old record or the new one, even if the power fails.
func (f *files) write(key string, data []byte) error {
	path := f.path(key)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if data == nil {
		return errors.Join(ignoreMissing(os.Remove(path)), syncDir(filepath.Dir(path)))
	}
	// Writers take turns, so one name serves them all, and a kill leaves no litter.
	draft, err := os.OpenFile(filepath.Join(f.dir, "draft"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(data)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(filepath.Clean(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// living reads a queue, less the places whose processes have died. It needs the directory's lock.
func (f *files) living(ctx context.Context, lease string) ([]ticket, error) {
	found, err := f.get(ctx, queues.Dir+"/"+lease)
	record := queues.decode(nil, found)
	if err = errors.Join(err, record.Err); err != nil || record.Value == nil {
		return nil, err
	}
	var queue []ticket
	for _, t := range *record.Value {
		if err := checkName(t.Token); err != nil {
			return nil, queues.Damaged(lease, err)
		}
		lock := f.lockOf(t.Token)
		switch free, err := lock.TryLock(); {
		case err != nil:
			return nil, err
		case free:
			discard(lock)
		default:
			queue = append(queue, t)
		}
	}
	return queue, nil
}

// discard may leave an empty file behind, which stands for nothing.
func discard(lock *flock.Flock) {
	_ = lock.Unlock()
	_ = os.Remove(lock.Path())
}

func (f *files) requeue(ctx context.Context, lease string, change func([]ticket) []ticket) error {
	queue, err := f.living(ctx, lease)
	if err != nil {
		return err
	}
	var data []byte
	if queue = change(queue); len(queue) > 0 {
		data, _ = queues.encode(lease, &queue) // plain data
	}
	return f.write(queues.Dir+"/"+lease, data)
}

func (f *files) join(ctx context.Context, lease string, holder Holder) (place, error) {
	at := place{lease, newToken()}
	lock := f.lockOf(at.token)
	err := f.exclusively(ctx, func() error {
		if err := lock.Lock(); err != nil {
			return err
		}
		return f.requeue(ctx, lease, func(queue []ticket) []ticket { return append(queue, ticket{at.token, holder}) })
	})
	if err != nil {
		discard(lock)
		return place{}, err
	}
	f.locks.Store(at.token, lock)
	return at, nil
}

func (f *files) queue(ctx context.Context, lease string) (queue []ticket, err error) {
	if found, err := f.get(ctx, queues.Dir+"/"+lease); found.version == "" {
		return nil, err
	}
	err = f.exclusively(ctx, func() error {
		queue, err = f.living(ctx, lease)
		return err
	})
	return queue, err
}

// life understates it, as no place is lost to silence here.
func (f *files) life(context.Context, place) (time.Duration, error) { return leaseTime, nil }

func (f *files) leave(ctx context.Context, at place) error {
	if lock, ours := f.locks.LoadAndDelete(at.token); ours {
		defer discard(lock.(*flock.Flock))
	}
	return f.exclusively(ctx, func() error {
		return f.requeue(ctx, at.lease, func(queue []ticket) []ticket {
			return slices.DeleteFunc(queue, func(t ticket) bool { return t.Token == at.token })
		})
	})
}

func (f *files) close() error {
	for _, lock := range f.locks.Range {
		discard(lock.(*flock.Flock))
	}
	return nil
}
