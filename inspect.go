package typedcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store"
)

// ServerInfo is what Inspect learned. What it could not learn is zero, and named
// in Warnings.
type ServerInfo struct {
	Version         string   // Redis's or Valkey's own
	MaxMemoryPolicy string   // such as "allkeys-lru"
	MaxMemory       int64    // bytes; 0 means no limit
	FieldExpiry     bool     // whether HashField can use HashNative
	Warnings        []string // in plain words, for a start-up log
}

// Inspect asks the server how it is set up for caching. It needs neither CONFIG
// nor INFO, and fails only if a server does not answer or refuses the login.
//
// Of several nodes it describes the one with the least memory, gathers the
// warnings of all, and sets FieldExpiry only if all have it.
func Inspect(ctx context.Context, client redis.UniversalClient) (ServerInfo, error) {
	if ctx == nil {
		return ServerInfo{}, fmt.Errorf("typedcache: Inspect: %w", errs.ErrNilContext)
	}
	c, err := conn.New(client, 0)
	if err != nil {
		return ServerInfo{}, fmt.Errorf("typedcache: Inspect: %w", err)
	}
	defer c.Close()
	var mu sync.Mutex
	var nodes []ServerInfo
	err = c.EachServer(ctx, func(server *conn.Conn) error {
		info, err := inspectOne(ctx, server)
		mu.Lock()
		defer mu.Unlock()
		nodes = append(nodes, info)
		return err
	})
	if err != nil {
		return ServerInfo{}, fmt.Errorf("typedcache: Inspect: %w", err)
	}
	return mergeInfo(nodes), nil
}

func inspectOne(ctx context.Context, c *conn.Conn) (info ServerInfo, err error) {
	warn := func(format string, args ...any) { info.Warnings = append(info.Warnings, fmt.Sprintf(format, args...)) }
	fatal := func(err error) bool {
		return err != nil && (errors.Is(err, ErrUnavailable) || redis.IsAuthError(err) || ctx.Err() != nil)
	}

	switch info.FieldExpiry, err = store.FieldExpiry(ctx, c, "typedcache:probe"); {
	case fatal(err):
		return info, err
	case err != nil:
		warn("could not learn whether hash fields can expire: %v", err)
	case !info.FieldExpiry:
		warn("hash fields cannot expire by themselves before Redis 7.4 or Valkey 9: HashField uses its fallback")
	}

	server, err := store.Info(ctx, c, "server")
	if fatal(err) {
		return info, err
	}
	// Valkey gives a redis_version too, which never changes.
	if info.Version = cmp.Or(server["valkey_version"], server["redis_version"]); info.Version == "" {
		warn("could not learn the version: the server refuses INFO, or leaves it out")
	}

	memory, err := store.Info(ctx, c, "memory")
	if fatal(err) {
		return info, err
	}
	limit, policy := memory["maxmemory"], memory["maxmemory_policy"]
	if limit == "" || policy == "" {
		limit, policy = store.Setting(ctx, c, "maxmemory"), store.Setting(ctx, c, "maxmemory-policy")
	}
	info.MaxMemoryPolicy = policy
	if info.MaxMemory, err = strconv.ParseInt(limit, 10, 64); err != nil {
		warn("could not learn maxmemory: neither INFO nor CONFIG gives it")
	} else if info.MaxMemory == 0 {
		warn("maxmemory is not set: nothing is evicted, and the server can grow until the machine runs out of memory")
	}
	switch {
	case policy == "":
		warn("could not learn maxmemory-policy: neither INFO nor CONFIG gives it")
	case policy == "noeviction":
		warn("maxmemory-policy is noeviction: writes fail when memory is full; allkeys-lru or allkeys-lfu suits a cache")
	case strings.HasPrefix(policy, "volatile-"):
		warn("maxmemory-policy is %s: keys without a TTL, such as NoExpiry entries, are never evicted", policy)
	}
	return info, nil
}

func mergeInfo(nodes []ServerInfo) ServerInfo {
	merged := slices.MinFunc(nodes, func(a, b ServerInfo) int {
		// As an unsigned number less one, no limit is the largest.
		return cmp.Or(cmp.Compare(uint64(a.MaxMemory-1), uint64(b.MaxMemory-1)),
			cmp.Compare(a.Version, b.Version), cmp.Compare(a.MaxMemoryPolicy, b.MaxMemoryPolicy))
	})
	var warnings []string
	for _, node := range nodes {
		merged.FieldExpiry = merged.FieldExpiry && node.FieldExpiry
		warnings = append(warnings, node.Warnings...)
		if node.Version != merged.Version || node.MaxMemory != merged.MaxMemory || node.MaxMemoryPolicy != merged.MaxMemoryPolicy {
			warnings = append(warnings, "the nodes differ in version, maxmemory or maxmemory-policy")
		}
	}
	slices.Sort(warnings)
	merged.Warnings = slices.Compact(warnings)
	return merged
}
