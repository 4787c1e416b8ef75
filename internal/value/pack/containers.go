package pack

import (
	"errors"
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// list is a slice or an array, of anything but bytes.
type list struct{ item *plan }

func (l list) encode(e *encoder, v reflect.Value) error {
	if v.Kind() == reflect.Slice && v.IsNil() {
		return e.engine.EncodeNil()
	}
	if err := e.openArray(v.Len()); err != nil {
		return err
	}
	for i := range v.Len() {
		if err := l.item.encode(e, v.Index(i)); err != nil {
			return err
		}
	}
	e.close()
	return nil
}

func (l list) decode(d *decoder, v reflect.Value) error {
	if d.in.peek() == msgpcode.Nil {
		return d.zero(v)
	}
	n, err := d.engine.DecodeArrayLen()
	if err != nil {
		return err
	}
	if v.Kind() == reflect.Slice {
		if err := d.makeSlice(v, n); err != nil {
			return err
		}
	}
	if n > v.Len() {
		return errTooLong
	}
	for i := range n {
		if err := d.value(l.item, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

// decodeStrings is list.decode for the most common of lists, a []string, without reflection.
func decodeStrings(d *decoder, v reflect.Value) error {
	if d.in.peek() == msgpcode.Nil {
		return d.zero(v)
	}
	n, err := d.engine.DecodeArrayLen()
	if err != nil {
		return err
	}
	if err := d.budget.spend(n, unsafe.Sizeof("")); err != nil {
		return err
	}
	items := make([]string, n)
	for i := range items {
		items[i], err = d.string()
		if err != nil {
			return err
		}
	}
	*(*[]string)(unsafe.Pointer(v.UnsafeAddr())) = items // v.Set would allocate
	return nil
}

// makeSlice sets v to a new slice of n zero values.
func (d *decoder) makeSlice(v reflect.Value, n int) error {
	if n == 0 {
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		return nil
	}
	if err := d.budget.spend(n, v.Type().Elem().Size()); err != nil {
		return err
	}
	// This takes one allocation, and reflect.MakeSlice two.
	v.SetZero()
	v.Grow(n)
	v.SetLen(n)
	return nil
}

func (e *encoder) openArray(n int) error {
	if err := e.open(); err != nil {
		return err
	}
	return e.engine.EncodeArrayLen(n)
}

func (e *encoder) openMap(n int) error {
	if err := e.open(); err != nil {
		return err
	}
	return e.engine.EncodeMapLen(n)
}

// table is a map.
type table struct{ key, value *plan }

func (t table) encode(e *encoder, v reflect.Value) error {
	if v.IsNil() {
		return e.engine.EncodeNil()
	}
	if err := e.openMap(v.Len()); err != nil {
		return err
	}
	key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for entries := v.MapRange(); entries.Next(); {
		key.SetIterKey(entries)
		value.SetIterValue(entries)
		if err := t.key.encode(e, key); err != nil {
			return err
		}
		if err := t.value.encode(e, value); err != nil {
			return err
		}
	}
	e.close()
	return nil
}

func (t table) decode(d *decoder, v reflect.Value) error {
	if d.in.peek() == msgpcode.Nil {
		return d.zero(v)
	}
	n, err := d.mapLen(v.Type())
	if err != nil {
		return err
	}
	if v.IsNil() {
		v.Set(reflect.MakeMapWithSize(v.Type(), n))
	}
	if n == 0 {
		return nil
	}
	key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for range n {
		key.SetZero()
		value.SetZero()
		if err := d.value(t.key, key); err != nil {
			return err
		}
		if err := d.value(t.value, value); err != nil {
			return err
		}
		v.SetMapIndex(key, value)
	}
	return nil
}

var errNoMap = errors.New("a map was expected")

// mapLen reads the start of a map, and pays for a Go map of type t to hold it.
func (d *decoder) mapLen(t reflect.Type) (int, error) {
	// The engine would look for a map inside an extension.
	if !isMap(d.in.peek()) {
		return 0, errNoMap
	}
	n, err := d.engine.DecodeMapLen()
	if err != nil {
		return 0, err
	}
	return n, d.budget.spendOnMap(t, n)
}

// pointer is stored as what it points to.
type pointer struct {
	target  *plan
	endless bool // see pointsToItself
}

// maxHops catches a cycle made of pointers and interfaces alone.
const maxHops = 32

// pointsToItself reports whether t leads only to pointers, as with type P *P.
func pointsToItself(t reflect.Type) bool {
	for range maxHops {
		t = t.Elem()
		if t.Kind() != reflect.Pointer {
			return false
		}
	}
	return true
}

// follow writes what a pointer or an interface holds.
func (e *encoder) follow(p *plan, v reflect.Value) error {
	hops := e.hops
	if hops == maxHops {
		return ErrTooDeep
	}
	e.hops++
	err := p.encode(e, v)
	e.hops = hops
	return err
}

func (p pointer) encode(e *encoder, v reflect.Value) error {
	if v.IsNil() {
		return e.engine.EncodeNil()
	}
	start := e.mark()
	if err := e.follow(p.target, v.Elem()); err != nil {
		return err
	}
	written := e.out.Bytes()[start.size:]
	if len(written) == 1 && written[0] == msgpcode.Nil && p.target.readsJSON {
		e.avoidNil(start, v.Elem())
	}
	return nil
}

func (p pointer) decode(d *decoder, v reflect.Value) error {
	if d.in.peek() == msgpcode.Nil {
		return d.zero(v)
	}
	if p.endless {
		return ErrTooDeep
	}
	if err := d.allocate(v); err != nil {
		return err
	}
	return d.value(p.target, v.Elem())
}

// allocate gives the pointer v something to point to, if it is nil.
func (d *decoder) allocate(v reflect.Value) error {
	if !v.IsNil() {
		return nil
	}
	target := v.Type().Elem()
	if err := d.budget.spend(1, target.Size()); err != nil {
		return err
	}
	v.Set(reflect.New(target))
	return nil
}
