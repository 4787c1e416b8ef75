package redistest

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// PageShows checks that each block of Go on a page of the manual appears in one of the
// source files, whatever its spacing.
func PageShows(t testing.TB, page string, files ...string) {
	t.Helper()
	read := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return strings.Join(strings.Fields(string(text)), " ")
	}
	var source strings.Builder
	for _, file := range files {
		source.WriteString(read(file))
	}
	blocks := strings.Split(read(page), "```go ")[1:]
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		code, _, _ := strings.Cut(block, " ```")
		assert.True(t, strings.Contains(source.String(), code), "not in the source: %s", code)
	}
}
