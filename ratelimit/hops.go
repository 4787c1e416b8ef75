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

// obfuscatedPort is what RFC 7239 allows in place of a port's number.
var obfuscatedPort = regexp.MustCompile(`^_[-._0-9A-Za-z]+$`)

// hops yields the addresses in a header's lines, the nearest first, and the zero
// Addr for one that cannot be read. It passes over empty elements, as RFC 9110 asks of
// whoever reads a list.
//
// Each proxy appends to what it was sent, so the lines are read from their end.
// Nothing that a client writes, not even an open quote, then changes how the
// proxies' part is read.
func hops(header string, lines []string) iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		if header != xForwardedFor && header != forwarded {
			// Of several lines, nothing tells which one the proxy wrote.
			if len(lines) == 1 {
				yield(parseNode(lines[0]))
			}
			return
		}
		lastComma, parse := strings.LastIndexByte, parseNode
		if header == forwarded {
			lastComma, parse = lastUnquoted, parseElement
		}
		for _, line := range slices.Backward(lines) {
			for line != "" {
				comma := lastComma(line, ',')
				element := strings.TrimSpace(line[comma+1:])
				line = line[:max(comma, 0)]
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
// `for="[2001:db8::1]:80";proto=https`. "unknown" and obfuscated names give the zero
// Addr: a proxy may make up a new name for each request.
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

// unquote reads a value that is either one quoted string or free of quotes.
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

// parseNode is parseAddr for text that must be one address, whose port may also be
// obfuscated, or follow an IPv6 address without brackets.
func parseNode(text string) netip.Addr {
	text = strings.TrimSpace(text)
	// netip takes anything after a % for a zone, even the rest of a list.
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

// parseAddr takes an address with or without a port, and returns the zero Addr
// for anything else.
func parseAddr(text string) netip.Addr {
	text = strings.TrimSpace(text)
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return withPort.Addr().Unmap().WithZone("")
	}
	return parseHost(text)
}

// parseHost is parseAddr for an address without a port.
func parseHost(text string) netip.Addr {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	addr, _ := netip.ParseAddr(text)
	return addr.Unmap().WithZone("")
}
