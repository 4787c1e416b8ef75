package typedcache_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
)

var ctx = context.Background()

type Product struct {
	Name  string
	Cents int
}

// connect stands for redis.NewClient with the address of your server.
func connect() (client *redis.Client, done func()) {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	client = redis.NewClient(&redis.Options{Addr: server.Addr()})
	return client, func() { _ = client.Close(); server.Close() }
}

func Example() {
	client, done := connect()
	defer done()

	products, err := typedcache.New[Product](client, typedcache.Options{Prefix: "product:", TTL: time.Hour})
	if err != nil {
		panic(err) // An option or the type is wrong. Redis does not have to be up.
	}
	defer products.Close()

	product, err := products.GetOrLoad(ctx, "42", func(ctx context.Context) (Product, error) {
		return Product{Name: "Teapot", Cents: 2400}, nil // Your database query goes here.
	})
	fmt.Println(product.Name, err)

	err = products.Delete(ctx, "42") // Call this whenever the product changes.
	fmt.Println(err)
	// Output:
	// Teapot <nil>
	// <nil>
}

func TestReadme_ShowsTheFirstExample(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	require.NoError(t, err)
	source, err := os.ReadFile("example_test.go")
	require.NoError(t, err)
	_, code, _ := strings.Cut(string(readme), "```go\n")
	code, _, _ = strings.Cut(code, "```")
	require.Contains(t, code, "GetOrLoad")
	assert.Contains(t, strings.Join(strings.Fields(string(source)), " "), strings.Join(strings.Fields(code), " "))
}

func ExampleChange() {
	client, done := connect()
	defer done()
	products, _ := typedcache.New[Product](client, typedcache.Options{Prefix: "product:", TTL: time.Hour})
	defer products.Close()
	row := Product{Name: "Teapot", Cents: 2400}
	query := func(context.Context) (Product, error) { return row, nil }

	err := typedcache.Change(ctx, func(txCtx context.Context) error {
		if err := products.Delete(txCtx, "42"); err != nil {
			return err // This rolls the transaction back.
		}
		fmt.Println(products.GetOrLoad(ctx, "42", query)) // Another request loads the row, but cannot store it.

		row.Cents = 1900 // This stands for the commit.
		fmt.Println(products.GetOrLoad(ctx, "42", query))
		return nil
	})
	fmt.Println(err)
	// Output:
	// {Teapot 2400} <nil>
	// {Teapot 1900} <nil>
	// <nil>
}

func ExampleTyped_GetOrLoad() {
	client, done := connect()
	defer done()
	products, _ := typedcache.New[Product](client, typedcache.Options{Prefix: "product:", TTL: time.Hour, NotFoundTTL: time.Minute})
	defer products.Close()

	for range 2 {
		_, err := products.GetOrLoad(ctx, "404", func(context.Context) (Product, error) {
			fmt.Println("asking the database")
			return Product{}, typedcache.ErrNotFound
		})
		fmt.Println(errors.Is(err, typedcache.ErrNotFound))
	}
	// Output:
	// asking the database
	// true
	// true
}

func ExampleTyped_GetManyOrLoad() {
	client, done := connect()
	defer done()
	prices, _ := typedcache.New[int](client, typedcache.Options{Prefix: "price:", TTL: time.Hour})
	defer prices.Close()
	_ = prices.Set(ctx, "teapot", 2400)

	fmt.Println(prices.GetManyOrLoad(ctx, []string{"teapot", "kettle", "samovar"},
		func(_ context.Context, missing []string) (map[string]int, error) {
			fmt.Println("loading", missing)
			return map[string]int{"kettle": 3900}, nil
		}))
	// Output:
	// loading [kettle samovar]
	// map[kettle:3900 teapot:2400] <nil>
}

func ExampleTyped_Update() {
	client, done := connect()
	defer done()
	viewed, _ := typedcache.New[[]string](client, typedcache.Options{Prefix: "viewed:", TTL: 24 * time.Hour})
	defer viewed.Close()

	for _, product := range []string{"teapot", "kettle"} {
		fmt.Println(viewed.Update(ctx, "user-7", func(old []string, _ bool) ([]string, error) {
			return append(old, product), nil
		}))
	}
	// Output:
	// [teapot] <nil>
	// [teapot kettle] <nil>
}

func ExampleOverrideTTL() {
	client, done := connect()
	defer done()
	tokens, _ := typedcache.New[string](client, typedcache.Options{Prefix: "token:", TTL: time.Hour})
	defer tokens.Close()

	_, _ = tokens.GetOrLoad(ctx, "billing", func(ctx context.Context) (string, error) {
		token, expiresIn := "abc", 5*time.Minute // The issuer says when the token expires.
		typedcache.OverrideTTL(ctx, expiresIn-10*time.Second)
		return token, nil
	})
	fmt.Println(tokens.TTL(ctx, "billing"))
	// Output: 4m50s <nil>
}

func ExampleTags() {
	client, done := connect()
	defer done()
	tags, _ := typedcache.NewTags(client, typedcache.TagOptions{Prefix: "tag:"})
	defer tags.Close()
	lists, _ := typedcache.New[[]Product](client, typedcache.Options{Prefix: "list:", TTL: time.Hour, Tags: tags})
	defer lists.Close()

	teapot := Product{Name: "Teapot", Cents: 2400}
	query := func(ctx context.Context) ([]Product, error) {
		typedcache.AddTags(ctx, "product:"+teapot.Name) // Add a tag for each product that the query found.
		return []Product{teapot}, nil
	}
	fmt.Println(lists.GetOrLoad(ctx, "kitchen", query))

	teapot.Cents = 1900
	fmt.Println(tags.Invalidate(ctx, "product:Teapot"))
	fmt.Println(lists.GetOrLoad(ctx, "kitchen", query))
	// Output:
	// [{Teapot 2400}] <nil>
	// <nil>
	// [{Teapot 1900}] <nil>
}

