package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/msgpack"
)

// JSON stores values with encoding/json, so programs in any language can read them. It is the
// default codec.
type JSON struct{}

// Marshal returns the JSON of *v.
func (JSON) Marshal(v any) ([]byte, error) {
	data, err := msgpack.MarshalJSON(v)
	if err != nil {
		return nil, explainJSON(err)
	}
	// encoding/json can write deeper nesting than it is able to read.
	if len(data) > 2*msgpack.MaxDepth && bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > msgpack.MaxDepth && !json.Valid(data) {
		return nil, msgpack.ErrTooDeep
	}
	return data, nil
}

// Unmarshal decodes JSON into *v.
func (JSON) Unmarshal(data []byte, v any) error {
	if err := json.Unmarshal(data, v); err != nil {
		return explainJSON(err)
	}
	return nil
}

// explainJSON rewords an error of encoding/json so that it does not quote the input.
func explainJSON(err error) error {
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return errs.Safef(err, "invalid JSON at byte %d", e.Offset)
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(e.Value, " ")
		return errs.Safef(err, "the JSON %s at byte %d does not fit a %v", kind, e.Offset, e.Type)
	}
	if e, ok := errors.AsType[*json.UnsupportedTypeError](err); ok {
		return errs.Safef(err, "JSON cannot store a %v", e.Type)
	}
	if _, ok := errors.AsType[*json.UnsupportedValueError](err); ok {
		return errs.Safef(err, "JSON cannot store a cyclic value, NaN or an infinity")
	}
	return errs.Redact(err)
}
