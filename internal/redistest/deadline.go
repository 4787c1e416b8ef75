package redistest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// overrun is how long a busy machine may keep a call from returning once its time is up.
const overrun = 2 * time.Second

// Within fails t unless call returns about when limit has passed, or sooner.
func Within(t testing.TB, limit time.Duration, call func()) {
	t.Helper()
	start := time.Now()
	call()
	require.Less(t, time.Since(start), limit+overrun, "the limit is %v", limit)
}
