package ratelimit

import (
	"iter"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	xForwardedFor = "X-Forwarded-For"
	forwarded     = "Forwarded"
)

// obfuscatedPort matches what RFC 7239 allows in place of a port number.
var obfuscatedPort = regexp.MustCompile(`^_[-._0-9A-Za-z]+$`)

// hops yields the addresses in the values of a header, beginning with the nearest hop. It yields
// the zero Addr for an address that cannot be parsed. It skips empty elements, as RFC 9110
// requires.
//
// Each proxy appends to the header that it received, so the values are parsed from their end. That
// way nothing that a client writes, not even an unclosed quote, changes how the proxies' part is
// read.
func hops(header string, values []string) iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		if header != xForwardedFor && header != forwarded {
			// If the header is repeated, there is no way to know which value the proxy wrote.
			if len(values) == 1 {
				yield(parseNode(values[0]))
			}
			return
		}
		lastComma, parse := strings.LastIndexByte, parseNode
		if header == forwarded {
			lastComma, parse = lastUnquoted, parseElement
		}
		for _, value := range slices.Backward(values) {
			for value != "" {
				comma := lastComma(value, ',')
				element := strings.TrimSpace(value[comma+1:])
				value = value[:max(comma, 0)]
				if element != "" && !yield(parse(element)) {
					return
				}
			}
		}
	}
}

// lastUnquoted returns the index of the last separator outside quotes, or -1.
func lastUnquoted(text string, separator byte) int {
	quoted := false
	for i := len(text) - 1; i >= 0; i-- {
		escaped := quoted && i > 0 && text[i-1] == '\\'
		switch {
		case text[i] == '"' && !escaped:
			quoted = !quoted
		case text[i] == separator && !quoted:
			return i
		}
	}
	return -1
}

// parseElement returns the address in one element of a Forwarded header, such as
// `for="[2001:db8::1]:80";proto=https`. It returns the zero Addr for "unknown" and for an
// obfuscated name, because a proxy may make up a new name for each request.
func parseElement(element string) netip.Addr {
	var nodes []string
	for element != "" {
		semicolon := lastUnquoted(element, ';')
		pair := strings.TrimSpace(element[semicolon+1:])
		element = element[:max(semicolon, 0)]
		if pair == "" {
			continue
		}
		name, value, found := strings.Cut(pair, "=")
		value, ok := unquote(value)
		if !found || !ok || !httpToken.MatchString(name) {
			return netip.Addr{}
		}
		if strings.EqualFold(name, "for") {
			nodes = append(nodes, value)
		}
	}
	if len(nodes) != 1 {
		return netip.Addr{}
	}
	return parseNode(nodes[0])
}

// unquote returns the text of a value, which must be one quoted string or contain no quotes.
func unquote(value string) (_ string, ok bool) {
	if !strings.HasPrefix(value, `"`) {
		return value, !strings.Contains(value, `"`)
	}
	var text []byte
	for i := 1; i < len(value); i++ {
		if value[i] == '"' {
			return string(text), i == len(value)-1
		}
		if value[i] == '\\' && i+1 < len(value) {
			i++
		}
		text = append(text, value[i])
	}
	return "", false
}

// parseNode is like [parseAddr] for an address from a header. Its port may also be obfuscated, or
// follow an IPv6 address that has no brackets.
func parseNode(text string) netip.Addr {
	text = strings.TrimSpace(text)
	// Package netip treats anything after a % as a zone, even the rest of a list.
	if strings.ContainsAny(text, ",; \t") {
		return netip.Addr{}
	}
	addr := parseAddr(text)
	colon := strings.LastIndexByte(text, ':')
	if !addr.IsValid() && colon >= 0 && isPort(text[colon+1:]) {
		return parseHost(text[:colon])
	}
	return addr
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil || obfuscatedPort.MatchString(text)
}

// parseAddr parses an address with or without a port. It returns the zero Addr for anything else.
func parseAddr(text string) netip.Addr {
	text = strings.TrimSpace(text)
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return withPort.Addr().Unmap().WithZone("")
	}
	return parseHost(text)
}

// parseHost is like [parseAddr] for an address without a port.
func parseHost(text string) netip.Addr {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	addr, _ := netip.ParseAddr(text)
	return addr.Unmap().WithZone("")
}
