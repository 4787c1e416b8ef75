// Package request lets a middleware add a value to a request's context, without hiding
// from those further out what the handler does to the request.
//
//	inner := request.WithValue(r, key{}, value)
//	defer request.CarryBack(r, inner)
//	next.ServeHTTP(w, inner)
package request

import (
	"context"
	"net/http"
	"strings"
)

// WithValue returns a copy of r whose context has value. Its CarryBack must be deferred.
func WithValue(r *http.Request, key, value any) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), key, value))
}

// CarryBack gives outer the route and the forms that net/http has written into its copy.
// The server removes upload files, and logs and metrics read the route, from outer.
//
// It writes only what has changed, since another goroutine may be reading the rest.
func CarryBack(outer, inner *http.Request) {
	if inner.MultipartForm != outer.MultipartForm {
		outer.MultipartForm = inner.MultipartForm
	}
	if outer.Form == nil && inner.Form != nil {
		outer.Form = inner.Form
	}
	if outer.PostForm == nil && inner.PostForm != nil {
		outer.PostForm = inner.PostForm
	}
	if inner.Pattern != outer.Pattern {
		outer.Pattern = inner.Pattern
		carryPathValues(outer, inner)
	}
}

// carryPathValues goes by the wildcards of the pattern, since a request does not list its values.
func carryPathValues(outer, inner *http.Request) {
	for segment := range strings.SplitSeq(inner.Pattern, "/") {
		name, isWildcard := strings.CutPrefix(segment, "{")
		name, _, _ = strings.Cut(strings.TrimRight(name, ".}"), ":") // chi puts a regular expression after a colon
		if (isWildcard || name == "*") && inner.PathValue(name) != outer.PathValue(name) {
			outer.SetPathValue(name, inner.PathValue(name))
		}
	}
}
