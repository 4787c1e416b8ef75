package load

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var errReusedContext = errors.New("dropped a loader's result, which may be another request's: it read from a context " +
	"that the router reuses, and outlived its caller. Read the request's values before the call, and give the " +
	"cache a context that is not reused, such as c.Request.Context() or c.Copy() with gin")

// loan is a caller's context as its loaders get it: with its values, and without its end.
//
// Some routers give a context, or a value in it, to the next request once the handler has
// returned. After the call a loan answers nil in place of those, and counts the question.
type loan struct {
	context.Context
	caller   context.Context
	deadline time.Time
	reused   bool  // the caller's context as a whole
	ginCopy  any   // of a reused type, yet not reused
	outer    *loan // of the loader that makes the call
	risks    atomic.Int64

	mu       sync.RWMutex
	returned bool
	cause    error // why the caller's context had ended by then
}

func lend(ctx context.Context, outer *flight) *loan {
	l := &loan{Context: context.WithoutCancel(ctx), caller: ctx, reused: derivesFromReused(ctx)}
	l.deadline, _ = ctx.Deadline()
	if outer != nil {
		l.outer, l.ginCopy = outer.loan, outer.loan.ginCopy
		return l // the outer loan would count the question below
	}
	// A gin context is the value of this key. Its copies have no handlers.
	if gin, ok := ctx.Value("_gin-gonic/gin/contextkey").(interface{ HandlerNames() []string }); ok {
		l.reused = len(gin.HandlerNames()) > 0
		if !l.reused {
			l.ginCopy = gin
		}
	}
	return l
}

// end must come before the call returns.
func (l *loan) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.returned, l.cause = true, context.Cause(l.caller)
}

// Value is that of the caller's context, unless it may be another request's.
func (l *loan) Value(key any) any {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.reused && l.returned {
		if !isPlumbing(key) {
			l.risks.Add(1)
		}
		return nil
	}
	value := l.Context.Value(key)
	if value == nil || !slices.Contains(reusedTypes, reflect.TypeOf(value).String()) || value == l.ginCopy {
		return value
	}
	l.risks.Add(1) // the loader may look into it at any later time
	if l.returned {
		return nil
	}
	return value
}

// misledSince reports whether a loader that began at that count of risks may have read what was not its caller's.
func (l *loan) misledSince(risks int64) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	// The outer loader may have passed on what it read at any earlier time.
	return l.returned && l.risks.Load() != risks || l.outer != nil && l.outer.misledSince(0)
}

// isEnd reports whether err is a context's, and the caller's has ended. The loader has then
// probably used that one. Only the words are left of an error that has passed through gRPC or %v.
func (l *loan) isEnd(err error) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	cause := l.cause
	if !l.returned {
		cause = context.Cause(l.caller)
	}
	expired := !l.deadline.IsZero() && !time.Now().Before(l.deadline) // a socket's deadline can fire before the context's timer
	if cause == nil && !expired && !l.returned {
		return false
	}
	ends := []error{cmp.Or(cause, context.Canceled), context.Canceled, context.DeadlineExceeded}
	return slices.ContainsFunc(ends, func(end error) bool {
		return errors.Is(err, end) || strings.Contains(err.Error(), end.Error())
	})
}

// reusedTypes are known by name, so that no router is imported.
var reusedTypes = []string{"*chi.Context", "*gin.Context", "*fasthttp.RequestCtx", "*fiber.Ctx", "*fiber.DefaultCtx"}

// plumbing are packages that look for their own values in every context, and work as well without.
var plumbing = []string{"github.com/redis/go-redis/", "go.opentelemetry.io/otel/trace", "internal/nettrace", "net/http/httptrace"}

func isPlumbing(key any) bool {
	return key != nil && slices.ContainsFunc(plumbing, func(path string) bool {
		return strings.HasPrefix(reflect.TypeOf(key).PkgPath(), path)
	})
}

// maxAncestors bounds the search among the parents of a context.
const maxAncestors = 1000

// derivesFromReused reports whether ctx or an ancestor is of a reused type. What lies beyond a loan is left to that.
func derivesFromReused(ctx context.Context) bool {
	v := reflect.ValueOf(ctx)
	for range maxAncestors {
		switch kind := v.Kind(); {
		case kind == reflect.Pointer && slices.Contains(reusedTypes, v.Type().String()):
			return true
		case kind == reflect.Pointer, kind == reflect.Interface:
			v = v.Elem()
		case kind == reflect.Struct && v.NumField() > 0 && v.Type() != reflect.TypeFor[loan]():
			v = parentField(v)
		default:
			return false
		}
	}
	return false
}

// parentField is the field that is a Context, or else the first, in which package context nests its own types.
func parentField(v reflect.Value) reflect.Value {
	for i := range v.NumField() {
		if v.Field(i).Type() == reflect.TypeFor[context.Context]() {
			return v.Field(i)
		}
	}
	return v.Field(0)
}
