package e2e_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/session"
)

func TestRenamedField_IsNeverReadAsZeroInEitherDirection(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		old, renamed := open[itemV1](t, p, opts{}), open[itemRenamed](t, p, opts{})
		for range 2 {
			assert.Equal(t, ok(itemV1{1, 2400}), is(old.GetOrLoad(ctx, "k", returning(itemV1{1, 2400}))))
			assert.Equal(t, ok(itemRenamed{1, 2400}), is(renamed.GetOrLoad(ctx, "k", returning(itemRenamed{1, 2400}))))
		}

		require.NoError(t, renamed.Set(ctx, "k", itemRenamed{1, 2400}))
		_, err := old.Update(ctx, "k", func(item itemV1, _ bool) (itemV1, error) { return itemV1{item.ID, item.Cents + 1}, nil })
		require.ErrorIs(t, err, typedcache.ErrCorrupt)
		require.ErrorContains(t, err, "Cents")
		assert.Equal(t, ok(itemRenamed{1, 2400}), is(renamed.Get(ctx, "k")))
	})
}

func TestAddedField_WithoutOmitEmptyIsReloaded(t *testing.T) {
	t.Parallel()
	type item struct {
		ID, Cents int
		Banned    bool
	}
	everywhere(t, func(t *testing.T, p backend) {
		require.NoError(t, writers["loader"](open[itemV1](t, p, opts{}), itemV1{1, 2400}))
		assert.Equal(t, ok(item{1, 2400, true}), is(open[item](t, p, opts{}).GetOrLoad(ctx, "k", returning(item{1, 2400, true}))))
	})
}

func TestAddedField_HashKeepsItsData(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p backend) {
		require.NoError(t, newHash[itemV1](t, p.Client(), p.mode, "", opts{}).SetMany(ctx, "h", map[string]itemV1{"a": {1, 2400}, "b": {2, 5}}))
		grown := newHash[itemGrown](t, p.Client(), p.mode, "", opts{})
		want := ok(map[string]itemGrown{"a": {ID: 1, Cents: 2400}, "b": {ID: 2, Cents: 5}})
		assert.Equal(t, want, is(grown.GetAll(ctx, "h")))
		assert.Equal(t, want, is(grown.GetMany(ctx, "h", []string{"a", "b"})))

		var reported reports
		assert.Empty(t, is(newHash[itemRenamed](t, p.Client(), p.mode, "", opts{OnError: reported.add}).GetAll(ctx, "h")).value)
		assert.ErrorIs(t, reported.all(), typedcache.ErrCorrupt)
	})
}

func TestHiddenField_IsRefusedUntilItsLineIsPasted(t *testing.T) {
	t.Parallel()
	type invoice struct {
		Currency string
		TenantID string `json:"-"`
		cents    int64
	}
	client := redistest.Start(t, "").Client()
	for name, write := range map[string]func(unstored []string) error{
		"Typed": func(unstored []string) error {
			c, err := typedcache.New[invoice](client, withTestDefaults(t, opts{Unstored: unstored}))
			if err != nil {
				return err
			}
			return errors.Join(c.Set(ctx, "k", invoice{"EUR", "t", 5}), c.Close())
		},
		"HashField": func(unstored []string) error {
			h, err := typedcache.NewHashField[invoice](client, typedcache.HashOptions{Prefix: "h:", TTL: time.Hour, Timeout: patient, Unstored: unstored})
			if err != nil {
				return err
			}
			return errors.Join(h.Set(ctx, "h", "f", invoice{"EUR", "t", 5}), h.Close())
		},
		"session": func(unstored []string) error {
			m, err := session.New(client, session.Options{Prefix: "s:", Timeout: patient, Unstored: unstored})
			require.NoError(t, err)
			return session.Field[invoice]{Name: "invoice"}.Set(ctx, m.Open(""), invoice{"EUR", "t", 5})
		},
	} {
		require.ErrorContains(t, write(nil), `Unstored: []string{"invoice.TenantID", "invoice.cents"}`, name)
		require.NoError(t, write([]string{"invoice.TenantID", "invoice.cents"}), name)
	}
}

func TestInvalidUTF8_IsNeverStored(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		c, cut := open[string](t, p, opts{OnError: expect(t, typedcache.ErrLossy)}), "café"[:4]
		for range 20 {
			require.ErrorIs(t, c.Set(ctx, "k", cut), typedcache.ErrLossy)
			require.Equal(t, ok(cut), is(c.GetOrLoad(ctx, "k", returning(cut))))
			require.Empty(t, p.raw("k"))
		}
	})
}

func TestTime_ComesBackOnItsOwnDayInAnyZone(t *testing.T) {
	t.Parallel()
	type due struct{ At time.Time }
	client := redistest.Start(t, "").Client()
	for _, c := range []codec.Codec{codec.JSON{}, codec.Msgpack{}} {
		dues := newTyped[due](t, client, opts{Codec: c})
		for _, zone := range []*time.Location{time.UTC, time.FixedZone("EST", -5*3600), time.FixedZone("JST", 9*3600)} {
			want := time.Date(2026, 3, 1, 0, 0, 0, 0, zone)
			require.NoError(t, dues.Set(ctx, "k", due{want}))
			got, err := dues.Get(ctx, "k")
			require.NoError(t, err)
			assert.Equal(t, want.Format(time.RFC3339), got.At.Format(time.RFC3339))
			assert.Equal(t, zone == time.UTC, got.At.Location() == time.UTC, "on a machine in UTC, the local zone would pass for it")
		}
	}
}
