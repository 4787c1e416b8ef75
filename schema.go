package typedcache

import (
	"reflect"

	"github.com/typedcache/typedcache/internal/schema"
)

// SchemaOf returns a value for Options.Schema that changes when the stored shape of
// T does, so that a renamed field makes old entries misses rather than zeros.
//
// It covers the names, order, tags and kinds of stored fields, at any depth. It
// ignores the names of types and packages, except the name of a type that marshals
// itself, and cannot see what such a type's methods write. It is the same in every
// build, on every platform and in every later release.
func SchemaOf[T any]() string { return schema.Of(reflect.TypeFor[T]()) }
