package e2e_test

import (
	"cmp"
	"go/build"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/work"
)

const repositoryRoot, modulePath = "../..", "github.com/typedcache/typedcache"

// importsByPackage lists what each package of the module imports outside its tests. The module's own
// packages are named by their folders, and the root is named "typedcache".
func importsByPackage(t *testing.T) (own, foreign map[string][]string) {
	nameOf := func(folder string) string {
		return cmp.Or(strings.TrimPrefix(filepath.ToSlash(folder), "/"), "typedcache")
	}
	own, foreign = map[string][]string{}, map[string][]string{}
	require.NoError(t, filepath.WalkDir(repositoryRoot, func(folder string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if slices.Contains([]string{".git", "testdata", "examples", "benchmarks"}, entry.Name()) {
			return fs.SkipDir
		}
		found, _ := build.ImportDir(folder, 0) // It fails for a folder without Go files.
		if found.Name == "" {
			return nil
		}
		name := nameOf(folder[len(repositoryRoot):])
		own[name] = nil
		for _, imported := range found.Imports {
			if rest, ours := strings.CutPrefix(imported, modulePath); ours {
				own[name] = append(own[name], nameOf(rest))
			} else {
				foreign[name] = append(foreign[name], imported)
			}
		}
		return nil
	}))
	return own, foreign
}

// architectureSection returns the text under a heading of docs/architecture.md.
func architectureSection(t *testing.T, heading string) string {
	page, err := os.ReadFile(repositoryRoot + "/docs/architecture.md")
	require.NoError(t, err)
	_, section, found := strings.Cut(string(page), "\n## "+heading+"\n")
	require.True(t, found, heading)
	section, _, _ = strings.Cut(section, "\n## ")
	return section
}

// documentedImports reads the table of packages. It returns them from top to bottom, and for each the
// last elements of the paths that it is said to import.
func documentedImports(t *testing.T) (packages []string, imports map[string][]string) {
	row := regexp.MustCompile("(?m)^\\| `(.+?)` \\|.*\\|(.*)\\|$")
	imports = map[string][]string{}
	for _, cells := range row.FindAllStringSubmatch(architectureSection(t, "Packages"), -1) {
		packages = append(packages, cells[1])
		imports[cells[1]] = strings.Fields(strings.ReplaceAll(cells[2], ",", ""))
	}
	return packages, imports
}

func TestImports_AreAllInTheArchitecturePage(t *testing.T) {
	t.Parallel()
	own, _ := importsByPackage(t)
	packages, documented := documentedImports(t)
	assert.ElementsMatch(t, slices.Collect(maps.Keys(own)), packages, "the table in docs/architecture.md must have a row for each package")
	for name, imports := range own {
		var short []string
		for _, imported := range imports {
			short = append(short, path.Base(imported))
		}
		assert.ElementsMatch(t, short, documented[name], "update the row of %s in docs/architecture.md", name)
	}
}

func TestImports_GoDownOnly(t *testing.T) {
	t.Parallel()
	own, _ := importsByPackage(t)
	packages, _ := documentedImports(t)
	for i, name := range packages {
		assert.Subset(t, packages[i+1:], own[name], "%s may import only the packages below it in docs/architecture.md", name)
	}
}

func TestImports_KeepHeavyDependenciesOptional(t *testing.T) {
	t.Parallel()
	own, foreign := importsByPackage(t)
	for prefix, allowed := range map[string][]string{
		"go.opentelemetry.io/":          {"otelcache"},
		"github.com/alicebob/miniredis": {"embedded", "cachetest", "internal/redistest"},
	} {
		for name, imports := range foreign {
			if slices.ContainsFunc(imports, func(imported string) bool { return strings.HasPrefix(imported, prefix) }) {
				assert.Contains(t, allowed, name, "it imports %s", prefix)
			}
		}
	}
	assert.NotContains(t, own["ratelimit"], "typedcache")
}

func TestArchitecturePage_HasEveryStepAndReactionInItsTables(t *testing.T) {
	t.Parallel()
	for file, heading := range map[string]string{"next.go": "What a call does next", "after.go": "What a call does after a flight"} {
		source, err := os.ReadFile(repositoryRoot + "/internal/load/" + file)
		require.NoError(t, err)
		constants := regexp.MustCompile(`(?s)\ntype (?:step|reaction) uint8\s+const \((.*?)\n\)`).FindSubmatch(source)
		require.NotNil(t, constants, file)
		table := architectureSection(t, heading)
		for _, name := range regexp.MustCompile(`\n\t(\w+)`).FindAllSubmatch(constants[1], -1) {
			assert.Contains(t, table, "| `"+string(name[1])+"` |")
		}
	}
}

// Under testing/synctest, a timer that is due already can crash the race detector.
// The test is serial, since it counts allocations.
func TestSleep_OfNoTimeMakesNoTimer(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(1000, func() { _ = work.Sleep(ctx, 0) }))
}
