package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/msgpack"
	"github.com/typedcache/typedcache/internal/value/wrappers"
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

// JSONFuncs is [JSON] with another library's functions, such as those of goccy/go-json. The library
// must name and skip fields as encoding/json does, and match names in any case. Unlike with [Funcs],
// the cache then still refuses hidden fields in New, and notices changed structs.
func JSONFuncs(marshal func(any) ([]byte, error), unmarshal func([]byte, any) error) Codec {
	if marshal == nil || unmarshal == nil {
		return wrappers.Invalidf("codec.JSONFuncs was given a nil function")
	}
	return &jsonFuncs{funcs{marshal, unmarshal}}
}

type jsonFuncs struct{ funcs }

// NamesFieldsAsJSON tells a cache that it can apply the rules of encoding/json.
func (*jsonFuncs) NamesFieldsAsJSON() {}

// explainJSON rewords an error of encoding/json so that it does not quote the input.
func explainJSON(err error) error {
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return errs.Safef(err, "invalid JSON at byte %d", e.Offset)
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(e.Value, " ")
		return errs.Safef(err, "the JSON %s at byte %d does not fit the type %v", kind, e.Offset, e.Type)
	}
	if e, ok := errors.AsType[*json.UnsupportedTypeError](err); ok {
		return errs.Safef(err, "JSON cannot store a %v", e.Type)
	}
	if _, ok := errors.AsType[*json.UnsupportedValueError](err); ok {
		return errs.Safef(err, "JSON cannot store a cyclic value, NaN or an infinity")
	}
	return errs.Redact(err)
}
