package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

// Serve answers HTTP requests until ctx ends.
func Serve(ctx context.Context, listener net.Listener, databaseURL, redisAddr string) (err error) {
	db, err := pgxpool.New(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer db.Close()
	client := redis.NewClient(&redis.Options{Addr: redisAddr})
	defer client.Close()
	c, err := New(db, client)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }() // This runs before client.Close.

	mux := http.NewServeMux()
	mux.HandleFunc("GET /products/{id}", c.getProduct)
	server := &http.Server{Handler: mux}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.Background())
	}
}

func (c *Catalog) getProduct(w http.ResponseWriter, r *http.Request) {
	product, err := c.Product(r.Context(), r.PathValue("id"))
	switch {
	case errors.Is(err, typedcache.ErrNotFound):
		http.NotFound(w, r)
	case err != nil:
		http.Error(w, "try again later", http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(product)
	}
}
