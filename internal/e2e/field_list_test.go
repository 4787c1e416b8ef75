package e2e_test

import (
	"context"
	"errors"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/session"
)

// These are three versions of one struct.
type (
	itemV1      struct{ ID, Cents int }
	itemRenamed struct{ ID, Price int }
	itemGrown   struct {
		ID, Cents int
		Banned    bool `json:",omitempty"`
	}
)

var writers = map[string]func(c cache[itemV1], v itemV1) error{
	"loader": func(c cache[itemV1], v itemV1) error { return errOf(c.GetOrLoad(ctx, "k", returning(v))) },
	"Set":    func(c cache[itemV1], v itemV1) error { return c.Set(ctx, "k", v) },
	"Update": func(c cache[itemV1], v itemV1) error {
		return errOf(c.Update(ctx, "k", func(itemV1, bool) (itemV1, error) { return v, nil }))
	},
}

// verdict says how a call treated an entry of another shape. loaded is what its loader gives.
func verdict[T comparable](got T, err error, loaded T) string {
	switch {
	case errors.Is(err, typedcache.ErrCorrupt) && strings.Contains(err.Error(), "Price"):
		return "corrupt"
	case errors.Is(err, typedcache.ErrMiss), err == nil && got == loaded:
		return "miss"
	case err == nil:
		return "hit"
	}
	return err.Error()
}

// verdicts are those of Get, GetEx, Update, GetDel and GetOrLoad, each on an entry that write has just made.
func verdicts[T comparable](c cache[T], write func(), loaded T) (all []string) {
	for _, call := range []func() (T, error){
		func() (T, error) { return c.Get(ctx, "k") },
		func() (T, error) { return c.GetEx(ctx, "k", time.Hour) },
		func() (T, error) {
			return c.Update(ctx, "k", func(old T, found bool) (T, error) { return map[bool]T{true: old, false: loaded}[found], nil })
		},
		func() (T, error) { return c.GetDel(ctx, "k") },
		func() (T, error) { return c.GetOrLoad(ctx, "k", returning(loaded)) },
	} {
		write()
		got, err := call()
		all = append(all, verdict(got, err, loaded))
	}
	return all
}

func TestFieldList_EntryOfAnotherShape(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		for _, c := range []codec.Codec{nil, compress.S2(codec.Msgpack{}, 1)} {
			o := opts{Codec: c}
			old, grown, renamed := open[itemV1](t, p, o), open[itemGrown](t, p, o), open[itemRenamed](t, p, o)
			for origin, want := range map[string][2]string{
				"loader": {"miss miss miss miss miss", "miss miss miss miss miss"},
				"Set":    {"hit hit hit hit miss", "corrupt corrupt corrupt corrupt miss"},
				"Update": {"hit hit hit hit hit", "corrupt corrupt corrupt corrupt corrupt"},
			} {
				write := func() {
					p.remove("k")
					require.NoError(t, writers[origin](old, itemV1{1, 2400}))
				}
				assert.Equal(t, strings.Fields(want[0]), verdicts(grown, write, itemGrown{ID: 2}), origin)
				assert.Equal(t, strings.Fields(want[1]), verdicts(renamed, write, itemRenamed{ID: 2}), origin)
			}
		}
	})
}

func TestFieldList_RolloutOfOneMoreFieldLoadsEachKeyTwice(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		old, grown := open[itemV1](t, p, opts{}), open[itemGrown](t, p, opts{})
		for range 5 {
			for _, key := range names(10) {
				assert.Equal(t, ok(itemV1{1, 2400}), is(old.GetOrLoad(ctx, key, returning(itemV1{1, 2400}))))
				assert.Equal(t, ok(itemGrown{1, 2400, true}), is(grown.GetOrLoad(ctx, key, returning(itemGrown{1, 2400, true}))))
			}
		}
		assert.EqualValues(t, 20, old.Stats().Loads+grown.Stats().Loads)
	})
}

func TestFieldList_WaiterTakesNoLoadOfAnotherShape(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		finish := startLoad(t, open[itemV1](t, p, opts{}), "k")
		waiter := join(ctx, t, open[itemRenamed](t, p, opts{}), "k", returning(itemRenamed{1, 2400}))
		finish(itemV1{1, 2400}, nil)
		assert.Equal(t, ok(itemRenamed{1, 2400}), <-waiter)
	})
}

func TestFieldList_NoStaleValueOfAnotherShapeIsServed(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		o := opts{StaleWhileRevalidate: time.Hour, StaleIfError: time.Hour}
		require.NoError(t, errOf(newTyped[itemV1](t, s.Client(), o).GetManyOrLoad(ctx, []string{"a", "b"},
			func(context.Context, []string) (map[string]itemV1, error) {
				return map[string]itemV1{"a": {}, "b": {}}, nil
			})))
		s.Advance(61 * time.Minute)
		renamed := newTyped[itemRenamed](t, s.Client(), o)
		assert.Equal(t, ok(itemRenamed{1, 2400}), is(renamed.GetOrLoad(ctx, "a", returning(itemRenamed{1, 2400}))))
		assert.Same(t, errSource, errOf(renamed.GetOrLoad(ctx, "b", failing[itemRenamed](errSource))))
	})
}

