package fields

import (
	"reflect"
	"runtime"
	"strings"
	"sync"
	_ "unsafe" // for go:linkname
)

// This file holds the one reliance on the internals of the msgpack package, the engine.
// Programs can give a type a format of its own with msgpack.Register and
// msgpack.RegisterExt, and the engine has no way to ask whether they did.
// TestRegisteredTypesKeepTheirFormat fails if a new version moves these tables.

//go:linkname engineEncoders github.com/vmihailenco/msgpack/v5.typeEncMap
var engineEncoders sync.Map

//go:linkname engineDecoders github.com/vmihailenco/msgpack/v5.typeDecMap
var engineDecoders sync.Map

// HasRegisteredEncoder reports whether the program has given the engine an encoder for t.
func HasRegisteredEncoder(t reflect.Type) bool { return isRegistered(&engineEncoders, t) }

// HasRegisteredDecoder reports whether the program has given the engine a decoder for t.
func HasRegisteredDecoder(t reflect.Type) bool { return isRegistered(&engineDecoders, t) }

// isRegistered reports whether a program has put a function for t into one of the
// engine's tables. The engine also caches its own functions there.
func isRegistered(table *sync.Map, t reflect.Type) bool {
	function, ok := table.Load(t)
	// The engine caches a nil function for a kind that it does not know, such as uintptr.
	if !ok || reflect.ValueOf(function).IsNil() {
		return false
	}
	name := runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name()
	isEngines := strings.HasPrefix(name, "github.com/vmihailenco/msgpack/v5.")
	// The engine wraps an extension's functions in closures. That for decoding is
	// nilAwareDecoder's, as for a type's own method, but its encoder gives it away.
	isExtension := strings.Contains(name, "Ext")
	if table == &engineDecoders && strings.Contains(name, "nilAwareDecoder") {
		return isRegistered(&engineEncoders, t) || ReaderOf(Pointee(t)) == NoMethods
	}
	return !isEngines || isExtension
}
