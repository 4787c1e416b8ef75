package ratelimit_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/ratelimit"
)

func TestByClient_ReportsUnlistedProxyOnce(t *testing.T) {
	const xff = "X-Forwarded-For"
	client, listed := cachetest.New(t).Client(), ratelimit.ByIP(proxies...)
	wrapped := func(r *http.Request) string { return "search:" + listed(r) }
	onSocket := from("", xff, "203.0.113.7")
	onSocket.RemoteAddr = "@"
	rewritten := from("", xff, "203.0.113.7")
	rewritten.RemoteAddr = "203.0.113.7"
	for name, c := range map[string]struct {
		key           func(*http.Request) string
		r             *http.Request
		advice, proxy string
	}{
		"by default":     {nil, from(proxyIP, xff, "203.0.113.7"), `ratelimit.ByClient(ratelimit.ClientOptions{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, Header: "X-Forwarded-For"})`, proxyIP},
		"not in a list":  {wrapped, from("172.17.0.1", "Forwarded", "for=203.0.113.7"), `("172.16.0.0/12")}, Header: "Forwarded"`, "172.17.0.1"},
		"public":         {nil, from("198.51.100.1", "X-Real-IP", "203.0.113.7"), "YOUR PROXIES' RANGE", "198.51.100.1"},
		"Unix socket":    {nil, onSocket, "TrustUnixSocket: true", ""},
		"another header": {listed, from(proxyIP, "X-Real-IP", "203.0.113.7"), `Header: "X-Real-Ip"`, proxyIP},
		"a second proxy": {listed, from(proxyIP, xff, "203.0.113.7, 192.168.1.1"), "192.168.0.0/16", "192.168.1.1"},

		"a rewritten peer":         {nil, rewritten, "", ""},
		"no proxy":                 {nil, from(proxyIP, ""), "", ""},
		"a proxy's own request":    {listed, from(proxyIP, ""), "", ""},
		"a listed proxy":           {listed, from(proxyIP, xff, "198.51.100.1, 203.0.113.7"), "", ""},
		"a client in the intranet": {listed, from(proxyIP, xff, "192.168.1.1"), "", ""},
	} {
		var reported []error
		l := newLimiter(t, client, ratelimit.FixedWindow, ratelimit.PerHour(100))
		for range 3 {
			opts := mwOpts{Key: c.key, OnError: func(_ *http.Request, err error) { reported = append(reported, err) }}
			l.Middleware(opts)(noContent).ServeHTTP(httptest.NewRecorder(), c.r)
		}
		if c.advice == "" {
			assert.Empty(t, reported, name)
			continue
		}
		require.Len(t, reported, 1, name)
		var failure *ratelimit.OpError
		require.ErrorAs(t, reported[0], &failure)
		assert.Equal(t, c.proxy, failure.Key, name)
		assert.Contains(t, failure.Error(), c.advice, name)
		assert.NotRegexp(t, `\d\.[17]\b`, failure.Error(), "%s: an address is a subject", name)
	}
}
