package work

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
)

// maxLockTime is how long one attempt may keep the others waiting. The user's function may be
// slow, or may itself update the key, in which case it would wait for its own lock.
const maxLockTime = time.Second

// After an attempt has lost to another process, the next one waits for a random time. The upper
// limit of that time doubles from minConflictPause to maxConflictPause.
const (
	minConflictPause = 200 * time.Microsecond
	maxConflictPause = 50 * time.Millisecond
)

// ErrConflict is what an attempt returns if the key changed between its read and its write.
var ErrConflict = errors.New("another write came first")

// KeyLocks has a lock for each key, with which the callers in one process avoid competing for
// that key in Redis. Of several compare-and-set attempts that run at once, all but one would fail
// and have to be repeated. The locks only save work: correctness never depends on them.
//
// The zero value is ready to use.
type KeyLocks[Key comparable] struct {
	mu    sync.Mutex
	locks map[Key]*keyLock
}

type keyLock struct {
	locked    chan struct{} // It has an element while a caller has the lock.
	abandoned chan struct{} // Once it is closed, all who wait continue without the lock.
	callers   int
}

// Lock waits for the lock of key, or until ctx ends. Unless it fails, the caller must call unlock.
func (k *KeyLocks[Key]) Lock(ctx context.Context, key Key) (unlock func(), err error) {
	return k.lock(ctx, key, k.join(key))
}

// Retry calls [KeyLocks.Do] again for as long as attempt returns [ErrConflict], or until ctx ends.
func (k *KeyLocks[Key]) Retry(ctx context.Context, key Key, attempt func() error) error {
	for pause := minConflictPause; ; pause = min(2*pause, maxConflictPause) {
		if err := k.Do(ctx, key, attempt); !errors.Is(err, ErrConflict) {
			return err
		}
		if err := Sleep(ctx, rand.N(pause)); err != nil {
			return err
		}
	}
}

// Do runs attempt under the lock of key, and returns its error. If attempt takes more than a
// second, or finds Redis unavailable, the callers who are waiting continue without the lock.
func (k *KeyLocks[Key]) Do(ctx context.Context, key Key, attempt func() error) error {
	lock := k.join(key)
	unlock, err := k.lock(ctx, key, lock)
	if err != nil {
		return err
	}
	defer unlock()
	tooSlow := time.AfterFunc(maxLockTime, func() { k.abandon(key, lock) })
	defer tooSlow.Stop()
	err = attempt()
	// One after another, each caller would wait for the timeouts of all the callers before it.
	if errors.Is(err, errs.ErrUnavailable) && !errors.Is(err, context.DeadlineExceeded) {
		k.abandon(key, lock)
	}
	return err
}

func (k *KeyLocks[Key]) lock(ctx context.Context, key Key, lock *keyLock) (unlock func(), err error) {
	select {
	case lock.locked <- struct{}{}:
		return func() {
			<-lock.locked
			k.leave(key, lock)
		}, nil
	case <-lock.abandoned:
		return func() { k.leave(key, lock) }, nil
	case <-ctx.Done():
		k.leave(key, lock)
		return nil, ctx.Err()
	}
}

func (k *KeyLocks[Key]) join(key Key) *keyLock {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.locks == nil {
		k.locks = map[Key]*keyLock{}
	}
	if k.locks[key] == nil {
		k.locks[key] = &keyLock{locked: make(chan struct{}, 1), abandoned: make(chan struct{})}
	}
	k.locks[key].callers++
	return k.locks[key]
}

func (k *KeyLocks[Key]) leave(key Key, lock *keyLock) {
	k.mu.Lock()
	defer k.mu.Unlock()
	lock.callers--
	if lock.callers == 0 && k.locks[key] == lock {
		delete(k.locks, key)
	}
}

func (k *KeyLocks[Key]) abandon(key Key, lock *keyLock) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.locks[key] == lock {
		delete(k.locks, key)
		close(lock.abandoned)
	}
}
