package shop_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	gormpostgres "gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/examples/sql/recipes"
	"github.com/typedcache/typedcache/internal/redistest"
)

func (w *world) openGorm(t *testing.T) *recipes.GormStore {
	dialect := gormpostgres.New(gormpostgres.Config{Conn: openSQL(t, w.Primary)})
	options := typedcache.Options{NotFoundTTL: time.Hour, Timeout: time.Minute, LoadTimeout: redistest.Patience}
	return &recipes.GormStore{
		DB:    must(gorm.Open(dialect, &gorm.Config{Logger: logger.Discard}))(t),
		Cache: openCache[recipes.Product](t, w.redis.Client(), options),
	}
}

func TestGorm_StoresNoOldPriceDuringATransaction(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pgx")
	writer, reader := w.openGorm(t), w.openGorm(t)
	price := func() int { return must(reader.Product(t.Context(), "teapot"))(t).Cents }
	require.Equal(t, oldPrice, price())

	awaitCommit, unblock := w.blockCommits(t)
	saved := make(chan error, 1)
	go func() { saved <- writer.SetPrice(t.Context(), "teapot", newPrice) }()
	awaitCommit()
	assert.Equal(t, oldPrice, price())
	unblock()
	assert.Equal(t, newPrice, price())
	require.NoError(t, <-saved)

	_, err := reader.Product(t.Context(), "unicorn")
	assert.ErrorIs(t, err, typedcache.ErrNotFound)
}

func TestProducts_LoadsMoreKeysThanAQueryHasParameters(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pgx")
	s := w.openGorm(t)
	ids := make([]string, 1<<16)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	execute(t, w.admin, "INSERT INTO products SELECT i::text, 'toys', i FROM generate_series(0, 65535, 257) i")
	require.ErrorContains(t, s.DB.Find(new([]recipes.Product), "id IN ?", ids).Error, "65535 parameters")

	found := must(s.Products(t.Context(), ids))(t)
	assert.Len(t, found, 256)
	assert.Equal(t, 65535, found["65535"].Cents)
	assert.Len(t, must(s.Products(t.Context(), []string{"0", "1", "65535"}))(t), 2)
	assert.EqualValues(t, 3, s.Cache.Stats().Hits)
}

func TestListen_DeletesWhatOtherProgramsChange(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pgx")
	s := w.openGorm(t)
	execute(t, w.admin, recipes.Trigger)
	awaitPrice := func(id string, want int) {
		t.Helper()
		redistest.Eventually(t, "the cache has the new price", func() bool {
			_, _ = s.Product(t.Context(), id)
			p, _ := s.Cache.Get(t.Context(), id)
			return p.Cents == want
		})
	}
	awaitPrice("teapot", oldPrice)
	execute(t, w.admin, "UPDATE products SET cents = 1") // Nobody is listening yet.

	proxy := must(redistest.NewProxy(w.postgres.addr))(t)
	defer proxy.Close()
	ctx, stop := context.WithCancel(t.Context())
	var listener sync.WaitGroup
	listener.Go(func() { recipes.Listen(ctx, w.url(proxy.Addr), s.Cache) })
	defer listener.Wait()
	defer stop()
	awaitPrice("teapot", 1)

	execute(t, w.admin, "UPDATE products SET cents = 2")
	awaitPrice("teapot", 2)
	_, err := s.Product(t.Context(), "kettle")
	require.ErrorIs(t, err, typedcache.ErrNotFound)
	execute(t, w.admin, "INSERT INTO products VALUES ('kettle', 'kitchen', 3)")
	awaitPrice("kettle", 3)
	execute(t, w.admin, "DELETE FROM products WHERE id = 'kettle'")
	awaitPrice("kettle", 0)

	proxy.Cut()
	execute(t, w.admin, "UPDATE products SET cents = 4") // This notification is lost.
	awaitPrice("teapot", 4)
}

func TestSetEmail_ReachesBothLookups(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pgx")
	execute(t, w.admin, "CREATE TABLE users (id text PRIMARY KEY, email text UNIQUE); INSERT INTO users VALUES ('7', 'old@example.com')")
	ctx, client := t.Context(), w.redis.Client()
	tags := must(typedcache.NewTags(client, typedcache.TagOptions{Prefix: "tag:"}))(t)
	t.Cleanup(func() { assert.NoError(t, tags.Close()) })
	users := &recipes.Users{
		DB:         openPgx(t, w.Primary),
		Tags:       tags,
		IDCache:    openCache[recipes.User](t, client, typedcache.Options{Prefix: "user-id:", Tags: tags}),
		EmailCache: openCache[recipes.User](t, client, typedcache.Options{Prefix: "user-email:", Tags: tags, NotFoundTTL: time.Hour}),
	}
	check := func(email, unused string) {
		for range 2 {
			want := recipes.User{ID: "7", Email: email}
			assert.Equal(t, want, must(users.ByID(ctx, "7"))(t))
			assert.Equal(t, want, must(users.ByEmail(ctx, email))(t))
			_, err := users.ByEmail(ctx, unused)
			assert.ErrorIs(t, err, typedcache.ErrNotFound)
		}
	}
	check("old@example.com", "new@example.com")
	require.EqualValues(t, 3, users.DB.Stat().AcquireCount(), "all three results are cached")
	require.NoError(t, users.SetEmail(ctx, "7", "new@example.com"))
	check("new@example.com", "old@example.com")
}
