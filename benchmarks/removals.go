package main

import (
	"context"

	"github.com/typedcache/typedcache"
)

// removals deletes absent keys, so that every call does the same work.
func removals(l *lab) []contender {
	c, client := newCache[login](l, l.addr, typedcache.Options{Prefix: "gone:"}), l.client(l.addr)
	keys, whole := numbered("", l.Keys), numbered(l.prefix+"gone:", l.Keys)
	return []contender{
		{name: ours, op: func(i int) error { return c.Delete(ctx, keys[i%len(keys)]) }},
		{name: oursInChange, op: func(i int) error {
			return typedcache.Change(ctx, func(ctx context.Context) error { return c.Delete(ctx, keys[i%len(keys)]) })
		}},
		{name: plain, op: func(i int) error { return client.Del(ctx, whole[i%len(whole)]).Err() }},
	}
}

// hitsBesideAChange measures the search of a caller's context, which a hit makes only while a
// Change or a loader runs somewhere in the process. The context is as deep as a request's.
func hitsBesideAChange(l *lab) []contender {
	type key int
	request := ctx
	for i := range 8 {
		request = context.WithValue(request, key(i), i)
	}
	r := logins(l, "hit:")
	c := r.fill(l.client(l.addr), typedcache.Options{})
	beside, alone := r.typed(request, besideChange, c), r.typed(request, noChange, c)
	begun, finish, finished := make(chan struct{}), make(chan struct{}), make(chan error)
	beside.reset = func() error {
		go func() {
			finished <- typedcache.Change(ctx, func(context.Context) error {
				begun <- struct{}{}
				<-finish
				return nil
			})
		}()
		<-begun
		return nil
	}
	beside.verify = func() error {
		finish <- struct{}{}
		return <-finished
	}
	return []contender{beside, alone}
}
