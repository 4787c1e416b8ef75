package main

import (
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/ratelimit"
)

type shop struct {
	source   *source
	products *typedcache.Typed[Product]
	logins   *ratelimit.Limiter

	// The three parts of a session share one hash, and each has its own life.
	users *typedcache.HashField[User]
	carts *typedcache.HashField[int] // a quantity for each product
	csrf  *typedcache.HashField[string]
}

func newShop(client redis.UniversalClient) (*shop, error) {
	part := func(name string, ttl time.Duration) typedcache.HashOptions {
		return typedcache.HashOptions{Prefix: "shop:session:", FieldPrefix: name, TTL: ttl}
	}
	s := &shop{source: newSource()}
	var errs [5]error
	s.products, errs[0] = typedcache.New[Product](client, typedcache.Options{
		Prefix: "shop:product:", TTL: 30 * time.Second, NotFoundTTL: 5 * time.Second,
	})
	s.users, errs[1] = typedcache.NewHashField[User](client, part("user", loginLife))
	s.carts, errs[2] = typedcache.NewHashField[int](client, part("cart:", 2*time.Hour))
	s.csrf, errs[3] = typedcache.NewHashField[string](client, part("csrf", 10*time.Minute))
	s.logins, errs[4] = ratelimit.New(client, ratelimit.Options{
		Prefix: "shop:logins:", Algorithm: ratelimit.SlidingWindow, Limits: []ratelimit.Limit{ratelimit.PerMinute(5)},
	})
	return s, errors.Join(errs[:]...)
}

func (s *shop) close() {
	_ = errors.Join(s.products.Close(), s.users.Close(), s.carts.Close(), s.csrf.Close())
}

func (s *shop) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /products/{id}", answer(s.getProduct))
	mux.Handle("PUT /products/{id}", answer(s.putProduct))
	mux.Handle("POST /login", s.logins.Middleware(ratelimit.MiddlewareOptions{})(answer(s.login)))
	mux.Handle("GET /session", answer(s.getSession))
	mux.Handle("POST /cart/{id}", answer(s.addToCart))
	mux.Handle("POST /logout", answer(s.logout))
	return mux
}

var (
	errBadRequest = errors.New("bad request")
	errForged     = errors.New("wrong or expired CSRF token")
)

// answer sends what handle returns as JSON, or its error as a status.
func answer[T any](handle func(http.ResponseWriter, *http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch value, err := handle(w, r); {
		case err == nil:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(value)
		case errors.Is(err, errBadRequest):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, errForged):
			http.Error(w, err.Error(), http.StatusForbidden)
		case errors.Is(err, typedcache.ErrNotFound):
			http.Error(w, "no such product", http.StatusNotFound)
		case errors.Is(err, typedcache.ErrMiss):
			http.Error(w, "not logged in", http.StatusUnauthorized)
		default:
			log.Print(err)
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		}
	})
}
