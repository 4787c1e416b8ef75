package shop_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	shop "github.com/typedcache/typedcache/examples/sql"
	"github.com/typedcache/typedcache/internal/redistest"
)

const (
	poolSize = 4
	// The teapot is all there is in the kitchen, so its price is also that category's total.
	oldPrice, newPrice = 100, 200
)

// recipe is what the two shops have in common.
type recipe interface {
	InTx(ctx context.Context, fn func(context.Context) error) error
	SetPrice(ctx context.Context, id string, cents int) error
	Price(ctx context.Context, id string) (int, error)
	Total(ctx context.Context, category string) (int, error)
}

// process has pools, a client and caches of its own.
type process struct {
	recipe
	shop.Caches
}

// setup is all that a process needs to know.
type setup struct {
	Driver, Redis    string
	Primary, Replica string // URLs
	Lag              time.Duration
}

// world is one test's Redis, and its schema in the shared PostgreSQL.
type world struct {
	setup
	postgres *postgres
	redis    *redistest.Server
	schema   string
	admin    *pgx.Conn
}

func eachDriver(t *testing.T, test func(t *testing.T, w *world)) {
	t.Parallel()
	for _, driver := range []string{"pgx", "sql"} {
		t.Run(driver, func(t *testing.T) { test(t, newWorld(t, driver)) })
	}
}

func newWorld(t *testing.T, driver string) *world {
	w := newDatabase(t)
	w.redis = redistest.Start(t, redistest.Newest(t))
	w.Driver, w.Redis = driver, w.redis.Addr
	return w
}

// newDatabase returns a world without Redis. Its only product is the teapot.
func newDatabase(t *testing.T) *world {
	w := &world{postgres: needPostgres(t), schema: "s" + strings.ToLower(rand.Text())}
	w.Primary = w.url(w.postgres.addr)
	w.admin = connect(t, w.Primary)
	execute(t, w.admin, "CREATE SCHEMA "+w.schema)
	execute(t, w.admin, shop.Table)
	execute(t, w.admin, "INSERT INTO products VALUES ('teapot', 'kitchen', $1)", oldPrice)
	return w
}

func (w *world) url(addr string) string { return w.postgres.url(addr) + "&search_path=" + w.schema }

func (w *world) open(t *testing.T) *process { return w.openOn(t, w.redis.Client()) }

func (s setup) openOn(t *testing.T, client *redis.Client) *process {
	caches, err := shop.NewCaches(client, s.Lag)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, caches.Close()) })
	if s.Driver == "pgx" {
		return &process{&shop.Pgx{Caches: caches, Primary: openPgx(t, s.Primary), Replica: openPgx(t, s.Replica)}, caches}
	}
	return &process{&shop.SQL{Caches: caches, Primary: openSQL(t, s.Primary), Replica: openSQL(t, s.Replica)}, caches}
}

func openPgx(t *testing.T, url string) *pgxpool.Pool {
	if url == "" {
		return nil
	}
	config, err := pgxpool.ParseConfig(url)
	require.NoError(t, err)
	config.MaxConns = poolSize
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func openSQL(t *testing.T, url string) *sql.DB {
	if url == "" {
		return nil
	}
	db, err := sql.Open("pgx", url)
	require.NoError(t, err)
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// reads checks the teapot's price, by its key and through the kitchen's tag.
func (p *process) reads(ctx context.Context, t *testing.T, want int) {
	t.Helper()
	price, err := p.Price(ctx, "teapot")
	assert.NoError(t, err)
	assert.Equal(t, want, price, "the price")
	total, err := p.Total(ctx, "kitchen")
	assert.NoError(t, err)
	assert.Equal(t, want, total, "the total")
}

// stored returns what Redis has of the price and the total.
func (p *process) stored(t *testing.T) (values []int) {
	t.Helper()
	for key, cache := range map[string]*typedcache.Typed[int]{"teapot": p.Prices, "kitchen": p.Totals} {
		if value, err := cache.Get(t.Context(), key); err == nil {
			values = append(values, value)
		} else {
			require.ErrorIs(t, err, typedcache.ErrMiss)
		}
	}
	return values
}

// caches checks that a read gives want, and leaves it in Redis.
func (p *process) caches(t *testing.T, want int) {
	t.Helper()
	p.reads(t.Context(), t, want)
	assert.Equal(t, []int{want, want}, p.stored(t))
}

// beginSlowLoads starts two loads that read the old price, in a process of their own: one of the
// teapot, and one with the kitchen's tag. finish lets them end, and checks that they store nothing.
func (w *world) beginSlowLoads(t *testing.T) (finish func()) {
	p := w.open(t)
	began, ended := make(chan struct{}, 2), make(chan error, 2)
	held, release := context.WithCancel(t.Context())
	load := func(cache *typedcache.Typed[int], key string, opts ...typedcache.Option) {
		_, err := cache.GetOrLoad(t.Context(), key, func(context.Context) (int, error) {
			cents, err := p.Price(typedcache.Bypass(t.Context()), "teapot")
			assert.Equal(t, oldPrice, cents)
			began <- struct{}{}
			<-held.Done()
			return cents, err
		}, opts...)
		ended <- err
	}
	go load(p.Prices, "teapot")
	go load(p.Totals, "slow", typedcache.WithTags("category:kitchen")) // Under the key "kitchen", other readers would wait for its lease.
	for range 2 {
		select {
		case <-began:
		case err := <-ended:
			t.Fatalf("a call was answered without a load, and its error is %v", err)
		}
	}
	return func() {
		release()
		require.NoError(t, <-ended)
		require.NoError(t, <-ended)
		assert.NotContains(t, p.stored(t), oldPrice)
		_, err := p.Totals.Get(t.Context(), "slow")
		assert.ErrorIs(t, err, typedcache.ErrMiss)
	}
}

// openCache opens a cache until the end of the test. It fills in Prefix and TTL if they are missing.
func openCache[T any](t *testing.T, client *redis.Client, options typedcache.Options) *typedcache.Typed[T] {
	options.Prefix, options.TTL = cmp.Or(options.Prefix, "product:"), cmp.Or(options.TTL, time.Hour)
	cache, err := typedcache.New[T](client, options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cache.Close()) })
	return cache
}

// must returns a function that fails the test if err is not nil, and otherwise returns value.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}
