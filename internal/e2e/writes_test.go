package e2e_test

import (
	"maps"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestSet_ThatIsRefusedRemovesAValueThatCanBeLoadedAgain(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		c := open[string](t, p, opts{MaxValueSize: 10})
		for value, want := range map[string]error{"far too long a value": typedcache.ErrTooLarge, "\xff": typedcache.ErrLossy} {
			assert.Equal(t, ok("old"), is(c.GetOrLoad(ctx, "k", returning("old"))))
			require.ErrorIs(t, c.Set(ctx, "k", value), want)
			require.ErrorIs(t, errOf(c.Get(ctx, "k")), typedcache.ErrMiss)
		}
	})
}

func TestSet_ThatIsRefusedKeepsTheOnlyCopy(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		c := open[string](t, p, opts{})
		require.NoError(t, c.Set(ctx, "k", "old"))
		require.ErrorIs(t, c.Set(ctx, "k", "\xff"), typedcache.ErrLossy)
		assert.Equal(t, ok("old"), is(c.Get(ctx, "k")))
	})
}

func TestSetMany_ThatIsRefusedRemovesAllItsKeys(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c, keys := newTyped[string](t, s.Client(), opts{}), []string{"a", "b", "c"}
		require.NoError(t, errOf(c.GetManyOrLoad(ctx, keys, echo)))
		require.ErrorIs(t, c.SetMany(ctx, texts{"a": "new", "b": "\xff"}), typedcache.ErrLossy)
		assert.Equal(t, []string{"c"}, slices.Collect(maps.Keys(is(c.GetMany(ctx, keys)).value)))
	})
}

func TestUpdate_KeepsTheFieldsOfANewerVersion(t *testing.T) {
	t.Parallel()
	type oldCart struct{ Items int }
	type newCart struct {
		Items  int
		Coupon string
	}
	addItem := func(cart oldCart, _ bool) (oldCart, error) { return oldCart{cart.Items + 1}, nil }
	everywhere(t, func(t *testing.T, p backend) {
		for _, c := range []codec.Codec{codec.JSON{}, codec.Msgpack{}} {
			oldPod, newPod := open[oldCart](t, p, opts{Codec: c}), open[newCart](t, p, opts{Codec: c})
			require.NoError(t, newPod.Set(ctx, "k", newCart{1, "SPRING"}))
			assert.Equal(t, ok(oldCart{2}), is(oldPod.Update(ctx, "k", addItem)))
			assert.Equal(t, ok(oldCart{3}), is(oldPod.Update(ctx, "k", addItem)))
			assert.Equal(t, ok(newCart{3, "SPRING"}), is(newPod.Get(ctx, "k")))
		}
	})
}

func TestNew_SuggestsMsgpackForWhatOnlyThatKeeps(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, "").Client()
	require.ErrorContains(t, errOf(typedcache.New[url.URL](client, opts{TTL: time.Hour})), "codec.Msgpack{}")
	newTyped[url.URL](t, client, opts{Prefix: "json:", Unstored: []string{"url.Userinfo"}})

	c, link := newTyped[url.URL](t, client, opts{Codec: codec.Msgpack{}}), url.URL{Scheme: "https", User: url.UserPassword("app", "pw"), Host: "example.com"}
	require.NoError(t, c.Set(ctx, "k", link))
	assert.Equal(t, ok(link), is(c.Get(ctx, "k")))
}
