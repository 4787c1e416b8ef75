package fields

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Schema returns 16 hexadecimal digits that stand for the stored shape of t.
//
// They are stored in entries, and must be the same in every later release. Any
// change to what is hashed here turns all of its users' entries into misses.
func Schema(t reflect.Type) string {
	g := graph{numbers: map[place]int{}}
	g.add(place{typ: t})
	sum := sha256.Sum256([]byte(g.describe()))
	return hex.EncodeToString(sum[:8])
}

// place is a type, and whether it is among the internals of a generic type that
// marshals itself, such as an Optional[T]. Those are the only way to its T.
type place struct {
	typ      reflect.Type
	internal bool
}

// node is one type: what is to be said of it, and the types that it is made of.
type node struct {
	label string
	parts []int
}

// graph holds a type, as node 0, and all the types within it.
type graph struct {
	nodes   []node
	numbers map[place]int
}

func (g *graph) add(p place) int {
	if number, ok := g.numbers[p]; ok {
		return number
	}
	number := len(g.nodes)
	g.numbers[p] = number
	g.nodes = append(g.nodes, node{})
	label, parts := shapeOf(p)
	n := node{label: label}
	for _, part := range parts {
		n.parts = append(n.parts, g.add(part))
	}
	g.nodes[number] = n
	return number
}

func shapeOf(p place) (label string, parts []place) {
	t := p.typ
	label = t.Kind().String()
	name, _, isGeneric := strings.Cut(t.Name(), "[")
	if t == reflect.TypeFor[json.RawMessage]() {
		name = "RawMessage" // in some builds it is an alias of a type with another name
	}
	marshals := marshalsInSchema(t)
	if marshals {
		label += " " + name
	}
	internal := p.internal || marshals && isGeneric
	switch t.Kind() {
	case reflect.Array:
		return fmt.Sprint(label, " ", t.Len()), []place{{t.Elem(), internal}}
	case reflect.Pointer, reflect.Slice:
		return label, []place{{t.Elem(), internal}}
	case reflect.Map:
		return label, []place{{t.Key(), internal}, {t.Elem(), internal}}
	case reflect.Struct:
		// What the standard library keeps in its own generic types changes with Go's version.
		showsInternals := internal && isGeneric && !slices.Contains([]string{"sync/atomic", "unique", "weak"}, t.PkgPath())
		for f := range t.Fields() {
			switch {
			case isInSchema(f):
				label += fmt.Sprintf(" %x:%x", storedName(t, f), string(f.Tag))
				parts = append(parts, place{f.Type, internal})
			case showsInternals && !f.IsExported() && !IsLock(f.Type):
				label += " hidden"
				parts = append(parts, place{f.Type, internal})
			}
		}
	}
	return label, parts
}

// storedName is the name of f, a field of t. That of an embedded struct is a type's
// name, and counts only if Msgpack stores it.
func storedName(t reflect.Type, f reflect.StructField) string {
	if !EmbedsStruct(f) {
		return f.Name
	}
	for _, stored := range layoutWithin(nil, t, HasMsgpackMethod).Fields {
		if slices.Equal(stored.Index, f.Index) {
			return stored.Name
		}
	}
	return ""
}

// describe lists the graph's different shapes in the order in which they were met.
// It makes no difference whether two fields share a type, or have two types of one shape.
func (g *graph) describe() string {
	shapes := g.shapes()
	var text strings.Builder
	position := map[int]int{shapes[0]: 0}
	for queue := []int{0}; len(queue) > 0; queue = queue[1:] {
		n := g.nodes[queue[0]]
		text.WriteString(n.label)
		for _, part := range n.parts {
			if _, met := position[shapes[part]]; !met {
				position[shapes[part]] = len(position)
				queue = append(queue, part)
			}
			fmt.Fprintf(&text, " #%d", position[shapes[part]])
		}
		text.WriteByte('\n')
	}
	return text.String()
}

// shapes numbers the nodes so that two have the same number if no path through their
// parts tells them apart. All start out alike, and each round looks one step further.
func (g *graph) shapes() []int {
	shapes := make([]int, len(g.nodes))
	for count := 1; ; {
		numbers := map[string]int{}
		next := make([]int, len(g.nodes))
		for i, n := range g.nodes {
			key := n.label
			for _, part := range n.parts {
				key += fmt.Sprint(" #", shapes[part])
			}
			if _, ok := numbers[key]; !ok {
				numbers[key] = len(numbers)
			}
			next[i] = numbers[key]
		}
		if len(numbers) == count {
			return next
		}
		shapes, count = next, len(numbers)
	}
}
