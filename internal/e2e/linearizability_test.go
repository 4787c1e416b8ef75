package e2e_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
)

// event is a step in the history of one key. Values are unique, and 0 is a miss.
type event struct {
	op         string
	read, sets int
	outwaited  bool // The call met three other loads, and so may have loaded without a lease.
}

// register is the state of a key. A load is two steps: it takes the lease at some
// point before its loader starts, and stores after that only if it still has it.
type register struct{ value, lease int }

var promises = porcupine.Model{
	Init: func() any { return register{} },
	Step: func(state, input, _ any) (bool, any) {
		r, e := state.(register), input.(event)
		switch e.op {
		case "get":
			return r.value == e.read, r
		case "set":
			return true, register{value: e.sets}
		case "update":
			return r.value == e.read, register{value: e.sets}
		case "revoke": // This is the read of an Update.
			return true, register{value: r.value}
		case "lease":
			if r.lease != 0 {
				return e.outwaited, r
			}
			return r.value == 0, register{lease: e.sets}
		case "store":
			if r.lease == e.sets {
				return true, register{value: e.sets}
			}
			return true, r
		default: // GetOrLoad may return the value, or the result of a load that nothing had revoked.
			return r.value == e.read || r.lease == e.read, r
		}
	},
}

type history struct {
	clock atomic.Int64
	mu    sync.Mutex
	steps []porcupine.Operation
}

func (h *history) now() int64 { return h.clock.Add(1) }

func (h *history) add(from, to int64, e event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.steps = append(h.steps, porcupine.Operation{Call: from, Return: to, Input: e})
}

func (h *history) call(c cache[int], key string, op int) error {
	start := h.now()
	unique := int(start)
	var e event
	var err error
	switch op {
	case 0:
		e.op = "get"
		if e.read, err = c.Get(ctx, key); errors.Is(err, miss) {
			err = nil
		}
	case 1:
		e, err = event{op: "set", sets: unique}, c.Set(ctx, key, unique)
	case 2:
		e, err = event{op: "set"}, c.Delete(ctx, key)
	case 3:
		e, err = event{op: "set"}, c.Delete(endedContexts()["cancelled"], key)
	case 4:
		e = event{op: "update", sets: unique}
		since := start
		_, err = c.Update(ctx, key, func(old int, _ bool) (int, error) {
			h.add(since, h.now(), event{op: "revoke"})
			e.read, since = old, h.now()
			return unique, nil
		})
	default:
		var loadedAt int64
		e.op = "load"
		e.read, err = c.GetOrLoad(ctx, key, func(context.Context) (int, error) {
			loadedAt = h.now()
			return unique, nil
		})
		if loadedAt != 0 {
			h.add(start, loadedAt, event{op: "lease", sets: unique})
			h.add(loadedAt, h.now(), event{op: "store", sets: unique})
		}
	}
	h.add(start, h.now(), e)
	return err
}

// linearizable first drops the loads that returned what was read from the source
// after they began, which is always fresh enough.
func (h *history) linearizable() bool {
	loads := map[int][]porcupine.Operation{} // Each loaded value has a lease and a store.
	for _, step := range h.steps {
		if e := step.Input.(event); e.op == "lease" || e.op == "store" {
			loads[e.sets] = append(loads[e.sets], step)
		}
	}
	var steps []porcupine.Operation
	for _, step := range h.steps {
		e, met := step.Input.(event), 0
		for _, load := range loads {
			if load[0].Call < step.Return && load[1].Return > step.Call {
				met++
			}
		}
		e.outwaited = met > 3
		if step.Input = e; e.op != "load" || loads[e.read] == nil || loads[e.read][0].Return < step.Call {
			steps = append(steps, step)
		}
	}
	return porcupine.CheckOperations(promises, steps)
}

