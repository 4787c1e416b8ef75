package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/typedcache/typedcache"
)

// Product is what the shop sells.
type Product struct {
	Name  string `json:"name"`
	Cents int    `json:"cents"`
}

// source stands for a slow database.
type source struct {
	mu       sync.Mutex
	products map[string]Product
}

func newSource() *source {
	return &source{products: map[string]Product{"1": {"Teapot", 2400}, "2": {"Kettle", 3900}}}
}

func (s *source) read(ctx context.Context, id string) (Product, error) {
	s.mu.Lock()
	product, ok := s.products[id]
	s.mu.Unlock()
	select {
	case <-time.After(200 * time.Millisecond):
	case <-ctx.Done():
		return Product{}, ctx.Err()
	}
	if !ok {
		return Product{}, typedcache.ErrNotFound
	}
	return product, nil
}

func (s *source) write(id string, product Product) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.products[id] = product
}

func (s *shop) getProduct(_ http.ResponseWriter, r *http.Request) (Product, error) {
	id := r.PathValue("id")
	return s.products.GetOrLoad(r.Context(), id, func(ctx context.Context) (Product, error) { return s.source.read(ctx, id) })
}

// putProduct writes the source first and deletes second, so that no load can
// store the old product afterwards.
func (s *shop) putProduct(w http.ResponseWriter, r *http.Request) (product Product, err error) {
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<16)).Decode(&product); err != nil {
		return product, fmt.Errorf("%w: %w", errBadRequest, err)
	}
	s.source.write(r.PathValue("id"), product)
	// The write has happened, even if the client hangs up now.
	return product, s.products.Delete(context.WithoutCancel(r.Context()), r.PathValue("id"))
}
