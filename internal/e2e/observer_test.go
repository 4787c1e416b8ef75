package e2e_test

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/redistest"
)

// journal is an Observer that records its calls.
type journal struct {
	mu      sync.Mutex
	entries []*journalEntry
}

type journalEntry struct {
	typedcache.Op
	parent *journalEntry
	ends   []typedcache.Outcome
}

type journalKey struct{}

func entryOf(ctx context.Context) *journalEntry {
	entry, _ := ctx.Value(journalKey{}).(*journalEntry)
	return entry
}

func (j *journal) observe(ctx context.Context, op typedcache.Op) (context.Context, func(typedcache.Outcome)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	entry := &journalEntry{Op: op, parent: entryOf(ctx)}
	j.entries = append(j.entries, entry)
	return context.WithValue(ctx, journalKey{}, entry), func(outcome typedcache.Outcome) {
		j.mu.Lock()
		defer j.mu.Unlock()
		entry.ends = append(entry.ends, outcome)
	}
}

// take returns the calls and the loads since the last take, once each has ended.
func (j *journal) take(t testing.TB) (calls, loads []*journalEntry) {
	t.Helper()
	redistest.Eventually(t, "all that began has ended", func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		return !slices.ContainsFunc(j.entries, func(e *journalEntry) bool { return len(e.ends) == 0 })
	})
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, entry := range j.entries {
		assert.Len(t, entry.ends, 1, entry.Name)
		if entry.Name == "load" {
			loads = append(loads, entry)
		} else {
			calls = append(calls, entry)
		}
	}
	j.entries = nil
	return calls, loads
}

// callEach calls every method of target that takes a context, so that a new one cannot
// be forgotten. It checks that each was observed once, with the error that it returned.
func callEach(ctx context.Context, t *testing.T, j *journal, target any, before func(), check func(*journalEntry, error)) {
	t.Helper()
	value := reflect.ValueOf(target)
	for i := range value.NumMethod() {
		method, name := value.Method(i), value.Type().Method(i).Name
		if method.Type().NumIn() == 0 {
			continue // These are Close and Stats.
		}
		before()
		j.take(t)
		results := method.Call(argumentsFor(ctx, method.Type()))
		err, _ := results[len(results)-1].Interface().(error)
		calls, _ := j.take(t)
		require.Len(t, calls, 1, name)
		assert.Equal(t, name, calls[0].Name)
		if errors.Is(err, typedcache.ErrMiss) {
			assert.NoError(t, calls[0].ends[0].Err, name)
		} else {
			assert.Equal(t, err, calls[0].ends[0].Err, name)
		}
		check(calls[0], err)
	}
}

// argumentsFor names the key, field or tag "k" wherever one is wanted.
func argumentsFor(ctx context.Context, method reflect.Type) []reflect.Value {
	samples := []any{
		"k", 1, time.Hour, []string{"k"}, map[string]int{"k": 1}, add(1), returning(1),
		func(context.Context, []string) (map[string]int, error) { return map[string]int{"k": 1}, nil },
	}
	arguments := []reflect.Value{reflect.ValueOf(ctx)}
	for i := 1; i < method.NumIn(); i++ {
		want := method.In(i)
		if method.IsVariadic() && i == method.NumIn()-1 {
			want = want.Elem()
		}
		for _, sample := range samples {
			if reflect.TypeOf(sample) == want {
				arguments = append(arguments, reflect.ValueOf(sample))
			}
		}
	}
	return arguments
}

// observedSet is one of each kind of thing that takes an Observer, and a view by Keyed.
type observedSet struct {
	journal
	typed *typedcache.Typed[int]
	hash  *typedcache.HashField[int]
	tags  *typedcache.Tags
}

func newObservedSet(t *testing.T, client redis.UniversalClient, expected ...error) *observedSet {
	s, onError := &observedSet{}, expect(t, expected...)
	s.typed = newTyped[int](t, client, typedcache.Options{Observer: s.observe, OnError: onError})
	s.hash = newHash[int](t, client, typedcache.HashAuto, "", typedcache.Options{Prefix: "h:", Observer: s.observe, OnError: onError})
	var err error
	s.tags, err = typedcache.NewTags(client, typedcache.TagOptions{
		Prefix: "t:", Timeout: patient, Observer: s.observe, OnError: onError,
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.tags.Close() })
	return s
}

