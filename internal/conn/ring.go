package conn

import "github.com/redis/go-redis/v9"

// IsRing reports whether client is a Ring, or a wrapper that can be seen to hold one.
func IsRing(client redis.UniversalClient) bool {
	_, isRing := unwrap(client).(*redis.Ring)
	return isRing
}
