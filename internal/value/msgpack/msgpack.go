// Package msgpack implements codec.Msgpack. It maps Go types to MessagePack, following a plan that
// is made once for each type. It uses github.com/vmihailenco/msgpack, which the comments call the
// msgpack package, for the wire format and for extensions.
//
// The decoder reads every form that any release has written. docs/format.md lists them.
package msgpack

import (
	"bytes"
	"reflect"
	"sync"

	vmsgpack "github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache/internal/errs"
)

// MaxDepth is the deepest nesting written or read. It is encoding/json's limit too.
const MaxDepth = 10_000

// ErrTooDeep is the error for nesting beyond MaxDepth.
var ErrTooDeep = errs.Safef(nil, "the value is cyclic or nested more than %d deep", MaxDepth)

// maxPooled is the size of the largest buffer that is reused, so that one huge value does not pin
// its memory.
const maxPooled = 1 << 20

// encoder is the state of one call of Marshal.
type encoder struct {
	wire         *vmsgpack.Encoder
	out          bytes.Buffer
	interned     map[string]int // This is the dictionary of strings, for fields that are tagged "intern".
	arrayStructs bool
	depth        int          // This many containers are open.
	hops         int          // This many pointers and interfaces have been followed since the last container.
	budget       budget       // It counts what a decoding will allocate.
	inAny        bool         // A reader will not know the Go type of what is being written.
	listsOffsets bool         // An enclosing struct keeps the offsets of times under offsetsKey.
	offsets      []zoneOffset // These belong to the outermost struct that is open.
}

// decoder is the state of one call of Unmarshal.
type decoder struct {
	wire    *vmsgpack.Decoder
	in      inputReader
	budget  budget
	offsets []zoneOffset // These belong to the timestamps that are still to come.
	exact   bool         // See Content.

	// A pooled decoder usually decodes the same type again, so it remembers the last plan.
	lastType reflect.Type
	lastPlan *typePlan
}

var (
	encoders = sync.Pool{New: func() any { return newEncoder() }}
	decoders = sync.Pool{New: func() any { return newDecoder(nil) }}
)

func newEncoder() *encoder {
	e := &encoder{interned: map[string]int{}, budget: budget{unlimited}}
	e.wire = vmsgpack.NewEncoder(&e.out)
	return e
}

func newDecoder(data []byte) *decoder {
	d := &decoder{in: inputReader{data: data}, budget: budgetFor(len(data))}
	d.wire = vmsgpack.NewDecoder(&d.in)
	return d
}

// Marshal returns the MessagePack of v. With arrayStructs, it leaves out the names
// of fields.
func Marshal(v any, arrayStructs bool) (data []byte, err error) {
	defer errs.Recover(&err)
	e := encoders.Get().(*encoder)
	e.out.Reset()
	e.arrayStructs = arrayStructs
	e.budget = budget{unlimited}
	// A type's own marshaler is given this encoder, and may encode structs with it.
	e.wire.ResetDict(&e.out, e.interned)
	e.wire.SetCustomStructTag("json")
	e.wire.UseArrayEncodedStructs(arrayStructs)
	value := reflect.ValueOf(v)
	// The caller's pointer is not part of the value, unless it is itself a registered type.
	if value.Kind() == reflect.Pointer && !planOf(value.Type()).registered {
		value = value.Elem()
	}
	if err := e.dynamic(value); err != nil {
		return nil, errs.Explain(err, "MessagePack cannot store this %T", v)
	}
	if err := e.budget.checkSpent(e.out.Len()); err != nil {
		return nil, err
	}
	data = bytes.Clone(e.out.Bytes())
	if e.out.Cap() <= maxPooled {
		clear(e.interned)
		encoders.Put(e)
	}
	return data, nil
}

// Unmarshal decodes data, which must be exactly one value, into *v.
func Unmarshal(data []byte, v any) error {
	target := reflect.ValueOf(v)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return errs.Safef(nil, "MessagePack is decoded into a pointer that is not nil, which this %T is not", v)
	}
	return unmarshal(data, target.Elem(), false)
}

// Content returns everything that is written for a value in an any. The result is what [Unmarshal]
// would return, except that a number in a part that is stored as JSON is an exact json.Number.
func Content(inner any, arrayStructs bool) (content any, err error) {
	data, err := Marshal(&inner, arrayStructs)
	if err != nil {
		return nil, err
	}
	err = unmarshal(data, reflect.ValueOf(&content).Elem(), true)
	return content, err
}

func unmarshal(data []byte, target reflect.Value, exact bool) (err error) {
	defer errs.Recover(&err)
	size, traps, err := scan(data)
	if err != nil {
		return err
	}
	if size != len(data) {
		return errs.Safef(nil, "the MessagePack ends at byte %d of %d", size, len(data))
	}
	d := decoders.Get().(*decoder)
	d.in = inputReader{data: data, traps: traps}
	d.budget = budgetFor(len(data))
	d.offsets = nil
	d.exact = exact
	d.wire.ResetDict(&d.in, nil)
	d.wire.SetCustomStructTag("json")
	if t := target.Type(); t != d.lastType {
		d.lastType, d.lastPlan = t, planOf(t)
	}
	if err := d.value(d.lastPlan, target); err != nil {
		return errs.Explain(err, "the MessagePack near byte %d does not fit the type %v", d.in.at, target.Addr().Type())
	}
	if len(data) <= maxPooled {
		d.in = inputReader{}
		decoders.Put(d)
	}
	return nil
}

// value decodes the next value into v, which is addressable and has p's type.
func (d *decoder) value(p *typePlan, v reflect.Value) error {
	if p.readsJSON && isExt(d.in.peek()) && d.atJSON() {
		return d.json(v)
	}
	return p.decode(d, v)
}

// open records that a container begins, and close that it has ended. After an error, the calls need
// not be paired.
func (e *encoder) open() error {
	if e.depth == MaxDepth {
		return ErrTooDeep
	}
	e.depth++
	e.hops = 0
	return nil
}

func (e *encoder) close() { e.depth-- }
