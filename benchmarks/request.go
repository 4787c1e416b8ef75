package main

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/ratelimit"
)

const (
	peerByHand = "go-redis, scs and redis_rate"
	// requestDelay is added to every round trip.
	requestDelay = 500 * time.Microsecond
	// One request in writeEvery changes a product.
	writeEvery = 20
)

// shopData is the source of the whole request. It answers at once, so all the time that is
// measured belongs to Redis and the libraries.
type shopData struct {
	account login
	product product
	list    []listing
}

// shop is what a request does after it has read its session.
type shop interface {
	allow(ctx context.Context, user string) error
	// show reads the user's account, a product and the list of the product's category.
	show(ctx context.Context, user, id, category string) error
	// update removes what a change to the product makes wrong.
	update(ctx context.Context, id, category string) error
}

// wholeRequests serves requests for 1,000 products in 100 categories, from 200 users.
func wholeRequests(l *lab) []contender {
	p, values := l.startProxy(), newSource()
	data := shopData{values.login(), values.product(), values.list()[:20]}
	users, products := numbered("user", l.Keys/50), l.Keys/10
	productOf := func(n int) (id, category string) { return strconv.Itoa(n), strconv.Itoa(n / 10) }

	serve := func(name string, sessions sessionLibrary, s shop) contender {
		c := sessions.serve(users, func(ctx context.Context, user string) error {
			if err := s.allow(ctx, user); err != nil {
				return err
			}
			id, category := productOf(rand.IntN(products))
			err := s.show(ctx, user, id, category)
			if err == nil && rand.IntN(writeEvery) == 0 {
				err = s.update(ctx, id, category)
			}
			return err
		})
		// The first pass fills Redis, and the second fills the local tier, if there is one.
		for n := range 2 * products {
			id, category := productOf(n % products)
			check(s.show(ctx, users[n%len(users)], id, category))
		}
		c.name, c.timeAll = name, true
		return c
	}
	withOurs := func(name, prefix string, local typedcache.LocalOptions) contender {
		client := l.client(p.addr)
		s := newOurShop(l, client, prefix, local, data)
		if local.MaxBytes > 0 {
			s.awaitLocalTier(users[0])
		}
		c := serve(name, ourSessions(l, client, prefix), s)
		c.verify = s.verify
		return c
	}
	client := l.client(p.addr)
	contenders := []contender{
		withOurs(ours, "a:", typedcache.LocalOptions{}),
		withOurs(oursLocal, "b:", localTier),
		serve(peerByHand, scsSessions(l, client), plainShop{data, client, redis_rate.NewLimiter(client), l.prefix + "c:"}),
	}
	l.resetPeerLimits(l.prefix+"c:", users)
	p.setDelay(requestDelay) // The set-up above is quicker without the delay.
	return contenders
}

type ourShop struct {
	data     shopData
	limiter  *ratelimit.Limiter
	tags     *typedcache.Tags
	accounts *typedcache.Typed[login]
	products *typedcache.Typed[product]
	lists    *typedcache.Typed[[]listing]
}

func newOurShop(l *lab, client *redis.Client, prefix string, local typedcache.LocalOptions, data shopData) ourShop {
	tags := must(typedcache.NewTags(client, typedcache.TagOptions{Prefix: l.prefix + prefix + "tag:"}))
	l.onClose(func() { _ = tags.Close() })
	options := func(name string, tags *typedcache.Tags) typedcache.Options {
		return typedcache.Options{Prefix: prefix + name, Codec: codec.JSON{}, Local: local, Tags: tags}
	}
	limits := []ratelimit.Limit{ratelimit.PerHour(generousRate)}
	return ourShop{
		data:     data,
		limiter:  must(ratelimit.New(client, ratelimit.Options{Prefix: l.prefix + prefix + "limit:", Limits: limits})),
		tags:     tags,
		accounts: newCacheOn[login](l, client, options("account:", nil)),
		products: newCacheOn[product](l, client, options("product:", nil)),
		lists:    newCacheOn[[]listing](l, client, options("list:", tags)),
	}
}

func returning[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, nil }
}

func (s ourShop) allow(ctx context.Context, user string) error {
	return allowOurs(ctx, s.limiter, user)
}

func (s ourShop) show(ctx context.Context, user, id, category string) error {
	return errors.Join(
		errOf(s.accounts.GetOrLoad(ctx, user, returning(s.data.account))),
		errOf(s.products.GetOrLoad(ctx, id, returning(s.data.product))),
		errOf(s.lists.GetOrLoad(ctx, category, returning(s.data.list), typedcache.WithTags("category:"+category))),
	)
}

func (s ourShop) update(ctx context.Context, id, category string) error {
	return typedcache.Change(ctx, func(ctx context.Context) error {
		return errors.Join(s.products.Delete(ctx, id), s.tags.Invalidate(ctx, "category:"+category))
	})
}

// awaitLocalTier waits for the tracking connection, without which a local tier keeps nothing.
func (s ourShop) awaitLocalTier(user string) {
	deadline := time.Now().Add(time.Minute)
	for s.accounts.Stats().LocalHits == 0 || s.products.Stats().LocalHits == 0 || s.lists.Stats().LocalHits == 0 {
		if time.Now().After(deadline) {
			check(errors.New("the local tier answered no call"))
		}
		check(s.show(ctx, user, "0", "0"))
	}
}

func (s ourShop) verify() error {
	return errors.Join(throughRedis(s.accounts.Stats)(), throughRedis(s.products.Stats)(), throughRedis(s.lists.Stats)())
}

// plainShop is the usual cache-aside code. It needs no tags, because it knows which list to delete.
type plainShop struct {
	data    shopData
	client  *redis.Client
	limiter *redis_rate.Limiter
	prefix  string
}

func (s plainShop) allow(ctx context.Context, user string) error {
	return allowPeer(ctx, s.limiter, s.prefix+user, generousRate)
}

func (s plainShop) show(ctx context.Context, user, id, category string) error {
	return errors.Join(
		cacheAside(ctx, s.client, s.prefix+"account:"+user, s.data.account),
		cacheAside(ctx, s.client, s.prefix+"product:"+id, s.data.product),
		cacheAside(ctx, s.client, s.prefix+"list:"+category, s.data.list),
	)
}

func (s plainShop) update(ctx context.Context, id, category string) error {
	return s.client.Del(ctx, s.prefix+"product:"+id, s.prefix+"list:"+category).Err()
}

// cacheAside decodes the key's value, or stores fromSource if there is none.
func cacheAside[T any](ctx context.Context, client *redis.Client, key string, fromSource T) error {
	data, err := client.Get(ctx, key).Bytes()
	if err == nil {
		return json.Unmarshal(data, new(T))
	}
	if !errors.Is(err, redis.Nil) {
		return err
	}
	if data, err = json.Marshal(fromSource); err != nil {
		return err
	}
	return client.Set(ctx, key, data, time.Hour).Err()
}
