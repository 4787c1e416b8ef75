package ratelimit

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
)

// This file detects a proxy that is missing from TrustedProxies. Behind such a proxy, all clients
// share one limit. Any client can send a proxy's header too, so the header is never trusted
// because of what is found here. The problem is only reported.

// proxyHeaders are the headers in which proxies commonly name a client.
var proxyHeaders = []string{xForwardedFor, forwarded, "X-Real-Ip"}

// privateNetworks are the address ranges that no client on the internet comes from.
var privateNetworks = []netip.Prefix{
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

// checkUntrustedPeer reports a peer that names a client although it is not trusted.
func (c *clientFinder) checkUntrustedPeer(r *http.Request, peer netip.Addr) {
	header := c.proxyHeaderOf(r)
	// A RemoteAddr without a port means that a middleware such as chi's RealIP has already replaced
	// the peer with the client.
	if header == "" || r.RemoteAddr == peer.String() {
		return
	}
	reportProxyOnce(r, peer, func() error {
		if !peer.IsValid() && onUnixSocket(r) {
			return unlistedProxy("TrustUnixSocket: true", header)
		}
		return unlistedProxy(trustOption(peer), header)
	})
}

// checkOtherHeaders reports a trusted peer that names its client in another header than the
// configured one.
func (c *clientFinder) checkOtherHeaders(r *http.Request, peer netip.Addr) {
	header := c.proxyHeaderOf(r)
	if header == "" {
		return
	}
	reportProxyOnce(r, peer, func() error {
		return fmt.Errorf("a trusted proxy sent no %s header, so all its clients share one limit. "+
			"If it writes %s itself, add to ratelimit.ClientOptions: Header: %[2]q", c.opts.Header, header)
	})
}

// checkForwardingClient is called when the client has itself named a client. That is common on the
// internet, but in a private network it is probably another of the program's proxies, and is
// reported.
func (c *clientFinder) checkForwardingClient(r *http.Request, client netip.Addr) {
	if privateNetworkOf(client).IsValid() {
		reportProxyOnce(r, client, func() error { return unlistedProxy(trustOption(client), c.opts.Header) })
	}
}

// proxyHeaderOf returns the name of a header in which r names a client, or "" if there is none.
func (c *clientFinder) proxyHeaderOf(r *http.Request) string {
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

// privateNetworkOf returns the private range that contains addr, or the zero Prefix for a public
// address.
func privateNetworkOf(addr netip.Addr) netip.Prefix {
	i := slices.IndexFunc(privateNetworks, func(p netip.Prefix) bool { return p.Contains(addr) })
	if i < 0 {
		return netip.Prefix{}
	}
	return privateNetworks[i]
}

// trustOption returns the option that would trust proxy. It names a range, because the address
// itself may be a client's, and a subject must not appear in a message.
func trustOption(proxy netip.Addr) string {
	network := "YOUR PROXIES' RANGE"
	if private := privateNetworkOf(proxy); private.IsValid() {
		network = private.String()
	}
	return fmt.Sprintf("TrustedProxies: []netip.Prefix{netip.MustParsePrefix(%q)}", network)
}

func unlistedProxy(option, header string) error {
	return fmt.Errorf("a request came through a proxy that is not listed, so all its clients share one limit. "+
		"If that proxy is yours and writes %s, trust it, and no more addresses than you must, by making MiddlewareOptions.Key with: "+
		"ratelimit.ByClient(ratelimit.ClientOptions{%s, Header: %[1]q})", header, option)
}

// reportProxyOnce reports a problem through the middleware that is serving r. Each Limiter reports
// only its first one.
func reportProxyOnce(r *http.Request, proxy netip.Addr, problem func() error) {
	state := requestStateOf(r.Context())
	if state == nil {
		return
	}
	l := state.middleware.limiter
	if l.proxyReported.Load() || l.proxyReported.Swap(true) {
		return
	}
	address := ""
	if proxy.IsValid() {
		address = proxy.String()
	}
	// The log is throttled for each operation name. With the middleware's name, this report could
	// be dropped during an outage.
	state.middleware.report(r, l.unobserved("ByClient", address), problem())
}
