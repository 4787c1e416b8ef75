package codectest_test

import (
	"encoding/json"
	"testing"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/codectest"
)

// Run needs the T of a running test, so this example is compiled but not run.
func ExampleRun() {
	// In your package this is func TestMyCodec(t *testing.T).
	testMyCodec := func(t *testing.T) {
		codectest.Run(t, codec.Funcs(json.Marshal, json.Unmarshal))
	}
	_ = testMyCodec
}
