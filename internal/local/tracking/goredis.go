package tracking

// This file has all that the package assumes of go-redis beyond its documented API. Each
// assumption has a test in goredis_test.go, which fails when a release of go-redis changes it.

import (
	"errors"

	"github.com/redis/go-redis/v9"
)

// isClosed reports whether client has been closed, without a command that the user's hooks would see.
// It asks a copy of client for an AutoPipeliner with invalid options, and go-redis checks for a
// closed client before it checks those.
func isClosed(client *redis.Client) bool {
	_, err := client.WithTimeout(0).AutoPipelineWithOptions(&redis.AutoPipelineOptions{MaxBatchSize: -1})
	return errors.Is(err, redis.ErrClosed)
}

// followsSentinel reports whether client's Dialer asks Sentinel where to connect.
func followsSentinel(client *redis.Client) bool { return client.Options().Addr == "FailoverClient" }

// copyOptions returns client's options. WithTimeout reads them under the client's lock, which is
// needed because go-redis changes some of them as it connects.
func copyOptions(client *redis.Client) redis.Options { return *client.WithTimeout(0).Options() }

// isFlushNotice reports whether err is how a PubSub passes on the invalidation message of a
// FLUSHALL or FLUSHDB. The whole message has been read by then.
func isFlushNotice(err error) bool {
	return err != nil && err.Error() == "redis: unsupported pubsub message payload: <nil>"
}
