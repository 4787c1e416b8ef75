// Package request lets a middleware add a value to a request's context. That needs a copy of the
// request, which would hide from outer middleware what the handler learns about it. [CarryBack]
// copies that information back.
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

// WithValue returns a copy of r whose context has value. The caller must defer [CarryBack].
func WithValue(r *http.Request, key, value any) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), key, value))
}

// CarryBack copies the route and the parsed forms from inner to outer. The server looks in outer
// for uploaded files to remove, and logs and metrics read the route from it.
//
// It writes only the fields that have changed, because another goroutine may be reading the others.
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

// carryPathValues copies the path values. It takes their names from the pattern's wildcards,
// because a request cannot list them.
func carryPathValues(outer, inner *http.Request) {
	for segment := range strings.SplitSeq(inner.Pattern, "/") {
		name, isWildcard := strings.CutPrefix(segment, "{")
		// In chi's patterns, a colon and a regular expression may follow the name.
		name, _, _ = strings.Cut(strings.TrimRight(name, ".}"), ":")
		if (isWildcard || name == "*") && inner.PathValue(name) != outer.PathValue(name) {
			outer.SetPathValue(name, inner.PathValue(name))
		}
	}
}
