package e2e_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// seedRapid makes the model tests repeatable and quick. Flags such as
// -rapid.seed and -rapid.checks are parsed later, and so still win.
func seedRapid() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "10", "rapid.nofailfile": "true"} {
		if flag.Set(name, value) != nil {
			os.Exit(2)
		}
	}
}

// model is what every layout and server must do.
type model struct {
	now     time.Duration
	latest  time.Duration // This is the latest finite deadline that was ever set.
	entries map[string]modelEntry

	loads, notStored uint64 // These are what the Stats of all the caches must have grown by.
}

type modelEntry struct {
	value    int
	notFound bool
	deadline time.Duration
}

// Clock moves are whole hours and TTLs end on the half hour, so that the seconds
// that pass on a real server decide nothing.
const modelTTL, modelNotFoundTTL = 150 * time.Minute, 90 * time.Minute

func (m *model) put(key string, e modelEntry, ttl time.Duration) {
	if e.deadline = ttl; ttl != typedcache.NoExpiry {
		e.deadline += m.now
		m.latest = max(m.latest, e.deadline)
	}
	m.entries[key] = e
}

// get returns the value, or the errors of Get and of the other methods.
func (m *model) get(key string) (value int, readErr, err error) {
	switch e, found := m.entries[key]; {
	case !found || e.deadline <= m.now:
		return 0, miss, miss
	case e.notFound:
		return 0, typedcache.ErrNotFound, miss
	default:
		return e.value, nil, nil
	}
}

func (m *model) remainingTTL(key string) time.Duration {
	if _, _, err := m.get(key); err != nil {
		return modelTTL
	} else if m.entries[key].deadline == typedcache.NoExpiry {
		return typedcache.NoExpiry
	}
	return m.entries[key].deadline - m.now
}

func (m *model) step(t *rapid.T, c cache[int]) {
	key, n := rapid.SampledFrom(names(3)).Draw(t, "key"), rapid.IntRange(1, 99).Draw(t, "n")
	ttl := rapid.SampledFrom([]time.Duration{30 * time.Minute, 90 * time.Minute, 330 * time.Minute, typedcache.NoExpiry}).Draw(t, "ttl")
	old, readErr, err := m.get(key)
	storeIf := func(condition bool, value int, ttl time.Duration) {
		if condition {
			m.put(key, modelEntry{value: value}, ttl)
		}
	}
	switch op := rapid.SampledFrom([]string{
		"Set", "KeepTTL", "IfExists", "SetNX", "Update", "GetEx", "Expire", "Persist", "GetDel", "Delete", "cancelled Delete", "Change",
		"nested load", "load", "not found", "failed load", "revoked load", "private load", "bypass", "load in a Change",
	}).Draw(t, "op"); op {
	case "Set":
		require.NoError(t, c.Set(ctx, key, n, typedcache.WithTTL(ttl)))
		storeIf(true, n, ttl)
	case "KeepTTL":
		require.NoError(t, c.Set(ctx, key, n, typedcache.KeepTTL()))
		storeIf(true, n, m.remainingTTL(key))
	case "IfExists":
		require.Equal(t, err, c.Set(ctx, key, n, typedcache.IfExists()))
		storeIf(err == nil, n, modelTTL)
	case "SetNX":
		require.Equal(t, ok(err != nil), is(c.SetNX(ctx, key, n, typedcache.WithTTL(ttl))))
		storeIf(err != nil, n, ttl)
	case "Update":
		require.Equal(t, ok(old+n), is(c.Update(ctx, key, add(n))))
		storeIf(true, old+n, m.remainingTTL(key))
	case "GetEx":
		require.Equal(t, is(old, readErr), is(c.GetEx(ctx, key, ttl)))
		storeIf(err == nil, old, ttl)
	case "Expire":
		require.Equal(t, err, c.Expire(ctx, key, ttl))
		storeIf(err == nil, old, ttl)
	case "Persist":
		require.Equal(t, err, c.Persist(ctx, key))
		storeIf(err == nil, old, typedcache.NoExpiry)
	case "GetDel":
		if require.Equal(t, is(old, err), is(c.GetDel(ctx, key))); err == nil {
			delete(m.entries, key)
		}
	case "Delete":
		require.NoError(t, c.Delete(ctx, key))
		delete(m.entries, key)
	case "cancelled Delete":
		require.NoError(t, c.Delete(endedContexts()["cancelled"], key))
		delete(m.entries, key)
	case "Change":
		m.change(t, c, key, n)
	case "bypass":
		require.Equal(t, ok(n), is(c.GetOrLoad(typedcache.Bypass(ctx), key, returning(n))))
		m.loads++
		m.notStored++
	case "nested load":
		m.loadNested(t, c, key, n)
	default:
		m.load(t, c, op, key, n, ttl)
	}
}

// change removes key in a Change, while other callers try to fill it.
func (m *model) change(t *rapid.T, c cache[int], key string, n int) {
	require.NoError(t, typedcache.Change(ctx, func(in context.Context) error {
		require.NoError(t, c.Delete(in, key))
		require.Equal(t, ok(n), is(c.GetOrLoad(ctx, key, returning(n))))
		require.ErrorIs(t, errOf(c.SetNX(ctx, key, n)), typedcache.ErrHeld)
		require.ErrorIs(t, errOf(c.Update(ctx, key, add(n))), typedcache.ErrHeld)
		return nil
	}))
	delete(m.entries, key)
	m.latest = max(m.latest, m.now+time.Minute) // The hold may extend the key this far.
	m.loads++
	m.notStored++
}

