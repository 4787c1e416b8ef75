package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// These are bodies for the login form.
const (
	guestLogin = "name=guest&password=" + demoPassword
	guestGuess = "name=guest&password=guess"
)

// browser sends requests to a handler, with the cookie that it last received.
type browser struct {
	handler http.Handler
	// site is the value of the Sec-Fetch-Site header.
	site   string
	cookie atomic.Pointer[http.Cookie]
}

func (b *browser) do(method, path, body string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, path, strings.NewReader(body))
	r.Header.Set("Sec-Fetch-Site", b.site)
	if method == http.MethodPost {
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if cookie := b.cookie.Load(); cookie != nil {
		r.AddCookie(cookie)
	}
	b.handler.ServeHTTP(w, r)
	if cookie, err := http.ParseSetCookie(w.Header().Get("Set-Cookie")); err == nil {
		b.cookie.Store(cookie)
	}
	return w
}

func demo(ctx context.Context, s *shop, out io.Writer) error {
	b := &browser{handler: s.routes()}
	// A real server still has the data of the previous run, so remove it.
	err := errors.Join(s.products.Clear(ctx), s.lists.Clear(ctx), s.logins.Reset(ctx, "192.0.2.1"), s.failures.Reset(ctx, "guest"))
	if err != nil {
		return err
	}
	show := func(what string, callers int, method, path, body string) {
		start, loads := time.Now(), s.loads()
		var wg sync.WaitGroup
		for range callers - 1 {
			wg.Go(func() { b.do(method, path, body) })
		}
		w := b.do(method, path, body)
		wg.Wait()
		fmt.Fprintf(out, "%-22s %-4s %-19s %4d ms  loads: %d  %d %s\n", what, method, path,
			time.Since(start).Milliseconds(), s.loads()-loads, w.Code, strings.TrimSpace(w.Body.String()))
	}

	show("a miss", 1, "GET", "/products/1", "")
	show("a hit", 1, "GET", "/products/1", "")
	show("100 callers at once", 100, "GET", "/products/2", "")
	show("a tagged list", 1, "GET", "/categories/kitchen", "")
	show("an invalidation", 1, "PUT", "/products/1", `{"name":"Teapot","cents":1900,"category":"kitchen"}`)
	show("the new price", 1, "GET", "/products/1", "")
	show("in the list too", 1, "GET", "/categories/kitchen", "")
	show("not found", 1, "GET", "/products/9", "")
	show("which is remembered", 1, "GET", "/products/9", "")

	fmt.Fprintln(out)
	show("a cart before a login", 1, "POST", "/cart/2", "")
	show("a login", 1, "POST", "/login", guestLogin)
	show("10 additions at once", 10, "POST", "/cart/1", "")
	show("none of them lost", 1, "GET", "/session", "")
	b.site = "cross-site"
	show("another site's form", 1, "POST", "/logout", "")

	laptop := b
	b = &browser{handler: s.routes()}
	show("a second device", 1, "POST", "/login", guestLogin)
	show("which ends them all", 1, "POST", "/logout-everywhere", "")
	b, laptop.site = laptop, "same-origin"
	show("the first device", 1, "GET", "/session", "")
	for range maxFailures {
		b.do("POST", "/login", guestGuess)
	}
	show("after 5 wrong guesses", 1, "POST", "/login", guestLogin)
	return nil
}

func (s *shop) loads() uint64 { return s.products.Stats().Loads + s.lists.Stats().Loads }
