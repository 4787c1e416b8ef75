package fields

import (
	"reflect"
	"runtime"
	"strings"
	"sync"
	_ "unsafe" // for go:linkname
)

// This file is the only one that relies on the internals of the msgpack package. A program can give
// a type its own format with msgpack.Register or msgpack.RegisterExt, and that package has no way
// to ask whether it did. TestRegisteredTypes_KeepTheirFormat fails if a new version moves these
// tables.

//go:linkname registeredEncoders github.com/vmihailenco/msgpack/v5.typeEncMap
var registeredEncoders sync.Map

//go:linkname registeredDecoders github.com/vmihailenco/msgpack/v5.typeDecMap
var registeredDecoders sync.Map

// HasRegisteredEncoder reports whether the program has registered a msgpack encoder for t.
func HasRegisteredEncoder(t reflect.Type) bool { return isRegistered(&registeredEncoders, t) }

// HasRegisteredDecoder reports whether the program has registered a msgpack decoder for t.
func HasRegisteredDecoder(t reflect.Type) bool { return isRegistered(&registeredDecoders, t) }

// isRegistered reports whether the program has put a function for t into table. The msgpack package
// caches its own functions in the same table, and those do not count.
func isRegistered(table *sync.Map, t reflect.Type) bool {
	function, ok := table.Load(t)
	// The package caches a nil function for a kind that it does not know, such as uintptr.
	if !ok || reflect.ValueOf(function).IsNil() {
		return false
	}
	name := runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name()
	isBuiltIn := strings.HasPrefix(name, "github.com/vmihailenco/msgpack/v5.")
	// The package wraps an extension's functions in closures. The decoder's closure comes from
	// nilAwareDecoder, just like that for a type's own method, so only the encoder tells them
	// apart.
	isExtension := strings.Contains(name, "Ext")
	if table == &registeredDecoders && strings.Contains(name, "nilAwareDecoder") {
		return isRegistered(&registeredEncoders, t) || ReaderOf(Pointee(t)) == NoMethods
	}
	return !isBuiltIn || isExtension
}
