package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value"
	"github.com/typedcache/typedcache/session/internal/records"
)

// Field is one typed value of a session. It holds no state, so one variable serves
// all sessions.
type Field[T any] struct {
	// Name is any text from 1 byte to 4 KiB.
	Name string
	// TTL is the field's own life from each Set or Update; 0 means the session's. No
	// field outlives its session, or keeps it alive.
	TTL time.Duration
}

// Get returns the value from the Session's snapshot, which is a second old at most. It
// gives typedcache.ErrMiss if there is none. Each call decodes a copy of its own.
func (f Field[T]) Get(ctx context.Context, s *Session) (T, error) {
	return f.read(ctx, s, "Get", s.cached)
}

// Set stores v in Redis, and starts a session if there is none. It gives ErrEnded,
// and stores nothing, if the session has ended since its first use, and ErrNoCookie
// if the response cannot carry a new session's token.
func (f Field[T]) Set(ctx context.Context, s *Session, v T) error {
	_, err := f.run(ctx, s, "Set", func(ctx context.Context, _ events.Call, coder *value.Coder[T]) (T, error) {
		return v, f.write(ctx, s, coder, v, records.Always)
	})
	return err
}

// Update stores what fn makes of the value that Redis holds now, returns that, and loses
// no concurrent update. fn may run many times, until ctx ends, and must depend only on
// its arguments; its error is returned as it is. Otherwise Update is like Set.
func (f Field[T]) Update(ctx context.Context, s *Session, fn func(old T, found bool) (T, error)) (T, error) {
	return f.run(ctx, s, "Update", func(ctx context.Context, _ events.Call, coder *value.Coder[T]) (value T, err error) {
		if fn == nil {
			return value, errors.New("fn is nil")
		}
		err = s.untilUnchanged(ctx, f.Name, func() (err error) {
			value, err = f.tryUpdate(ctx, s, coder, fn)
			return err
		})
		return value, err
	})
}

// GetDel returns the value that Redis holds now, and deletes it. Of several callers one
// gets it, and the others typedcache.ErrMiss. It suits flashes and one-time codes.
func (f Field[T]) GetDel(ctx context.Context, s *Session) (T, error) {
	return f.read(ctx, s, "GetDel", s.take)
}

// Delete removes the value. One that is absent is no error.
func (f Field[T]) Delete(ctx context.Context, s *Session) error {
	return s.runOperation(ctx, f.operation("Delete"), func(ctx context.Context, _ events.Call) error {
		if err := f.check(); err != nil {
			return err
		}
		return s.remove(ctx, f.Name)
	})
}

func (f Field[T]) operation(name string) operation {
	return operation{name: name, fields: 1, field: f.Name}
}

// read decodes what fetch finds, and counts it as a cache counts the read of a key.
func (f Field[T]) read(
	ctx context.Context, s *Session, op string, fetch func(ctx context.Context, name string) (records.Found, error),
) (T, error) {
	return f.run(ctx, s, op, func(ctx context.Context, call events.Call, coder *value.Coder[T]) (value T, err error) {
		found, err := fetch(ctx, f.Name)
		if err != nil && !errors.Is(err, ErrEnded) {
			call.Count(events.Bypassed)
			return value, err
		}
		if err == nil {
			value, err = decode(coder, found)
		}
		if err == nil {
			call.Count(events.RedisHit)
		} else {
			call.Count(events.Miss)
		}
		return value, err
	})
}

// run runs an operation that encodes or decodes. After an error its value is zero.
func (f Field[T]) run(
	ctx context.Context, s *Session, op string, do func(context.Context, events.Call, *value.Coder[T]) (T, error),
) (T, error) {
	var result T
	err := s.runOperation(ctx, f.operation(op), func(ctx context.Context, call events.Call) error {
		if err := f.check(); err != nil {
			return err
		}
		coder, err := coderOf[T](s.manager)
		if err != nil {
			return err
		}
		value, err := do(ctx, call, coder)
		if err == nil {
			result = value
		}
		return err
	})
	return result, err
}

func (f Field[T]) check() error {
	if err := checkName("Field.Name", f.Name); err != nil {
		return err
	}
	if f.TTL == typedcache.NoExpiry {
		return nil // the same as 0
	}
	return errs.CheckDuration("Field.TTL", f.TTL)
}

// tryUpdate is one round of compare-and-set. fn runs without the Session's lock, so it may read other fields.
func (f Field[T]) tryUpdate(ctx context.Context, s *Session, coder *value.Coder[T], fn func(T, bool) (T, error)) (old T, err error) {
	found, err := s.current(ctx, f.Name)
	if err != nil {
		return old, err
	}
	condition := records.IfAbsent
	if found.Present {
		condition = records.IfHolds(found.Entry.Payload)
		old, err = decode(coder, found)
		if err != nil {
			return old, err
		}
	}
	value, err := fn(old, found.Present)
	if err != nil {
		return value, callbackError{err}
	}
	return value, f.write(ctx, s, coder, value, condition)
}

func (f Field[T]) write(ctx context.Context, s *Session, coder *value.Coder[T], value T, condition records.Condition) error {
	encoded, err := coder.EncodeWrite(value)
	if err != nil {
		return err
	}
	origin := entry.FromUpdate
	if condition == records.Always {
		origin = entry.FromSet
	}
	return s.write(ctx, records.Value{Name: f.Name, Payload: encoded, Shape: entry.ShapeOf(origin, coder.Fields()), Life: cmp.Or(f.TTL, entry.NoExpiry)}, condition)
}

func decode[T any](coder *value.Coder[T], found records.Found) (zero T, err error) {
	if !found.Present {
		return zero, typedcache.ErrMiss
	}
	if found.Entry.Kind == entry.Malformed {
		return zero, fmt.Errorf("%w: its frame is malformed", typedcache.ErrCorrupt)
	}
	// This is the only copy, so a field that has been added since is left empty.
	if _, err := coder.MatchFields(found.Entry.Shape.Fields); err != nil {
		return zero, err
	}
	return coder.DecodeStored(found.Entry.Payload)
}

// coderOf returns the Manager's one Coder for T.
func coderOf[T any](m *Manager) (*value.Coder[T], error) {
	t := reflect.TypeFor[T]()
	if known, ok := m.coders.Load(t); ok {
		return known.(*value.Coder[T]), nil
	}
	coder, err := value.New[T](value.Config{
		Codec:            m.opts.Codec,
		MaxSize:          m.opts.MaxValueSize,
		Plain:            m.opts.Plain,
		Unstored:         m.opts.Unstored,
		DeferHiddenCheck: true,
	})
	if err != nil {
		return nil, err
	}
	known, _ := m.coders.LoadOrStore(t, coder)
	return known.(*value.Coder[T]), nil
}
