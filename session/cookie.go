package session

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// maxTokens bounds the work that one request's cookies can cause.
	maxTokens = 32
	// maxCookieSize is the most that browsers keep of a cookie's name and value.
	maxCookieSize = 4096
)

// CookieOptions describe the session's cookie, which is always HttpOnly.
type CookieOptions struct {
	// Name is the cookie's name; "" means "__Host-session", or "session" if
	// Insecure, Domain or Path is set.
	Name string
	// Domain and Path say where the browser sends the cookie; "" means this host
	// alone, and all its paths.
	Domain, Path string
	// SameSite is the attribute of that name; 0 means http.SameSiteLaxMode.
	SameSite http.SameSite
	// Insecure leaves out Secure, for plain HTTP in development.
	Insecure bool
}

func (o CookieOptions) withDefaults() CookieOptions {
	name := "__Host-session"
	if o.Insecure || o.Domain != "" || o.Path != "" {
		name = "session"
	}
	o.Name = cmp.Or(o.Name, name)
	o.Path = cmp.Or(o.Path, "/")
	o.SameSite = cmp.Or(o.SameSite, http.SameSiteLaxMode)
	return o
}

// check refuses a cookie that net/http would alter, or a browser drop, without a word.
func (o CookieOptions) check() error {
	if err := o.cookie("", 0).Valid(); err != nil {
		return fmt.Errorf("option Cookie (Name %q, Domain %q, Path %q): %w", o.Name, o.Domain, o.Path, err)
	}
	name := strings.ToLower(o.Name) // as browsers match the prefixes
	hostOnly := strings.HasPrefix(name, "__host-")
	needsSecure := hostOnly || strings.HasPrefix(name, "__secure-") || strings.HasPrefix(name, "__http-")
	switch {
	case len(o.Name)+tokenLength > maxCookieSize:
		return fmt.Errorf("option Cookie.Name has %d bytes: want at most %d", len(o.Name), maxCookieSize-tokenLength)
	case !strings.HasPrefix(o.Path, "/"):
		return fmt.Errorf("option Cookie.Path is %q: want it to begin with a slash", o.Path)
	case hostOnly && o.Domain != "":
		return errors.New("option Cookie.Domain is set, which a Name that begins with __Host- forbids")
	case hostOnly && o.Path != "/":
		return errors.New(`option Cookie.Path is not "/", which a Name that begins with __Host- needs`)
	case needsSecure && o.Insecure:
		return fmt.Errorf("option Cookie.Insecure is set, and browsers take a cookie named %q only if it is Secure", o.Name)
	case o.SameSite < http.SameSiteDefaultMode || o.SameSite > http.SameSiteNoneMode:
		return fmt.Errorf("option Cookie.SameSite is %d: want one of net/http's constants", o.SameSite)
	case o.SameSite == http.SameSiteNoneMode && o.Insecure:
		return errors.New("option Cookie.Insecure is set, and browsers take SameSite=None only with Secure")
	}
	return nil
}

func (o CookieOptions) cookie(value string, maxAge int) *http.Cookie {
	return &http.Cookie{
		Name: o.Name, Value: value, Domain: o.Domain, Path: o.Path, MaxAge: maxAge,
		SameSite: o.SameSite, Secure: !o.Insecure, HttpOnly: true,
	}
}

// exchange is the HTTP side of a Session. That of an Open session is nil, and sets nothing.
type exchange struct {
	opts    *CookieOptions
	request *http.Request

	mu        sync.Mutex
	response  http.ResponseWriter // nil once the handler has returned
	hasCookie bool                // the client sent one of our name, or is being sent one
}

// begin marks the response as one that depends on the session, and returns the
// request's well-formed tokens. A browser sends one for each Domain and Path that matches.
func (e *exchange) begin() []token {
	cookies := e.request.CookiesNamed(e.opts.Name)
	var tokens []token
	for _, cookie := range cookies {
		t, ok := parseToken(cookie.Value)
		if ok && len(tokens) < maxTokens && !slices.Contains(tokens, t) {
			tokens = append(tokens, t)
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hasCookie = len(cookies) > 0
	if e.response != nil {
		keepFromCaches(e.response.Header())
	}
	return tokens
}

// finish keeps a goroutine that outlives the handler away from the response.
func (e *exchange) finish() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.response = nil
}

// setCookie sends a token, which the browser keeps for that long, or for 0 until it closes.
func (e *exchange) setCookie(t token, keep time.Duration) {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hasCookie = true
	seconds := (keep + time.Second - 1) / time.Second
	e.send(e.opts.cookie(t.text, int(seconds)))
}

// clearCookie does nothing for a request that came without the cookie. A browser
// leaves it out of another site's POST, which must not delete it.
func (e *exchange) clearCookie() {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.hasCookie {
		e.send(e.opts.cookie("", -1))
	}
}

// send replaces any earlier Set-Cookie of ours.
func (e *exchange) send(cookie *http.Cookie) {
	if e.response == nil {
		return
	}
	header := e.response.Header()
	others := slices.DeleteFunc(slices.Clone(header["Set-Cookie"]), func(line string) bool {
		return strings.HasPrefix(line, cookie.Name+"=")
	})
	header["Set-Cookie"] = append(others, cookie.String())
	keepFromCaches(header)
}

func keepFromCaches(header http.Header) {
	if !slices.ContainsFunc(header["Vary"], namesCookie) {
		header["Vary"] = append(header["Vary"], "Cookie")
	}
	if _, own := header["Cache-Control"]; !own {
		header["Cache-Control"] = []string{"no-store"}
	}
}

func namesCookie(vary string) bool {
	for name := range strings.SplitSeq(vary, ",") {
		if strings.EqualFold(strings.TrimSpace(name), "Cookie") {
			return true
		}
	}
	return false
}
