package msgpack_test

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/typedcache/typedcache/internal/value/fields"
)

func pick[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

func typesOf(values ...any) (types []reflect.Type) {
	for _, v := range values {
		types = append(types, reflect.TypeOf(v))
	}
	return types
}

var (
	keyTypes  = typesOf("", "", 0, int8(0), uint64(0), Level(0), Point{}, netip.Addr{})
	leafTypes = append(typesOf(
		false, "", "", 0, 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0), uintptr(0),
		float32(0), 0.0, []byte{}, [3]byte{}, time.Time{}, time.Second, json.Number(""), json.RawMessage{}, big.Int{}, netip.Addr{}, net.IP{},
		sql.NullString{}, sql.NullTime{}, Money{}, Ticket{}, Public{}, Rule{}, Level(0), Point{}, NullText{}, ForRedis{}, NullTime{}, Link{},
		Drawing{}, Pair{}, Negated(0), Extension{}, Tree{}, Chain{}, Promotes{}, Nests{}, EmbedsNumber{}, struct{ Name }{}, Tuple{}, Sparse{},
	), reflect.TypeFor[any](), reflect.TypeFor[any](), reflect.TypeFor[Counter](), reflect.TypeFor[error]())
)

func randomType(r *rand.Rand, depth int) reflect.Type {
	if depth == 0 {
		return pick(r, leafTypes...)
	}
	switch r.IntN(9) {
	case 0:
		return reflect.PointerTo(randomType(r, depth-1))
	case 1:
		return reflect.SliceOf(randomType(r, depth-1))
	case 2:
		return reflect.ArrayOf(r.IntN(3), randomType(r, depth-1))
	case 3:
		return reflect.MapOf(pick(r, keyTypes...), randomType(r, depth-1))
	case 4, 5:
		return randomType(r, 0)
	}
	return randomStruct(r, depth)
}

// randomStruct draws on few names, so that they often clash.
func randomStruct(r *rand.Rand, depth int) reflect.Type {
	names := []string{"A", "B", "ID", "Id", "Row"}
	r.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	var fields []reflect.StructField
	for _, name := range names[:r.IntN(4)] {
		f := reflect.StructField{Name: name, Anonymous: depth > 1 && r.IntN(3) == 0}
		switch {
		case !f.Anonymous:
			f.Type = randomType(r, depth-1)
		case r.IntN(2) == 0:
			f.Type = randomStruct(r, depth-1)
		default:
			f.Type = reflect.PointerTo(randomStruct(r, depth-1))
		}
		f.Tag = randomTag(r, f.Type)
		fields = append(fields, f)
	}
	return reflect.StructOf(fields)
}

func randomTag(r *rand.Rand, t reflect.Type) reflect.StructTag {
	if r.IntN(3) == 0 {
		return ""
	}
	name := pick(r, "", "", "", "", "", "a", "A", "ID", "-", "x:y")
	tag := fmt.Sprintf(`json:"%s%s"`, name, pick(r, "", "", ",", ",omitempty", ",omitempty", ",omitzero", ",string"))
	if r.IntN(6) == 0 {
		options := []string{"m", "B", ",noinline", "n,alias:A"}
		if t.Kind() == reflect.String {
			options = []string{",intern"}
		} else if t.Kind() == reflect.Struct {
			options = append(options, ",inline")
		}
		tag += fmt.Sprintf(` msgpack:"%s"`, pick(r, options...))
	}
	return reflect.StructTag(tag)
}

// fill sets v at random, and often leaves a part zero.
func fill(r *rand.Rand, v reflect.Value, depth int) {
	if depth > 8 || r.IntN(5) == 0 || v.CanSet() && fillKnown(r, v) {
		return
	}
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString(pick(r, "a", "word", "word", "naïve <日本>", strings.Repeat("long", 70)))
	case reflect.Float32, reflect.Float64:
		v.SetFloat(pick(r, 1, 0.1, -2.5e30, math.Inf(1)))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(r, v.Elem(), depth+1)
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice {
			n := r.IntN(3)
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for i := range v.Len() {
			fill(r, v.Index(i), depth+1)
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range r.IntN(3) {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(r, key, depth+1)
			fill(r, value, depth+1)
			v.SetMapIndex(key, value)
		}
	case reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() || fields.EmbedsStruct(f) {
				fill(r, value, depth+1)
			}
		}
	default:
		bits := pick(r, 1, 50, 200, math.MaxUint64, 1<<63, r.Uint64()>>r.IntN(64))
		if v.CanInt() {
			v.SetInt(int64(bits))
		} else if v.CanUint() {
			v.SetUint(bits)
		}
	}
}

func fillKnown(r *rand.Rand, v reflect.Value) bool {
	switch p := v.Addr().Interface().(type) {
	case interface{ fill(*rand.Rand) }:
		p.fill(r)
	case *time.Time:
		*p = time.Unix(r.Int64N(1<<35)-1<<33, pick(r, 0, r.Int64N(1e9))).In(pick(r, time.UTC, time.FixedZone("", 3600)))
	case *big.Int:
		p.Lsh(big.NewInt(pick[int64](r, 5000, -1)), pick[uint](r, 0, 100))
	case *netip.Addr:
		*p = netip.MustParseAddr(pick(r, "192.0.2.1", "2001:db8:10:20::7"))
	case *net.IP:
		*p = net.ParseIP("192.0.2.1")
	case *json.Number:
		*p = pick[json.Number](r, "12", "0.10", "123456789012345678901234567890")
	case *json.RawMessage:
		*p = json.RawMessage(pick(r, `{"a":1}`, `null`, `"x"`))
	case *any:
		*p = pick[any](r, false, "", "word", 0, 7, int64(-300), uint8(9), uintptr(1), 0.0, 1.5, json.Number("12"), json.Number("0.5"),
			[]any{}, []any{nil, 1, "x"}, map[string]any{}, map[string]any{"k": []any{true}}, []byte("x"), time.Unix(5, 0), &Extension{"y"})
	default:
		return false
	}
	return true
}

// dump spells out all of an addressable value, less a time's zone and the type of a
// number in an any. It is the tests' own opinion of what is whole.
func dump(v reflect.Value) string {
	if t, ok := reflect.TypeAssert[time.Time](v); ok && v.Kind() == reflect.Struct {
		return t.UTC().Format(time.RFC3339Nano)
	}
	var parts []string
	switch v.Kind() {
	case reflect.Interface:
		if v.IsNil() {
			return "nil"
		}
		inner := v.Elem()
		if inner.CanInt() || inner.CanUint() || inner.CanFloat() || inner.Type() == reflect.TypeFor[json.Number]() {
			return fmt.Sprint("number ", inner)
		}
		return inner.Type().String() + dump(fields.Addressable(inner))
	case reflect.Pointer:
		if v.IsNil() {
			return "nil"
		}
		return "&" + dump(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			parts = append(parts, dump(fields.FieldOf(v, i)))
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice && v.IsNil() {
			return "nil"
		}
		for i := range v.Len() {
			parts = append(parts, dump(v.Index(i)))
		}
	case reflect.Map:
		if v.IsNil() {
			return "nil"
		}
		for key, value := range v.Seq2() {
			parts = append(parts, dump(fields.Addressable(key))+":"+dump(fields.Addressable(value)))
		}
		slices.Sort(parts)
	default:
		return fmt.Sprintf("%#v", v)
	}
	return "{" + strings.Join(parts, " ") + "}"
}
