package load_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	*load.Loader
	store     *fake
	tags      []entry.Tag // of all that it loads
	afterRead func()      // if set, runs between a call's first read and Resolve

	mu       sync.Mutex
	reported []error
}

// inBubble runs test on a fake store, on a clock that moves only when all are waiting.
func inBubble(t *testing.T, window time.Duration, test func(t *testing.T, f *fake)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFake(window)) })
}

func start(t *testing.T, f *fake, config load.Config) *process {
	p := &process{store: f}
	config.Store, config.Tasks = f, work.NewGroup()
	config.Timeout, config.LoadTimeout = time.Second, cmp.Or(config.LoadTimeout, 30*time.Second)
	config.CheckSize = func(string) error { return nil }
	config.Misfit = func(entry.Shape) error { return nil }
	config.PanicError = func(value any, _ []byte) error { return fmt.Errorf("panic: %v", value) }
	config.Events = events.New(events.Config{
		Wrap: func(op, key, _ string, err error) error { return fmt.Errorf("%s of %q: %w", op, key, err) },
		OnError: func(_ context.Context, err error) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.reported = append(p.reported, err)
		},
	})
	p.Loader = load.New(config)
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

func (p *process) get(ctx context.Context, loader source, keys ...string) answer {
	var got answer
	request := &load.Request{
		Call: p.Events.Named("get"), Began: p.Now(), NotFound: func(err error) { got.err = err },
		RestsOn: func(load.Basis) {},
		Decode: func(ref store.Ref, payload string) error {
			if ref.Key == keys[0] {
				got.value = payload
			}
			return nil
		},
		Load: func(ctx context.Context, refs []store.Ref) ([]load.Result, error) {
			value, err := loader(ctx)
			results := make([]load.Result, len(refs))
			for i := range results {
				results[i] = load.Result{Verdict: load.Found, Payload: value, Life: time.Hour, Basis: load.Basis{Tags: p.tags}}
			}
			return results, err
		},
	}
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
	return got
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
