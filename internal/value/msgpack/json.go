package msgpack

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/compare"
	"github.com/typedcache/typedcache/internal/value/fields"
)

// Some types keep more through encoding/json than in their usual form, as one with
// unexported fields and JSON marshalers does. The type alone cannot say whether a
// value is such, and others keep less through JSON. Besides, a value that the usual
// form keeps must stay in it, for the first release to read. So each value of a
// doubtful type is given a trial: it is read back and compared, and is stored as JSON
// only if that keeps more.

// The JSON is stored in an extension. Its data starts with a mark, since a program
// may have registered the same number for an extension of its own.
const (
	jsonExtension = 'J'
	jsonMark      = "JSON"
)

// trialState lets one trial stand for those of all the parts within its value.
// Otherwise each level of a recursive type would read back all that is below it.
type trialState struct {
	running bool
	skipped bool // a doubtful part has been written without a trial of its own
	// failed lists the types of the enclosing values that JSON was no help for. It is
	// taken to be none for their parts of the same type.
	failed []reflect.Type
}

// withTrial wraps usual, which writes a doubtful type's usual form. With
// overridesErrors, JSON may also stand in for a form that cannot be written.
func withTrial(usual encodeFunc, overridesErrors bool) encodeFunc {
	return func(e *encoder, v reflect.Value) error {
		if slices.Contains(e.trial.failed, v.Type()) {
			return usual(e, v)
		}
		if e.trial.running {
			e.trial.skipped = true
			return usual(e, v)
		}
		v = fields.Addressable(v)
		start := e.mark()
		skipped, err := e.try(usual, v)
		if err != nil && (!overridesErrors || errors.Is(err, ErrTooDeep)) {
			return err
		}
		var text []byte
		got, readable := e.readBack(start, v.Type())
		if err == nil && readable {
			lost := compare.Differences(v, got)
			if len(lost) == 0 {
				return nil
			}
			text = jsonThatKeepsMore(v, lost, got.IsZero())
		} else {
			text = jsonWithoutLoss(v)
		}
		switch {
		case text != nil:
			e.replaceWithJSON(start, text)
			return nil
		case skipped:
			e.rewind(start)
			return e.tryParts(usual, v)
		}
		return err
	}
}

// tryParts writes v, for which JSON is no help as a whole, with a trial for each
// doubtful part.
func (e *encoder) tryParts(usual encodeFunc, v reflect.Value) error {
	e.trial.failed = append(e.trial.failed, v.Type())
	err := usual(e, v)
	e.trial.failed = e.trial.failed[:len(e.trial.failed)-1]
	return err
}

// try writes v in its usual form, parts and all.
func (e *encoder) try(usual encodeFunc, v reflect.Value) (skipped bool, err error) {
	outer := e.trial
	e.trial = trialState{running: true}
	defer func() {
		skipped = e.trial.skipped
		e.trial = outer
	}()
	// A marshaler that is promoted from a nil embedded pointer panics.
	defer errs.Recover(&err)
	return false, usual(e, v)
}

// readBack decodes what has been written since start.
func (e *encoder) readBack(start mark, t reflect.Type) (got reflect.Value, readable bool) {
	got = reflect.New(t).Elem()
	err := unmarshal(e.out.Bytes()[start.size:], e.internedBefore(start), got, false)
	return got, err == nil
}

// MarshalJSON is json.Marshal, which under json/v2 would overflow the stack on a cycle
// that is made of pointers and interfaces alone.
func MarshalJSON(v any) ([]byte, error) {
	if fields.IsJSONv2 && v != nil && compare.IsEndless(reflect.ValueOf(v)) {
		return nil, ErrTooDeep
	}
	return json.Marshal(v)
}

// throughJSON returns the JSON of the addressable v, and what that decodes to.
func throughJSON(v reflect.Value) (text []byte, got reflect.Value, err error) {
	defer errs.Recover(&err)
	text, err = MarshalJSON(v.Addr().Interface())
	if err != nil {
		return nil, got, err
	}
	got = reflect.New(v.Type())
	return text, got.Elem(), json.Unmarshal(bytes.Clone(text), got.Interface())
}

