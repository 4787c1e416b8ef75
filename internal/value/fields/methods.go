package fields

import (
	"encoding"
	"encoding/gob"
	"encoding/json"
	"reflect"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
)

// Has reports whether a variable of type t has the methods of I, on a value or a
// pointer receiver. It is false for every pointer and interface type.
func Has[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

// IsJSONv2 is true if encoding/json is built on json/v2. In such a build, RawMessage is an alias of
// a type in another package.
var IsJSONv2 = reflect.TypeFor[json.RawMessage]().PkgPath() != "encoding/json"

// WritesJSON reports whether t has a MarshalJSON, or a MarshalJSONTo that encoding/json calls. It
// looks for the latter by name, because not every build has its interface.
func WritesJSON(t reflect.Type) bool {
	_, streams := reflect.PointerTo(t).MethodByName("MarshalJSONTo")
	return Has[json.Marshaler](t) || IsJSONv2 && streams
}

// ReadsJSON reports whether t has an UnmarshalJSON, or an UnmarshalJSONFrom that encoding/json calls.
func ReadsJSON(t reflect.Type) bool {
	_, streams := reflect.PointerTo(t).MethodByName("UnmarshalJSONFrom")
	return Has[json.Unmarshaler](t) || IsJSONv2 && streams
}

// HasJSONMethod reports whether t has a method of its own for writing or reading JSON.
func HasJSONMethod(t reflect.Type) bool { return WritesJSON(t) || ReadsJSON(t) }

// EqualityMethod finds a method Equal or Cmp of *t that compares it with a t or a *t. One that is
// promoted from an embedded field takes that field's type, so it is not found. That is as it should
// be, because it knows nothing of the other fields.
func EqualityMethod(t reflect.Type) (method reflect.Method, ok bool) {
	pointer := reflect.PointerTo(t)
	fits := func(m reflect.Method, result reflect.Kind) bool {
		if m.Type.NumIn() != 2 || m.Type.NumOut() != 1 || m.Type.Out(0).Kind() != result {
			return false
		}
		other := m.Type.In(1)
		// The keys of the crypto packages take an interface, and check the type themselves.
		isKey := t.Kind() == reflect.Struct && strings.HasPrefix(t.PkgPath(), "crypto/") && other.PkgPath() == "crypto"
		return other == t || other == pointer || isKey
	}
	if method, ok = pointer.MethodByName("Equal"); ok && fits(method, reflect.Bool) {
		return method, true
	}
	method, ok = pointer.MethodByName("Cmp")
	return method, ok && fits(method, reflect.Int)
}

// MethodFamily is a kind of marshaling methods that the msgpack package calls.
type MethodFamily int

// These are the families, in that package's order of preference.
const (
	NoMethods MethodFamily = iota
	MsgpackMethods
	BinaryMethods
	TextMethods
)

// ReaderOf returns the family that t is read with.
func ReaderOf(t reflect.Type) MethodFamily {
	switch {
	case Has[msgpack.CustomDecoder](t), Has[msgpack.Unmarshaler](t):
		return MsgpackMethods
	case Has[encoding.BinaryUnmarshaler](t):
		return BinaryMethods
	case Has[encoding.TextUnmarshaler](t):
		return TextMethods
	}
	return NoMethods
}

// WriterOf returns the family that t is written with. It prefers the one that [ReaderOf] returns.
func WriterOf(t reflect.Type) MethodFamily {
	has := [...]bool{
		MsgpackMethods: Has[msgpack.CustomEncoder](t) || Has[msgpack.Marshaler](t),
		BinaryMethods:  Has[encoding.BinaryMarshaler](t),
		TextMethods:    Has[encoding.TextMarshaler](t),
	}
	for _, f := range []MethodFamily{ReaderOf(t), MsgpackMethods, BinaryMethods, TextMethods} {
		if has[f] {
			return f
		}
	}
	return NoMethods
}

// HasMsgpackMethod reports whether t has a method that the msgpack package
// writes or reads it with.
func HasMsgpackMethod(t reflect.Type) bool {
	return WriterOf(t) != NoMethods || ReaderOf(t) != NoMethods
}

// HasMarshaler reports whether t has a method that some codec writes it with.
func HasMarshaler(t reflect.Type) bool {
	return WritesJSON(t) || WriterOf(t) != NoMethods || Has[gob.GobEncoder](t)
}

// MarshalsItself reports whether t has a method that some codec writes or reads it with.
func MarshalsItself(t reflect.Type) bool {
	return HasJSONMethod(t) || HasMsgpackMethod(t) || Has[gob.GobEncoder](t)
}

// marshalsInSchema is like [MarshalsItself], but its list of methods must never change, because
// [Schema] returns the same result in every build and release.
func marshalsInSchema(t reflect.Type) bool {
	return Has[json.Marshaler](t) || Has[json.Unmarshaler](t) || HasMsgpackMethod(t) || Has[gob.GobEncoder](t)
}

// hasOwnMsgpack reports whether Msgpack writes or reads t with the program's own code.
func hasOwnMsgpack(t reflect.Type) bool {
	return HasMsgpackMethod(t) || HasRegisteredEncoder(t) || HasRegisteredDecoder(t)
}
