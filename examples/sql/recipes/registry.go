package recipes

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

// Registry opens a service's caches with the same defaults, and closes them together.
type Registry struct {
	client   redis.UniversalClient
	defaults typedcache.Options
	caches   map[string]anyCache
	Tags     *typedcache.Tags
	Err      error // Check this after the last call of Open.
}

type anyCache interface {
	Stats() typedcache.Stats
	Close() error
}

// NewRegistry returns a Registry without any caches.
func NewRegistry(client redis.UniversalClient) *Registry {
	const timeout = 250 * time.Millisecond
	r := &Registry{client: client, caches: map[string]anyCache{}}
	r.Tags, r.Err = typedcache.NewTags(client, typedcache.TagOptions{Prefix: "shop:tag:", Timeout: timeout})
	r.defaults = typedcache.Options{Timeout: timeout, NotFoundTTL: time.Minute, MaxLoads: 10, Tags: r.Tags}
	return r
}

// Open adds a cache to r. Call it at start-up, once for each name.
func Open[T any](r *Registry, name string, ttl time.Duration) *typedcache.Typed[T] {
	options := r.defaults
	options.Prefix, options.TTL = "shop:"+name+":", ttl
	cache, err := typedcache.New[T](r.client, options)
	if err != nil {
		r.Err = errors.Join(r.Err, err)
		return nil
	}
	r.caches[name] = cache
	return cache
}

// Health reports the state of each cache. Its status is always 200.
func (r *Registry) Health(w http.ResponseWriter, _ *http.Request) {
	states := map[string]string{}
	for name, cache := range r.caches {
		states[name] = "ok"
		if stats := cache.Stats(); stats.Unavailable || stats.PendingRemovals > 0 {
			states[name] = "degraded"
		}
	}
	_ = json.NewEncoder(w).Encode(states)
}

// Close closes the caches, and then their tags.
func (r *Registry) Close() (err error) {
	for _, cache := range r.caches {
		err = errors.Join(err, cache.Close())
	}
	return errors.Join(err, r.Tags.Close())
}

// Caches are those that one service uses.
type Caches struct {
	*Registry
	Products *typedcache.Typed[Product]
	Lists    *typedcache.Typed[[]Product]
	Users    *typedcache.Typed[User]
}

// OpenCaches opens all the caches of the service.
func OpenCaches(client redis.UniversalClient) (Caches, error) {
	r := NewRegistry(client)
	caches := Caches{
		Registry: r,
		Products: Open[Product](r, "product", time.Hour),
		Lists:    Open[[]Product](r, "list", 5*time.Minute),
		Users:    Open[User](r, "user", 15*time.Minute),
	}
	return caches, r.Err
}
