package engine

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

// ServerInfo has the same fields as typedcache.ServerInfo, which documents them.
type ServerInfo struct {
	Version, MaxMemoryPolicy string
	MaxMemory                int64
	FieldExpiry              bool
	Warnings                 []string
}

// Inspect asks each of the client's servers how it is configured, and merges the answers.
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
		return err != nil && (errors.Is(err, errs.ErrUnavailable) || redis.IsAuthError(err) || ctx.Err() != nil)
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
	// Valkey also reports a redis_version, but that never changes.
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

// mergeInfo describes the node with the least memory, and collects the warnings of all.
func mergeInfo(nodes []ServerInfo) ServerInfo {
	merged := slices.MinFunc(nodes, func(a, b ServerInfo) int {
		// Zero means no limit. Subtracting one from it gives the largest unsigned number.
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
