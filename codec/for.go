package codec

import (
	"reflect"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/wrappers"
)

// For makes a [Codec] from a pair of functions for one type, such as a protobuf message. A cache of
// any other type refuses it in New. The functions must be safe for concurrent use, and unmarshal
// must not keep or change its input.
func For[T any](marshal func(T) ([]byte, error), unmarshal func([]byte) (T, error)) Codec {
	if marshal == nil || unmarshal == nil {
		return wrappers.Invalidf("codec.For was given a nil function")
	}
	return &forType[T]{marshal, unmarshal}
}

type forType[T any] struct {
	marshal   func(T) ([]byte, error)
	unmarshal func([]byte) (T, error)
}

func (f *forType[T]) Marshal(v any) ([]byte, error) {
	target, err := f.target(v)
	if err != nil {
		return nil, err
	}
	return f.marshal(*target)
}

func (f *forType[T]) Unmarshal(data []byte, v any) error {
	target, err := f.target(v)
	if err != nil {
		return err
	}
	value, err := f.unmarshal(data)
	if err != nil {
		return err
	}
	*target = value
	return nil
}

func (f *forType[T]) target(v any) (*T, error) {
	target, _ := v.(*T)
	if target == nil {
		return nil, errs.Safef(nil, "codec.For needs a %T that is not nil, and was given a %T", target, v)
	}
	return target, nil
}

// CheckValueType returns an error unless t is T. A cache calls it in New.
func (f *forType[T]) CheckValueType(t reflect.Type) error {
	if own := reflect.TypeFor[T](); t != own {
		return errs.Safef(nil, "codec.For was made for a %v, not for a %v", own, t)
	}
	return nil
}
