package value

import (
	"fmt"
	"reflect"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/compare"
	"github.com/typedcache/typedcache/internal/value/fields"
	"github.com/typedcache/typedcache/internal/value/wrappers"
)

// loss is a part of a value that does not come back.
type loss struct {
	id  string // It is the same for each loss of this kind at this path.
	err error
}

// readBack decodes the payload of value. Unless isProven is set, it also compares the two.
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
	found := c.rules.Compare(want, reflect.ValueOf(&decoded).Elem())
	if len(found.Paths) == 0 {
		return nil
	}
	cause, advice := compare.FindCause(c.rules.Format, want), c.adviceOn(found.Hidden)
	for _, path := range found.Paths {
		err := fmt.Errorf("%w: %s%s changes%s%s", errs.ErrLossy, rootName(want.Type()), path, cause.Explain(path), advice)
		losses = append(losses, loss{path, err})
	}
	return losses
}

// adviceOn returns the end of the message about a value that has lost these hidden fields.
func (c *Coder[T]) adviceOn(hidden []fields.Hidden) string {
	if len(hidden) == 0 {
		return ""
	}
	var names []string
	for _, h := range hidden {
		names = append(names, h.String())
	}
	// New could not check the type for this codec. It probably skips the same fields as JSON, and the
	// line to paste must also be enough for values in which other fields are set.
	if format, isKnown := formatOf(c.config.Codec); !isKnown {
		for _, field := range unnamedHidden(reflect.TypeFor[T](), format, c.rules.Unstored) {
			hidden = append(hidden, field.Hidden)
		}
	}
	return fmt.Sprintf(". The codec does not restore these hidden parts: %s. %s", listSome(names), unstoredAdvice(c.rules.Unstored, hidden))
}

// Difference returns the path of the first difference between two decoded values, such as
// "Product.Cents". The path never contains a value or a map key. Differences that are not losses,
// such as a time's zone, are ignored.
func (c *Coder[T]) Difference(a, b T) (path string, differ bool) {
	rules := c.rules
	rules.Written = nil // Both values are decoded already, so an any has its final type in each.
	found := rules.Compare(reflect.ValueOf(&a).Elem(), reflect.ValueOf(&b).Elem()).Paths
	if len(found) == 0 {
		return "", false
	}
	return rootName(reflect.TypeFor[T]()) + found[0], true
}

// unencodable describes a value that the codec refused with err.
func (c *Coder[T]) unencodable(value *T, err error) loss {
	what := fmt.Sprintf("encoding %v failed", reflect.TypeFor[T]())
	what += blame(wrappers.Writer(c.config.Codec), reflect.ValueOf(value).Elem(), marshal)
	return loss{what, fmt.Errorf("%s: %w", what, errs.Redact(err))}
}

// unreadable describes a value whose payload Decode refused with err.
func (c *Coder[T]) unreadable(value reflect.Value, err error) loss {
	writer := wrappers.Writer(c.config.Codec)
	if _, isKnown := formatOf(writer); !isKnown {
		writer = codec.JSON{} // See formatOf.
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

// blame returns a clause for an error message that names the part of value on which try fails. It
// replaces the codec's own message, which may quote the value.
func blame(writer codec.Codec, value reflect.Value, try func(codec.Codec, any) ([]byte, error)) string {
	format, isKnown := formatOf(writer)
	if !isKnown {
		return ""
	}
	what, where, remedy := compare.Culprit(format, value, func(part any) error {
		_, err := try(writer, part)
		return err
	})
	if where == "" {
		return ""
	}
	if remedy != "" {
		remedy = " (" + remedy + ")"
	}
	return fmt.Sprintf(", probably because of the %s %s%s%s", what, rootName(value.Type()), where, remedy)
}

// rootName returns the name that begins a path, such as "Order" for an Order or a pointer to one.
func rootName(t reflect.Type) string { return fields.TypeName(fields.Pointee(t)) }

// maxReported limits how many losses are remembered, because a recursive type has endlessly many
// paths.
const maxReported = 1000

// isNew remembers a loss, and reports whether it is the first with its id. Once maxReported losses
// are remembered, it always returns false.
func (c *Coder[T]) isNew(l loss) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reported[l.id] || len(c.reported) == maxReported {
		return false
	}
	c.reported[l.id] = true
	return true
}
