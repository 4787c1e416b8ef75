// Package compare finds the parts in which a decoded value differs from the one that was encoded.
// It names them by paths such as ".Lines[].Price". A path is made only of field names, and never
// contains an index, a map key or a value.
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
	maxPaths = 64     // One comparison returns at most this many paths.
	maxShown = 32     // A path shows at most this many steps.
	maxDepth = 20_000 // At most this many steps are followed, which bounds the stack.
)

// Rules name the differences that are not losses in one cache. docs/codecs.md lists those that are
// never losses. With the zero Rules, every hidden field must come back too.
type Rules struct {
	// Unstored names the hidden fields that may be lost, as "Type.Field", "Type" or "package.*".
	Unstored []string
	// IgnoreHidden allows any hidden field to be lost if its struct also has visible fields.
	IgnoreHidden bool
	// PartlyStored has the stored fields of the structs whose other fields may be lost.
	PartlyStored map[reflect.Type][]fields.StoredField
	// Written returns everything that the encoding of a value in an any contains, with exact numbers.
	// If it is set, such a value may come back as another type with that content, such as a time as
	// its text, or a struct as a map.
	Written func(inner any) (content any, ok bool)
	// Format is the format that Written uses.
	Format fields.Format
}

// Losses are the results of a comparison.
type Losses struct {
	// Paths lists the parts that differ. The path of the whole value is "".
	Paths []string
	// Hidden lists the hidden fields among them. Naming them in Unstored would allow their loss.
	Hidden []fields.Hidden
}

// Compare returns what got has lost of want. The two values must have the same type.
func (r Rules) Compare(want, got reflect.Value) Losses {
	c := comparer{rules: &r}
	c.values(traitsOf(want.Type()), want, got)
	return c.found
}

// comparer is the state of one comparison.
type comparer struct {
	rules     *Rules
	isShallow bool // See looksSame.
	ownsBoth  bool // No other goroutine can reach either value, so locks do not matter.

	steps   int
	path    fieldPath
	visited map[addressPair]bool

	found       Losses
	differences int // This counts every difference, even those that found has no room for.
	skipped     int // This counts the fields that the rules allowed to be lost.
	hiddenDepth int // Differences inside a hidden field are reported as that field's own.
}

// fieldPath is a list of field names. A step into a container is the constant element.
type fieldPath []string

const element = "[]"

