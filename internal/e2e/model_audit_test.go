package e2e_test

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// auditWorld is a source with a replica, and processes that audit every hit.
type auditWorld struct {
	lag       time.Duration
	processes []*tagged[[]int]

	mu      sync.Mutex
	commits map[string][]auditCommit
}

type auditCommit struct {
	at    time.Time
	value int // Zero means that the row does not exist.
}

func (w *auditWorld) commit(key string, value int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.commits[key] = append(w.commits[key], auditCommit{time.Now(), value})
}

// readReplica returns the last value that was committed at least the lag ago.
func (w *auditWorld) readReplica(key string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range slices.Backward(w.commits[key]) {
		if time.Since(c.at) >= w.lag {
			return c.value
		}
	}
	return 1
}

func (w *auditWorld) stats() (audits, mismatches uint64) {
	for _, c := range w.processes {
		audits += c.Stats().Audits
		mismatches += c.Stats().Mismatches
	}
	return audits, mismatches
}

// newAuditWorld opens two processes. Only the first reads, so the second's writes reach it only through Redis.
func newAuditWorld(t *testing.T, sim *simulation, o opts) *auditWorld {
	w := &auditWorld{lag: o.SourceLag * 9 / 10, commits: map[string][]auditCommit{}}
	o.Audit, o.NotFoundTTL = 1, time.Hour
	w.processes = []*tagged[[]int]{openTagged[[]int](t, sim.client(), o), openTagged[[]int](t, sim.client(), o)}
	return w
}

// readDuring keeps reading the key "k" until work returns. shape makes a result from a row's value.
func (w *auditWorld) readDuring(t *testing.T, shape func(value int) []int, work func()) {
	done := async(func() (int, error) { work(); return 0, nil })
	for ; len(done) == 0; time.Sleep(230 * time.Millisecond) {
		_, err := w.processes[0].GetOrLoad(ctx, "k", func(context.Context) ([]int, error) {
			defer time.Sleep(50 * time.Millisecond)
			if value := w.readReplica("k"); value != 0 {
				return shape(value), nil
			}
			return nil, typedcache.ErrNotFound
		}, withTags("k"))
		if err != nil {
			require.ErrorIs(t, err, typedcache.ErrNotFound)
		}
	}
}

func asList(value int) []int { return []int{value} }

func TestModel_AuditBlamesNoCorrectWriter(t *testing.T) {
	t.Parallel()
	type removal = func(ctx context.Context, keys ...string) error
	writers := []func(remove removal, commit func(), pause time.Duration) error{
		func(remove removal, commit func(), pause time.Duration) error {
			commit()
			time.Sleep(pause)
			return remove(ctx, "k")
		},
		func(remove removal, commit func(), pause time.Duration) error {
			return typedcache.Change(ctx, func(ctx context.Context) error {
				err := remove(ctx, "k")
				time.Sleep(2 * pause)
				commit()
				time.Sleep(2 * pause)
				return err
			})
		},
	}
	for _, lag := range []time.Duration{0, 2 * time.Second} {
		simulate(t, func(t *testing.T, sim *simulation) {
			w, random := newAuditWorld(t, sim, opts{SourceLag: lag}), rand.New(rand.NewPCG(34, uint64(lag)))
			w.readDuring(t, asList, func() {
				for range 40 {
					c := w.processes[random.IntN(2)]
					remove := []removal{c.Delete, c.tags.Invalidate}[random.IntN(2)]
					commit := func() { w.commit("k", random.IntN(3)) } // So few values often change back.
					assert.NoError(t, writers[random.IntN(2)](remove, commit, time.Duration(random.IntN(900))*time.Millisecond))
					time.Sleep(time.Duration(random.Int64N(int64(2*time.Second + 2*lag))).Truncate(time.Millisecond))
				}
			})
			audits, mismatches := w.stats()
			assert.Greater(t, audits, uint64(20))
			assert.Zero(t, mismatches)
		})
	}
}

func TestModel_AuditBlamesOnlyAForgottenDelete(t *testing.T) {
	t.Parallel()
	shapes := map[string]func(value int) []int{
		"plain":        asList,
		"timestamp":    func(value int) []int { return []int{value, int(time.Now().UnixMilli())} },
		"seconds":      func(value int) []int { return []int{value, int(time.Now().Unix())} },
		"random order": func(value int) []int { return slices.Collect(maps.Keys(map[int]bool{value: true, -1: true})) },
	}
	// A real server's TTLs also run on real time, so on a busy machine an entry would not seem unchanged.
	s := redistest.Start(t, "")
	for name, shape := range shapes {
		sim := newSimulation(s)
		sim.run(t, func(t *testing.T) {
			w := newAuditWorld(t, sim, opts{OnError: expect(t, typedcache.ErrMismatch)})
			w.readDuring(t, shape, func() { time.Sleep(20 * time.Second) })
			audits, mismatches := w.stats()
			assert.Greater(t, audits, uint64(5), name)
			assert.Zero(t, mismatches, name)

			w.commit("k", 0)
			w.readDuring(t, shape, func() { time.Sleep(5 * time.Second) })
			_, mismatches = w.stats()
			assert.NotZero(t, mismatches, name)
		})
	}
}
