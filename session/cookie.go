package session

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// maxCookieSize is the most bytes that browsers accept for a cookie's name and value together.
const maxCookieSize = 4096

// CookieOptions describe the session cookie, which is always HttpOnly. The zero value is the safest
// choice for a site that is served over HTTPS.
type CookieOptions struct {
	// Name is the cookie's name. The default is "__Host-session", or "session" if Insecure, Domain
	// or Path is set. Managers whose middlewares are nested need different names.
	Name string
	// Domain makes the browser send the cookie to that domain and all its subdomains. By default
	// the cookie goes only to the host that set it.
	Domain string
	// Path makes the browser send the cookie only to that path and those below it. The default is
	// "/".
	Path string
	// SameSite says whether the browser sends the cookie with requests from other sites. The
	// default is [http.SameSiteLaxMode].
	SameSite http.SameSite
	// Insecure leaves out the Secure attribute. Set it only for plain HTTP in development.
	Insecure bool
	// Partitioned gives each site that embeds yours a separate cookie. Together with
	// [http.SameSiteNoneMode], it makes sessions work in an iframe where third-party cookies are
	// blocked.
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

// check refuses a cookie that net/http would silently alter, or that a browser would silently drop.
func (o CookieOptions) check() error {
	if err := o.cookie("", 0).Valid(); err != nil {
		return fmt.Errorf("option Cookie (Name %q, Domain %q, Path %q): %w", o.Name, o.Domain, o.Path, err)
	}
	// Browsers ignore case when they match these prefixes.
	name := strings.ToLower(o.Name)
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

// withheldFrom reports whether SameSite makes a browser leave the cookie out of r.
func (o CookieOptions) withheldFrom(r *http.Request) bool {
	if o.SameSite == http.SameSiteNoneMode || !isCrossSite(r) {
		return false
	}
	safe := r.Method == http.MethodGet || r.Method == http.MethodHead
	topLevel := cmp.Or(r.Header.Get("Sec-Fetch-Dest"), "document") == "document"
	return o.SameSite == http.SameSiteStrictMode || !safe || !topLevel
}

// isCrossSite reports whether a browser sent r on behalf of another site's page.
func isCrossSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site == "cross-site"
	}
	// Older browsers send only Origin, and so do all browsers over plain HTTP.
	origin := r.Header.Get("Origin")
	_, host, _ := strings.Cut(origin, "://")
	return origin != "" && siteOf(host) != siteOf(r.Host)
}

// siteOf returns the last two labels of a host name. If those differ, two hosts are certainly
// different sites.
func siteOf(host string) string {
	labels := strings.Split(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
	return strings.Join(labels[max(len(labels)-2, 0):], ".")
}