func (s *observedSet) callAll(ctx context.Context, t *testing.T, before func(), check func(*journalEntry, error)) {
	t.Helper()
	for _, target := range []any{s.typed, typedcache.Keyed(s.typed, func(k string) string { return k }), s.hash, s.tags} {
		callEach(ctx, t, &s.journal, target, before, check)
	}
}

// readsAs expects the counts of want from each method that reads, and none from the others.
func readsAs(t *testing.T, want typedcache.Outcome) func(*journalEntry, error) {
	return func(e *journalEntry, _ error) {
		got := e.ends[0]
		got.Err = nil
		switch {
		case e.Name == "GetAll" && want.Misses > 0 && got.Misses == 0: // An absent hash has no field to count.
		case strings.HasPrefix(e.Name, "Get"):
			assert.Equal(t, want, got, "%s of %s", e.Name, e.Prefix)
			assert.Equal(t, 1, e.Keys)
		default:
			assert.Zero(t, got, "%s of %s", e.Name, e.Prefix)
		}
	}
}

func TestObserver_SeesEveryCallOnceWhateverIsStored(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		s := newObservedSet(t, server.Client(), typedcache.ErrCorrupt)
		store := func(raw string) func() {
			return func() {
				server.Do("del", "p:k", "h:k")
				if raw != "" {
					server.Do("set", "p:k", raw)
					server.Do("hset", "h:k", "k", raw)
				}
			}
		}
		s.callAll(ctx, t, store(""), readsAs(t, typedcache.Outcome{Misses: 1}))
		s.callAll(ctx, t, store("1"), readsAs(t, typedcache.Outcome{Hits: 1}))
		s.callAll(ctx, t, store("{"), readsAs(t, typedcache.Outcome{Misses: 1}))
	})
}

func TestObserver_SeesEveryFailedCallOnce(t *testing.T) {
	t.Parallel()
	server := cachetest.New(t)
	s := newObservedSet(t, server.Client(), typedcache.ErrUnavailable)
	isOpError := func(e *journalEntry, err, cause error) {
		assert.ErrorIs(t, err, cause, e.Name)
		if opErr, ok := errors.AsType[*typedcache.OpError](err); assert.True(t, ok, e.Name) {
			assert.Equal(t, []string{e.Name, e.Prefix}, []string{opErr.Op, opErr.Prefix})
		}
	}

	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	s.callAll(cancelled, t, func() {}, func(e *journalEntry, _ error) {
		want := typedcache.Outcome{Err: context.Canceled}
		if slices.Contains([]string{"Delete", "DeleteKey", "Invalidate"}, e.Name) {
			want.Err = nil
		}
		assert.Equal(t, want, e.ends[0], e.Name)
	})

	// A write that gets through shows that no failed removal is left, which would make the next read a miss.
	downWithNothingQueued := func() {
		server.Up()
		require.NoError(t, errors.Join(s.typed.Set(ctx, "k", 1), s.hash.Set(ctx, "k", "k", 1), s.typed.Delete(ctx, "k"), s.hash.DeleteKey(ctx, "k")))
		server.Down()
	}
	s.callAll(ctx, t, downWithNothingQueued, func(e *journalEntry, err error) {
		readsAs(t, typedcache.Outcome{Bypassed: 1})(e, err)
		if e.Name == "GetOrLoad" || e.Name == "GetManyOrLoad" {
			assert.NoError(t, err)
		} else {
			isOpError(e, err, typedcache.ErrUnavailable)
		}
	})

	server.Up()
	require.NoError(t, errors.Join(s.typed.Close(), s.hash.Close(), s.tags.Close()))
	s.callAll(ctx, t, server.Up, func(e *journalEntry, err error) { isOpError(e, err, typedcache.ErrClosed) })
}