// jsonThatKeepsMore returns the JSON of v if that keeps some of the parts at the
// paths lost, and loses no others. Otherwise it returns nil. If the usual form kept
// nothing, a part need not be kept exactly: a time cut to seconds beats a zero one.
func jsonThatKeepsMore(v reflect.Value, lost []string, keptNothing bool) []byte {
	text, got, err := throughJSON(v)
	if err != nil {
		return nil
	}
	for _, path := range compare.AllLosses(v, got) {
		if !slices.ContainsFunc(lost, func(outer string) bool { return compare.Covers(outer, path) }) {
			return nil
		}
	}
	if keptNothing && !got.IsZero() {
		return text
	}
	changed := compare.Differences(v, got)
	if !slices.ContainsFunc(lost, func(path string) bool { return !slices.Contains(changed, path) }) {
		return nil
	}
	return text
}

// jsonWithoutLoss returns the JSON of v, or nil if that would lose something.
func jsonWithoutLoss(v reflect.Value) []byte {
	text, got, err := throughJSON(v)
	if err != nil || len(compare.Losses(v, got)) > 0 {
		return nil
	}
	return text
}

// avoidNil replaces the nil that was written for target, if one of its marshalers
// has another form for it. A pointer to target would otherwise come back nil.
func (e *encoder) avoidNil(start mark, target reflect.Value) {
	t := target.Type()
	if !fields.MarshalsItself(t) {
		return
	}
	if writesNilAsNil(t) {
		e.rewind(start)
		_, err := e.try(methodWriter{family: fields.WriterOf(t)}.encode, target)
		got, readable := e.readBack(start, reflect.PointerTo(t))
		if err == nil && readable && len(compare.Differences(target.Addr(), got)) == 0 {
			return
		}
		e.rewind(start)
		e.out.WriteByte(msgpcode.Nil)
	}
	if text := jsonWithoutLoss(target); text != nil && string(text) != "null" {
		e.replaceWithJSON(start, text)
	}
}

func (e *encoder) replaceWithJSON(start mark, text []byte) {
	e.rewind(start)
	_ = e.wire.EncodeExtHeader(jsonExtension, len(jsonMark)+len(text)) // A bytes.Buffer cannot fail.
	e.out.WriteString(jsonMark)
	e.out.Write(text)
}

// mark is a moment in an encoding, which the encoder can go back to.
type mark struct{ size, interned, offsets, depth, hops int }

func (e *encoder) mark() mark {
	return mark{e.out.Len(), len(e.interned), len(e.offsets), e.depth, e.hops}
}

func (e *encoder) rewind(to mark) {
	e.out.Truncate(to.size)
	e.offsets = e.offsets[:to.offsets]
	e.depth, e.hops = to.depth, to.hops
	maps.DeleteFunc(e.interned, func(_ string, index int) bool { return index >= to.interned })
}

// internedBefore returns the dictionary that a decoder has when it reaches m.
func (e *encoder) internedBefore(m mark) []string {
	list := make([]string, m.interned)
	for text, index := range e.interned {
		if index < m.interned {
			list[index] = text
		}
	}
	return list
}

// atJSON reports whether the extension that comes next is the one that holds JSON.
func (d *decoder) atJSON() bool {
	start := d.in.at
	id, size, err := d.wire.DecodeExtHeader()
	marked := bytes.HasPrefix(d.in.rest(), []byte(jsonMark))
	d.in.at = start
	return err == nil && id == jsonExtension && size > len(jsonMark) && marked
}

// json decodes the extension that atJSON has found.
func (d *decoder) json(v reflect.Value) error {
	_, size, err := d.wire.DecodeExtHeader()
	if err != nil {
		return err
	}
	data, err := d.in.take(size)
	if err != nil {
		return err
	}
	// The input is not ours to give away, and not every unmarshaler copies what it keeps.
	text := bytes.Clone(data[len(jsonMark):])
	if d.exact {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		return decoder.Decode(v.Addr().Interface())
	}
	return json.Unmarshal(text, v.Addr().Interface())
}
