package types_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/typedcache/typedcache"
)

func TestKubernetes_QuantityInAnAnyComesBackAsItsText(t *testing.T) {
	for name, c := range codecs {
		cache, err := newCache[map[string]any](t, typedcache.Options{Codec: c})
		require.NoError(t, err)
		require.NoError(t, cache.Set(t.Context(), "k", map[string]any{"cpu": resource.MustParse("0.5")}), name)
		got, err := cache.Get(t.Context(), "k")
		require.NoError(t, err)
		assert.Equal(t, map[string]any{"cpu": "500m"}, got, name)
	}
}
