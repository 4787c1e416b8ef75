package e2e_test

import (
	"cmp"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
)

func opErrorOf(t *testing.T, err error) typedcache.OpError {
	t.Helper()
	opErr, found := errors.AsType[*typedcache.OpError](err)
	require.True(t, found, "%v is no OpError", err)
	return typedcache.OpError{Op: opErr.Op, Prefix: opErr.Prefix, Key: opErr.Key, Field: opErr.Field}
}

func TestOpError_HasTheKeyThatItsMessageLeavesOut(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		c := open[int](t, p, typedcache.Options{})
		p.plant("s3cret", "{")
		for op, err := range map[string]error{"Get": errOf(c.Get(ctx, "s3cret")), "Update": errOf(c.Update(ctx, "s3cret", add(1)))} {
			want := typedcache.OpError{Op: op, Prefix: "p:", Key: "s3cret"}
			if p.hashed() {
				want.Key, want.Field = "h", "s3cret"
			}
			assert.Equal(t, want, opErrorOf(t, err))
			assert.ErrorIs(t, err, typedcache.ErrCorrupt)
			assert.ErrorContains(t, err, "typedcache: "+op+` (prefix "p:"): `)
			assert.NotContains(t, err.Error(), "s3cret")
		}
	})
}

func TestOpError_DoesNotWrapMissesOrTheCallersOwnErrors(t *testing.T) {
	t.Parallel()
	c := newTyped[int](t, cachetest.New(t).Client(), typedcache.Options{})
	assert.Same(t, typedcache.ErrMiss, errOf(c.Get(ctx, "k")))
	assert.Same(t, typedcache.ErrNotFound, errOf(c.GetOrLoad(ctx, "a", failing[int](typedcache.ErrNotFound))))
	assert.Same(t, errSource, errOf(c.GetOrLoad(ctx, "b", failing[int](errSource))))
	assert.Same(t, errSource, errOf(c.Update(ctx, "c", func(int, bool) (int, error) { return 0, errSource })))
}

func TestOnError_GetsEachCorruptKeyOfABatchUpToAHundred(t *testing.T) {
	t.Parallel()
	client := cachetest.New(t).Client()
	for _, count := range []int{3, 101} {
		var reported reports
		keys := names(count)
		for _, key := range keys {
			require.NoError(t, errors.Join(client.Set(ctx, "p:"+key, "{", 0).Err(), client.HSet(ctx, "p:h", key, "{").Err()))
		}
		c := newTyped[int](t, client, typedcache.Options{OnError: reported.add})
		h := newHash[int](t, client, typedcache.HashAuto, "", typedcache.Options{OnError: reported.add})
		reportsEach := func(op string, err error) {
			require.NoError(t, err, op)
			distinct := map[typedcache.OpError]bool{}
			for _, report := range reported.errs {
				opErr := opErrorOf(t, report)
				distinct[opErr] = true
				assert.ErrorIs(t, report, typedcache.ErrCorrupt)
				assert.Equal(t, op, opErr.Op)
				assert.Contains(t, keys, cmp.Or(opErr.Field, opErr.Key))
			}
			assert.Len(t, reported.errs, min(count, 100), op)
			assert.Len(t, distinct, len(reported.errs), op)
			reported.errs = nil
		}
		reportsEach("GetAll", errOf(h.GetAll(ctx, "h")))
		reportsEach("GetMany", errOf(h.GetMany(ctx, "h", keys)))
		reportsEach("GetMany", errOf(c.GetMany(ctx, keys)))
		reportsEach("GetManyOrLoad", errOf(c.GetManyOrLoad(ctx, keys, loadOnes)))
		assert.EqualValues(t, 2*count, c.Stats().DecodeErrors, "Stats has no bound")
	}
}