func (m *model) load(t *rapid.T, c cache[int], op, key string, n int, ttl time.Duration) {
	if old, readErr, _ := m.get(key); readErr != miss { //nolint:errorlint // It is never wrapped.
		require.Equal(t, is(old, readErr), is(c.GetOrLoad(ctx, key, returning(n))))
		return
	}
	m.latest = max(m.latest, m.now+time.Minute) // The lease may extend the key this far.
	m.loads++
	switch op {
	case "private load":
		require.Equal(t, ok(n), is(c.GetOrLoad(ctx, key, private(returning(n)))))
		m.notStored++
	case "load in a Change":
		require.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error {
			require.Equal(t, ok(n), is(c.GetOrLoad(ctx, key, returning(n))))
			return nil
		}))
		m.notStored++
	case "load":
		require.Equal(t, ok(n), is(c.GetOrLoad(ctx, key, returning(n), typedcache.WithTTL(ttl))))
		m.put(key, modelEntry{value: n}, ttl)
	case "not found":
		require.Equal(t, typedcache.ErrNotFound, errOf(c.GetOrLoad(ctx, key, failing[int](typedcache.ErrNotFound))))
		m.put(key, modelEntry{notFound: true}, modelNotFoundTTL)
	case "failed load":
		require.Equal(t, errSource, errOf(c.GetOrLoad(ctx, key, failing[int](errSource))))
	default:
		g := newGate[int]()
		done := async(func() (int, error) { return c.GetOrLoad(ctx, key, g.load) })
		<-g.entered
		require.Equal(t, miss, c.Persist(ctx, key))
		require.NoError(t, c.Set(ctx, key, n+1, typedcache.KeepTTL()))
		m.put(key, modelEntry{value: n + 1}, modelTTL)
		g.results <- ok(n)
		<-done
		m.notStored++
	}
}

// loadNested loads key from the entry "k0", which is loaded in turn unless it is there.
func (m *model) loadNested(t *rapid.T, c cache[int], key string, n int) {
	const innerKey = "k0"
	if key == innerKey {
		return
	}
	want := ok(n)
	outer, outerErr, _ := m.get(key)
	inner, innerErr, _ := m.get(innerKey)
	switch {
	case !errors.Is(outerErr, miss):
		want = is(outer, outerErr)
	case !errors.Is(innerErr, miss):
		want = is(inner, innerErr)
	default:
		m.put(innerKey, modelEntry{value: n}, modelTTL)
		m.loads++
	}
	require.Equal(t, want, is(c.GetOrLoad(ctx, key, func(ctx context.Context) (int, error) { return c.GetOrLoad(ctx, innerKey, returning(n)) })))
	m.latest = max(m.latest, m.now+time.Minute) // The leases may extend the key this far.
	if !errors.Is(outerErr, miss) {
		return
	}
	m.loads++
	if want.err == nil {
		m.put(key, modelEntry{value: want.value}, modelTTL)
	}
}

func countLoads(caches []cache[int]) (loads, notStored uint64) {
	for _, c := range caches {
		loads += c.Stats().Loads
		notStored += c.Stats().NotStored
	}
	return loads, notStored
}

// checkModel runs random calls, each through any of the caches.
func checkModel(t *testing.T, s *redistest.Server, window time.Duration, caches ...cache[int]) {
	rapid.Check(t, func(t *rapid.T) {
		s.Do("flushall")
		m, anyCache := &model{entries: map[string]modelEntry{}}, rapid.IntRange(0, len(caches)-1)
		m.loads, m.notStored = countLoads(caches)
		call := func(t *rapid.T) { m.step(t, caches[anyCache.Draw(t, "cache")]) }
		t.Repeat(map[string]func(*rapid.T){
			"call": call, "call again": call, "and again": call,
			"wait": func(t *rapid.T) {
				d := time.Duration(rapid.IntRange(1, 3).Draw(t, "hours")) * time.Hour
				s.Advance(d)
				m.now += d
			},
			"": func(t *rapid.T) {
				loads, notStored := countLoads(caches)
				require.Equal(t, m.loads, loads, "Loads")
				require.Equal(t, m.notStored, notStored, "NotStored")
				c := caches[anyCache.Draw(t, "reader")]
				for _, key := range names(3) {
					value, readErr, err := m.get(key)
					require.Equal(t, is(value, readErr), is(c.Get(ctx, key)), key)
					if err == nil {
						ttl, err := c.TTL(ctx, key)
						require.NoError(t, err)
						require.InDelta(t, m.remainingTTL(key), ttl, slack, key)
					}
				}
			},
		})
		// Only what asked to stay outlives the latest deadline.
		for key := range m.entries {
			if m.remainingTTL(key) == typedcache.NoExpiry {
				require.NoError(t, caches[anyCache.Draw(t, "deleter")].Delete(ctx, key))
			}
		}
		s.Advance(max(m.latest-m.now, 0) + window + time.Minute)
		require.Empty(t, s.Admin.Keys(ctx, "*").Val())
	})
}

func TestModel_Keys(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		o := opts{TTL: modelTTL, NotFoundTTL: modelNotFoundTTL}
		plain := open[int](t, backend{Server: s}, o)
		checkModel(t, s, 0, plain)
		// A window too short to be seen by a load still has to be kept out of every TTL.
		o.StaleIfError = 10 * time.Minute
		checkModel(t, s, o.StaleIfError, plain, open[int](t, backend{Server: s}, o))
	})
}

func TestModel_FieldsInEachModeAndMixed(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		var all []cache[int]
		for _, mode := range modesOf(s) {
			all = append(all, open[int](t, backend{s, mode}, opts{TTL: modelTTL, NotFoundTTL: modelNotFoundTTL}))
			checkModel(t, s, 0, all[len(all)-1])
		}
		if len(all) > 1 {
			checkModel(t, s, 0, all...)
		}
	})
}
