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

// Schema returns 16 hexadecimal digits that identify the stored shape of t.
//
// They are stored in entries, so they must be the same in every later release. Any change to what
// is hashed here would make misses of all the entries that use them.
func Schema(t reflect.Type) string {
	g := schemaGraph{numbers: map[schemaType]int{}}
	g.add(schemaType{typ: t})
	sum := sha256.Sum256([]byte(g.describe()))
	return hex.EncodeToString(sum[:8])
}

// schemaType is a type within a schema. internal is true among the unexported fields of a generic
// type that marshals itself, such as an Optional[T]. Those fields are the only way to reach its T.
type schemaType struct {
	typ      reflect.Type
	internal bool
}

// schemaNode describes one type, and refers to the types that it is made of.
type schemaNode struct {
	label string
	parts []int
}

// schemaGraph has a node for a type, with the number 0, and one for each type within it.
type schemaGraph struct {
	nodes   []schemaNode
	numbers map[schemaType]int
}

func (g *schemaGraph) add(p schemaType) int {
	if number, ok := g.numbers[p]; ok {
		return number
	}
	number := len(g.nodes)
	g.numbers[p] = number
	g.nodes = append(g.nodes, schemaNode{})
	label, parts := shapeOf(p)
	n := schemaNode{label: label}
	for _, part := range parts {
		n.parts = append(n.parts, g.add(part))
	}
	g.nodes[number] = n
	return number
}

func shapeOf(p schemaType) (label string, parts []schemaType) {
	t := p.typ
	label = t.Kind().String()
	name, _, isGeneric := strings.Cut(t.Name(), "[")
	if t == reflect.TypeFor[json.RawMessage]() {
		name = "RawMessage" // In some builds, it is an alias of a type with another name.
	}
	marshals := marshalsInSchema(t)
	if marshals {
		label += " " + name
	}
	internal := p.internal || marshals && isGeneric
	switch t.Kind() {
	case reflect.Array:
		return fmt.Sprint(label, " ", t.Len()), []schemaType{{t.Elem(), internal}}
	case reflect.Pointer, reflect.Slice:
		return label, []schemaType{{t.Elem(), internal}}
	case reflect.Map:
		return label, []schemaType{{t.Key(), internal}, {t.Elem(), internal}}
	case reflect.Struct:
		// The internals of the standard library's generic types change with Go's version.
		showsInternals := internal && isGeneric && !slices.Contains([]string{"sync/atomic", "unique", "weak"}, t.PkgPath())
		for f := range t.Fields() {
			switch {
			case isInSchema(f):
				label += fmt.Sprintf(" %x:%x", storedName(t, f), string(f.Tag))
				parts = append(parts, schemaType{f.Type, internal})
			case showsInternals && !f.IsExported() && !IsLock(f.Type):
				label += " hidden"
				parts = append(parts, schemaType{f.Type, internal})
			}
		}
	}
	return label, parts
}

// storedName returns the name of f, which is a field of t. An embedded struct is named after its
// type, so that name counts only if Msgpack stores it.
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
func (g *schemaGraph) describe() string {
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

// shapes numbers the nodes so that two have the same number if no path through their parts tells
// them apart. All begin with the same number, and each round looks one level deeper.
func (g *schemaGraph) shapes() []int {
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
