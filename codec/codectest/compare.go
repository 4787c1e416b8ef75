package codectest

import (
	"fmt"
	"math"
	"reflect"
)

// difference returns the path to the first part in which *a and *b differ.
func difference(a, b any) (where string, differs bool) {
	return compare(reflect.ValueOf(a), reflect.ValueOf(b))
}

func compare(a, b reflect.Value) (where string, differs bool) {
	if !a.IsValid() || !b.IsValid() {
		return "", a.IsValid() != b.IsValid()
	}
	if a.Type() != b.Type() {
		// No codec keeps the type of a number inside an interface.
		return "", number(a) != number(b)
	}
	if equal, ok := ownEqual(a, b); ok {
		return "", !equal
	}
	switch a.Kind() {
	case reflect.Pointer, reflect.Interface:
		return compare(a.Elem(), b.Elem())
	case reflect.Struct:
		for f := range a.Type().Fields() {
			if !f.IsExported() && !f.Anonymous || f.Tag.Get("json") == "-" || f.Tag.Get("msgpack") == "-" {
				continue
			}
			if where, differs := compare(a.Field(f.Index[0]), b.Field(f.Index[0])); differs {
				return "." + f.Name + where, true
			}
		}
		return "", false
	case reflect.Slice, reflect.Array:
		for i := range min(a.Len(), b.Len()) {
			if where, differs := compare(a.Index(i), b.Index(i)); differs {
				return fmt.Sprintf("[%d]%s", i, where), true
			}
		}
		return "", a.Len() != b.Len()
	case reflect.Map:
		for key, value := range a.Seq2() {
			if where, differs := compare(value, b.MapIndex(key)); differs {
				return fmt.Sprintf("[%v]%s", key, where), true
			}
		}
		return "", a.Len() != b.Len()
	case reflect.Func, reflect.Chan:
		return "", a.IsNil() != b.IsNil()
	case reflect.Float32, reflect.Float64:
		return "", a.Float() != b.Float() && (!math.IsNaN(a.Float()) || !math.IsNaN(b.Float()))
	default:
		return "", !a.Equal(b)
	}
}

func ownEqual(a, b reflect.Value) (equal, ok bool) {
	if a.Kind() == reflect.Pointer || a.Kind() == reflect.Interface || !a.CanInterface() {
		return false, false
	}
	method := a.MethodByName("Equal")
	if !method.IsValid() || method.Type() != reflect.FuncOf([]reflect.Type{a.Type()}, []reflect.Type{reflect.TypeFor[bool]()}, false) {
		return false, false
	}
	return method.Call([]reflect.Value{b})[0].Bool(), true
}

// number is NaN, which equals nothing, for what is no number.
func number(v reflect.Value) float64 {
	switch {
	case v.CanInt():
		return float64(v.Int())
	case v.CanUint():
		return float64(v.Uint())
	case v.CanFloat():
		return v.Float()
	}
	return math.NaN()
}
