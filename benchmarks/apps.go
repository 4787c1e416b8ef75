package main

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/ratelimit"
	"github.com/typedcache/typedcache/session"
)

const (
	// redisTimeout is the default Timeout of typedcache. go-redis gets the same.
	redisTimeout = time.Second
	// generousRate is a limit for each hour that no benchmark reaches.
	generousRate = 1_000_000
)

// app is what a service does with Redis in the fault benchmark. Both versions use one client and JSON.
type app interface {
	// get answers from the loader if the key is not cached or Redis fails.
	get(key string, load loader) error
	set(key string, value login) error
	// change stands for a transaction, which commits even if the key cannot be removed.
	change(key string) error
	logIn(user string) (token string, err error)
	// readSession finds the session's user, and renews its idle timeout.
	readSession(token string) error
	allow(key string) error
}

// ourApp is the app on typedcache, with default options.
type ourApp struct {
	cache    *typedcache.Typed[login]
	sessions *session.Manager
	limiter  *ratelimit.Limiter
}

func ignoreError(context.Context, error) {}

func newOurApp(l *lab, client redis.UniversalClient, opts typedcache.Options) ourApp {
	opts.Prefix, opts.Codec, opts.OnError = opts.Prefix+"row:", codec.JSON{}, ignoreError
	limits := []ratelimit.Limit{ratelimit.PerHour(generousRate)}
	return ourApp{
		cache:    newCacheOn[login](l, client, opts),
		sessions: must(session.New(client, session.Options{Prefix: l.prefix + "session:", Idle: sessionIdle, OnError: ignoreError})),
		limiter:  must(ratelimit.New(client, ratelimit.Options{Prefix: l.prefix + "limit:", Limits: limits, OnError: ignoreError})),
	}
}

func (a ourApp) get(key string, load loader) error { return errOf(a.cache.GetOrLoad(ctx, key, load)) }

func (a ourApp) set(key string, value login) error { return a.cache.Set(ctx, key, value) }

func (a ourApp) change(key string) error {
	return typedcache.Change(ctx, func(ctx context.Context) error { return a.cache.Delete(bestEffort(ctx), key) })
}

func (a ourApp) logIn(user string) (string, error) {
	s := a.sessions.Open("")
	err := s.Login(ctx, user, session.LoginOptions{})
	return s.Token(), err
}

func (a ourApp) readSession(token string) error { return errOf(a.sessions.Open(token).User(ctx)) }

func (a ourApp) allow(key string) error { return allowOurs(ctx, a.limiter, key) }

// plainApp is the app written by hand on go-redis, with as few commands as possible.
type plainApp struct {
	client  redis.UniversalClient
	limiter *redis_rate.Limiter
	prefix  string
	// deadline limits each command, with its retries and its wait for a connection.
	deadline time.Duration
}

func newPlainApp(l *lab, client redis.UniversalClient, deadline time.Duration) plainApp {
	return plainApp{client, redis_rate.NewLimiter(client), l.prefix + "hand:", deadline}
}

func (a plainApp) send(command func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, a.deadline)
	defer cancel()
	return command(ctx)
}

func (a plainApp) get(key string, load loader) error {
	var data []byte
	readErr := a.send(func(ctx context.Context) (err error) {
		data, err = a.client.Get(ctx, a.prefix+key).Bytes()
		return err
	})
	if readErr == nil {
		return json.Unmarshal(data, new(login))
	}
	value, err := load(ctx)
	// After a failed GET, a careful program does not wait for Redis a second time.
	if err == nil && errors.Is(readErr, redis.Nil) {
		_ = a.set(key, value)
	}
	return err
}

func (a plainApp) set(key string, value login) error {
	data, err := json.Marshal(&value)
	if err != nil {
		return err
	}
	return a.send(func(ctx context.Context) error { return a.client.Set(ctx, a.prefix+key, data, time.Hour).Err() })
}

func (a plainApp) change(key string) error {
	_ = a.send(func(ctx context.Context) error { return a.client.Del(ctx, a.prefix+key).Err() })
	return nil
}

func (a plainApp) logIn(user string) (string, error) {
	token := "session:" + user
	return token, a.send(func(ctx context.Context) error { return a.client.Set(ctx, a.prefix+token, user, sessionIdle).Err() })
}

func (a plainApp) readSession(token string) error {
	return a.send(func(ctx context.Context) error { return a.client.GetEx(ctx, a.prefix+token, sessionIdle).Err() })
}

func (a plainApp) allow(key string) error {
	return a.send(func(ctx context.Context) error { return allowPeer(ctx, a.limiter, a.prefix+key, generousRate) })
}