func TestFieldList_LocalTierKeepsNoValueThatGetOrLoadWouldReplace(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, redistest.Newest(t))
	require.NoError(t, newTyped[itemV1](t, s.Client(), opts{}).Set(ctx, "k", itemV1{1, 2400}))
	grown := newTyped[itemGrown](t, s.Client(), withLocal(opts{}))
	require.NoError(t, grown.Set(ctx, "warm", itemGrown{}))
	awaitLocal(t, grown, "warm", itemGrown{})
	assert.Equal(t, ok(itemGrown{1, 2400, false}), is(grown.Get(ctx, "k")))
	assert.Equal(t, ok(itemGrown{1, 2400, true}), is(grown.GetOrLoad(ctx, "k", returning(itemGrown{1, 2400, true}))))
}

func TestFieldList_SessionKeepsItsDataWhenAFieldIsAdded(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		m := newSessions(t, s.Client())
		visitor := m.Open("")
		require.NoError(t, session.Field[itemV1]{Name: "item", TTL: time.Hour}.Set(ctx, visitor, itemV1{1, 2400}))
		for _, s := range []*session.Session{m.Open(loggedIn(t, m, visitor.Token()).Token()), visitor} {
			assert.Equal(t, ok(itemGrown{1, 2400, false}), is(session.Field[itemGrown]{Name: "item"}.Get(ctx, s)))
			got, err := session.Field[itemRenamed]{Name: "item"}.Get(ctx, s)
			assert.Equal(t, "corrupt", verdict(got, err, itemRenamed{}))
		}
	})
}

func TestFieldList_GoldenBytes(t *testing.T) {
	t.Parallel()
	const list, payload = "J\x02\x6a\x14\x6c\x8d\x76\x13", `{"ID":1,"Cents":2400}`
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		p, c := backend{Server: s}, newTyped[itemV1](t, s.Client(), opts{})
		for name, origin := range map[string]string{"loader": "l", "Set": "s", "Update": "u"} {
			p.remove("k")
			require.NoError(t, writers[name](c, itemV1{1, 2400}))
			assert.Equal(t, "\xc1\x01vF\x00\x09"+origin+list+"\x00"+payload, p.raw("k"))
		}

		plain := newTyped[itemRenamed](t, s.Client(), opts{Plain: true})
		assert.Equal(t, ok(itemRenamed{ID: 1}), is(plain.Get(ctx, "k")), "Plain ignores the list")
		require.NoError(t, plain.Set(ctx, "k", itemRenamed{1, 5}))
		assert.Equal(t, `{"ID":1,"Price":5}`, p.raw("k"))
		assert.Equal(t, ok(itemV1{ID: 1}), is(c.Get(ctx, "k")), "an entry without a list is taken as it is")
	})
}

// These are the bytes that the previous release stored for an itemV1, with a list of pairs.
func TestFieldList_ReleasedEntriesAreJudgedAsBefore(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		old, grown, renamed := open[itemV1](t, p, opts{}), open[itemGrown](t, p, opts{}), open[itemRenamed](t, p, opts{})
		for origin, want := range map[string][2]string{
			"l": {"miss miss miss miss miss", "miss miss miss miss miss"},
			"s": {"hit hit hit hit miss", "corrupt corrupt corrupt corrupt miss"},
			"u": {"hit hit hit hit hit", "corrupt corrupt corrupt corrupt corrupt"},
		} {
			write := func() {
				p.plant("k", "\xc1\x01vf\x00\x08"+origin+"j\x6a\x14\x6c\x8d\x76\x13\x00"+`{"ID":1,"Cents":2400}`)
			}
			assert.Equal(t, strings.Fields("hit hit hit hit hit"), verdicts(old, write, itemV1{ID: 2}), origin)
			assert.Equal(t, strings.Fields(want[0]), verdicts(grown, write, itemGrown{ID: 2}), origin)
			assert.Equal(t, strings.Fields(want[1]), verdicts(renamed, write, itemRenamed{ID: 2}), origin)
		}
	})
}

func TestGetOrLoad_LossyValueWithInterfacesIsCopiedForEachCaller(t *testing.T) {
	t.Parallel()
	lossy := func() map[string]any { return map[string]any{"id": int64(1234567890123456789), "list": []any{"a"}} }
	c := newTyped[map[string]any](t, redistest.Start(t, "").Client(), opts{OnError: expect(t, typedcache.ErrLossy)})
	finish := startLoad(t, c, "k")
	joiner := join(ctx, t, c, "k", forbidden[map[string]any](t))
	finish(lossy(), nil).value["list"].([]any)[0] = "changed"
	assert.Equal(t, ok(lossy()), <-joiner)
}

func TestGetOrLoad_LossyValueThatCannotBeCopiedGoesOnlyToItsOwnCaller(t *testing.T) {
	t.Parallel()
	type record = map[string]any
	lossy := func(n int64) record { return record{"id": big.NewInt(1234567890123456789 + n)} }
	everywhere(t, func(t *testing.T, p backend) {
		var reported reports
		c := open[record](t, p, opts{OnError: reported.add})
		finish := startLoad(t, c, "k")
		var joiners []<-chan answer[record]
		for n := range int64(3) {
			joiners = append(joiners, join(ctx, t, c, "k", returning(lossy(n+1))))
		}
		assert.Equal(t, ok(lossy(0)), finish(lossy(0), nil))
		for n, joiner := range joiners {
			assert.Equal(t, ok(lossy(int64(n)+1)), <-joiner)
		}
		assert.Empty(t, p.raw("k"))
		require.ErrorIs(t, reported.all(), typedcache.ErrLossy)
		assert.Equal(t, 1, reported.count())
		for range 50 {
			require.ErrorIs(t, c.Set(ctx, "k", lossy(0)), typedcache.ErrLossy)
		}
	})
}
