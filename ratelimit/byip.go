package ratelimit

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// ByIP names a request's subject after its client's address. An IPv6 address
// stands for its /64, which one subscriber usually has whole.
//
// X-Forwarded-For counts only if the peer is one of trustedProxies. The client is
// then the last address in it that is not trusted, since the client itself can
// write what comes before. If that address is malformed the peer is charged, and
// peers without an IP address all share one subject.
func ByIP(trustedProxies ...netip.Prefix) func(*http.Request) string {
	proxies := slices.Clone(trustedProxies)
	for i, p := range proxies {
		if p.Addr().Is4In6() && p.Bits() >= 96 {
			proxies[i] = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
		}
	}
	trusted := func(addr netip.Addr) bool {
		return slices.ContainsFunc(proxies, func(p netip.Prefix) bool { return p.Contains(addr) })
	}
	return func(r *http.Request) string {
		peer := parseAddr(r.RemoteAddr)
		client := peer
		for _, line := range slices.Backward(r.Header.Values("X-Forwarded-For")) {
			for more := true; more && trusted(client); {
				comma := strings.LastIndexByte(line, ',')
				if client = parseAddr(line[comma+1:]); !client.IsValid() {
					return subject(peer)
				}
				line, more = line[:max(comma, 0)], comma >= 0
			}
		}
		return subject(client)
	}
}

// parseAddr takes an address with or without a port, and returns the zero Addr
// for anything else.
func parseAddr(text string) netip.Addr {
	text = strings.TrimSpace(text)
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return withPort.Addr().Unmap().WithZone("")
	}
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	addr, _ := netip.ParseAddr(text)
	return addr.Unmap().WithZone("")
}

func subject(addr netip.Addr) string {
	switch {
	case !addr.IsValid():
		return "unknown"
	case addr.Is6():
		return netip.PrefixFrom(addr, 64).Masked().String()
	}
	return addr.String()
}
