package session

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const cacheControl = "Cache-Control"

// forbidStoring keeps a response out of every cache.
func forbidStoring(h http.Header) {
	maps.DeleteFunc(h, overridesCacheControl)
	h.Set(cacheControl, "no-store")
}

// makePrivate keeps a response out of shared caches, and leaves the browser's to the
// handler. Vary alone would not do, since some CDNs ignore it.
func makePrivate(h http.Header) {
	maps.DeleteFunc(h, overridesCacheControl)
	directives := slices.DeleteFunc(elements(h[cacheControl]), func(directive string) bool {
		name, _, _ := strings.Cut(directive, "=")
		return strings.EqualFold(name, "public") || strings.EqualFold(name, "s-maxage")
	})
	if !lists(directives, "private", "no-store") {
		directives = slices.Insert(directives, 0, "private")
	}
	h.Set(cacheControl, strings.Join(directives, ", "))
}

// isDeclaredPublic reports whether the handler lets a shared cache give the response to another client without asking.
func isDeclaredPublic(h http.Header) bool {
	directives := h[cacheControl]
	return hasOverride(h) || len(directives) > 0 && !lists(directives, "private", "no-store", "no-cache", "max-age=0")
}

// declaredLength is 0 without a Content-Length.
func declaredLength(h http.Header) int {
	length, _ := strconv.Atoi(h.Get("Content-Length"))
	return length
}

func hasOverride(h http.Header) bool {
	for name, values := range h {
		if overridesCacheControl(name, values) {
			return true
		}
	}
	return false
}

// overridesCacheControl reports whether some CDN or proxy obeys that header in place of Cache-Control.
func overridesCacheControl(name string, _ []string) bool {
	name = http.CanonicalHeaderKey(name)
	return strings.HasSuffix(name, "-"+cacheControl) || name == "Surrogate-Control" || name == "Edge-Control" || name == "X-Accel-Expires"
}

// elements splits the lines of a header that is a list.
func elements(lines []string) []string {
	var all []string
	for _, line := range lines {
		for element := range strings.SplitSeq(line, ",") {
			all = append(all, strings.TrimSpace(element))
		}
	}
	return slices.DeleteFunc(all, func(element string) bool { return element == "" })
}

// lists reports whether the lines of a header have one of the wanted elements, in any case.
func lists(lines []string, wanted ...string) bool {
	for _, element := range elements(lines) {
		if slices.ContainsFunc(wanted, func(w string) bool { return strings.EqualFold(element, w) }) {
			return true
		}
	}
	return false
}
