package session

// This file holds a Field's operations as they are on bytes, and keeps the
// Session's snapshot in step with them.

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
	session records.Ref
	name    string
}

// untilUnchanged repeats a compare-and-set for as long as it gives work.ErrLost. The
// first try waits for nobody, since only it finds out which session this is. Those who
// lose take turns, or all but one of them would lose again.
func (s *Session) untilUnchanged(ctx context.Context, name string, try func() error) error {
	if err := try(); !errors.Is(err, work.ErrConflict) {
		return err
	}
	field := fieldRef{name: name}
	err := s.view(ctx, func() error {
		field.session = s.token.proof.Ref
		return nil
	})
	if err != nil {
		return err
	}
	return s.manager.updates.Retry(ctx, field, try)
}

// cached returns a value from the snapshot.
func (s *Session) cached(ctx context.Context, name string) (found records.Found, err error) {
	err = s.view(ctx, func() error {
		found.Entry, found.Present = s.snapshot.Values[name]
		return nil
	})
	return found, err
}

// current returns a value as Redis has it now.
func (s *Session) current(ctx context.Context, name string) (found records.Found, err error) {
	err = s.change(ctx, func(fresh bool) error {
		if fresh || !s.exists() {
			found.Entry, found.Present = s.snapshot.Values[name]
			return nil
		}
		found, err = s.manager.store.Read(ctx, s.token.proof, name)
		return refusal(found.Status, err)
	})
	return found, err
}

func (s *Session) take(ctx context.Context, name string) (found records.Found, err error) {
	err = s.change(ctx, func(fresh bool) error {
		_, seen := s.snapshot.Values[name]
		if !s.exists() || fresh && !seen {
			return nil
		}
		found, err = s.manager.store.Take(ctx, s.token.proof, name)
		return s.forget(name, refusal(found.Status, err))
	})
	return found, err
}

func (s *Session) remove(ctx context.Context, name string) error {
	return s.change(ctx, func(bool) error {
		if !s.exists() {
			return nil
		}
		return s.forget(name, refusal(s.manager.store.Delete(ctx, s.token.proof, name)))
	})
}

// forget takes a value out of the snapshot unless its deletion failed with err, which it returns.
func (s *Session) forget(name string, err error) error {
	if err == nil {
		delete(s.snapshot.Values, name)
	}
	return err
}

func (s *Session) write(ctx context.Context, value records.Value, condition records.Condition) error {
	return s.change(ctx, func(bool) error {
		if !s.exists() {
			return s.startWith(ctx, value, condition)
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
		return refusal(status, err)
	})
}

// startWith starts an anonymous session, under a token of our own making.
func (s *Session) startWith(ctx context.Context, value records.Value, condition records.Condition) error {
	if condition != records.Always && condition != records.IfAbsent {
		return work.ErrConflict // another goroutine has logged out since the value was read
	}
	if s.http != nil && s.http.withheld {
		return errWithheld
	}
	return s.http.issue(func() error {
		t, opts := newToken(newRef(randomPart())), &s.manager.opts
		snapshot, _, err := s.manager.store.Start(ctx, t.proof, records.Start{Idle: opts.Idle, Lifetime: opts.Lifetime, First: &value})
		if err == nil {
			s.adopt(t, snapshot)
		}
		return err
	})
}
