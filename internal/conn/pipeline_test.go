package conn

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPipeline_GrowsOnlyOnAQuickNetwork(t *testing.T) {
	const size = 4 << 10
	for rate, limit := range map[int]int{1 << 20: usualSharedBytes, 1 << 30: maxSharedBytes} {
		withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
			f.rate = rate
			f.readAll(t, 1000, size, get, f.fill("k", 1000, size))
			assert.Greater(t, f.largest, limit/2)
			assert.LessOrEqual(t, f.largest, limit)
		})
	}
}
