package session

// This file implements a Field's operations on encoded bytes, and applies each change to the
// Session's snapshot as well.

import (
	"context"
	"errors"
	"fmt"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/work"
	"github.com/typedcache/typedcache/session/internal/records"
)

// fieldRef names one field of one session.
type fieldRef struct {
	session records.SessionRef
	name    string
}

// retryOnConflict repeats a compare-and-set attempt for as long as it returns [work.ErrConflict].
//
// The first attempt takes no lock, because the session is not known until it has run. Later
// attempts lock the field, since otherwise all but one of the callers would conflict again.
func (s *Session) retryOnConflict(ctx context.Context, name string, attempt func() error) error {
	if err := attempt(); !errors.Is(err, work.ErrConflict) {
		return err
	}
	field := fieldRef{name: name}
	err := s.withSnapshot(ctx, func() error {
		field.session = s.token.proof.SessionRef
		return nil
	})
	if err != nil {
		return err
	}
	return s.manager.updates.Retry(ctx, field, attempt)
}

// cached returns a value from the snapshot.
func (s *Session) cached(ctx context.Context, name string) (found records.FieldReply, err error) {
	err = s.withSnapshot(ctx, func() error {
		found.Entry, found.Present = s.snapshot.Values[name]
		return nil
	})
	return found, err
}

// current returns the value that is in Redis now.
func (s *Session) current(ctx context.Context, name string) (found records.FieldReply, err error) {
	err = s.withWritable(ctx, func(fresh bool) error {
		if fresh || !s.existsLocked() {
			found.Entry, found.Present = s.snapshot.Values[name]
			return nil
		}
		found, err = s.manager.store.Read(ctx, s.token.proof, name)
		return errorOfStatus(found.Status, err)
	})
	return found, err
}

// take returns the value that is in Redis now, and deletes it.
func (s *Session) take(ctx context.Context, name string) (found records.FieldReply, err error) {
	err = s.withWritable(ctx, func(fresh bool) error {
		_, seen := s.snapshot.Values[name]
		if !s.existsLocked() || fresh && !seen {
			return nil
		}
		found, err = s.manager.store.Take(ctx, s.token.proof, name)
		return s.forgetLocked(name, errorOfStatus(found.Status, err))
	})
	return found, err
}

func (s *Session) remove(ctx context.Context, name string) error {
	return s.withWritable(ctx, func(bool) error {
		if !s.existsLocked() {
			return nil
		}
		return s.forgetLocked(name, errorOfStatus(s.manager.store.Delete(ctx, s.token.proof, name)))
	})
}

// forgetLocked removes a value from the snapshot if err, the result of deleting it, is nil. It
// returns err.
func (s *Session) forgetLocked(name string, err error) error {
	if err == nil {
		delete(s.snapshot.Values, name)
	}
	return err
}

func (s *Session) write(ctx context.Context, value records.FieldValue, condition records.FieldCondition) error {
	return s.withWritable(ctx, func(bool) error {
		if !s.existsLocked() {
			return s.startWithLocked(ctx, value, condition)
		}
		status, err := s.manager.store.Write(ctx, s.token.proof, value, condition)
		switch status {
		case records.Live:
			s.snapshot.Values[value.Name] = value.Entry()
		case records.Changed:
			return work.ErrConflict
		case records.TooLarge:
			return fmt.Errorf("%w: the session's values would pass %d bytes together, where each counts as at least 1 KiB",
				typedcache.ErrTooLarge, s.manager.store.MaxWeight)
		}
		return errorOfStatus(status, err)
	})
}

// startWithLocked starts an anonymous session with one value. It always creates a new token, so
// that a client cannot choose its own.
func (s *Session) startWithLocked(ctx context.Context, value records.FieldValue, condition records.FieldCondition) error {
	// Another condition means that a value was read, and that another goroutine has logged out
	// since.
	if condition != records.Always && condition != records.IfAbsent {
		return work.ErrConflict
	}
	if s.http != nil && s.http.withheld {
		return errWithheld
	}
	return s.http.issueToken(func() error {
		t, opts := newToken(newRef(randomPart())), &s.manager.opts
		snapshot, _, err := s.manager.store.Start(ctx, t.proof, records.StartRequest{Idle: opts.Idle, Lifetime: opts.Lifetime, First: &value})
		if err == nil {
			s.adoptLocked(t, snapshot)
		}
		return err
	})
}
