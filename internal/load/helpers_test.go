package load_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/work"
)

var (
	ctx       = context.Background()
	errSource = errors.New("the source failed")
	errCut    = fmt.Errorf("%w: cut", errs.ErrUnavailable)
)

// process is one cache, of strings that are their own payloads.
type process struct {
	*load.Coordinator
	store     *fake
	tags      []entry.Tag // Everything that it loads has these tags.
	afterRead func()      // If it is set, it runs between a call's first read and Resolve.

	mu       sync.Mutex
	reported []error
}

// inBubble runs test on a fake store, on a clock that moves only when all goroutines are waiting.
func inBubble(t *testing.T, window time.Duration, test func(t *testing.T, f *fake)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFake(window)) })
}

func start(t *testing.T, f *fake, config load.Config) *process {
	p := &process{store: f}
	config.Store, config.Tasks = f, work.NewGroup()
	config.Timeout, config.LoadTimeout = time.Second, cmp.Or(config.LoadTimeout, 30*time.Second)
	config.Events = events.New(events.Config{
		OnError: func(_ context.Context, err error) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.reported = append(p.reported, err)
		},
	})
	p.Coordinator = load.New(config)
	t.Cleanup(p.close)
	return p
}

func (p *process) close() {
	p.Tasks.Close()
	p.Close()
}

func (p *process) reports() error {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	return errors.Join(p.reported...)
}

// source is a loader of one value for all keys.
type source func(context.Context) (string, error)

// answer has the value of the first key.
type answer struct {
	value string
	err   error
}

// caller is a [load.Caller] that keeps the answer for its first key.
type caller struct {
	loader   source
	tags     []entry.Tag
	firstKey string
	got      answer
}

func (c *caller) Load(ctx context.Context, refs []store.Ref) ([]load.Output, error) {
	value, err := c.loader(ctx)
	output := load.Output{Kind: load.Found, Payload: value, TTL: time.Hour, Dependencies: load.Dependencies{Tags: c.tags}}
	return slices.Repeat([]load.Output{output}, len(refs)), err
}

func (c *caller) ReceiveStored(ref store.Ref, payload string) error {
	if ref.Key == c.firstKey {
		c.got.value = payload
	}
	return nil
}

func (c *caller) ReceiveLoaded(ref store.Ref, output *load.Output, _ bool) error {
	return c.ReceiveStored(ref, output.Payload)
}

func (c *caller) ReceiveNotFound(err error)          { c.got.err = err }
func (*caller) PanicError(value any, _ []byte) error { return fmt.Errorf("panic: %v", value) }
func (*caller) CheckShape(entry.Shape) error         { return nil }
func (*caller) DependOn(load.Dependencies)           {}

func (p *process) get(ctx context.Context, loader source, keys ...string) answer {
	c := &caller{loader: loader, tags: p.tags, firstKey: keys[0]}
	request := &load.Request{Caller: c, Call: p.Events.Named("get"), Began: p.Now()}
	pendings := make([]load.Pending, len(keys))
	for i, key := range keys {
		ref := store.Ref{Key: key}
		pendings[i] = load.Pending{Ref: ref, Seen: p.store.ReadMany(ctx, []store.Ref{ref}, store.ReadBasic)[0]}
	}
	if p.afterRead != nil {
		p.afterRead()
	}
	if err := p.Resolve(ctx, request, pendings); err != nil {
		return answer{err: err}
	}
	return c.got
}

// call starts a get, and returns once that has got as far as it can.
func (p *process) call(ctx context.Context, loader source, keys ...string) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- p.get(ctx, loader, keys...) }()
	synctest.Wait()
	return done
}

func within(t *testing.T, d time.Duration) context.Context {
	limited, cancel := context.WithTimeout(ctx, d)
	t.Cleanup(cancel)
	return limited
}

// slow is a source that takes a while, and counts its runs.
type slow struct {
	takes time.Duration
	answer
	runs, running, most atomic.Int64
}

func (s *slow) load(ctx context.Context) (string, error) {
	s.runs.Add(1)
	s.most.Store(max(s.most.Load(), s.running.Add(1)))
	defer s.running.Add(-1)
	if err := work.Sleep(ctx, s.takes); err != nil {
		return "", err
	}
	return s.value, s.err
}

func takes(d time.Duration, value string) *slow { return &slow{takes: d, answer: answer{value: value}} }

func failsAfter(d time.Duration, err error) *slow { return &slow{takes: d, answer: answer{err: err}} }

func instant(value string) source { return takes(0, value).load }

func got(value string) answer { return answer{value: value} }

func keys(n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprint("k", i)
	}
	return all
}

func failingOp(failing string, err error) func(string, store.Ref) error {
	return func(op string, _ store.Ref) error {
		if op == failing {
			return err
		}
		return nil
	}
}

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
