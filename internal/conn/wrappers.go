package conn

import (
	"context"
	"reflect"
	"unsafe"

	"github.com/redis/go-redis/v9"
)

// unwrap returns the client that a wrapper stands for, as far as that can be seen.
// It does not look into go-redis's own types.
func unwrap(client redis.UniversalClient) redis.UniversalClient {
	// The bound ends the search in a wrapper that refers to itself.
	for range 16 {
		switch client.(type) {
		case *redis.Client, *redis.ClusterClient, *redis.Ring, *redis.MultiDBClient, *redis.AutoPipeliner:
			return client
		}
		inner := innerClient(client)
		if inner == nil {
			break
		}
		client = inner
	}
	return client
}

type commandProcessor interface {
	Process(ctx context.Context, cmd redis.Cmder) error
}

// innerClient returns the client that wrapper embeds, or else its only field that is a client, or nil.
func innerClient(wrapper redis.UniversalClient) redis.UniversalClient {
	v := reflect.Indirect(reflect.ValueOf(wrapper))
	if v.Kind() != reflect.Struct {
		return nil
	}
	if !v.CanAddr() {
		copied := reflect.New(v.Type()).Elem()
		copied.Set(v)
		v = copied
	}
	var named []redis.UniversalClient
	for field, value := range v.Fields() {
		// Only a field that is known to be a client is read, because a wrapper may be changing its others.
		if !field.Type.Implements(reflect.TypeFor[commandProcessor]()) || value.IsZero() {
			continue
		}
		readable := reflect.NewAt(field.Type, unsafe.Pointer(value.UnsafeAddr())).Elem()
		inner, ok := reflect.TypeAssert[redis.UniversalClient](readable)
		if ok && field.Anonymous {
			return inner
		}
		if ok {
			named = append(named, inner)
		}
	}
	if len(named) == 1 {
		return named[0]
	}
	return nil
}
