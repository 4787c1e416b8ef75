package tags_test

import (
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/tags"
)

func heapSize() int64 {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return int64(memory.HeapAlloc)
}

func TestHints_StayWithinTheirBoundAndKeepWhatIsUsed(t *testing.T) {
	for _, tagCount := range []int{1, 50, entry.MaxTags} {
		size := tagCount * (entry.TagSize + entry.TokenSize)
		before, hints := heapSize(), tags.NewHints()
		count := 3 * tags.MaxHintBytes / (size + 64)
		for i := range count {
			stored := strings.Repeat("t", size+100) // The tokens are followed by a payload.
			hints.Remember(strconv.Itoa(i), entry.TagTokens(stored[:size]))
			hints.Remember("hot", "hot tokens")
			if i%(count/10) == 0 {
				assert.Less(t, heapSize()-before, int64(tags.MaxHintBytes), "%d tags", tagCount)
			}
		}
		assert.Empty(t, hints.Get("0"))
		assert.Len(t, hints.Get(strconv.Itoa(count-1)), size)
		assert.EqualValues(t, "hot tokens", hints.Get("hot"))
		hints.Remember("hot", "")
		assert.Empty(t, hints.Get("hot"))
	}
}
