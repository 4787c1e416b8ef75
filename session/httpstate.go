package session

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// maxTokens is the most tokens that are checked for one request, which bounds the work that its
	// cookies can cause.
	maxTokens = 32
	// maxCookieAge is the longest that browsers keep a cookie.
	maxCookieAge = 400 * 24 * time.Hour
)

// httpState connects a Session to its HTTP request and response. The Session and the response may
// be used by different goroutines. So the Session only records here what the response needs, and
// the goroutine that writes the response converts that to headers.
//
// A Session from [Manager.Open] has a nil httpState, which allows everything and records nothing.
type httpState struct {
	opts *CookieOptions
	// received are the request's cookies that have our name. A browser sends one for each Domain
	// and Path that matches.
	received []*http.Cookie
	// withheld is true if the browser may have a cookie that it did not send.
	withheld bool

	// issuing counts the calls that are creating a token.
	issuing sync.WaitGroup

	mu   sync.Mutex
	used bool
	// tokenShown is true if the handler has asked for the token, and so may put it in the body.
	tokenShown bool
	// cookie is the cookie to set, or nil.
	cookie *http.Cookie
	// begun is true once the handler has begun its response or has returned.
	begun bool
	// public is true while the body is being written under headers that allow a shared cache to
	// store it.
	public bool
}

func newHTTPState(opts *CookieOptions, r *http.Request) *httpState {
	received := r.CookiesNamed(opts.Name)
	return &httpState{opts: opts, received: received, withheld: len(received) == 0 && opts.withheldFrom(r)}
}

// tokens returns the request's well-formed tokens.
func (hs *httpState) tokens() []token {
	var tokens []token
	for _, cookie := range hs.received {
		t, ok := parseToken(cookie.Value)
		if ok && len(tokens) < maxTokens && !slices.Contains(tokens, t) {
			tokens = append(tokens, t)
		}
	}
	return tokens
}

// markUsed records that the response depends on the session. It fails if the response's headers
// have already declared it public.
func (hs *httpState) markUsed(showsToken bool) error {
	if hs == nil {
		return nil
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.public {
		return errPublic
	}
	hs.used = true
	hs.tokenShown = hs.tokenShown || showsToken
	return nil
}

// issueToken runs do, which may create a token. It fails if the response has begun. A response that
// begins while do runs waits for it, so that every token that is created is also sent.
func (hs *httpState) issueToken(do func() error) error {
	if hs == nil {
		return do()
	}
	hs.mu.Lock()
	if hs.begun {
		hs.mu.Unlock()
		return fmt.Errorf("%w: the response has begun, so make this call before writing it", ErrNoCookie)
	}
	hs.issuing.Add(1)
	hs.mu.Unlock()
	defer hs.issuing.Done()
	return do()
}

// setCookie makes the response send a token. The browser keeps it for the duration keep, or until
// it closes if keep is 0.
func (hs *httpState) setCookie(t token, keep time.Duration) {
	if hs == nil {
		return
	}
	seconds := (min(keep, maxCookieAge) + time.Second - 1) / time.Second
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.cookie = hs.opts.cookie(t.text, int(seconds))
}

// clearCookie makes the response delete the cookie, but only if the request had it. A browser
// leaves the cookie out of another site's POST, and such a request must not be able to delete it.
func (hs *httpState) clearCookie() {
	if hs == nil {
		return
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.cookie = nil
	if len(hs.received) > 0 {
		hs.cookie = hs.opts.cookie("", -1)
	}
}

// beginResponse waits for the tokens that are being created, and refuses any more. It reports
// whether the session has been used.
func (hs *httpState) beginResponse() (used bool) {
	hs.mu.Lock()
	hs.begun = true
	hs.mu.Unlock()
	hs.issuing.Wait()
	hs.mu.Lock()
	defer hs.mu.Unlock()
	return hs.used
}

// setHeaders adds the cookie and the cache headers to h. bodyOpen means that the handler may still
// use the session for the rest of the body.
func (hs *httpState) setHeaders(h http.Header, bodyOpen bool) {
	hs.beginResponse()
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.cookie != nil {
		h.Add("Set-Cookie", hs.cookie.String())
	}
	personal := len(hs.received) > 0
	// A large file or a public stream must keep its cache headers, so a later use of the session is
	// refused instead.
	hs.public = personal && bodyOpen && (isDeclaredPublic(h) || declaredLength(h) > 0 && len(h[cacheControl]) == 0)
	mayUseLater := personal && bodyOpen && !hs.public && !containsElement(h[cacheControl], "no-store")
	if (hs.used || mayUseLater) && !containsElement(h["Vary"], "Cookie") {
		h.Add("Vary", "Cookie")
	}
	switch {
	case hs.cookie != nil, hs.tokenShown, hs.used && len(h[cacheControl]) == 0:
		forbidStoring(h)
	case personal && hs.used, mayUseLater:
		makePrivate(h)
	}
}

// endResponse records that the body is complete. The session may be used again after that, since
// nothing from it can reach the body any more.
func (hs *httpState) endResponse() {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.public = false
}
