package conn

// This file holds all that we assume of go-redis beyond its documented API: its
// private fields, the texts of its errors, and behaviour that it does not promise.
// goredis_test.go has a test for each, which fails when a release changes it.

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/redis/go-redis/v9"
)

// wire is a command as go-redis sees it.
type wire struct {
	redis.Cmd
	noResend   bool
	redirected bool
}

// NoRetry is what go-redis asks before it resends a command, or a pipeline that holds it.
func (w *wire) NoRetry() bool { return w.noResend }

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

// newViews returns nil for a client that was told never to set deadlines, since its
// connections may refuse them. go-redis keeps that option, -2, as -1.
func newViews(client *redis.Client) *views {
	if opts := client.Options(); opts.ReadTimeout < 0 || opts.WriteTimeout < 0 {
		return nil
	}
	return &views{client: client, hooks: hooksOf(client)}
}

// hooksOf returns the pointer that AddHook replaces, or nil if it is not where it used to be.
func hooksOf(client redis.UniversalClient) *atomic.Pointer[byte] {
	state := privateField(client, "hooksMixin", "state")
	if !state.IsValid() || !strings.HasPrefix(state.Type().String(), "*atomic.Pointer[") {
		return nil
	}
	return (*atomic.Pointer[byte])(state.UnsafePointer())
}

// clusterHooks tells whether a ClusterClient has hooks of its own, beside those of its nodes.
type clusterHooks struct {
	current *atomic.Pointer[byte]
	none    *byte // current while there are none
}

// newClusterHooks returns nil for a client that has hooks, or of which that cannot be seen.
func newClusterHooks(client *redis.ClusterClient) *clusterHooks {
	current := hooksOf(client)
	if current == nil {
		return nil
	}
	// An atomic.Pointer[T] names its T in a first field of type [0]*T.
	stateType := privateField(client, "hooksMixin", "state").Type().Elem().Field(0).Type.Elem().Elem()
	state := current.Load()
	hooks := reflect.NewAt(stateType, unsafe.Pointer(state)).Elem().FieldByName("slice")
	if hooks.Kind() != reflect.Slice || hooks.Len() > 0 {
		return nil
	}
	return &clusterHooks{current, state}
}

func (h *clusterHooks) hasNoHooks() bool { return h.current.Load() == h.none }

func (v *views) get() *redis.Client {
	var hooks *byte
	if v.hooks != nil {
		hooks = v.hooks.Load()
		if current := v.current.Load(); current != nil && current.hooks == hooks {
			return current.client
		}
	}
	opts := v.client.Options()
	client := v.client.WithTimeout(opts.ReadTimeout)
	client.Options().WriteTimeout = opts.WriteTimeout
	client.Options().ContextTimeoutEnabled = true
	v.current.Store(&view{client, hooks})
	return client
}

// privateField follows a path of field names. Its result is not valid if there is no such field.
func privateField(client redis.UniversalClient, path ...string) reflect.Value {
	v := reflect.ValueOf(client)
	for _, name := range path {
		v = reflect.Indirect(v)
		if v.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		v = v.FieldByName(name)
	}
	return v
}

// IsClosed reports whether client has been closed. go-redis otherwise tells that
// only to a command, which the user's hooks would see.
func IsClosed(client *redis.Client) bool {
	flag := privateField(client, "baseClient", "apClosed")
	if !flag.IsValid() || flag.Type() != reflect.TypeFor[*atomic.Bool]() || flag.IsNil() {
		return false
	}
	return (*atomic.Bool)(flag.UnsafePointer()).Load()
}

// FollowsSentinel reports whether client's Dialer asks Sentinel where to connect.
func FollowsSentinel(client *redis.Client) bool { return client.Options().Addr == "FailoverClient" }

// CopyOptions returns client's options, read under its lock: it changes some of them as it connects.
func CopyOptions(client *redis.Client) redis.Options { return *client.WithTimeout(0).Options() }

// IsFlushNotice reports whether err is how a PubSub passes on the announcement of a
// FLUSHALL or FLUSHDB. The whole message has been read by then.
func IsFlushNotice(err error) bool {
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

// unwrap returns the client that a wrapper stands for, as far as that can be seen.
// It reads private fields too, which is where an AutoPipeliner keeps its client.
func unwrap(client redis.UniversalClient) redis.UniversalClient {
	// The bound ends the search in a wrapper that refers to itself.
	for range 16 {
		switch client.(type) {
		case *redis.Client, *redis.ClusterClient, *redis.Ring, *redis.MultiDBClient:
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

type processor interface {
	Process(ctx context.Context, cmd redis.Cmder) error
}

// innerClient returns the client that wrapper embeds, or else its only field that holds one, or nil.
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
		// Only a field that is known to be a client is read: a wrapper may be changing its others.
		if !field.Type.Implements(reflect.TypeFor[processor]()) || value.IsZero() {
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
