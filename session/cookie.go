package session

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// maxCookieSize is the most that browsers keep of a cookie's name and value.
const maxCookieSize = 4096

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
	// Partitioned gives each site that embeds this one a cookie of its own. With
	// http.SameSiteNoneMode, it works in a frame where third-party cookies are blocked.
	Partitioned bool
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
		SameSite: o.SameSite, Secure: !o.Insecure, HttpOnly: true, Partitioned: o.Partitioned,
	}
}

// withheldFrom reports whether SameSite keeps the cookie out of r.
func (o CookieOptions) withheldFrom(r *http.Request) bool {
	if o.SameSite == http.SameSiteNoneMode || !isCrossSite(r) {
		return false
	}
	safe := r.Method == http.MethodGet || r.Method == http.MethodHead
	topLevel := cmp.Or(r.Header.Get("Sec-Fetch-Dest"), "document") == "document"
	return o.SameSite == http.SameSiteStrictMode || !safe || !topLevel
}

// isCrossSite reports whether a browser has sent r for another site's page.
func isCrossSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site == "cross-site"
	}
	// Over plain HTTP, and from older browsers, there is only Origin.
	origin := r.Header.Get("Origin")
	_, host, _ := strings.Cut(origin, "://")
	return origin != "" && siteOf(host) != siteOf(r.Host)
}

// siteOf returns a host's last two labels. Hosts that differ there are never of one site.
func siteOf(host string) string {
	labels := strings.Split(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
	return strings.Join(labels[max(len(labels)-2, 0):], ".")
}
