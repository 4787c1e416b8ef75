package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/typedcache/typedcache"
)

// Product is what the shop sells.
type Product struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Cents    int    `json:"cents"`
	Category string `json:"category"`
}

// CacheTags tags every cached Product, and every cached list that contains it.
func (p Product) CacheTags() []string { return []string{"product:" + p.ID} }

// source stands in for a slow database.
type source struct {
	mu       sync.Mutex
	products map[string]Product
}

func newSource() *source {
	return &source{products: map[string]Product{
		"1": {"1", "Teapot", 2400, "kitchen"},
		"2": {"2", "Kettle", 3900, "kitchen"},
		"3": {"3", "Trowel", 1200, "garden"},
	}}
}

func (s *source) read(ctx context.Context, id string) (Product, error) {
	s.mu.Lock()
	product, ok := s.products[id]
	s.mu.Unlock()
	if err := beSlow(ctx); err != nil {
		return Product{}, err
	}
	if !ok {
		return Product{}, typedcache.ErrNotFound
	}
	return product, nil
}

// readCategory returns a category's products by their IDs.
func (s *source) readCategory(ctx context.Context, name string) (map[string]Product, error) {
	s.mu.Lock()
	products := maps.Clone(s.products)
	s.mu.Unlock()
	maps.DeleteFunc(products, func(_ string, product Product) bool { return product.Category != name })
	return products, beSlow(ctx)
}

func beSlow(ctx context.Context) error {
	select {
	case <-time.After(200 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *source) write(product Product) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.products[product.ID] = product
}

func (s *shop) getProduct(_ http.ResponseWriter, r *http.Request) (Product, error) {
	id := r.PathValue("id")
	return s.products.GetOrLoad(r.Context(), id, func(ctx context.Context) (Product, error) { return s.source.read(ctx, id) })
}

// getCategory caches the list of a category's products. The list gets the tag of each product in it
// from CacheTags. It is also tagged with the category, so that it can be invalidated when another
// product joins it.
func (s *shop) getCategory(_ http.ResponseWriter, r *http.Request) (map[string]Product, error) {
	name := r.PathValue("name")
	return s.lists.GetOrLoad(r.Context(), name, func(ctx context.Context) (map[string]Product, error) {
		return s.source.readCategory(ctx, name)
	}, typedcache.WithTags("category:"+name))
}

// putProduct removes the cached product and then writes the new one, both inside a Change. Nobody
// gets the old product after the write, even if this process dies. If Redis is down, BestEffort lets
// the write go ahead, and the removals are retried in the background.
func (s *shop) putProduct(w http.ResponseWriter, r *http.Request) (product Product, err error) {
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<16)).Decode(&product); err != nil {
		return product, fmt.Errorf("%w: %w", errBadRequest, err)
	}
	product.ID = r.PathValue("id")
	return product, typedcache.Change(typedcache.BestEffort(r.Context()), func(ctx context.Context) error {
		err := errors.Join(
			s.products.Delete(ctx, product.ID), // A cached ErrNotFound has no tags, so Invalidate would miss it.
			s.tags.Invalidate(ctx, "product:"+product.ID, "category:"+product.Category),
		)
		if err != nil {
			return err
		}
		// With an SQL database, this is where the transaction would commit.
		s.source.write(product)
		return nil
	})
}
