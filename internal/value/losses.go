package value

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/compare"
	"github.com/typedcache/typedcache/internal/value/fields"
)

// loss is a part of a value that does not come back.
type loss struct {
	id  string // the same for each loss of this kind at this path
	err error
}

// checkWrite decodes payload if the write is due for a check, or if the value shows
// that it may not decode.
func (c *Coder[T]) checkWrite(ctx context.Context, value *T, payload string) error {
	due := c.isDue()
	if !due && !c.looksUnreadable(value) {
		return nil
	}
	decoded, err := c.Decode(payload)
	if err != nil {
		return c.tell(ctx, []loss{unreadable(value, err)})
	}
	if !due {
		return nil
	}
	return c.tell(ctx, lossesOf(value, decoded))
}

// isDue counts a write or a load, and reports whether it is to be compared.
func (c *Coder[T]) isDue() bool { return c.config.Verify || c.sampler.next() }

func (c *Coder[T]) looksUnreadable(value *T) bool {
	if !c.mayBeUnreadable {
		return false
	}
	_, found := compare.Unbuildable(reflect.ValueOf(value).Elem())
	return found
}

// tell returns the first loss with Verify. Otherwise it reports those that are new.
func (c *Coder[T]) tell(ctx context.Context, losses []loss) error {
	for _, l := range losses {
		if c.config.Verify {
			return l.err
		}
		isNew := c.reported.add(l.id)
		if isNew && c.config.Report != nil {
			c.config.Report(ctx, l.err)
		}
	}
	return nil
}

func lossesOf[T any](value *T, decoded T) []loss {
	var losses []loss
	for _, path := range compare.Losses(reflect.ValueOf(value).Elem(), reflect.ValueOf(&decoded).Elem()) {
		losses = append(losses, loss{path, fmt.Errorf("%w: %s%s changes", errs.ErrLossy, rootName[T](), path)})
	}
	return losses
}

// unreadable describes a value whose payload Decode refused with err.
func unreadable[T any](value *T, err error) loss {
	what := rootName[T]() + " cannot be read back"
	if path, found := compare.Unbuildable(reflect.ValueOf(value).Elem()); found && path != "" {
		what += ", probably because of " + rootName[T]() + path
	}
	return loss{what, errs.Mark(errs.ErrLossy, fmt.Errorf("%s: %s: %w", errs.ErrLossy.Error(), what, err))}
}

// rootName begins a path: "Order" for an Order or a pointer to one.
func rootName[T any]() string {
	t := fields.Pointee(reflect.TypeFor[T]())
	// The arguments of a generic type come with whole import paths.
	if name, _, _ := strings.Cut(t.Name(), "["); name != "" {
		return name
	}
	if t.Kind() == reflect.Struct {
		return "struct"
	}
	return "(" + t.String() + ")"
}

const (
	alwaysChecked = 16
	// checkEvery is a prime, so that a program that writes a few kinds of value in
	// turn has each of them checked.
	checkEvery = 997
)

// sampler picks the first few values, and then about one in a thousand.
type sampler struct{ count atomic.Uint64 }

func (s *sampler) next() bool {
	n := s.count.Add(1)
	return n <= alwaysChecked || n%checkEvery == 0
}

// maxReported bounds a pathSet, as a recursive type has paths without end.
const maxReported = 1000

// pathSet remembers which losses have been reported.
type pathSet struct {
	mu  sync.Mutex
	ids map[string]bool
}

// add reports whether id is new. Once the set is full, none is.
func (s *pathSet) add(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ids[id] || len(s.ids) == maxReported {
		return false
	}
	if s.ids == nil {
		s.ids = map[string]bool{}
	}
	s.ids[id] = true
	return true
}
