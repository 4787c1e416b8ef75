package events

import (
	"cmp"
	"context"
	"errors"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/observe"
)

// Call records one operation. It is a small value, so that a hit allocates nothing for it.
type Call struct {
	recorder    *Recorder
	name        string
	observation *observation // It is nil if there is no Observer.
}

// Begin starts the operation with that name. The caller must defer [Call.End], and use the
// returned context for Redis and for the loader.
func (r *Recorder) Begin(ctx context.Context, name string, keys int) (context.Context, Call) {
	if r.config.Observer == nil {
		return ctx, Call{recorder: r, name: name}
	}
	return r.begin(ctx, observe.Op{Name: name, Keys: keys})
}

// Named returns a Call for work that the Observer does not see. It only gives errors their name.
func (r *Recorder) Named(name string) Call { return Call{recorder: r, name: name} }

// With returns a Call whose errors have words after the name, as in "GetOrLoad served a stale
// value". The Observer does not see it, so it may be used after c has ended.
func (c Call) With(words string) Call { return c.recorder.Named(c.name + " " + words) }

// Count counts the read of one key. Only the goroutine that began the Call may use it.
func (c Call) Count(kind ReadKind) {
	if kind == LocalHit {
		c.recorder.localHits.increment()
	} else {
		c.recorder.reads[kind].Add(1)
	}
	if c.observation != nil {
		c.observation.reads[kind]++
	}
}

// CountDecision records a limiter's decision for the Observer.
func (c Call) CountDecision(allowed, degraded bool) {
	if c.observation == nil {
		return
	}
	if allowed {
		c.observation.allowed++
	} else {
		c.observation.denied++
	}
	if degraded {
		c.observation.degraded++
	}
}

// CountDecodeError counts a stored value that was corrupt or too large.
func (c Call) CountDecodeError() { c.recorder.decodeErrors.Add(1) }

// CountNotStored counts a loaded result that was not stored. Any goroutine may call it.
func (c Call) CountNotStored() { c.recorder.notStored.Add(1) }

// CountAudit counts a cached entry that was compared with the source.
func (c Call) CountAudit() { c.recorder.audits.Add(1) }

// CountMismatch counts a cached entry that was found to differ from the source.
func (c Call) CountMismatch() { c.recorder.mismatches.Add(1) }

// Ref names an entry by its key and, in a hash, its field. Neither includes a prefix.
type Ref struct{ Key, Field string }

// Size returns the number of bytes in the key and the field.
func (r Ref) Size() int { return len(r.Key) + len(r.Field) }

// NoRef is the Ref of an error that is not about one entry.
var NoRef Ref

// Wrap adds the operation's name and ref to err. It returns nil and a context's errors unchanged.
func (c Call) Wrap(ref Ref, err error) error {
	if errs.NilOrContext(err) {
		return err
	}
	config := &c.recorder.config
	return &observe.OpError{Package: config.Package, Op: c.name, Prefix: config.Prefix, Key: ref.Key, Field: ref.Field, Err: err}
}

// RedisError counts and wraps the failure of a command. It returns nil if err is nil.
func (c Call) RedisError(ref Ref, err error) error {
	if err != nil && !errors.Is(err, context.Canceled) {
		c.recorder.redisErrors.Add(1)
	}
	return c.Wrap(ref, err)
}

// Report passes a failure that is not returned to any caller to OnError, or logs it.
func (c Call) Report(ctx context.Context, ref Ref, err error) {
	err = c.Wrap(ref, err)
	config := &c.recorder.config
	if config.OnError != nil {
		config.OnError(ctx, err)
	} else {
		c.recorder.log.Warn(ctx, cmp.Or(config.Package, "typedcache")+": "+c.name, err)
	}
}

// ReportRedisError counts and reports the failure of a command.
func (c Call) ReportRedisError(ctx context.Context, ref Ref, err error) {
	c.recorder.redisErrors.Add(1)
	c.Report(ctx, ref, err)
}

// maxReports is the most failures of single keys that one batch reports.
const maxReports = 100

// BatchReporter reports the failures of one call's keys without flooding OnError.
type BatchReporter struct {
	Call           Call
	keysReported   int
	counted        bool // The call has been counted in RedisErrors.
	serverReported bool
}

// KeyFailed reports a failure that affects only one key, such as a corrupt value.
func (b *BatchReporter) KeyFailed(ctx context.Context, ref Ref, err error) {
	if b.keysReported < maxReports {
		b.keysReported++
		b.Call.Report(ctx, ref, err)
	}
}

// RedisFailed counts and reports the failure of a command. A server that is unavailable or full
// fails every key in the same way, so that is reported only once.
func (b *BatchReporter) RedisFailed(ctx context.Context, ref Ref, err error) {
	if !b.counted && !errors.Is(err, context.Canceled) {
		b.counted = true
		b.Call.recorder.redisErrors.Add(1)
	}
	switch {
	case !errors.Is(err, errs.ErrUnavailable) && !errors.Is(err, errs.ErrOutOfMemory) && !errs.NilOrContext(err):
		b.KeyFailed(ctx, ref, err)
	case !b.serverReported:
		b.serverReported = true
		b.Call.Report(ctx, ref, err)
	}
}
