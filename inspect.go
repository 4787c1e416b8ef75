package typedcache

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/engine"
)

// ServerInfo is what [Inspect] has learned about a server. A field that it could not learn is zero,
// and Warnings says so.
type ServerInfo struct {
	// Version is the version of Redis, or of Valkey.
	Version string
	// MaxMemoryPolicy is the eviction policy, such as "allkeys-lru".
	MaxMemoryPolicy string
	// MaxMemory is the memory limit in bytes. Zero means that there is none.
	MaxMemory int64
	// FieldExpiry is true if the server can expire hash fields, so that [HashNative] works.
	FieldExpiry bool
	// Warnings describe settings that do not suit a cache. Log them at start-up.
	Warnings []string
}

// Inspect asks the server how it is configured for caching. It works without the right to run CONFIG
// or INFO, and fails only if a server does not answer or refuses the login.
//
// If the client has several nodes, Inspect describes the one with the least memory. It collects the
// warnings of all of them, and sets FieldExpiry only if all of them have it.
func Inspect(ctx context.Context, client redis.UniversalClient) (ServerInfo, error) {
	info, err := engine.Inspect(ctx, client)
	return ServerInfo(info), err
}
