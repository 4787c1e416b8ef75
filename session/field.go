package session

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value"
	"github.com/typedcache/typedcache/session/internal/records"
)

// Field describes one typed value in a session. A Field has no state, so declare it once as a
// package variable, and use it with every [Session].
type Field[T any] struct {
	// Name identifies the value within a session. It may be any text of 1 byte to 4 KiB.
	Name string
	// TTL is how long the value lasts after each Set or Update. By default it lasts as long as the
	// session. A value never outlives its session, and never keeps it alive.
	TTL time.Duration
}

// Get returns the field's value, or [typedcache.ErrMiss] if it has none. It reads the Session's
// snapshot, which is at most a second old. Each call decodes a new copy, which the caller may
// change.
func (f Field[T]) Get(ctx context.Context, s *Session) (T, error) {
	return f.read(ctx, s, "Get", s.cached)
}

// Set stores v in Redis, and starts an anonymous session if there is no session yet.
//
// If the session has ended since its first use, Set stores nothing and returns [ErrEnded]. If the
// response cannot deliver the token of a new session, the error matches [ErrNoCookie].
func (f Field[T]) Set(ctx context.Context, s *Session, v T) error {
	_, err := f.run(ctx, s, "Set", func(ctx context.Context, _ events.Call, coder *value.Coder[T]) (T, error) {
		payload, err := coder.EncodeWrite(v)
		if err != nil {
			return v, err
		}
		return v, s.write(ctx, f.fieldValue(payload, entry.ShapeOf(entry.FromSet, coder.Fields())), records.Always)
	})
	return err
}

// Update calls fn with the value that is in Redis now, then stores and returns its result. Use it
// instead of Get and Set when concurrent requests may change the field, since it loses none of
// their updates.
//
// If another write comes first, Update calls fn again, until it succeeds or ctx ends. So fn must
// have no side effects, and should depend only on its arguments. If fn fails, Update stores nothing
// and returns its error unwrapped. In all other ways Update is like [Field.Set].
//
// If T is a struct and a newer version of your program has stored struct fields that T lacks,
// Update keeps them, unless they are inside a top-level field that fn changed.
func (f Field[T]) Update(ctx context.Context, s *Session, fn func(old T, found bool) (T, error)) (T, error) {
	return f.run(ctx, s, "Update", func(ctx context.Context, _ events.Call, coder *value.Coder[T]) (value T, err error) {
		if fn == nil {
			return value, errors.New("fn is nil")
		}
		err = s.retryOnConflict(ctx, f.Name, func() (err error) {
			value, err = f.tryUpdate(ctx, s, coder, fn)
			return err
		})
		return value, err
	})
}

// GetDel returns the value that is in Redis now, and deletes it. Of several concurrent callers one
// gets the value, and the others get [typedcache.ErrMiss]. Use it for flash messages and one-time
// codes.
func (f Field[T]) GetDel(ctx context.Context, s *Session) (T, error) {
	return f.read(ctx, s, "GetDel", s.take)
}

// Delete removes the field's value. It is not an error if there is none.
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

// read decodes the value that fetch finds. It counts a hit or a miss, as a cache does for a key.
func (f Field[T]) read(
	ctx context.Context, s *Session, op string, fetch func(ctx context.Context, name string) (records.FieldReply, error),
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

// run runs an operation that needs a Coder. If it fails, the result is the zero value.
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
	// NoExpiry means the same as 0, since a value ends with its session anyway.
	if f.TTL == typedcache.NoExpiry {
		return nil
	}
	return checkDuration("Field.TTL", f.TTL)
}

// tryUpdate makes one compare-and-set attempt. fn runs without the Session's lock, so that it can
// read other fields.
func (f Field[T]) tryUpdate(ctx context.Context, s *Session, coder *value.Coder[T], fn func(T, bool) (T, error)) (old T, err error) {
	found, err := s.current(ctx, f.Name)
	if err != nil {
		return old, err
	}
	condition := records.IfAbsent
	var oldPayload, oldFields string
	if found.Present {
		oldPayload, oldFields = found.Entry.Payload, found.Entry.Shape.Fields
		condition = records.IfEquals(oldPayload)
		old, err = decode(coder, found)
		if err != nil {
			return old, err
		}
	}
	value, err := fn(old, found.Present)
	if err != nil {
		return value, callbackError{err}
	}
	payload, fields, err := coder.EncodeUpdate(value, oldPayload, oldFields)
	if err != nil {
		return value, err
	}
	return value, s.write(ctx, f.fieldValue(payload, entry.ShapeOf(entry.FromUpdate, fields)), condition)
}

func (f Field[T]) fieldValue(payload string, shape entry.Shape) records.FieldValue {
	return records.FieldValue{Name: f.Name, Payload: payload, Shape: shape, TTL: cmp.Or(f.TTL, entry.NoExpiry)}
}

func decode[T any](coder *value.Coder[T], found records.FieldReply) (zero T, err error) {
	if !found.Present {
		return zero, typedcache.ErrMiss
	}
	if found.Entry.Kind == entry.Malformed {
		return zero, errs.ErrMalformed
	}
	// A session has no source from which to load the value again. So if T has gained a struct
	// field, the value is still used, and that field is left empty.
	if _, err := coder.MatchFields(found.Entry.Shape.Fields); err != nil {
		return zero, err
	}
	return coder.DecodeStored(found.Entry.Payload)
}

// coderOf returns the Manager's Coder for T, which it creates on first use.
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
