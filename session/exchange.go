package session

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// maxTokens bounds the work that one request's cookies can cause.
	maxTokens = 32
	// maxCookieAge is the longest that browsers keep a cookie.
	maxCookieAge = 400 * 24 * time.Hour
)

// exchange stands between a Session and its response, which different goroutines may use. The
// Session only takes notes here, and the goroutine that writes the response turns them into headers.
//
// An Open session has a nil exchange, which allows everything and notes nothing.
type exchange struct {
	opts     *CookieOptions
	received []*http.Cookie // of our name: a browser sends one for each Domain and Path that matches
	withheld bool           // the browser may hold a cookie that it did not send

	issuing sync.WaitGroup // the calls that are making a token

	mu         sync.Mutex
	used       bool
	tokenShown bool         // the handler has asked for the token, perhaps for the body
	cookie     *http.Cookie // to be set
	begun      bool         // the handler has begun its response, or has returned
	public     bool         // the headers have left, and let a shared cache keep a body that is still being written
}

func newExchange(opts *CookieOptions, r *http.Request) *exchange {
	received := r.CookiesNamed(opts.Name)
	return &exchange{opts: opts, received: received, withheld: len(received) == 0 && opts.withheldFrom(r)}
}

// tokens returns the request's well-formed tokens.
func (e *exchange) tokens() []token {
	var tokens []token
	for _, cookie := range e.received {
		t, ok := parseToken(cookie.Value)
		if ok && len(tokens) < maxTokens && !slices.Contains(tokens, t) {
			tokens = append(tokens, t)
		}
	}
	return tokens
}

// use notes that the response depends on the session, or refuses if it is too late to say so.
func (e *exchange) use(showsToken bool) error {
	if e == nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.public {
		return errPublic
	}
	e.used = true
	e.tokenShown = e.tokenShown || showsToken
	return nil
}

// issue runs do, which may make a token, unless the response has begun. A response
// that begins meanwhile waits for it, so that no token is made and then not sent.
func (e *exchange) issue(do func() error) error {
	if e == nil {
		return do()
	}
	e.mu.Lock()
	if e.begun {
		e.mu.Unlock()
		return fmt.Errorf("%w: the response has begun, so make this call before writing it", ErrNoCookie)
	}
	e.issuing.Add(1)
	e.mu.Unlock()
	defer e.issuing.Done()
	return do()
}

// setCookie sends a token, which the browser keeps for that long, or for 0 until it closes.
func (e *exchange) setCookie(t token, keep time.Duration) {
	if e == nil {
		return
	}
	seconds := (min(keep, maxCookieAge) + time.Second - 1) / time.Second
	e.mu.Lock()
	defer e.mu.Unlock()
	e.cookie = e.opts.cookie(t.text, int(seconds))
}

// clearCookie sends nothing to a request that came without the cookie. A browser
// leaves it out of another site's POST, which must not delete it.
func (e *exchange) clearCookie() {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.cookie = nil
	if len(e.received) > 0 {
		e.cookie = e.opts.cookie("", -1)
	}
}

// begin lets no further token be made, and reports whether the session has been used.
func (e *exchange) begin() (used bool) {
	e.mu.Lock()
	e.begun = true
	e.mu.Unlock()
	e.issuing.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.used
}

// stamp adds the cookie and the cache headers. With bodyOpen, the handler may yet
// use the session for the rest of the body.
func (e *exchange) stamp(h http.Header, bodyOpen bool) {
	e.begin()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.cookie != nil {
		h.Add("Set-Cookie", e.cookie.String())
	}
	personal := len(e.received) > 0
	// A large file or a public stream must stay as it is, so there a later use is refused instead.
	e.public = personal && bodyOpen && (isDeclaredPublic(h) || declaredLength(h) > 0 && len(h[cacheControl]) == 0)
	inCase := personal && bodyOpen && !e.public && !lists(h[cacheControl], "no-store")
	if (e.used || inCase) && !lists(h["Vary"], "Cookie") {
		h.Add("Vary", "Cookie")
	}
	switch {
	case e.cookie != nil, e.tokenShown, e.used && len(h[cacheControl]) == 0:
		forbidStoring(h)
	case personal && e.used, inCase:
		makePrivate(h)
	}
}

// end notes that the body is complete, so that no use of the session can get into it.
func (e *exchange) end() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.public = false
}
