package conn

import (
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// views hands out a copy of a client whose reads end at a context's deadline. By
// default those of go-redis do not. The copy shares the client's pool.
type views struct {
	client *redis.Client
	// hooks is where the client keeps its hooks, or nil if this release of go-redis
	// keeps them elsewhere. A copy misses hooks that are added after it was made, and
	// go-redis has no call that tells of those. So a copy is reused, which makes a
	// lone read a fifth quicker, only while this pointer is seen to stay the same.
	hooks   *atomic.Pointer[byte]
	current atomic.Pointer[view]
}

type view struct {
	client *redis.Client
	hooks  *byte
}

func newViews(client *redis.Client) *views {
	v, clientType := &views{client: client}, reflect.TypeFor[redis.Client]()
	if mixin, ok := clientType.FieldByName("hooksMixin"); ok && mixin.Type.Kind() == reflect.Struct {
		state, ok := mixin.Type.FieldByName("state")
		if ok && strings.HasPrefix(state.Type.String(), "*atomic.Pointer[") {
			if field, err := reflect.ValueOf(client).Elem().FieldByIndexErr(append(mixin.Index, state.Index...)); err == nil {
				v.hooks = (*atomic.Pointer[byte])(field.UnsafePointer())
			}
		}
	}
	return v
}

func (v *views) get() *redis.Client {
	var hooks *byte
	if v.hooks != nil {
		hooks = v.hooks.Load()
		if current := v.current.Load(); current != nil && current.hooks == hooks {
			return current.client
		}
	}
	opts := v.client.Options()
	client := v.client.WithTimeout(max(opts.ReadTimeout, 0))
	client.Options().WriteTimeout = max(opts.WriteTimeout, 0)
	client.Options().ContextTimeoutEnabled = true
	v.current.Store(&view{client, hooks})
	return client
}
