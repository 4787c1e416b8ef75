package ratelimit

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// ClientOptions tell [ByClient] how to find a client's address behind your proxies. The zero value
// uses the address of the connection's peer, and reads no header.
type ClientOptions struct {
	// TrustedProxies are the addresses of your proxies and load balancers. Header is read only from
	// these peers. List no more addresses than you must, since each of them can name any client.
	TrustedProxies []netip.Prefix
	// TrustUnixSocket also trusts a peer that connects through a Unix socket.
	TrustUnixSocket bool
	// Header is the header in which your proxies name the client. The default is X-Forwarded-For.
	// "Forwarded" is read as RFC 7239 describes. Any other header, such as X-Real-IP, must contain
	// one address. Choose a header that your proxy writes, because a client can forge one that the
	// proxy only passes on.
	Header string
	// IPv6Bits is the length of the IPv6 prefix that counts as one client. The default is 64,
	// because one subscriber usually has a whole /64.
	IPv6Bits int
}

var (
	httpToken = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]*$")

	// A NAT64 translator gives each IPv4 client an address in one of these ranges. In the first,
	// the last four bytes are the IPv4 address. In the second, the operator chooses its position.
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")
)

// ByClient returns a function for [MiddlewareOptions.Key] that uses the client's IP address as the
// subject. IPv4-mapped and NAT64 addresses count as their IPv4 address.
//
// The header is read only if the peer is a trusted proxy. The client is then the last address in
// the header that is not trusted, since the client itself can write anything before that. If that
// address is malformed or hidden, the request counts against the peer. All peers without an IP
// address share one subject.
//
// If a request seems to have come through a proxy that is not listed, the middleware reports that
// to OnError, once for each Limiter.
func ByClient(opts ClientOptions) (func(*http.Request) string, error) {
	if err := opts.check(); err != nil {
		return nil, fmt.Errorf("ratelimit: ByClient: %w", err)
	}
	return newClientFinder(opts).subjectOf, nil
}

// ByIP is a short form of [ByClient] that sets only TrustedProxies. It reads X-Forwarded-For, and
// counts each IPv6 /64 as one client. An invalid prefix matches no proxy.
func ByIP(trustedProxies ...netip.Prefix) func(*http.Request) string {
	return newClientFinder(ClientOptions{TrustedProxies: trustedProxies}).subjectOf
}

func (o ClientOptions) check() error {
	invalid := slices.IndexFunc(o.TrustedProxies, func(p netip.Prefix) bool { return !p.IsValid() })
	switch {
	case invalid >= 0:
		return fmt.Errorf("option TrustedProxies[%d] is not a valid prefix", invalid)
	case !httpToken.MatchString(o.Header):
		return fmt.Errorf("option Header is %q: want the name of one header", o.Header)
	case o.IPv6Bits < 0 || o.IPv6Bits > 128:
		return fmt.Errorf("option IPv6Bits is %d: want 0 to 128", o.IPv6Bits)
	}
	return nil
}

// clientFinder finds the client of a request. Its options have their defaults filled in.
type clientFinder struct{ opts ClientOptions }

func newClientFinder(opts ClientOptions) *clientFinder {
	opts.Header = http.CanonicalHeaderKey(cmp.Or(opts.Header, xForwardedFor))
	opts.IPv6Bits = cmp.Or(opts.IPv6Bits, 64)
	opts.TrustedProxies = slices.Clone(opts.TrustedProxies)
	for i, p := range opts.TrustedProxies {
		if p.Addr().Is4In6() && p.Bits() >= 96 {
			opts.TrustedProxies[i] = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
		}
	}
	return &clientFinder{opts: opts}
}

func (c *clientFinder) subjectOf(r *http.Request) string {
	addr := c.addressOf(r)
	switch {
	case !addr.IsValid():
		return "unknown"
	case nat64.Contains(addr):
		bytes := addr.As16()
		return netip.AddrFrom4([4]byte(bytes[12:])).String()
	case addr.Is4(), localNAT64.Contains(addr):
		return addr.String()
	}
	return netip.PrefixFrom(addr, c.opts.IPv6Bits).Masked().String()
}

func (c *clientFinder) addressOf(r *http.Request) netip.Addr {
	peer := parseAddr(r.RemoteAddr)
	trustedSocket := c.opts.TrustUnixSocket && !peer.IsValid() && onUnixSocket(r)
	if !trustedSocket && !c.trusted(peer) {
		c.checkUntrustedPeer(r, peer)
		return peer
	}
	values := r.Header[c.opts.Header]
	if len(values) == 0 {
		c.checkOtherHeaders(r, peer)
		return peer
	}
	client, found := peer, false
	for hop := range hops(c.opts.Header, values) {
		if found {
			c.checkForwardingClient(r, client)
			break
		}
		if !hop.IsValid() {
			return peer
		}
		client, found = hop, !c.trusted(hop)
	}
	return client
}

func (c *clientFinder) trusted(addr netip.Addr) bool {
	return slices.ContainsFunc(c.opts.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func onUnixSocket(r *http.Request) bool {
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok {
		return strings.HasPrefix(local.Network(), "unix")
	}
	// This request did not come from an http.Server, so go by the addresses that a server would
	// give to a peer on a Unix socket.
	return r.RemoteAddr == "@" || r.RemoteAddr == ""
}
