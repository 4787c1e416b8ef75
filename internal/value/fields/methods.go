package fields

import (
	"encoding"
	"encoding/gob"
	"encoding/json"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
)

// Has reports whether a variable of type t has the methods of I, on a value or a
// pointer receiver. It is false for every pointer and interface type.
func Has[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

// HasJSONMethod reports whether t has MarshalJSON or UnmarshalJSON.
func HasJSONMethod(t reflect.Type) bool { return Has[json.Marshaler](t) || Has[json.Unmarshaler](t) }

// HasMsgpackMethod reports whether t has a method that the msgpack package
// writes or reads it with.
func HasMsgpackMethod(t reflect.Type) bool {
	return Has[msgpack.CustomEncoder](t) || Has[msgpack.CustomDecoder](t) ||
		Has[msgpack.Marshaler](t) || Has[msgpack.Unmarshaler](t) ||
		Has[encoding.BinaryMarshaler](t) || Has[encoding.BinaryUnmarshaler](t) ||
		Has[encoding.TextMarshaler](t) || Has[encoding.TextUnmarshaler](t)
}

// HasMarshaler reports whether t has a method that some codec writes it with.
func HasMarshaler(t reflect.Type) bool {
	return Has[json.Marshaler](t) || Has[encoding.TextMarshaler](t) || Has[encoding.BinaryMarshaler](t) ||
		Has[gob.GobEncoder](t) || Has[msgpack.Marshaler](t) || Has[msgpack.CustomEncoder](t)
}

// MarshalsItself reports whether t has a method that some codec writes or reads
// it with. SchemaOf rests on this, so the list of methods must not change.
func MarshalsItself(t reflect.Type) bool {
	return HasJSONMethod(t) || HasMsgpackMethod(t) || Has[gob.GobEncoder](t)
}

// hasMsgpackReader reports whether t, or what it points to, has a method that the
// msgpack package reads it with.
func hasMsgpackReader(t reflect.Type) bool {
	t = Pointee(t)
	return Has[msgpack.CustomDecoder](t) || Has[msgpack.Unmarshaler](t) ||
		Has[encoding.BinaryUnmarshaler](t) || Has[encoding.TextUnmarshaler](t)
}

// hasOwnMsgpack reports whether Msgpack writes or reads t with the program's own code.
func hasOwnMsgpack(t reflect.Type) bool {
	return HasMsgpackMethod(t) || HasRegisteredEncoder(t) || HasRegisteredDecoder(t)
}
