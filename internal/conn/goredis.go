package conn

// This file holds all that we assume of go-redis beyond its documented API: the
// texts of its errors, and behaviour that it does not promise.
// goredis_test.go has a test for each, which fails when a release changes it.

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// wire is a command as go-redis sees it.
type wire struct {
	redis.Cmd
	redirected bool
}

// NoRetry is what go-redis asks before it resends a command, or a pipeline that holds it.
func (w *wire) NoRetry() bool { return true }

// SetErr notices a Cluster redirect, which go-redis sets as the error before it follows it.
func (w *wire) SetErr(err error) {
	if err != nil && !errors.Is(err, redis.Nil) && HasCode(err, "MOVED", "ASK") {
		w.redirected = true
	}
	w.Cmd.SetErr(err)
}

func (w *wire) reply() Reply {
	val, err := w.Result()
	if errors.Is(err, redis.Nil) {
		val, err = nil, nil
	}
	return Reply{Val: val, Err: err, Redirected: w.redirected}
}

// setsNoDeadlines is true of a client that was told never to set any, since its connections
// may refuse them. go-redis keeps that option, -2, as -1.
func setsNoDeadlines(read, write time.Duration) bool { return read < 0 || write < 0 }

// isClosed asks a copy of client for an AutoPipeliner with impossible options, since being closed
// is the first objection to that. Otherwise only a command finds out, which the user's hooks would see.
func isClosed(client *redis.Client) bool {
	_, err := client.WithTimeout(0).AutoPipelineWithOptions(&redis.AutoPipelineOptions{MaxBatchSize: -1})
	return errors.Is(err, redis.ErrClosed)
}

// followsSentinel reports whether client's Dialer asks Sentinel where to connect.
func followsSentinel(client *redis.Client) bool { return client.Options().Addr == "FailoverClient" }

// copyOptions returns client's options, read under its lock: it changes some of them as it connects.
func copyOptions(client *redis.Client) redis.Options { return *client.WithTimeout(0).Options() }

// isFlushNotice reports whether err is how a PubSub passes on the announcement of a
// FLUSHALL or FLUSHDB. The whole message has been read by then.
func isFlushNotice(err error) bool {
	return err != nil && err.Error() == "redis: unsupported pubsub message payload: <nil>"
}

var cancelled = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// knownMaster never waits: with a cancelled context, MasterForKey answers from the
// slots that it knows, and does not fetch them.
func knownMaster(cluster *redis.ClusterClient, key string) *redis.Client {
	master, _ := cluster.MasterForKey(cancelled, key)
	return master
}
