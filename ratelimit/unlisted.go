package ratelimit

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
)

// Behind a proxy that is not listed, all clients are one subject. Any client can write a
// proxy's header too, so nothing is trusted on its account: the program is only told.

// proxyHeaders are those by which proxies commonly name a client.
var proxyHeaders = []string{xForwardedFor, forwarded, "X-Real-Ip"}

// innerNetworks are the ranges that no client on the internet comes from.
var innerNetworks = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"),
	netip.MustParsePrefix("100.64.0.0/10"),
	netip.MustParsePrefix("127.0.0.0/8"),
	netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("172.16.0.0/12"),
	netip.MustParsePrefix("192.168.0.0/16"),
	netip.MustParsePrefix("::1/128"),
	netip.MustParsePrefix("fc00::/7"),
	netip.MustParsePrefix("fe80::/10"),
}

// checkUntrustedPeer tells of a peer that names a client.
func (c *clients) checkUntrustedPeer(r *http.Request, peer netip.Addr) {
	header := c.proxyHeaderOf(r)
	// A middleware such as chi's RealIP has put the client in the peer's place, without a port.
	if header == "" || r.RemoteAddr == peer.String() {
		return
	}
	tellOnce(r, peer, func() error {
		if !peer.IsValid() && onUnixSocket(r) {
			return unlistedProxy("TrustUnixSocket: true", header)
		}
		return unlistedProxy(trustOption(peer), header)
	})
}

// checkOtherHeaders tells of a trusted peer that names its client, but not in the chosen header.
func (c *clients) checkOtherHeaders(r *http.Request, peer netip.Addr) {
	header := c.proxyHeaderOf(r)
	if header == "" {
		return
	}
	tellOnce(r, peer, func() error {
		return fmt.Errorf("a trusted proxy sent no %s header, so all its clients share one limit. "+
			"If it writes %s itself, add to ratelimit.ClientOptions: Header: %[2]q", c.opts.Header, header)
	})
}

// checkForwardingClient tells of a client that has named another. On the internet that is
// usual, but in an inner network it is likely to be one more of the program's proxies.
func (c *clients) checkForwardingClient(r *http.Request, client netip.Addr) {
	if innerNetworkOf(client).IsValid() {
		tellOnce(r, client, func() error { return unlistedProxy(trustOption(client), c.opts.Header) })
	}
}

// proxyHeaderOf returns a header in which r names a client, or "".
func (c *clients) proxyHeaderOf(r *http.Request) string {
	if len(r.Header[c.opts.Header]) > 0 {
		return c.opts.Header
	}
	for _, header := range proxyHeaders {
		if len(r.Header[header]) > 0 {
			return header
		}
	}
	return ""
}

// innerNetworkOf returns the zero Prefix for an address on the internet.
func innerNetworkOf(addr netip.Addr) netip.Prefix {
	i := slices.IndexFunc(innerNetworks, func(p netip.Prefix) bool { return p.Contains(addr) })
	if i < 0 {
		return netip.Prefix{}
	}
	return innerNetworks[i]
}

// trustOption names a range and not the address, which is a subject and may be a client's.
func trustOption(proxy netip.Addr) string {
	network := "YOUR PROXIES' RANGE"
	if inner := innerNetworkOf(proxy); inner.IsValid() {
		network = inner.String()
	}
	return fmt.Sprintf("TrustedProxies: []netip.Prefix{netip.MustParsePrefix(%q)}", network)
}

func unlistedProxy(option, header string) error {
	return fmt.Errorf("a request came through a proxy that is not listed, so all its clients share one limit. "+
		"If that proxy is yours and writes %s, trust it, and no more addresses than you must, by making MiddlewareOptions.Key with: "+
		"ratelimit.ByClient(ratelimit.ClientOptions{%s, Header: %[1]q})", header, option)
}

// tellOnce reports to the middleware that is serving r, unless its Limiter has been told before.
func tellOnce(r *http.Request, proxy netip.Addr, problem func() error) {
	v := visitOf(r.Context())
	if v == nil {
		return
	}
	l := v.middleware.limiter
	if l.toldOfProxy.Load() || l.toldOfProxy.Swap(true) {
		return
	}
	address := ""
	if proxy.IsValid() {
		address = proxy.String()
	}
	// Under a name of its own, or slog's throttle could drop it for an outage's report.
	v.middleware.report(r, l.unobserved("ByClient", address), problem())
}
