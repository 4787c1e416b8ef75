package value_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value"
)

// reports collects what a Coder reports.
type reports []error

func newCoder[T any](t *testing.T, c codec.Codec, verify bool) (*value.Coder[T], *reports) {
	t.Helper()
	reported := &reports{}
	coder, err := value.New[T](value.Config{
		Codec: c, MaxSize: 1000, Verify: verify,
		Report: func(_ context.Context, err error) { *reported = append(*reported, err) },
	})
	require.NoError(t, err)
	return coder, reported
}

func errOfNew[T any](c codec.Codec) error {
	_, err := value.New[T](value.Config{Codec: c})
	return err
}

type opaque struct{ text string }

func TestNew_RefusesCodecForAnotherType(t *testing.T) {
	forOpaque := codec.For(
		func(o *opaque) ([]byte, error) { return []byte(o.text), nil },
		func(data []byte) (*opaque, error) { return &opaque{string(data)}, nil })
	for _, c := range []codec.Codec{
		forOpaque,
		compress.S2(forOpaque, 0),
		codec.Fallback(forOpaque, codec.JSON{}),
		compress.Zstd(codec.Fallback(compress.S2(forOpaque, 0), forOpaque), 0),
	} {
		assert.NoError(t, errOfNew[*opaque](c))
		assert.ErrorContains(t, errOfNew[opaque](c), "made for a *value_test.opaque, not for a value_test.opaque")
	}
	assert.ErrorContains(t, errOfNew[string](codec.Fallback(codec.JSON{}, compress.S2(forOpaque, 0))), "not for a string")
	assert.ErrorContains(t, errOfNew[string](codec.For[string](nil, nil)), "nil function")
	assert.ErrorContains(t, errOfNew[string](codec.Fallback(codec.JSON{}, nil)), "nil codec")
	assert.ErrorContains(t, errOfNew[string](compress.S2(nil, 0)), "nil inner codec")
	assert.ErrorContains(t, errOfNew[string](codec.Wrap(codec.JSON{}, reversed, nil)), "nil function")
	assert.ErrorContains(t, errOfNew[string](codec.JSONFuncs(nil, nil)), "nil function")
	assert.ErrorContains(t, errOfNew[int](compress.S2(codec.Raw{}, 0)), "codec.Raw needs")
}

type money struct{ cents int }

func (m money) MarshalJSON() ([]byte, error)     { return json.Marshal(m.cents) }
func (m *money) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &m.cents) }

func TestNew_RefusesTypeOfWhichNothingIsStored(t *testing.T) {
	for _, c := range []codec.Codec{codec.JSON{}, codec.Msgpack{}, compress.S2(codec.Fallback(codec.Msgpack{ArrayStructs: true}), 0)} {
		assert.NoError(t, errOfNew[[]money](c))
		assert.ErrorContains(t, errOfNew[struct{ Field opaque }](c), "nothing of a")
		assert.ErrorContains(t, errOfNew[[]opaque](c), "nothing of a")
	}
}

func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func TestErrors_UnwrapToTheCodecsMessage(t *testing.T) {
	for _, fail := range []func() error{
		func() error { return errors.New("secret") },
		func() error { panic("secret") },
		func() error { panic(errors.New("secret")) },
	} {
		failsToRead := codec.Funcs(json.Marshal, func([]byte, any) error { return fail() })
		reader, _ := newCoder[int](t, compress.S2(codec.Fallback(failsToRead), 100), true)
		writer, _ := newCoder[int](t, codec.Funcs(func(any) ([]byte, error) { return nil, fail() }, nil), false)
		_, decoding := reader.Decode("1")
		_, verifying := reader.EncodeWrite(1)
		_, loading := reader.EncodeLoaded(t.Context(), 1)
		_, encoding := writer.EncodeWrite(1)
		require.ErrorIs(t, decoding, errs.ErrCorrupt)
		for _, err := range []error{decoding, verifying, loading, encoding} {
			assert.NotContains(t, err.Error(), "secret")
			assert.EqualError(t, innermost(err), "secret")
		}
	}
}

func TestMaxSize_LimitsOnlyWrites(t *testing.T) {
	coder, _ := newCoder[[]byte](t, codec.Raw{}, true)
	_, err := coder.EncodeWrite(make([]byte, 1000))
	require.NoError(t, err)
	_, err = coder.EncodeWrite(make([]byte, 1001))
	require.ErrorIs(t, err, errs.ErrTooLarge)

	loaded, err := coder.EncodeLoaded(t.Context(), make([]byte, 1001))
	require.NoError(t, err)
	assert.Len(t, loaded.Value, 1001)
	assert.ErrorIs(t, coder.CheckSize(loaded.Payload), errs.ErrTooLarge)
}
