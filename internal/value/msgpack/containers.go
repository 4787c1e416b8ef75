package msgpack

import (
	"errors"
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// listPlan encodes and decodes a slice or an array of anything but bytes.
type listPlan struct {
	item     *typePlan
	itemCost uintptr // The decoder allocates this much for each item, which is nothing in an array.
}

func (pl planner) listPlan(t reflect.Type) listPlan {
	l := listPlan{item: pl.plan(t.Elem())}
	if t.Kind() == reflect.Slice {
		l.itemCost = t.Elem().Size()
	}
	return l
}

func (l listPlan) encode(e *encoder, v reflect.Value) error {
	if v.Kind() == reflect.Slice && v.IsNil() {
		return e.wire.EncodeNil()
	}
	if err := e.budget.spend(v.Len(), l.itemCost); err != nil {
		return err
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

func (l listPlan) decode(d *decoder, v reflect.Value) error {
	if d.in.peek() == msgpcode.Nil {
		return d.zero(v)
	}
	n, err := d.wire.DecodeArrayLen()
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

// decodeStrings decodes a []string without reflection, because it is the most common list.
func decodeStrings(d *decoder, v reflect.Value) error {
	if d.in.peek() == msgpcode.Nil {
		return d.zero(v)
	}
	n, err := d.wire.DecodeArrayLen()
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
	*(*[]string)(unsafe.Pointer(v.UnsafeAddr())) = items // Calling v.Set would allocate.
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
	// This takes one allocation, whereas reflect.MakeSlice takes two.
	v.SetZero()
	v.Grow(n)
	v.SetLen(n)
	return nil
}

func (e *encoder) openArray(n int) error {
	if err := e.open(); err != nil {
		return err
	}
	return e.wire.EncodeArrayLen(n)
}

func (e *encoder) openMap(n int) error {
	if err := e.open(); err != nil {
		return err
	}
	return e.wire.EncodeMapLen(n)
}

// mapPlan encodes and decodes a map.
type mapPlan struct{ key, value *typePlan }

func (t mapPlan) encode(e *encoder, v reflect.Value) error {
	if v.IsNil() {
		return e.wire.EncodeNil()
	}
	if err := e.budget.spendOnMap(v.Type(), v.Len()); err != nil {
		return err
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

func (t mapPlan) decode(d *decoder, v reflect.Value) error {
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

// mapLen reads the length of a map, and spends the budget for a Go map of type t with that length.
func (d *decoder) mapLen(t reflect.Type) (int, error) {
	// The msgpack package would look for a map inside an extension.
	if !isMap(d.in.peek()) {
		return 0, errNoMap
	}
	n, err := d.wire.DecodeMapLen()
	if err != nil {
		return 0, err
	}
	return n, d.budget.spendOnMap(t, n)
}

// pointerPlan encodes and decodes a pointer, which is stored as the value that it points to.
type pointerPlan struct {
	target     *typePlan
	targetSize uintptr
	endless    bool // See pointsToItself.
}

// maxHops limits how many pointers and interfaces may follow each other. It catches a cycle that
// passes through no container.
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

// follow writes the value inside a pointer or an interface.
func (e *encoder) follow(p *typePlan, v reflect.Value) error {
	hops := e.hops
	if hops == maxHops {
		return ErrTooDeep
	}
	e.hops++
	err := p.encode(e, v)
	e.hops = hops
	return err
}

func (p pointerPlan) encode(e *encoder, v reflect.Value) error {
	if v.IsNil() {
		return e.wire.EncodeNil()
	}
	if err := e.budget.spend(1, p.targetSize); err != nil {
		return err
	}
	return e.follow(p.target, v.Elem())
}

func (p pointerPlan) decode(d *decoder, v reflect.Value) error {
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

// allocate points v at a new zero value, if it is nil.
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
