package e2e_test

import (
	"go/build"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/work"
)

// importsByFolder lists what each package imports outside its tests. Ours are named by their folders.
func importsByFolder(t *testing.T) map[string][]string {
	const root, module = "../..", "github.com/typedcache/typedcache"
	imports := map[string][]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if slices.Contains([]string{".git", "testdata", "examples", "benchmarks"}, entry.Name()) {
			return fs.SkipDir
		}
		folder, _ := filepath.Rel(root, path)
		folder = filepath.ToSlash(folder)
		found, _ := build.ImportDir(path, 0) // a folder without Go files imports nothing
		for _, imported := range found.Imports {
			if rest, ours := strings.CutPrefix(imported, module); ours {
				imported = filepath.ToSlash(filepath.Join(".", rest))
			}
			imports[folder] = append(imports[folder], imported)
		}
		return nil
	}))
	return imports
}

func TestImports_FollowTheLayout(t *testing.T) {
	t.Parallel()
	imports := importsByFolder(t)
	layers := []string{"session", ".", "internal/load", "internal/store", "internal/conn"}
	for i, layer := range layers {
		require.NotEmpty(t, imports[layer], layer)
		for _, above := range layers[:i] {
			assert.NotContains(t, imports[layer], above, "calls go down only, but not in %s", layer)
		}
	}
	for prefix, allowed := range map[string][]string{
		"go.opentelemetry.io/":          {"otelcache"},
		"github.com/alicebob/miniredis": {"embedded", "cachetest", "internal/redistest"},
		"session/":                      {"session"},
	} {
		for folder, imported := range imports {
			if slices.ContainsFunc(imported, func(path string) bool { return strings.HasPrefix(path, prefix) }) {
				assert.Contains(t, allowed, folder, "it imports %s", prefix)
			}
		}
	}
}

// Under testing/synctest, a timer that is due already can crash the race detector.
// The test is serial, since it counts allocations.
func TestSleep_OfNoTimeMakesNoTimer(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(1000, func() { _ = work.Sleep(ctx, 0) }))
}
