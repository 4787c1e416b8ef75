package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// oneGiveUp is the longest that a simulated call takes if a loader in it gives up waiting once.
const oneGiveUp = 1100 * time.Millisecond

// barrier returns a function whose first n calls return together.
func barrier(n int) (arrive func()) {
	var arrived atomic.Int64
	all := make(chan struct{})
	return func() {
		if arrived.Add(1) == int64(n) {
			close(all)
		}
		<-all
	}
}

func TestMaxLoads_CachesThatReadEachOtherDoNotDeadlock(t *testing.T) {
	t.Parallel()
	readers := map[string]func(ctx context.Context, via, c *typedcache.Typed[string], key string) (string, error){
		"directly": func(ctx context.Context, _, c *typedcache.Typed[string], key string) (string, error) {
			return c.GetOrLoad(ctx, key, returning(key))
		},
		"in a batch": func(ctx context.Context, _, c *typedcache.Typed[string], key string) (string, error) {
			rows, err := c.GetManyOrLoad(ctx, []string{key, "shared"}, echo)
			return rows[key], err
		},
		"many times": func(ctx context.Context, _, c *typedcache.Typed[string], key string) (_ string, err error) {
			for _, other := range names(20) {
				err = errors.Join(err, errOf(c.GetOrLoad(ctx, key+other, returning(other))))
			}
			return key, err
		},
		"through a cache without MaxLoads": func(ctx context.Context, via, c *typedcache.Typed[string], key string) (string, error) {
			return via.GetOrLoad(ctx, key, func(ctx context.Context) (string, error) { return c.GetOrLoad(ctx, key, returning(key)) })
		},
	}
	for name, read := range readers {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, sim *simulation) {
				client, arrive := sim.client(), barrier(8)
				via := newTyped[string](t, client, opts{})
				caches := []*typedcache.Typed[string]{
					newTyped[string](t, client, opts{Prefix: "user:", MaxLoads: 4}), newTyped[string](t, client, opts{Prefix: "team:", MaxLoads: 4}),
				}
				assert.Less(t, timeOf(func() {
					together(8, func(i int) {
						inner := fmt.Sprint("inner", i)
						assert.Equal(t, ok(inner), is(caches[i%2].GetOrLoad(ctx, fmt.Sprint(i), func(ctx context.Context) (string, error) {
							arrive()
							return read(ctx, via, caches[1-i%2], inner)
						})))
					})
				}), oneGiveUp)
			})
		})
	}
}

func TestMaxLoads_CachesThatReadEachOtherInARingKeepTheirSpeed(t *testing.T) {
	t.Parallel()
	const callers, maxLoads, queryTime = 300, 2, time.Millisecond
	for _, ring := range []int{2, 3} {
		// A real server's TTLs also run on real time, so on a busy machine the leases would expire unrenewed.
		sim := newSimulation(redistest.Start(t, ""))
		sim.run(t, func(t *testing.T) {
			var caches []*typedcache.Typed[int]
			for client := sim.client(); len(caches) < ring; {
				caches = append(caches, newTyped[int](t, client, opts{Prefix: fmt.Sprint(len(caches), ":"), MaxLoads: maxLoads}))
			}
			assert.Less(t, timeOf(func() {
				together(callers, func(i int) {
					assert.Equal(t, ok(i), is(caches[i%ring].GetOrLoad(ctx, fmt.Sprint(i), func(ctx context.Context) (int, error) {
						time.Sleep(queryTime)
						return caches[(i+1)%ring].GetOrLoad(ctx, fmt.Sprint("inner", i), returning(i))
					})))
				})
			}), 2*callers*queryTime)
			for _, c := range caches {
				assert.Zero(t, c.Stats().NotStored)
			}
		})
	}
}

func TestGetManyOrLoad_BatchesBuiltOnEachOthersRowsDoNotDeadlock(t *testing.T) {
	t.Parallel()
	builtOn := map[string]string{"a": "b", "c": "d"}
	for _, processes := range []int{1, 2} {
		simulate(t, func(t *testing.T, sim *simulation) {
			caches := []*typedcache.Typed[string]{newTyped[string](t, sim.client(), opts{}), newTyped[string](t, sim.client(), opts{})}
			arrive := barrier(2)
			want := []texts{{"a": "b", "d": "d"}, {"c": "d", "b": "b"}}
			assert.Less(t, timeOf(func() {
				together(2, func(i int) {
					c := caches[i%processes]
					assert.Equal(t, ok(want[i]), is(c.GetManyOrLoad(ctx, slices.Collect(maps.Keys(want[i])), func(ctx context.Context, keys []string) (texts, error) {
						arrive()
						rows, err := echo(ctx, keys)
						for _, key := range keys {
							if inner := builtOn[key]; inner != "" {
								rows[key], err = c.GetOrLoad(ctx, inner, returning(inner))
							}
						}
						return rows, err
					})))
				})
			}), oneGiveUp)
		})
	}
}

func TestGetOrLoad_LoadersThatGiveUpWaitingShareOneLoad(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, sim *simulation) {
		client := sim.client()
		products, pages := newTyped[int](t, client, opts{}), newTyped[int](t, client, opts{Prefix: "page:", MaxLoads: 20})
		unlimited := newTyped[int](t, client, opts{Prefix: "unlimited:"})
		finish := startLoad(t, products, "slow")
		product := func(ctx context.Context) (int, error) {
			return products.GetOrLoad(ctx, "slow", func(context.Context) (int, error) {
				time.Sleep(time.Second)
				return 2, nil
			})
		}
		waiting := async(func() (int, error) { return unlimited.GetOrLoad(ctx, "k", product) })
		together(20, func(i int) { assert.Equal(t, ok(2), is(pages.GetOrLoad(ctx, fmt.Sprint(i), product))) })
		assert.EqualValues(t, 2, products.Stats().Loads)
		assert.Equal(t, missed, is(pages.Get(ctx, "0")), "no Delete could have reached the load that it is built on")
		assert.Equal(t, ok(1), finish(1, nil))
		assert.Equal(t, ok(1), <-waiting, "a loader that blocks no other key waits to the end")
	})
}

// A second for each of many rows would add up to more than LoadTimeout.
func TestGetManyOrLoad_BatchWaitsOnlyOnceForAnotherThatItWouldDeadlockWith(t *testing.T) {
	t.Parallel()
	for _, situation := range []string{"one process", "two processes", "an outage"} {
		t.Run(situation, func(t *testing.T) {
			simulate(t, func(t *testing.T, sim *simulation) {
				caches := slices.Repeat([]*typedcache.Typed[string]{newTyped[string](t, sim.client(), inOutage(t))}, 2)
				if situation == "two processes" {
					caches[1] = newTyped[string](t, sim.client(), opts{})
				}
				sim.down.Store(situation == "an outage")
				keys, arrive := names(40), barrier(2)
				assert.Less(t, timeOf(func() {
					together(2, func(i int) {
						own, others := keys[20*i:][:20], keys[20*(1-i):][:20]
						assert.Equal(t, echoed(own...), is(caches[i].GetManyOrLoad(ctx, own, func(ctx context.Context, keys []string) (texts, error) {
							arrive()
							for _, key := range others {
								assert.Equal(t, ok(key), is(caches[i].GetOrLoad(ctx, key, returning(key))))
							}
							return echo(ctx, keys)
						})))
					})
				}), oneGiveUp)
			})
		})
	}
}
