package session_test

import (
	"context"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/session"
)

// Behind Middleware, a handler gets its Session from sessions.Session(r.Context()),
// and the token travels in a cookie.
func Example() {
	server, err := miniredis.Run()
	if err != nil {
		panic(err)
	}
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()

	sessions, err := session.New(client, session.Options{Prefix: "session:"})
	if err != nil {
		panic(err)
	}
	ctx, cart := context.Background(), session.Field[[]string]{Name: "cart", TTL: 2 * time.Hour}

	sess := sessions.Open("")
	fmt.Println(cart.Set(ctx, sess, []string{"teapot"}))
	fmt.Println(sess.Login(ctx, "guest", session.LoginOptions{Device: "phone"}))

	later := sessions.Open(sess.Token())
	fmt.Println(later.User(ctx))
	fmt.Println(cart.Get(ctx, later))

	fmt.Println(sessions.RevokeAll(ctx, "guest"))
	fmt.Println(cart.Set(ctx, later, nil))
	// Output:
	// <nil>
	// <nil>
	// guest <nil>
	// [teapot] <nil>
	// <nil>
	// session: the session has ended, or its token was replaced
}