func ExampleHashField() {
	client, done := connect()
	defer done()
	users, _ := typedcache.NewHashField[int](client, typedcache.HashOptions{Prefix: "session:", FieldPrefix: "user", TTL: 24 * time.Hour})
	defer users.Close()
	codes, _ := typedcache.NewHashField[string](client, typedcache.HashOptions{Prefix: "session:", FieldPrefix: "code:", TTL: time.Minute})
	defer codes.Close()

	_ = users.Set(ctx, "s1", "", 7)
	_ = codes.Set(ctx, "s1", "sms", "492817", typedcache.IfKeyExists())
	fmt.Println(codes.GetDel(ctx, "s1", "sms"))

	_ = users.DeleteKey(ctx, "s1") // This is a logout, which a slow request cannot undo.
	fmt.Println(codes.Set(ctx, "s1", "sms", "110293", typedcache.IfKeyExists()))
	// Output:
	// 492817 <nil>
	// typedcache: miss
}

func ExampleKeyed() {
	client, done := connect()
	defer done()
	products, err := typedcache.New[Product](client, typedcache.Options{Prefix: "product:", TTL: time.Hour})
	if err != nil {
		panic(err)
	}
	defer products.Close()

	byID := typedcache.Keyed(products, func(id int64) string { return strconv.FormatInt(id, 10) })
	fmt.Println(byID.GetManyOrLoad(ctx, []int64{7, 42}, func(context.Context, []int64) (map[int64]Product, error) {
		return map[int64]Product{42: {Name: "Teapot", Cents: 2400}}, nil // Your query for the missing IDs goes here.
	}))
	// Output: map[42:{Teapot 2400}] <nil>
}

func ExampleJoinKey() {
	fmt.Println(typedcache.JoinKey("acme", "eu:7"))
	fmt.Println(typedcache.JoinKey("acme:eu", "7"))
	// Output:
	// acme:eu%3A7
	// acme%3Aeu:7
}

func ExampleBypass() {
	client, done := connect()
	defer done()
	stock, _ := typedcache.New[int](client, typedcache.Options{Prefix: "stock:", TTL: time.Hour})
	defer stock.Close()
	inDatabase := 5
	query := func(context.Context) (int, error) { return inDatabase, nil }

	fmt.Println(stock.GetOrLoad(ctx, "teapot", query))
	inDatabase = 4
	fmt.Println(stock.GetOrLoad(typedcache.Bypass(ctx), "teapot", query)) // The checkout needs the exact number.
	fmt.Println(stock.GetOrLoad(ctx, "teapot", query))                    // The cached value has not changed.
	// Output:
	// 5 <nil>
	// 4 <nil>
	// 5 <nil>
}

func ExampleTyped_Explain() {
	client, done := connect()
	defer done()
	products, _ := typedcache.New[Product](client, typedcache.Options{Prefix: "product:", TTL: time.Hour})
	defer products.Close()
	_ = products.Set(ctx, "42", Product{Name: "Teapot"}, typedcache.WithTTL(time.Minute))

	e, _ := products.Explain(ctx, "42")
	fmt.Println(e.Key, e.State == typedcache.StateHit, e.TTL)
	e, _ = products.Explain(ctx, "43")
	fmt.Println(e.Key, e.State)
	fmt.Println(e.Reason)
	// Output:
	// product:42 true 1m0s
	// product:43 absent
	// Nothing is stored. It never was, or it has expired, been deleted or been evicted.
}

// A value that is past its TTL can still answer while the database is down.
func Example_staleValues() {
	server := miniredis.NewMiniRedis() // This example needs to move the server's clock.
	if err := server.Start(); err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()

	rates, _ := typedcache.New[float64](client, typedcache.Options{
		Prefix:       "rate:",
		TTL:          time.Minute,
		StaleIfError: time.Hour,
		OnError:      func(_ context.Context, err error) { fmt.Println(err) },
	})
	defer rates.Close()
	fmt.Println(rates.GetOrLoad(ctx, "EUR", func(context.Context) (float64, error) { return 1.08, nil }))

	server.FastForward(10 * time.Minute)
	fmt.Println(rates.GetOrLoad(ctx, "EUR", func(context.Context) (float64, error) {
		return 0, errors.New("the database is down")
	}))
	// Output:
	// 1.08 <nil>
	// typedcache: GetOrLoad served a stale value (prefix "rate:"): the database is down
	// 1.08 <nil>
}

// The local tier answers repeated reads from this process's memory. The program's code is the same
// with and without it, and Stats.LocalHits counts the reads that it has answered.
func ExampleLocalOptions() {
	client, done := connect()
	defer done()
	flags, _ := typedcache.New[bool](client, typedcache.Options{
		Prefix: "flag:",
		TTL:    time.Hour,
		Local:  typedcache.LocalOptions{MaxBytes: 16 << 20},
		// This example's server has no CLIENT TRACKING, so the tier reports that it stays off.
		OnError: func(context.Context, error) {},
	})
	defer flags.Close()

	_ = flags.Set(ctx, "new-checkout", true)
	fmt.Println(flags.Get(ctx, "new-checkout"))
	_ = flags.Set(ctx, "new-checkout", false) // Redis tells the tier of every process about this write.
	fmt.Println(flags.Get(ctx, "new-checkout"))
	// Output:
	// true <nil>
	// false <nil>
}
