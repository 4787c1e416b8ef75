package detach

import (
	"context"
	"path"
	"reflect"
	"slices"
	"strings"
)

// reusedTypes are the types that routers reuse for the next request. They are listed by name, so
// that the library imports no router.
var reusedTypes = []string{"*chi.Context", "*gin.Context", "*fasthttp.RequestCtx", "*fiber.Ctx", "*fiber.DefaultCtx"}

func hasReusedType(value any) bool {
	return slices.Contains(reusedTypes, reflect.TypeOf(value).String())
}

// optionalKeyPackages look for their own values in every context, and work just as well without them.
var optionalKeyPackages = []string{
	"github.com/redis/go-redis/", "go.opentelemetry.io/otel/trace", "internal/nettrace", "net/http/httptrace",
	path.Dir(path.Dir(reflect.TypeFor[Context]().PkgPath())) + "/", // This library's own internal packages.
}

// isOptionalKey reports whether a loader's result is the same with and without the value of key.
func isOptionalKey(key any) bool {
	return key != nil && slices.ContainsFunc(optionalKeyPackages, func(prefix string) bool {
		return strings.HasPrefix(reflect.TypeOf(key).PkgPath(), prefix)
	})
}

// maxAncestors limits the search through the parents of a context.
const maxAncestors = 1000

// derivesFromReused reports whether ctx or one of its ancestors has a reused type. The search stops
// at a [Context], which guards its own ancestors.
func derivesFromReused(ctx context.Context) bool {
	v := reflect.ValueOf(ctx)
	for range maxAncestors {
		switch kind := v.Kind(); {
		case kind == reflect.Pointer && slices.Contains(reusedTypes, v.Type().String()):
			return true
		case kind == reflect.Pointer, kind == reflect.Interface:
			v = v.Elem()
		case kind == reflect.Struct && v.NumField() > 0 && v.Type() != reflect.TypeFor[Context]():
			v = parentField(v)
		default:
			return false
		}
	}
	return false
}

// parentField returns the field of v that is a context.Context. If there is none it returns the
// first field, which is where package context embeds its own types.
func parentField(v reflect.Value) reflect.Value {
	for i := range v.NumField() {
		if v.Field(i).Type() == reflect.TypeFor[context.Context]() {
			return v.Field(i)
		}
	}
	return v.Field(0)
}
