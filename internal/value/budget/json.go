package budget

import (
	"bytes"
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/typedcache/typedcache/internal/value/typeinfo"
)

var (
	listType   = reflect.TypeFor[[]any]()
	objectType = reflect.TypeFor[map[string]any]()
)

// CheckJSON gives ErrSpent if decoding text into a variable of type t would go
// over the limit. Most texts have too few values for that, and are not parsed.
func CheckJSON(text []byte, t reflect.Type) error {
	affordable := Base / greatestCost(t)
	if uint64(len(text)) <= affordable || mostValues(text) <= affordable {
		return nil
	}
	b := For(len(text))
	return b.SpendOnJSON(text, t)
}

// SpendOnJSON takes the cost of decoding text into a variable of type t, which
// encoding/json offers no way to count as it goes. What a type's own
// UnmarshalJSON builds is taken to follow its fields. Invalid JSON costs nothing,
// as encoding/json refuses it before it builds anything.
func (b *Budget) SpendOnJSON(text []byte, t reflect.Type) error {
	if !json.Valid(text) {
		return nil
	}
	w := jsonWalk{b, text}
	return w.value(t)
}

// mostValues is at least the number of values in text. Each but the first follows
// an opening bracket or a comma.
func mostValues(text []byte) uint64 {
	return uint64(1 + bytes.Count(text, []byte(",")) + bytes.Count(text, []byte("[")) + bytes.Count(text, []byte("{")))
}

// greatestCost is more than one value can cost, anywhere within a t.
var greatestCost = typeinfo.Memo(func(t reflect.Type) uint64 {
	total := uint64(mapMinSlots * mapMaxSlot)
	isStored := func(f reflect.StructField) bool { return f.IsExported() || f.Anonymous }
	typeinfo.Reaches(t, isStored, func(inner reflect.Type) bool {
		total += uint64(inner.Size())
		return false
	})
	return total
})

// jsonWalk goes through valid JSON beside the type that it is to be decoded into.
// A json.Decoder's tokens would take more memory than the budget is to save.
type jsonWalk struct {
	budget *Budget
	rest   []byte
}

// next skips what stands between values, and returns the byte that follows.
func (w *jsonWalk) next() byte {
	for strings.IndexByte(" \t\r\n,:", w.rest[0]) >= 0 {
		w.rest = w.rest[1:]
	}
	return w.rest[0]
}

// maxPointers ends the following of a pointer type that points to itself.
const maxPointers = 32

// value passes one value. A nil t means that the value is not decoded.
func (w *jsonWalk) value(t reflect.Type) error {
	first := w.next()
	for hops := 0; t != nil && t.Kind() == reflect.Pointer && first != 'n' && hops < maxPointers; hops++ {
		t = t.Elem()
		if err := w.budget.Spend(1, t.Size()); err != nil {
			return err
		}
	}
	isAny := t != nil && t.Kind() == reflect.Interface
	if isAny && first != 'n' {
		if err := w.budget.Spend(1, listType.Size()); err != nil {
			return err
		}
	}
	switch {
	case first == '[' && isAny:
		return w.list(listType)
	case first == '[':
		return w.list(t)
	case first == '{' && isAny:
		return w.object(objectType)
	case first == '{':
		return w.object(t)
	}
	w.scalar()
	return nil
}

// scalar passes a string, a number or a literal, and returns its text.
func (w *jsonWalk) scalar() []byte {
	end := 1
	if w.rest[0] == '"' {
		for ; w.rest[end] != '"'; end++ {
			if w.rest[end] == '\\' {
				end++
			}
		}
		end++
	} else {
		for end < len(w.rest) && strings.IndexByte(",]}", w.rest[end]) < 0 {
			end++
		}
	}
	text := w.rest[:end]
	w.rest = w.rest[end:]
	return text
}

func (w *jsonWalk) list(t reflect.Type) error {
	var item reflect.Type
	var size uintptr
	if t != nil && (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) {
		item = t.Elem()
		if t.Kind() == reflect.Slice {
			size = item.Size()
		}
	}
	w.rest = w.rest[1:]
	for w.next() != ']' {
		if err := cmp.Or(w.budget.Spend(1, size), w.value(item)); err != nil {
			return err
		}
	}
	w.rest = w.rest[1:]
	return nil
}

func (w *jsonWalk) object(t reflect.Type) error {
	isMap := t != nil && t.Kind() == reflect.Map
	var paid []reflect.Type // the embedded structs that have been made
	count := 0
	w.rest = w.rest[1:]
	for ; w.next() != '}'; count++ {
		key := w.scalar()
		var member jsonField
		if isMap {
			member.typ = t.Elem()
		} else if t != nil && t.Kind() == reflect.Struct {
			member = fieldsOf(t).find(key)
		}
		for _, embedded := range member.behind {
			if !slices.Contains(paid, embedded) {
				paid = append(paid, embedded)
				if err := w.budget.Spend(1, embedded.Size()); err != nil {
					return err
				}
			}
		}
		if err := w.value(member.typ); err != nil {
			return err
		}
	}
	w.rest = w.rest[1:]
	if isMap {
		return w.budget.SpendOnMap(t, count)
	}
	return nil
}

type jsonField struct {
	typ    reflect.Type
	behind []reflect.Type // the structs of the embedded pointers that lead to it
}

// jsonFields holds a struct's fields by their names, and by their folded names.
type jsonFields struct{ exact, folded map[string]jsonField }

func (f jsonFields) find(quoted []byte) jsonField {
	key := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(key, '\\') >= 0 {
		var unescaped string
		_ = json.Unmarshal(quoted, &unescaped) // The text is known to be valid.
		key = []byte(unescaped)
	}
	if field, ok := f.exact[string(key)]; ok {
		return field
	}
	var room [64]byte
	return f.folded[string(typeinfo.AppendFolded(room[:0], key))]
}

// fieldsOf visits embedded structs breadth first, since the outermost field wins a name.
var fieldsOf = typeinfo.Memo(func(t reflect.Type) jsonFields {
	fields := jsonFields{map[string]jsonField{}, map[string]jsonField{}}
	seen := map[reflect.Type]bool{}
	for queue := []jsonField{{typ: t}}; len(queue) > 0; queue = queue[1:] {
		outer := queue[0]
		if seen[outer.typ] {
			continue
		}
		seen[outer.typ] = true
		for f := range outer.typ.Fields() {
			tag := f.Tag.Get("json")
			name, _, _ := strings.Cut(tag, ",")
			switch {
			case tag == "-":
			case typeinfo.EmbedsStruct(f) && name == "":
				embedded := jsonField{typeinfo.Pointee(f.Type), outer.behind}
				if f.Type.Kind() == reflect.Pointer {
					embedded.behind = append(slices.Clip(outer.behind), embedded.typ)
				}
				queue = append(queue, embedded)
			case f.IsExported() || typeinfo.EmbedsStruct(f):
				fields.add(cmp.Or(name, f.Name), jsonField{f.Type, outer.behind})
			}
		}
	}
	return fields
})

func (f jsonFields) add(name string, field jsonField) {
	if _, taken := f.exact[name]; !taken {
		f.exact[name] = field
	}
	folded := string(typeinfo.AppendFolded(nil, []byte(name)))
	if _, taken := f.folded[folded]; !taken {
		f.folded[folded] = field
	}
}
