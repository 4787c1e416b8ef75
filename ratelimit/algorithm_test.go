package ratelimit_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/ratelimit"
)

func TestAlgorithm_IsWrittenAndReadAsText(t *testing.T) {
	all := []ratelimit.Algorithm{ratelimit.TokenBucket, ratelimit.FixedWindow, ratelimit.SlidingWindow}
	written, err := json.Marshal(all)
	require.NoError(t, err)
	assert.JSONEq(t, `["TokenBucket", "FixedWindow", "SlidingWindow"]`, string(written))
	assert.Equal(t, "[TokenBucket FixedWindow SlidingWindow]", fmt.Sprint(all))

	for _, config := range []string{string(written), `["token-bucket", "FIXED_WINDOW", "slidingwindow"]`, `[0, 1, 2]`, `[null, "1", "2"]`} {
		var read []ratelimit.Algorithm
		require.NoError(t, json.Unmarshal([]byte(config), &read))
		assert.Equal(t, all, read, config)
	}
}

func TestAlgorithm_RefusesUnknownName(t *testing.T) {
	for _, config := range []string{`""`, `"leaky"`, `3`, `-1`, `{}`} {
		read := ratelimit.FixedWindow
		require.ErrorContains(t, json.Unmarshal([]byte(config), &read), "want TokenBucket", config)
		assert.Equal(t, ratelimit.FixedWindow, read)
	}
	_, err := ratelimit.Algorithm(7).MarshalText()
	require.ErrorContains(t, err, "is 7")
	assert.Equal(t, "Algorithm(7)", ratelimit.Algorithm(7).String())
}
