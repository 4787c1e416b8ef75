package e2e_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

type auditedProduct struct {
	Name  string
	Cents int
}

// awaitMismatch calls hit until the audit of its cache has reported, and returns that report.
func awaitMismatch(t *testing.T, reported *reports, hit func()) *typedcache.OpError {
	t.Helper()
	redistest.Eventually(t, "the audit reports", func() bool {
		hit()
		return reported.count() > 0
	})
	require.ErrorIs(t, reported.all(), typedcache.ErrMismatch)
	report, _ := errors.AsType[*typedcache.OpError](reported.all())
	return report
}

func TestAudit_FindsAForgottenDelete(t *testing.T) {
	t.Parallel()
	cached, changed := auditedProduct{"teapot", 2400}, auditedProduct{"teapot", 9999}
	for name, test := range map[string]struct {
		before, after func(context.Context) (auditedProduct, error)
		batch         bool
		local         int64
		want          string
	}{
		"value":       {before: returning(cached), after: returning(changed), want: "Cents"},
		"local hit":   {before: returning(cached), after: returning(changed), local: 1 << 20, want: "Cents"},
		"batch":       {before: returning(cached), after: returning(changed), batch: true, want: "Cents"},
		"new row":     {before: failing[auditedProduct](typedcache.ErrNotFound), after: returning(changed), want: "the cache has ErrNotFound"},
		"deleted row": {before: returning(cached), after: failing[auditedProduct](typedcache.ErrNotFound), want: "the source returned ErrNotFound"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			each := redistest.Each
			if test.local > 0 {
				each = redistest.EachReal
			}
			each(t, func(t *testing.T, s *redistest.Server) {
				var reported reports
				o := opts{NotFoundTTL: time.Hour, Local: typedcache.LocalOptions{MaxBytes: test.local}}
				first := is(newTyped[auditedProduct](t, s.Client(), o).GetOrLoad(ctx, "42", test.before))
				o.Audit, o.OnError = 1, reported.add
				c, stored := newTyped[auditedProduct](t, s.Client(), o), s.Admin.Get(ctx, "p:42").Val()
				redistest.Eventually(t, "the local tier answers", func() bool {
					return is(c.Get(ctx, "42")) == first && (test.local == 0 || c.Stats().LocalHits > 0)
				})

				report := awaitMismatch(t, &reported, func() {
					if !test.batch {
						assert.Equal(t, first, is(c.GetOrLoad(ctx, "42", test.after)))
						return
					}
					assert.NoError(t, errOf(c.GetManyOrLoad(ctx, []string{"42"}, func(context.Context, []string) (map[string]auditedProduct, error) {
						return map[string]auditedProduct{"42": changed}, nil
					})))
				})
				assert.Equal(t, "42", report.Key)
				assert.Contains(t, report.Error(), test.want)
				assert.NotRegexp(t, "2400|9999|teapot", report.Error())
				assert.Positive(t, c.Stats().Mismatches)
				assert.Equal(t, stored, s.Admin.Get(ctx, "p:42").Val(), "an audit changes nothing")
			})
		})
	}
}

func TestAudit_DelaysNoCallerAndRunsOneAtATime(t *testing.T) {
	t.Parallel()
	c, g := newTyped[int](t, redistest.Start(t, "").Client(), opts{Audit: 1}), newGate[int]()
	require.NoError(t, c.Set(ctx, "k", 1))
	together(500, func(int) { assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", g.load))) })
	<-g.entered
	assert.EqualValues(t, 1, g.calls.Load())
	g.results <- ok(1)
	redistest.Eventually(t, "the audit is counted", func() bool { return c.Stats().Audits == 1 })
}

func TestAudit_StartsNeitherInAChangeNorWithoutAFreeSlot(t *testing.T) {
	t.Parallel()
	c := newTyped[int](t, redistest.Start(t, "").Client(), opts{Audit: 1, MaxLoads: 1})
	require.NoError(t, c.Set(ctx, "k", 1))
	require.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error { return errOf(c.GetOrLoad(ctx, "k", forbidden[int](t))) }))

	finish := startLoad(t, c, "slow")
	for range 100 {
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", forbidden[int](t))))
	}
	require.NoError(t, c.Close())
	require.ErrorIs(t, finish(1, nil).err, typedcache.ErrClosed)
	assert.Zero(t, c.Stats().Audits)
}
