package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/pack"
)

// JSON is encoding/json. Any language reads what it stores.
type JSON struct{}

// Marshal returns the JSON of *v.
func (JSON) Marshal(v any) ([]byte, error) {
	data, err := pack.MarshalJSON(v)
	if err != nil {
		return nil, explainJSON(err)
	}
	// encoding/json writes nesting that it then refuses to read.
	if len(data) > 2*pack.MaxDepth && bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > pack.MaxDepth && !json.Valid(data) {
		return nil, pack.ErrTooDeep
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

// explainJSON says what encoding/json said, less the input that it quotes.
func explainJSON(err error) error {
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return errs.Safef(err, "invalid JSON at byte %d", e.Offset)
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(e.Value, " ")
		return errs.Safef(err, "the JSON %s at byte %d does not fit a %v", kind, e.Offset, e.Type)
	}
	if e, ok := errors.AsType[*json.UnsupportedTypeError](err); ok {
		return errs.Safef(err, "JSON cannot hold a %v", e.Type)
	}
	if _, ok := errors.AsType[*json.UnsupportedValueError](err); ok {
		return errs.Safef(err, "JSON cannot hold a cyclic value, NaN or an infinity")
	}
	return errs.Redact(err)
}
