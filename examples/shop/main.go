// Command shop is a small product service in front of a slow database. It shows cached rows, tagged
// lists, login sessions and a lockout after wrong passwords.
//
// By default it starts an embedded Redis, sends some requests to itself and prints what happened.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/embedded"
)

func main() {
	url := flag.String("redis", "", "`URL` of a server, such as redis://localhost:6379; by default one is embedded")
	listen := flag.String("listen", "", "keep serving HTTP on this `address`, such as localhost:8080")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *url, *listen, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url, listen string, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if url == "" {
		server, err := embedded.Start()
		if err != nil {
			return err
		}
		defer server.Close()
		return runOn(ctx, server.Client(), listen, out)
	}
	client, err := connect(ctx, url)
	if err != nil {
		return err
	}
	defer client.Close()
	return runOn(ctx, client, listen, out)
}

func runOn(ctx context.Context, client *redis.Client, listen string, out io.Writer) error {
	shop, err := newShop(client)
	if err != nil {
		return err
	}
	defer shop.close()

	if listen == "" {
		return demo(ctx, shop, out)
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Try: curl -i http://%[1]s/products/1 or log in at http://%[1]s/\n", listener.Addr())
	server := &http.Server{Handler: shop.routes(), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func connect(ctx context.Context, url string) (*redis.Client, error) {
	opts, err := redis.ParseURL(url)
	if err != nil {
		return nil, fmt.Errorf("-redis: %w", err)
	}
	client := redis.NewClient(opts)
	// The shop can start without Redis, so a failure here is only logged.
	info, err := typedcache.Inspect(ctx, client)
	if err != nil {
		log.Print(err)
	}
	for _, warning := range info.Warnings {
		log.Print("note: ", warning)
	}
	return client, nil
}
