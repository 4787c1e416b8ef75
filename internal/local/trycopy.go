package local

import (
	"net/netip"
	"reflect"
	"slices"
	"time"
)

// maxCopyDepth limits how often a copy passes through an interface or a recursive type. It ends a cycle.
const maxCopyDepth = 1000

// TryCopy returns a deep copy of value. It is slower than a [Copier], but judges the value and not its
// type, so it also handles interfaces and recursive types. It reports false if the value has a cycle, a
// function, a channel, or an unexported reference that is not nil. Errors are shared, because a copy
// would not match in [errors.Is].
func TryCopy[T any](value T) (_ T, ok bool) {
	c := &valueCopy{steps: map[reflect.Type]copyStep{}}
	c.copy(reflect.ValueOf(&value).Elem())
	return value, !c.failed
}

// valueCopy is one call of [TryCopy]. Its methods are the steps for what a type alone does not decide.
type valueCopy struct {
	steps  map[reflect.Type]copyStep
	depth  int
	failed bool
}

func (c *valueCopy) copy(v reflect.Value) {
	c.failed = c.failed || c.depth == maxCopyDepth
	if c.failed {
		return
	}
	step, planned := c.steps[v.Type()]
	if !planned {
		step, _ = copyPlanner{value: c}.plan(v.Type(), nil)
		c.steps[v.Type()] = step
	}
	c.depth++
	step.run(v)
	c.depth--
}

func (c *valueCopy) copyInterface(v reflect.Value) {
	if _, isError := v.Interface().(error); isError || v.IsNil() {
		return
	}
	own := reflect.New(v.Elem().Type()).Elem()
	own.Set(v.Elem())
	c.copy(own)
	v.Set(own)
}

func (c *valueCopy) requireZero(v reflect.Value) { c.failed = c.failed || !v.IsZero() }

// isImmutable reports whether values of t may be shared although they have unexported references.
func isImmutable(t reflect.Type) bool {
	return slices.Contains([]reflect.Type{reflect.TypeFor[*time.Location](), reflect.TypeFor[netip.Addr]()}, t) ||
		t.PkgPath() == "github.com/shopspring/decimal" && t.Name() == "Decimal"
}
