// Package compare finds the parts in which a decoded value differs from the one
// that was encoded. It names them by paths such as ".Lines[].Price", which are
// made of field names alone: never of an index, a map key or a value.
package compare

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/typedcache/typedcache/internal/value/fields"
)

const (
	maxPaths = 64     // found by one comparison
	maxShown = 32     // steps of one path
	maxDepth = 20_000 // steps that are followed, which bounds the stack
)

// Losses returns the paths at which got, a decoding of want, has lost something
// that a codec is expected to keep. The values have one type, and the path of the
// whole is "". docs/codecs.md lists the differences that are no loss.
func Losses(want, got reflect.Value) []string { return Rules{}.Losses(want, got) }

// Rules name more differences that are no loss.
type Rules struct {
	// PartlyStored has the stored fields of structs whose other fields may be lost.
	PartlyStored map[reflect.Type][]fields.StoredField
	// Written returns all that the encoding of a value in an any says, with exact numbers,
	// or false if that is not all of the value. If it is set, such a value may come back
	// as another type with that content: a time as its text, or a struct as a map.
	Written func(held any) (content any, ok bool)
}

// Losses is the function of that name, less what r excuses.
func (r Rules) Losses(want, got reflect.Value) []string { return run(comparer{rules: r}, want, got) }

// AllLosses is Losses that also looks at unexported fields, and at those tagged
// json:"-". A field tagged msgpack:"-" must come back empty.
func AllLosses(want, got reflect.Value) []string { return run(comparer{allFields: true}, want, got) }

// Differences is AllLosses with fewer excuses: it tells nil from empty, compares
// raw JSON by its bytes, and asks no Equal or Cmp method.
func Differences(want, got reflect.Value) []string {
	return run(comparer{allFields: true, exact: true}, want, got)
}

func run(c comparer, want, got reflect.Value) []string {
	c.values(want, got)
	return c.found
}

// comparison is one walk over a pair of values.
type comparer struct {
	rules            Rules
	allFields, exact bool
	isShallow        bool // see looksSame

	steps   int
	path    path
	found   []string
	visited map[addressPair]bool
}

// path is a list of field names, and of element for a step into a container.
type path []string

const element = "[]"

func (p path) String() string {
	var text strings.Builder
	for _, step := range p[:min(len(p), maxShown)] {
		if step != element {
			text.WriteByte('.')
		}
		text.WriteString(step)
	}
	if len(p) > maxShown {
		text.WriteString("...")
	}
	return text.String()
}

// check records the current path unless same is true.
func (c *comparer) check(same bool) {
	if same || len(c.found) == maxPaths {
		return
	}
	if here := c.path.String(); !slices.Contains(c.found, here) {
		c.found = append(c.found, here)
	}
}

// within compares two parts that lie one step down.
func (c *comparer) within(step string, want, got reflect.Value) {
	if len(c.path) == maxDepth || c.isShallow && c.steps == maxShallowSteps {
		return
	}
	c.steps++
	c.path = append(c.path, step)
	c.values(want, got)
	c.path = c.path[:len(c.path)-1]
}

func (c *comparer) values(want, got reflect.Value) {
	if want.Type() != got.Type() {
		// Only an interface can hold another type than it was given.
		c.check(SameNumber(want, got))
		return
	}
	traits := traitsOf(want.Type())
	if traits.isTime {
		c.check(asTime(want).Equal(asTime(got)))
		return
	}
	// A type's own method only excuses. It may well tell apart what is no loss, such
	// as two zones, so if it says no the parts decide.
	if !c.exact && traits.equal != nil && traits.equal(want, got) {
		return
	}
	c.parts(traits, want, got)
}

// Covers reports whether the part at path inner is, or lies in, that at outer.
func Covers(outer, inner string) bool {
	rest, ok := strings.CutPrefix(inner, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

func (c *comparer) parts(traits *traits, want, got reflect.Value) {
	switch want.Kind() {
	case reflect.Pointer:
		c.pointees(want, got)
	case reflect.Interface:
		if !c.isReshaped(want, got) {
			c.pointees(want, got)
		}
	case reflect.Struct:
		c.structs(traits, fields.Addressable(want), fields.Addressable(got))
	case reflect.Slice, reflect.Array:
		c.lists(traits, want, got)
	case reflect.Map:
		c.maps(want, got)
	case reflect.Func, reflect.Chan:
		c.check(want.IsNil() == got.IsNil())
	case reflect.Float32, reflect.Float64:
		c.check(want.Float() == got.Float() || math.IsNaN(want.Float()) && math.IsNaN(got.Float()))
	default:
		c.check(want.Equal(got))
	}
}

// isReshaped reports whether an any has come back holding another type, with the same content.
func (c *comparer) isReshaped(want, got reflect.Value) bool {
	if c.rules.Written == nil || want.IsNil() || want.Type().NumMethod() > 0 {
		return false
	}
	// pointees judges these, and more quickly.
	if !got.IsNil() && (want.Elem().Type() == got.Elem().Type() || SameNumber(want.Elem(), got.Elem())) {
		return false
	}
	content, ok := c.rules.Written(want.Interface())
	return ok && len(Losses(reflect.ValueOf(&content).Elem(), reflect.ValueOf(new(got.Interface())).Elem())) == 0
}

func (c *comparer) pointees(want, got reflect.Value) {
	switch {
	case want.IsNil() && got.IsNil():
	case want.IsNil():
		c.check(!c.exact && isNothing(got.Elem()))
	case got.IsNil():
		c.check(!c.exact && isNothing(want.Elem()))
	case want.Kind() == reflect.Interface || c.firstVisit(want, got):
		c.values(want.Elem(), got.Elem())
	}
}

// isNothing reports whether v is nil or empty, so that nil may stand for a pointer to it.
func isNothing(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Slice, reflect.Map:
		return v.Len() == 0 || traitsOf(v.Type()).isRawJSON && sameJSON(v.Bytes(), nil)
	case reflect.Pointer, reflect.Interface:
		return v.IsNil()
	}
	return false
}

func (c *comparer) lists(traits *traits, want, got reflect.Value) {
	switch {
	case c.exact && want.Kind() == reflect.Slice && want.IsNil() != got.IsNil():
		c.check(false)
	case fields.IsBytes(want.Type()):
		a, b := fields.BytesOf(want), fields.BytesOf(got)
		c.check(bytes.Equal(a, b) || traits.isRawJSON && !c.exact && sameJSON(a, b))
	case want.Len() != got.Len():
		c.check(false)
	case want.Kind() == reflect.Array || c.firstVisit(want, got):
		for i := range want.Len() {
			c.within(element, want.Index(i), got.Index(i))
		}
	}
}

// visit identifies a pair of pointers, slices or maps.
type addressPair struct {
	want, got unsafe.Pointer
	typ       reflect.Type
	length    int
}

// firstVisit reports whether the pair is still to be compared. Values can be
// cyclic, through fields that no codec sees or by a codec that allows it.
func (c *comparer) firstVisit(want, got reflect.Value) bool {
	v := addressPair{want: want.UnsafePointer(), got: got.UnsafePointer(), typ: want.Type()}
	if want.Kind() == reflect.Slice {
		v.length = want.Len()
	}
	if v.want == v.got || c.visited[v] {
		return false
	}
	if traitsOf(v.typ).mayCycle {
		if c.visited == nil {
			c.visited = map[addressPair]bool{}
		}
		c.visited[v] = true
	}
	return true
}
