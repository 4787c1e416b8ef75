package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/typedcache/typedcache"
)

// When Redis or the local tier fails, a cache hides that from its caller, and so does other work
// than its peers. Only its Stats show this.

// throughRedis fails if a call answered from its loader without storing the value.
func throughRedis(stats func() typedcache.Stats) func() error {
	return func() error {
		s := stats()
		if s.RedisErrors > 0 {
			return fmt.Errorf("%d operations failed in Redis", s.RedisErrors)
		}
		return nil
	}
}

// localOnly fills the local tier that c reads. It returns a copy of c that fails if a hit comes
// from Redis.
func localOnly(l *lab, c contender, stats func() typedcache.Stats) contender {
	remoteHits := func() uint64 {
		s := stats()
		return s.Hits - s.LocalHits
	}
	var seen uint64
	c.verify = func() error {
		before := seen
		seen = remoteHits()
		if seen != before {
			return fmt.Errorf("%d hits were not local", seen-before)
		}
		return nil
	}
	// A tier keeps nothing until it is connected, so one pass may not fill it.
	deadline := time.Now().Add(time.Minute)
	for {
		l.forEachKey(c.op)
		err := c.verify()
		if err == nil {
			return c
		}
		if time.Now().After(deadline) {
			check(errors.Join(errors.New("the local tier did not fill"), err))
		}
	}
}
