package routers_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManualShowsTheseRecipes(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return strings.Join(strings.Fields(string(text)), " ")
	}
	source := read("routers.go")
	blocks := strings.Split(read("../../docs/routers.md"), "```go ")[1:]
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		code, _, _ := strings.Cut(block, " ```")
		assert.True(t, strings.Contains(source, code), "not in the source: %s", code)
	}
}
