package events

import (
	"context"
	"errors"

	"github.com/typedcache/typedcache/internal/errs"
)

// Call is one operation. It is a small value, so that a hit allocates nothing for it.
type Call struct {
	recorder *Recorder
	name     string
	observed *observed // nil without an Observer
}

// Begin starts the operation of that name, whose End must be deferred. The context
// that it returns is the one for Redis and the loader.
func (r *Recorder) Begin(ctx context.Context, name string, keys int) (context.Context, Call) {
	if r.config.Observer == nil {
		return ctx, Call{recorder: r, name: name}
	}
	return r.begin(ctx, Op{Name: name, Keys: keys})
}

// Named returns a Call for work that is not observed, such as a refresh.
func (r *Recorder) Named(name string) Call { return Call{recorder: r, name: name} }

// With returns a Call whose errors say more after the name, as in "GetOrLoad served a stale value".
// It is not observed, and so may outlive c.
func (c Call) With(words string) Call { return c.recorder.Named(c.name + " " + words) }

// Count counts the read of one key. Only the goroutine that began the Call may use it.
func (c Call) Count(answer ReadKind) {
	if answer == LocalHit {
		c.recorder.localHits.RecordHits(1)
	} else {
		c.recorder.reads[answer].Add(1)
	}
	if c.observed != nil {
		c.observed.reads[answer]++
	}
}

// CountDecision tells the Observer what a limiter has decided.
func (c Call) CountDecision(allowed, degraded bool) {
	if c.observed == nil {
		return
	}
	if allowed {
		c.observed.allowed++
	} else {
		c.observed.denied++
	}
	if degraded {
		c.observed.degraded++
	}
}

// CountDecodeError counts a stored value that was corrupt or too large.
func (c Call) CountDecodeError() { c.recorder.decodeErrors.Add(1) }

// Place is the entry that an error is about. Its zero value stands for none.
type Ref struct{ Key, Field string }

// Wrap names the operation in err, unless that is nil or the caller's context's.
func (c Call) Wrap(at Ref, err error) error {
	if errs.NilOrContext(err) {
		return err
	}
	config := &c.recorder.config
	if config.Wrap != nil {
		return config.Wrap(c.name, at.Key, at.Field, err)
	}
	return &OpError{Op: c.name, Prefix: config.Prefix, Key: at.Key, Field: at.Field, Err: err}
}

// RedisError counts and wraps the failure of a command, if there is one.
func (c Call) RedisError(at Ref, err error) error {
	if err != nil && !errors.Is(err, context.Canceled) {
		c.recorder.redisErrors.Add(1)
	}
	return c.Wrap(at, err)
}

// Report passes on a failure that no caller is told of.
func (c Call) Report(ctx context.Context, at Ref, err error) {
	err = c.Wrap(at, err)
	if onError := c.recorder.config.OnError; onError != nil {
		onError(ctx, err)
	} else {
		c.recorder.log.Warn(ctx, "typedcache: "+c.name, err)
	}
}

// maxReports bounds the failures of single keys that one batch reports.
const maxReports = 100

// Failures reports what goes wrong with the keys of one call, without flooding OnError.
type BatchReporter struct {
	Call         Call
	reported     int
	counted      bool // the call is among the RedisErrors
	toldOfServer bool
}

// OfKey reports a failure that is one key's own, such as a corrupt value.
func (f *BatchReporter) KeyFailed(ctx context.Context, at Ref, err error) {
	if f.reported < maxReports {
		f.reported++
		f.Call.Report(ctx, at, err)
	}
}

// OfRedis counts and reports the failure of a command. A server that is away or full
// fails all the keys alike, and is reported once.
func (f *BatchReporter) RedisFailed(ctx context.Context, at Ref, err error) {
	if !f.counted && !errors.Is(err, context.Canceled) {
		f.counted = true
		f.Call.recorder.redisErrors.Add(1)
	}
	switch {
	case !errors.Is(err, errs.ErrUnavailable) && !errors.Is(err, errs.ErrOutOfMemory) && !errs.NilOrContext(err):
		f.KeyFailed(ctx, at, err)
	case !f.toldOfServer:
		f.toldOfServer = true
		f.Call.Report(ctx, at, err)
	}
}
