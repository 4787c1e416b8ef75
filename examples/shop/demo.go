package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"
)

// browser keeps its cookie even past a logout, to show that it is then worthless.
type browser struct {
	handler http.Handler
	cookie  *http.Cookie
	csrf    string
}

func (b *browser) do(method, path, body string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, path, strings.NewReader(body))
	r.Header.Set("X-CSRF-Token", b.csrf)
	if b.cookie != nil {
		r.AddCookie(b.cookie)
	}
	b.handler.ServeHTTP(w, r)
	return w
}

func demo(ctx context.Context, s *shop, out io.Writer) error {
	b := &browser{handler: s.routes()}
	// A real server remembers the last run.
	if err := errors.Join(s.products.Clear(ctx), s.logins.Reset(ctx, "192.0.2.1")); err != nil {
		return err
	}
	show := func(what string, callers int, method, path, body string) *httptest.ResponseRecorder {
		start, loads := time.Now(), s.products.Stats().Loads
		var wg sync.WaitGroup
		for range callers - 1 {
			wg.Go(func() { b.do(method, path, body) })
		}
		w := b.do(method, path, body)
		wg.Wait()
		fmt.Fprintf(out, "%-22s %-4s %-17s %4d ms  loads: %d  %d %s", what, method, path,
			time.Since(start).Milliseconds(), s.products.Stats().Loads-loads, w.Code, w.Body)
		return w
	}

	show("a miss", 1, "GET", "/products/1", "")
	show("a hit", 1, "GET", "/products/1", "")
	show("100 callers at once", 100, "GET", "/products/2", "")
	show("an invalidation", 1, "PUT", "/products/1", `{"name":"Teapot","cents":1900}`)
	show("the new price", 1, "GET", "/products/1", "")
	show("not found", 1, "GET", "/products/9", "")
	show("which is remembered", 1, "GET", "/products/9", "")

	fmt.Fprintln(out)
	cookie, err := http.ParseSetCookie(show("a login", 1, "POST", "/login?name=guest", "").Header().Get("Set-Cookie"))
	if err != nil {
		return fmt.Errorf("the login set no cookie: %w", err)
	}
	b.cookie = cookie
	show("no CSRF token", 1, "POST", "/cart/1", "")
	var session Session
	if err := json.NewDecoder(b.do("GET", "/session", "").Body).Decode(&session); err != nil {
		return fmt.Errorf("reading the session: %w", err)
	}
	b.csrf = session.CSRF
	show("10 additions at once", 10, "POST", "/cart/1", "")
	show("none of them lost", 1, "GET", "/session", "")
	show("a logout", 1, "POST", "/logout", "")
	show("the old cookie", 1, "GET", "/session", "")
	for range 4 {
		b.do("POST", "/login", "")
	}
	show("a 6th login a minute", 1, "POST", "/login?name=guest", "")
	return nil
}
