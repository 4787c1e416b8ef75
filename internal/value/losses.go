package value

import (
	"fmt"
	"reflect"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/compare"
	"github.com/typedcache/typedcache/internal/value/fields"
)

// loss is a part of a value that does not come back.
type loss struct {
	id  string // the same for each loss of this kind at this path
	err error
}

// readBack decodes the payload of value, and compares the two unless isProven is set.
func (c *Coder[T]) readBack(value *T, payload string, isProven bool) (T, []loss) {
	decoded, err := c.Decode(payload)
	if err != nil {
		return decoded, []loss{c.unreadable(reflect.ValueOf(value).Elem(), err)}
	}
	if isProven {
		return decoded, nil
	}
	return decoded, c.lossesOf(value, decoded)
}

func (c *Coder[T]) lossesOf(value *T, decoded T) (losses []loss) {
	want := reflect.ValueOf(value).Elem()
	for _, path := range c.rules.Losses(want, reflect.ValueOf(&decoded).Elem()) {
		losses = append(losses, loss{path, fmt.Errorf("%w: %s%s changes", errs.ErrLossy, rootName(want.Type()), path)})
	}
	return losses
}

// Difference returns the path of the first difference between two decoded values, such as
// "Product.Cents". The path never contains a value or a map key. Differences that are not losses,
// such as a time's zone, are ignored.
func (c *Coder[T]) Difference(a, b T) (path string, differ bool) {
	rules := c.rules
	rules.Written = nil // Both values are decoded already, so an any has its final type in each.
	found := rules.Losses(reflect.ValueOf(&a).Elem(), reflect.ValueOf(&b).Elem())
	if len(found) == 0 {
		return "", false
	}
	return rootName(reflect.TypeFor[T]()) + found[0], true
}

// unencodable describes a value that the codec refused with err.
func (c *Coder[T]) unencodable(value *T, err error) loss {
	what := fmt.Sprintf("encoding %v failed", reflect.TypeFor[T]())
	what += blame(writerOf(c.config.Codec), reflect.ValueOf(value).Elem(), marshal)
	return loss{what, fmt.Errorf("%s: %w", what, errs.Redact(err))}
}

// unreadable describes a value whose payload Decode refused with err.
func (c *Coder[T]) unreadable(value reflect.Value, err error) loss {
	writer := writerOf(c.config.Codec)
	if _, isKnown := formatOf(writer); !isKnown {
		writer = codec.JSON{} // as in formatOf
	}
	what := rootName(value.Type()) + " cannot be read back" + blame(writer, value, roundTrip)
	return loss{what, errs.Mark(errs.ErrLossy, fmt.Errorf("%s: %s: %w", errs.ErrLossy.Error(), what, err))}
}

func roundTrip(c codec.Codec, pointer any) ([]byte, error) {
	data, err := marshal(c, pointer)
	if err != nil {
		return nil, err
	}
	return data, unmarshal(c, data, reflect.New(reflect.TypeOf(pointer).Elem()).Interface())
}

// blame names the part of value on which try fails, for the middle of an error's message.
// A codec's own message may quote the value, and so cannot be shown.
func blame(writer codec.Codec, value reflect.Value, try func(codec.Codec, any) ([]byte, error)) string {
	format, isKnown := formatOf(writer)
	if !isKnown {
		return ""
	}
	what, where := compare.Culprit(format, value, func(part any) error {
		_, err := try(writer, part)
		return err
	})
	if where == "" {
		return ""
	}
	return fmt.Sprintf(", probably because of the %s %s%s", what, rootName(value.Type()), where)
}

// rootName begins a path: "Order" for an Order or a pointer to one.
func rootName(t reflect.Type) string { return fields.TypeName(fields.Pointee(t)) }

// maxReported bounds the losses that are remembered, as a recursive type has paths without end.
const maxReported = 1000

// isNew notes a loss, and reports whether it is the first of its id. Past maxReported, none is.
func (c *Coder[T]) isNew(l loss) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reported[l.id] || len(c.reported) == maxReported {
		return false
	}
	c.reported[l.id] = true
	return true
}
