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

// ClientOptions configure ByClient. The zero value names each peer, and reads no header.
type ClientOptions struct {
	// TrustedProxies are the peers whose Header is believed.
	TrustedProxies []netip.Prefix
	// TrustUnixSocket also believes a peer on a Unix socket.
	TrustUnixSocket bool
	// Header is the one header that is read, which the proxies must write. "" means
	// X-Forwarded-For, "Forwarded" is read as in RFC 7239, and any other, such as
	// X-Real-IP, holds one address.
	Header string
	// IPv6Bits is the length of the IPv6 prefix that makes one subject; 0 means 64,
	// which one subscriber usually has whole.
	IPv6Bits int
}

var (
	httpToken = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]*$")

	// A translator gives each IPv4 client an address in one of these. In the first,
	// the IPv4 address is the last four bytes. In the second its place is the operator's choice.
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")
)

// ByClient returns a MiddlewareOptions.Key that names a request's subject after its
// client's address. IPv4-mapped and NAT64 addresses stand for their IPv4 address.
//
// The header counts only if the peer is trusted. The client is then the last
// address in it that is not trusted, since the client itself can write what comes
// before. If that address is malformed or withheld the peer is charged, and peers
// without an IP address all share one subject. If a request shows a proxy that is not
// listed, the middleware tells OnError, once for each Limiter.
func ByClient(opts ClientOptions) (func(*http.Request) string, error) {
	if err := opts.check(); err != nil {
		return nil, fmt.Errorf("ratelimit: ByClient: %w", err)
	}
	return newClients(opts).subjectOf, nil
}

// ByIP is ByClient with only TrustedProxies: it reads X-Forwarded-For, and an IPv6
// address stands for its /64. An invalid prefix trusts nobody.
func ByIP(trustedProxies ...netip.Prefix) func(*http.Request) string {
	return newClients(ClientOptions{TrustedProxies: trustedProxies}).subjectOf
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

// clients finds the clients of requests. Its options have their defaults filled in.
type clients struct{ opts ClientOptions }

func newClients(opts ClientOptions) *clients {
	opts.Header = http.CanonicalHeaderKey(cmp.Or(opts.Header, xForwardedFor))
	opts.IPv6Bits = cmp.Or(opts.IPv6Bits, 64)
	opts.TrustedProxies = slices.Clone(opts.TrustedProxies)
	for i, p := range opts.TrustedProxies {
		if p.Addr().Is4In6() && p.Bits() >= 96 {
			opts.TrustedProxies[i] = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
		}
	}
	return &clients{opts: opts}
}

func (c *clients) subjectOf(r *http.Request) string {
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

func (c *clients) addressOf(r *http.Request) netip.Addr {
	peer := parseAddr(r.RemoteAddr)
	trustedSocket := c.opts.TrustUnixSocket && !peer.IsValid() && onUnixSocket(r)
	if !trustedSocket && !c.trusted(peer) {
		c.checkUntrustedPeer(r, peer)
		return peer
	}
	lines := r.Header[c.opts.Header]
	if len(lines) == 0 {
		c.checkOtherHeaders(r, peer)
		return peer
	}
	client, found := peer, false
	for hop := range hops(c.opts.Header, lines) {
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

func (c *clients) trusted(addr netip.Addr) bool {
	return slices.ContainsFunc(c.opts.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func onUnixSocket(r *http.Request) bool {
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok {
		return strings.HasPrefix(local.Network(), "unix")
	}
	// No http.Server made this request. These are the names that it gives to such a peer.
	return r.RemoteAddr == "@" || r.RemoteAddr == ""
}
