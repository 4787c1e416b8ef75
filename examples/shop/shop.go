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
	"github.com/typedcache/typedcache/session"
)

type shop struct {
	source   *source
	products *typedcache.Typed[Product]
	lists    *typedcache.Typed[map[string]Product]
	tags     *typedcache.Tags
	// logins limits all login attempts of an IP address.
	logins *ratelimit.Limiter
	// failures limits the wrong passwords of a user.
	failures *ratelimit.Limiter
	sessions *session.Manager
}

func newShop(client redis.UniversalClient) (*shop, error) {
	s := &shop{source: newSource()}
	var errs [6]error
	s.tags, errs[0] = typedcache.NewTags(client, typedcache.TagOptions{Prefix: "shop:tag:"})
	s.products, errs[1] = typedcache.New[Product](client, typedcache.Options{
		Prefix: "shop:product:", TTL: 30 * time.Second, NotFoundTTL: 5 * time.Second, Tags: s.tags,
	})
	s.sessions, errs[2] = session.New(client, session.Options{Prefix: "shop:session:", Idle: 2 * time.Hour})
	s.logins, errs[3] = ratelimit.New(client, ratelimit.Options{
		Prefix: "shop:logins:", Algorithm: ratelimit.SlidingWindow, Limits: []ratelimit.Limit{ratelimit.PerMinute(60)},
	})
	s.failures, errs[4] = ratelimit.New(client, ratelimit.Options{
		Prefix: "shop:failures:", Algorithm: ratelimit.SlidingWindow, Limits: []ratelimit.Limit{{Rate: maxFailures, Period: lockout}},
	})

	s.lists, errs[5] = typedcache.New[map[string]Product](client, typedcache.Options{Prefix: "shop:list:", TTL: time.Hour, Tags: s.tags})
	return s, errors.Join(errs[:]...)
}

func (s *shop) close() {
	_ = s.products.Close()
	_ = s.lists.Close()
	_ = s.tags.Close()
}

func (s *shop) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /products/{id}", answer(s.getProduct))
	mux.Handle("PUT /products/{id}", answer(s.putProduct))
	mux.Handle("GET /categories/{name}", answer(s.getCategory))
	mux.Handle("GET /session", answer(s.getVisitor))
	mux.Handle("POST /cart/{id}", answer(s.addToCart))
	mux.HandleFunc("GET /{$}", s.home)
	mux.Handle("POST /login", s.logins.Middleware(ratelimit.MiddlewareOptions{})(s.form(s.login)))
	mux.Handle("POST /logout", s.form(s.logout))
	mux.Handle("POST /devices/{id}/logout", s.form(s.logoutDevice))
	mux.Handle("POST /logout-everywhere", s.form(s.logoutEverywhere))
	// Browsers say which site a request comes from, so the forms need no CSRF token.
	return http.NewCrossOriginProtection().Handler(s.sessions.Middleware(mux))
}

var errBadRequest = errors.New("bad request")

// answer sends what handle returns as JSON, or its error as a status.
func answer[T any](handle func(http.ResponseWriter, *http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		value, err := handle(w, r)
		if err != nil {
			fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value)
	})
}

func fail(w http.ResponseWriter, err error) {
	switch {
	case errors.Is(err, errBadRequest), errors.Is(err, typedcache.ErrTooLarge):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, typedcache.ErrNotFound):
		http.Error(w, "no such product", http.StatusNotFound)
	case errors.Is(err, session.ErrAnonymous), errors.Is(err, session.ErrEnded):
		http.Error(w, "not logged in", http.StatusUnauthorized)
	case errors.Is(err, errWrongPassword):
		http.Error(w, err.Error(), http.StatusUnauthorized)
	case errors.Is(err, errLockedOut):
		http.Error(w, err.Error(), http.StatusTooManyRequests)
	default:
		log.Print(err)
		http.Error(w, "try again later", http.StatusServiceUnavailable)
	}
}