func (p fieldPath) String() string {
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

// check records a difference at the current path unless same is true.
func (c *comparer) check(same bool) {
	if !same {
		c.record()
	}
}

// record records a difference at the current path, and the hidden fields that cause it.
func (c *comparer) record(causes ...fields.Hidden) {
	c.differences++
	if c.hiddenDepth > 0 {
		return
	}
	for _, cause := range causes {
		if !slices.ContainsFunc(c.found.Hidden, cause.SameAs) {
			c.found.Hidden = append(c.found.Hidden, cause)
		}
	}
	if len(c.found.Paths) == maxPaths {
		return
	}
	if here := c.path.String(); !slices.Contains(c.found.Paths, here) {
		c.found.Paths = append(c.found.Paths, here)
	}
}

// recordOpaque records a difference in a struct that is compared as one value, such as a time or an
// atomic. If it has no marshaler, the codec stores nothing of it, and Unstored may allow that.
func (c *comparer) recordOpaque(t reflect.Type) {
	whole := fields.Hidden{Owner: t}
	_, isPartlyStored := c.rules.PartlyStored[t]
	switch {
	case isPartlyStored, !fields.HasMarshaler(t) && whole.IsNamedIn(c.rules.Unstored):
		c.skipped++
	case fields.HasMarshaler(t):
		c.record()
	default:
		c.record(whole)
	}
}

// within compares two parts that are one step further down.
func (c *comparer) within(step string, t *traits, want, got reflect.Value) {
	if len(c.path) == maxDepth || c.isShallow && c.steps == maxShallowSteps {
		return
	}
	c.steps++
	if t.isScalar && sameScalar(want, got) {
		return // Most parts are equal scalars, which need no path.
	}
	c.path = append(c.path, step)
	c.values(t, want, got)
	c.path = c.path[:len(c.path)-1]
}

func (c *comparer) values(t *traits, want, got reflect.Value) {
	switch {
	case t.isScalar:
		c.check(sameScalar(want, got))
	case t.isTime:
		if !asTime(want).Equal(asTime(got)) {
			c.recordOpaque(want.Type())
		}
	case t.equal != nil:
		c.byOwnMethod(t, want, got)
	default:
		c.parts(t, want, got)
	}
}

// byOwnMethod believes the type's own Equal or Cmp, whether that says yes or no. After a no it still
// compares the parts, so that the path is as exact as it can be.
func (c *comparer) byOwnMethod(t *traits, want, got reflect.Value) {
	// Calling a method through reflection takes longer than the rest of the comparison, and most
	// wrapped times come back bit for bit.
	if !t.isGuarded && sameMemory(want, got) {
		return
	}
	equal, answered := t.equal(want, got)
	if equal {
		return
	}
	differences, skipped := c.differences, c.skipped
	c.parts(t, want, got)
	// The method's no may be about a field that is allowed to be lost.
	if !answered || c.differences > differences || c.skipped > skipped {
		return
	}
	// Its no means nothing about a value that it does not even call equal to itself, such as a NaN.
	whole := fields.Hidden{Owner: want.Type()}
	if isReflexive, _ := t.equal(got, got); isReflexive && !whole.IsNamedIn(c.rules.Unstored) {
		c.record(whole)
	}
}

// sameMemory reports whether two values of one type are known to consist of the same bytes.
func sameMemory(a, b reflect.Value) bool {
	if !a.CanAddr() || !b.CanAddr() {
		return false
	}
	size := a.Type().Size()
	return unsafe.String((*byte)(unsafe.Pointer(a.UnsafeAddr())), size) == unsafe.String((*byte)(unsafe.Pointer(b.UnsafeAddr())), size)
}

func (c *comparer) parts(t *traits, want, got reflect.Value) {
	switch want.Kind() {
	case reflect.Pointer:
		if !c.eitherIsNil(want, got) && c.firstVisit(t, want, got) {
			c.values(t.elem.get(), want.Elem(), got.Elem())
		}
	case reflect.Interface:
		c.interfaces(want, got)
	case reflect.Struct:
		c.structs(t, fields.Addressable(want), fields.Addressable(got))
	case reflect.Slice, reflect.Array:
		c.lists(t, want, got)
	case reflect.Map:
		c.maps(t, want, got)
	case reflect.Func, reflect.Chan:
		c.check(want.IsNil() == got.IsNil())
	default:
		c.check(sameScalar(want, got))
	}
}

func sameScalar(want, got reflect.Value) bool {
	switch want.Kind() {
	case reflect.String:
		return want.String() == got.String()
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return want.Int() == got.Int()
	case reflect.Bool:
		return want.Bool() == got.Bool()
	case reflect.Float32, reflect.Float64:
		return want.Float() == got.Float() || math.IsNaN(want.Float()) && math.IsNaN(got.Float())
	}
	return want.Equal(got)
}

func (c *comparer) interfaces(want, got reflect.Value) {
	if want.IsNil() {
		c.eitherIsNil(want, got)
		return
	}
	a, b := want.Elem(), got.Elem()
	t := traitsOf(a.Type())
	switch {
	case t.isError:
		// Programs recognize errors with errors.Is, so only the very same error will do.
		c.check(a.Comparable() && a.Equal(b))
	case b.IsValid() && a.Type() == b.Type():
		c.values(t, a, b)
	case b.IsValid() && SameNumber(a, b):
	case c.hasSameContent(want, got):
		// The content says nothing of what the format left out or changed while writing it.
		if hidden, isAltered := alterationsIn(c.rules, want); isAltered {
			c.record(hidden...)
		}
	default:
		c.check(!b.IsValid() && isEmpty(a))
	}
}

// hasSameContent reports whether an any has come back as another type with the same encoded content.
func (c *comparer) hasSameContent(want, got reflect.Value) bool {
	if c.rules.Written == nil || want.Type().NumMethod() > 0 {
		return false
	}
	content, ok := c.rules.Written(want.Interface())
	return ok && len(Rules{}.Compare(reflect.ValueOf(&content).Elem(), reflect.ValueOf(new(got.Interface())).Elem()).Paths) == 0
}

// eitherIsNil compares two pointers or interfaces if one of them is nil, and reports whether it did.
func (c *comparer) eitherIsNil(want, got reflect.Value) bool {
	switch {
	case want.IsNil():
		c.check(got.IsNil() || isEmpty(got.Elem()))
	case got.IsNil():
		c.check(isEmpty(want.Elem()))
	default:
		return false
	}
	return true
}

// isEmpty reports whether v is nil or empty, so that a pointer to it may come back as nil.
func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Slice, reflect.Map:
		return v.Len() == 0 || traitsOf(v.Type()).isRawJSON && sameJSON(v.Bytes(), nil)
	case reflect.Pointer, reflect.Interface:
		return v.IsNil()
	}
	return false
}

func (c *comparer) lists(t *traits, want, got reflect.Value) {
	switch {
	case t.isBytes:
		a, b := fields.BytesOf(want), fields.BytesOf(got)
		c.check(bytes.Equal(a, b) || t.isRawJSON && sameJSON(a, b))
	case want.Len() != got.Len():
		c.record()
	case want.Len() == 0:
	case want.Kind() == reflect.Array || c.firstVisit(t, want, got):
		elem := t.elem.get()
		for i := range want.Len() {
			c.within(element, elem, want.Index(i), got.Index(i))
		}
	}
}

// addressPair identifies a pair of pointers, slices or maps.
type addressPair struct {
	want, got unsafe.Pointer
	traits    *traits
	length    int
}

// firstVisit reports whether the pair has yet to be compared. Values can be cyclic, either through
// fields that no codec sees or because the codec allows it.
func (c *comparer) firstVisit(t *traits, want, got reflect.Value) bool {
	pair := addressPair{want: want.UnsafePointer(), got: got.UnsafePointer(), traits: t}
	if pair.want == pair.got {
		return false
	}
	if !t.mayCycle {
		return true
	}
	if want.Kind() == reflect.Slice {
		pair.length = want.Len()
	}
	if c.visited[pair] {
		return false
	}
	if c.visited == nil {
		c.visited = map[addressPair]bool{}
	}
	c.visited[pair] = true
	return true
}