func TestLinearizability_OfKeys(t *testing.T) {
	t.Parallel()
	everywhereReal(t, func(t *testing.T, p backend) {
		caches := openMany[int](t, p, 2, opts{})
		for round, key := range names(12) {
			var h history
			together(4, func(i int) {
				random := rand.New(rand.NewPCG(uint64(round), uint64(i)))
				for range 25 {
					assert.NoError(t, h.call(caches[i%2], key, random.IntN(8)))
				}
			})
			require.True(t, h.linearizable(), "%v", h.steps)
		}
	})
}

func TestLinearizability_ModelRefusesAStaleStore(t *testing.T) {
	t.Parallel()
	var h history
	for i, e := range []event{{op: "lease", sets: 1}, {op: "set"}, {op: "store", sets: 1}, {op: "get", read: 1}} {
		h.add(int64(2*i), int64(2*i+1), e)
	}
	assert.False(t, h.linearizable())
	h.steps = slices.Delete(h.steps, 1, 2)
	assert.True(t, h.linearizable())
}

// tagPromises is the model of a key whose every value has the one tag. Its state is the
// values that may be returned: those read from the source, or set, since the last Invalidate.
var tagPromises = porcupine.Model{
	Init: func() any { return []int(nil) },
	Step: func(state, input, _ any) (bool, any) {
		valid, e := state.([]int), input.(event)
		switch e.op {
		case "invalidate":
			return true, []int(nil)
		case "source":
			next := append(slices.Clone(valid), e.sets)
			slices.Sort(next)
			return true, next
		default:
			return e.read == 0 || slices.Contains(valid, e.read), valid
		}
	},
	Equal: func(a, b any) bool { return slices.Equal(a.([]int), b.([]int)) },
}

func (h *history) callTagged(c *tagged[int], key string, op int) (err error) {
	start := h.now()
	unique, e := int(start), event{op: "read"}
	load := func(ctx context.Context) (int, error) {
		return c.GetOrLoad(ctx, key, tagging(func(context.Context) (int, error) {
			h.add(h.now(), h.now(), event{op: "source", sets: unique})
			return unique, nil
		}, key))
	}
	switch op {
	case 0:
		e.op, err = "invalidate", c.tags.Invalidate(ctx, key)
	case 1:
		e.op, err = "invalidate", c.tags.Invalidate(endedContexts()["expired"], key)
	case 2:
		e, err = event{op: "source", sets: unique}, c.Set(ctx, key, unique, withTags(key))
	case 3:
		e.read, err = c.Get(ctx, key)
	case 4:
		e.read, err = c.GetEx(ctx, key, time.Hour)
	case 5:
		e.read, err = c.GetDel(ctx, key)
	case 6, 7:
		e.read, err = c.GetOrLoad(ctx, "page of "+key, load) // This entry has the tag only by inheritance.
	default:
		e.read, err = load(ctx)
	}
	h.add(start, h.now(), e)
	if errors.Is(err, miss) {
		return nil
	}
	return err
}

func TestLinearizability_WithTags(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		caches := []*tagged[int]{openTagged[int](t, s.Client(), opts{}), openTagged[int](t, s.Client(), opts{})}
		for round, key := range names(12) {
			var h history
			together(4, func(i int) {
				random := rand.New(rand.NewPCG(uint64(round), uint64(i)))
				for range 25 {
					assert.NoError(t, h.callTagged(caches[i%2], key, random.IntN(10)))
				}
			})
			require.True(t, porcupine.CheckOperations(tagPromises, h.steps), "%v", h.steps)
		}
	})
}

func TestLinearizability_ModelRefusesAReadOfAnInvalidatedValue(t *testing.T) {
	t.Parallel()
	var h history
	for i, e := range []event{{op: "source", sets: 1}, {op: "invalidate"}, {op: "read", read: 1}} {
		h.add(int64(2*i), int64(2*i+1), e)
	}
	assert.False(t, porcupine.CheckOperations(tagPromises, h.steps))
	assert.True(t, porcupine.CheckOperations(tagPromises, slices.Delete(h.steps, 1, 2)))
}
