package typedcache_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

// connectDuringOutage returns a client of a server that refuses every command.
func connectDuringOutage() (client *redis.Client, done func()) {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	server.SetError("MISCONF the server is down")
	client = redis.NewClient(&redis.Options{Addr: server.Addr()})
	return client, func() { _ = client.Close(); server.Close() }
}

// The transaction commits although Redis is down, and the Delete is retried in the background.
func ExampleBestEffort() {
	client, done := connectDuringOutage()
	defer done()
	products, _ := typedcache.New[Product](client, typedcache.Options{
		Prefix:  "product:",
		TTL:     time.Hour,
		OnError: func(context.Context, error) {}, // A real program logs the error.
	})
	defer products.Close()

	err := typedcache.Change(typedcache.BestEffort(ctx), func(ctx context.Context) error {
		// Begin the transaction, and update the row.
		if err := products.Delete(ctx, "42"); err != nil {
			return err
		}
		fmt.Println("commit")
		return nil
	})
	fmt.Println(err, products.Stats().PendingRemovals)
	// Output:
	// commit
	// <nil> 1
}

// While Redis is down, each process fetches the token once instead of once for each call.
func ExampleOptions_outageTTL() {
	client, done := connectDuringOutage()
	defer done()
	tokens, _ := typedcache.New[string](client, typedcache.Options{
		Prefix:    "token:",
		TTL:       time.Hour,
		OutageTTL: time.Minute,
		OnError:   func(context.Context, error) {}, // A real program logs the error.
	})
	defer tokens.Close()

	for range 100 {
		_, _ = tokens.GetOrLoad(ctx, "payments", func(context.Context) (string, error) { return "a new token", nil })
	}
	fmt.Println("loads:", tokens.Stats().Loads)
	// Output: loads: 1
}

// An operator can switch a cache off during an incident, and on again afterwards.
func ExampleOptions_disabled() {
	client, done := connect()
	defer done()
	var off atomic.Bool // A feature flag or an admin endpoint sets it.
	stock, _ := typedcache.New[int](client, typedcache.Options{Prefix: "stock:", TTL: time.Hour, Disabled: off.Load})
	defer stock.Close()
	_ = stock.Set(ctx, "teapot", 5)
	query := func(context.Context) (int, error) { return 4, nil }

	off.Store(true)
	fmt.Println(stock.GetOrLoad(ctx, "teapot", query))
	off.Store(false)
	fmt.Println(stock.GetOrLoad(ctx, "teapot", query))
	// Output:
	// 4 <nil>
	// 5 <nil>
}

// Somebody has changed the price in the database, and has forgotten the Delete.
func ExampleOptions_audit() {
	client, done := connect()
	defer done()
	reports := make(chan error, 1)
	products, _ := typedcache.New[Product](client, typedcache.Options{
		Prefix:  "product:",
		TTL:     time.Hour,
		Audit:   1, // This audits every hit. Use about 0.001 in production.
		OnError: func(_ context.Context, err error) { reports <- err },
	})
	defer products.Close()
	_ = products.Set(ctx, "42", Product{Name: "Teapot", Cents: 2400})

	_, _ = products.GetOrLoad(ctx, "42", func(context.Context) (Product, error) { return Product{Name: "Teapot", Cents: 1900}, nil })
	if report, ok := errors.AsType[*typedcache.OpError](<-reports); ok && errors.Is(report, typedcache.ErrMismatch) {
		fmt.Println(report.Key, report.Err)
	}
	// Output: 42 the cached value differs from the source: the first difference is at Product.Cents
}

type Account struct{ ID, Email string }

func (a Account) CacheTags() []string { return []string{"account:" + a.ID} }

// An account is cached under its ID and under its email address, and one Invalidate removes both.
func ExampleTagger() {
	client, done := connect()
	defer done()
	tags, _ := typedcache.NewTags(client, typedcache.TagOptions{Prefix: "tag:"})
	defer tags.Close()
	accounts, _ := typedcache.New[Account](client, typedcache.Options{Prefix: "account:", TTL: time.Hour, Tags: tags})
	defer accounts.Close()
	account, keys := Account{ID: "7", Email: "info@example.com"}, []string{"id:7", "email:info@example.com"}
	for _, key := range keys {
		_, _ = accounts.GetOrLoad(ctx, key, func(context.Context) (Account, error) { return account, nil })
	}

	before, _ := accounts.GetMany(ctx, keys)
	_ = tags.Invalidate(ctx, "account:7")
	after, _ := accounts.GetMany(ctx, keys)
	fmt.Println(len(before), len(after))
	// Output: 2 0
}

func ExampleWithOutcome() {
	client, done := connect()
	defer done()
	pages, _ := typedcache.New[string](client, typedcache.Options{Prefix: "page:", TTL: time.Hour})
	defer pages.Close()
	render := func(context.Context) (string, error) { return "<h1>Teapots</h1>", nil }

	for range 2 {
		var outcome typedcache.Outcome
		_, _ = pages.GetOrLoad(ctx, "home", render, typedcache.WithOutcome(&outcome))
		if outcome.Hits > 0 {
			fmt.Println("X-Cache: HIT")
		} else {
			fmt.Println("X-Cache: MISS")
		}
	}
	// Output:
	// X-Cache: MISS
	// X-Cache: HIT
}