func TestObserver_SeesACallThatPanicsOnce(t *testing.T) {
	t.Parallel()
	var j journal
	server := cachetest.New(t)
	client := server.Client()
	c := newTyped[int](t, client, typedcache.Options{Observer: j.observe, OnError: func(context.Context, error) { panic("secret") }})
	broken := newTyped[int](t, client, typedcache.Options{Observer: j.observe, Codec: codec.For(
		func(int) ([]byte, error) { panic("secret") }, func([]byte) (int, error) { panic("secret") },
	)})
	failsOnce := func() {
		t.Helper()
		calls, _ := j.take(t)
		require.Len(t, calls, 1)
		require.ErrorContains(t, calls[0].ends[0].Err, "panicked")
		assert.NotContains(t, calls[0].ends[0].Err.Error(), "secret")
	}
	require.NoError(t, client.Set(ctx, "p:corrupt", "{", 0).Err())

	assert.PanicsWithValue(t, "secret", func() { _, _ = c.Update(ctx, "k", func(int, bool) (int, error) { panic("secret") }) })
	failsOnce()
	assert.PanicsWithValue(t, "secret", func() { _, _ = c.GetMany(ctx, []string{"corrupt"}) })
	failsOnce()
	assert.Error(t, broken.Set(ctx, "k", 1))
	failsOnce()
	assert.Error(t, errOf(broken.Get(ctx, "corrupt")))
	failsOnce()

	together(1, func(int) { _, _ = c.Update(ctx, "k", func(int, bool) (int, error) { runtime.Goexit(); return 0, nil }) })
	calls, _ := j.take(t)
	assert.Len(t, calls, 1)
}

func TestObserver_SeesEachRunOfALoaderOnceUnderItsCaller(t *testing.T) {
	t.Parallel()
	var j journal
	c := newTyped[int](t, cachetest.New(t).Client(), typedcache.Options{Observer: j.observe})
	for name, test := range map[string]struct {
		load  func(context.Context) (int, error)
		fails bool
	}{
		"value":     {returning(1), false},
		"not found": {failing[int](typedcache.ErrNotFound), false},
		"error":     {failing[int](errSource), true},
		"panic":     {func(context.Context) (int, error) { panic("boom") }, true},
		"Goexit":    {func(context.Context) (int, error) { runtime.Goexit(); return 0, nil }, true},
	} {
		var inLoader *journalEntry
		_, _ = c.GetOrLoad(ctx, name, func(ctx context.Context) (int, error) {
			inLoader = entryOf(ctx)
			return test.load(ctx)
		})
		calls, loads := j.take(t)
		require.Len(t, loads, 1, name)
		assert.Same(t, loads[0], inLoader, name)
		assert.Same(t, calls[0], loads[0].parent, name)
		assert.Equal(t, typedcache.Op{Name: "load", Prefix: "p:", Keys: 1}, loads[0].Op, name)
		assert.Equal(t, test.fails, loads[0].ends[0].Err != nil, name)
		assert.Equal(t, test.fails, calls[0].ends[0].Err != nil, name)
	}
}

func TestObserver_SeesALoadThatIsCutShortEndOnce(t *testing.T) {
	t.Parallel()
	for cause, limit := range map[error]time.Duration{context.DeadlineExceeded: time.Millisecond, typedcache.ErrClosed: time.Hour} {
		var j journal
		c := newTyped[int](t, cachetest.New(t).Client(), typedcache.Options{Observer: j.observe, LoadTimeout: limit})
		g := newGate[int]()
		done := async(func() (int, error) { return c.GetOrLoad(ctx, "k", g.load) })
		<-g.entered
		if limit == time.Hour {
			require.NoError(t, c.Close())
		}
		assert.ErrorIs(t, (<-done).err, cause)
		require.NoError(t, c.Close())
		_, loads := j.take(t)
		require.Len(t, loads, 1)
		assert.ErrorIs(t, loads[0].ends[0].Err, cause)
	}
}

func TestObserver_ContextGoesToRedis(t *testing.T) {
	t.Parallel()
	var j journal
	var seen *journalEntry
	client := cachetest.New(t).Client()
	redistest.AddHook(client, func(ctx context.Context, _ []redis.Cmder, send func() error) error {
		seen = entryOf(ctx)
		return send()
	})
	require.NoError(t, newTyped[int](t, client, typedcache.Options{Observer: j.observe}).Set(ctx, "k", 1))
	calls, _ := j.take(t)
	assert.Same(t, calls[0], seen)
}

func TestObserver_MayReturnNils(t *testing.T) {
	t.Parallel()
	c := newTyped[int](t, cachetest.New(t).Client(), typedcache.Options{
		Observer: func(context.Context, typedcache.Op) (context.Context, func(typedcache.Outcome)) { return nil, nil },
	})
	assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", returning(1))))
}
