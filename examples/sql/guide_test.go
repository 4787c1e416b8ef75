package shop_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/examples/sql/catalog"
	basic "github.com/typedcache/typedcache/examples/sql/catalog/basic"
	"github.com/typedcache/typedcache/internal/redistest"
)

func newTestDB(t *testing.T) *pgxpool.Pool { return openPgx(t, newDatabase(t).Primary) }

// openBasic returns one process of the guide's first service. Each query or transaction acquires one
// connection from db, which is how the tests count them.
func (w *world) openBasic(t *testing.T, db *pgxpool.Pool) *basic.Catalog {
	c := must(basic.New(db, w.redis.Client()))(t)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

func (w *world) openCatalog(t *testing.T, db *pgxpool.Pool) *catalog.Catalog {
	c := must(catalog.New(db, w.redis.Client()))(t)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

// awaitHit calls read until the product cache has a hit. The service's Timeout is short, so a busy
// machine may need more than two calls.
func awaitHit(t *testing.T, c *catalog.Catalog, read func()) {
	before := c.Stats().Hits
	redistest.Eventually(t, "the result is cached", func() bool {
		read()
		return c.Stats().Hits > before
	})
}

func TestGuide_CachesARow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pgx")
	db := openPgx(t, w.Primary)
	processes := []*basic.Catalog{w.openBasic(t, db), w.openBasic(t, db)}
	var callers sync.WaitGroup
	for i := range 100 {
		callers.Go(func() {
			p, err := processes[i%2].Product(t.Context(), "teapot")
			assert.NoError(t, err)
			assert.Equal(t, basic.Product{ID: "teapot", Category: "kitchen", Cents: oldPrice}, p)
		})
	}
	callers.Wait()
	must(processes[0].Product(t.Context(), "teapot"))(t)
	assert.EqualValues(t, 1, db.Stat().AcquireCount())
	assert.InDelta(t, 57, w.redis.Admin.TTL(t.Context(), "product:teapot").Val().Minutes(), 4)

	for range 2 {
		_, err := processes[0].Product(t.Context(), "unicorn")
		assert.ErrorIs(t, err, pgx.ErrNoRows)
	}
	assert.EqualValues(t, 3, db.Stat().AcquireCount(), "an error is not cached")
}

func TestGuide_CachesNotFound(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pgx")
	c := w.openCatalog(t, openPgx(t, w.Primary))
	notFound := func(id string) func() {
		return func() {
			_, err := c.Product(t.Context(), id)
			require.ErrorIs(t, err, typedcache.ErrNotFound)
		}
	}
	awaitHit(t, c, notFound("kettle"))
	require.NoError(t, c.Save(t.Context(), catalog.Product{ID: "kettle", Category: "kitchen", Cents: 300}))
	assert.Equal(t, 300, must(c.Product(t.Context(), "kettle"))(t).Cents)

	awaitHit(t, c, notFound("mug"))
	execute(t, w.admin, "INSERT INTO products VALUES ('mug', 'kitchen', 50)")
	w.redis.Advance(time.Minute)
	assert.Equal(t, 50, must(c.Product(t.Context(), "mug"))(t).Cents)
}

func TestGuide_InvalidatesInATransaction(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pgx")
	db := openPgx(t, w.Primary)
	writer, reader := w.openBasic(t, db), w.openBasic(t, db)
	price := func() int { return must(reader.Product(t.Context(), "teapot"))(t).Cents }
	require.Equal(t, oldPrice, price())

	awaitCommit, unblock := w.blockCommits(t)
	saved := make(chan error, 1)
	go func() {
		saved <- writer.Save(t.Context(), basic.Product{ID: "teapot", Category: "kitchen", Cents: newPrice})
	}()
	awaitCommit()
	assert.Equal(t, oldPrice, price())
	unblock()
	assert.Equal(t, newPrice, price())
	require.NoError(t, <-saved)

	price()
	queries := db.Stat().AcquireCount()
	assert.Equal(t, newPrice, price())
	assert.Equal(t, queries, db.Stat().AcquireCount(), "the new price is cached")
}

func TestGuide_TagsAList(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pgx")
	execute(t, w.admin, "INSERT INTO products VALUES ('kettle', 'kitchen', 300), ('trowel', 'garden', 200), ('kite', 'toys', 400)")
	db := openPgx(t, w.Primary)
	c := w.openCatalog(t, db)
	list := func(category string, n int) (ids []string) {
		for _, p := range must(c.Cheapest(t.Context(), category, n))(t) {
			ids = append(ids, p.ID)
		}
		return ids
	}
	redistest.Eventually(t, "the lists are cached", func() bool {
		queries := db.Stat().AcquireCount()
		require.Equal(t, []string{"teapot"}, list("kitchen", 1))
		require.Equal(t, []string{"teapot", "kettle"}, list("kitchen", 10))
		require.Equal(t, []string{"trowel"}, list("garden", 10))
		require.Equal(t, []string{"kite"}, list("toys", 10))
		return db.Stat().AcquireCount() == queries
	})

	require.NoError(t, c.Save(t.Context(), catalog.Product{ID: "teapot", Category: "garden", Cents: oldPrice}))
	assert.Equal(t, []string{"kettle"}, list("kitchen", 1))
	assert.Equal(t, []string{"kettle"}, list("kitchen", 10))
	assert.Equal(t, []string{"teapot", "trowel"}, list("garden", 10))
	execute(t, w.admin, "DELETE FROM products WHERE id = 'kite'")
	redistest.Eventually(t, "the toys come from the cache", func() bool { return len(list("toys", 10)) == 1 })
}

func TestGuide_SurvivesAnOutage(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pgx")
	db := openPgx(t, w.Primary)
	c := w.openCatalog(t, db)
	price := func() int { return must(c.Product(t.Context(), "teapot"))(t).Cents }
	awaitHit(t, c, func() { price() })

	thaw := sync.OnceFunc(w.redis.Freeze())
	defer thaw()
	redistest.Eventually(t, "the breaker is open", func() bool { return price() == oldPrice && c.Stats().Unavailable })
	redistest.Eventually(t, "100 reads need no query", func() bool {
		queries := db.Stat().AcquireCount()
		for range 100 {
			require.Equal(t, oldPrice, price())
		}
		return db.Stat().AcquireCount() == queries
	})
	require.NoError(t, c.Save(t.Context(), catalog.Product{ID: "teapot", Category: "kitchen", Cents: newPrice}))
	assert.Equal(t, newPrice, price())

	thaw()
	awaitHit(t, c, func() {
		w.redis.Advance(time.Second) // A removal that timed out can arrive late, and leave a hold.
		require.Equal(t, newPrice, price())
	})
}

func TestCatalog_SavesWhileRedisIsDown(t *testing.T) {
	ctx, server := t.Context(), cachetest.New(t)
	c, err := catalog.New(newTestDB(t), server.Client())
	require.NoError(t, err)
	defer c.Close()

	teapot := catalog.Product{ID: "teapot", Category: "kitchen", Cents: 2400}
	require.NoError(t, c.Save(ctx, teapot))
	_, err = c.Product(ctx, "teapot") // This caches the old price.
	require.NoError(t, err)

	server.Down()
	teapot.Cents = 1900
	require.NoError(t, c.Save(ctx, teapot))
	server.Up() // Redis comes back, and still has the old price.

	got, err := c.Product(ctx, "teapot")
	require.NoError(t, err)
	require.Equal(t, 1900, got.Cents)
}

func TestGuide_FindsAndBypassesAWrongEntry(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pgx")
	c := w.openCatalog(t, openPgx(t, w.Primary))
	price := func() int { return must(c.Product(t.Context(), "teapot"))(t).Cents }
	awaitHit(t, c, func() { price() })
	execute(t, w.admin, "UPDATE products SET cents = $1", newPrice)

	redistest.Eventually(t, "an audit reports the entry", func() bool {
		for range 20 {
			price()
		}
		return c.Stats().Mismatches > 0
	})
	c.CacheOff.Store(true)
	assert.Equal(t, newPrice, price())
}

func TestGuide_ServesHTTP(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pgx")
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error, 1)
	go func() { served <- catalog.Serve(ctx, listener, w.Primary, w.Redis) }()
	get := func(id string) string {
		response, err := http.Get("http://" + listener.Addr().String() + "/products/" + id)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.Status + " " + string(must(io.ReadAll(response.Body))(t))
	}
	assert.Equal(t, `200 OK {"ID":"teapot","Category":"kitchen","Cents":100}`+"\n", get("teapot"))
	assert.Contains(t, get("unicorn"), "404 Not Found")
	stop()
	assert.NoError(t, <-served)
}
