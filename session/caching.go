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

// makePrivate keeps a response out of shared caches. The handler's directives still decide what the
// browser may cache. A Vary header alone is not enough, because some CDNs ignore it.
func makePrivate(h http.Header) {
	maps.DeleteFunc(h, overridesCacheControl)
	directives := slices.DeleteFunc(splitList(h[cacheControl]), func(directive string) bool {
		name, _, _ := strings.Cut(directive, "=")
		return strings.EqualFold(name, "public") || strings.EqualFold(name, "s-maxage")
	})
	if !containsElement(directives, "private", "no-store") {
		directives = slices.Insert(directives, 0, "private")
	}
	h.Set(cacheControl, strings.Join(directives, ", "))
}

// isDeclaredPublic reports whether the handler's headers allow a shared cache to give the response
// to another client without revalidating it.
func isDeclaredPublic(h http.Header) bool {
	directives := h[cacheControl]
	return hasOverride(h) || len(directives) > 0 && !containsElement(directives, "private", "no-store", "no-cache", "max-age=0")
}

// declaredLength returns the Content-Length, or 0 if there is none.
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

// overridesCacheControl reports whether some CDN or proxy obeys the named header instead of
// Cache-Control.
func overridesCacheControl(name string, _ []string) bool {
	name = http.CanonicalHeaderKey(name)
	return strings.HasSuffix(name, "-"+cacheControl) || name == "Surrogate-Control" || name == "Edge-Control" || name == "X-Accel-Expires"
}

// splitList returns the elements of a header whose values are comma-separated lists.
func splitList(values []string) []string {
	var all []string
	for _, value := range values {
		for element := range strings.SplitSeq(value, ",") {
			all = append(all, strings.TrimSpace(element))
		}
	}
	return slices.DeleteFunc(all, func(element string) bool { return element == "" })
}

// containsElement reports whether a header's values list one of the wanted elements. It ignores
// case.
func containsElement(values []string, wanted ...string) bool {
	for _, element := range splitList(values) {
		if slices.ContainsFunc(wanted, func(w string) bool { return strings.EqualFold(element, w) }) {
			return true
		}
	}
	return false
}
