package manual_test

import (
	"fmt"
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const repositoryRoot = "../.."

var (
	fencePattern      = regexp.MustCompile("(?ms)^[ \t]*```(\\w*)[^\n]*\n(.*?)^[ \t]*```")
	inlineCodePattern = regexp.MustCompile("`[^`\n]*`")
	linkPattern       = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingPattern    = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	notInAnchor       = regexp.MustCompile(`[^\pL\pN _-]`)
)

// A block of SQL must appear too, which it does as part of a string.
func TestManual_ShowsOnlyCompiledGo(t *testing.T) {
	sources := compiledSources(t)
	forEachPage(t, func(t *testing.T, page string) {
		for _, fence := range fencePattern.FindAllStringSubmatch(readText(t, page), -1) {
			language, block := strings.ToLower(fence[1]), fence[2]
			var wanted string
			switch language {
			case "go", "golang":
				wanted = goTokens(block)
			case "sql":
				wanted = strings.Join(strings.Fields(block), " ")
			default:
				continue
			}
			found := slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, wanted) })
			assert.True(t, found, "no Go file has this block:\n%s", block)
		}
	})
}

func TestManual_LinksResolve(t *testing.T) {
	forEachPage(t, func(t *testing.T, page string) {
		text := inlineCodePattern.ReplaceAllString(readProse(t, page), "")
		for _, link := range linkPattern.FindAllStringSubmatch(text, -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			file, anchor, hasAnchor := strings.Cut(link[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, "the link to %s", link[1]) && hasAnchor {
				assert.Contains(t, headingAnchors(t, target), anchor, "the link to %s", link[1])
			}
		}
	})
}

// forEachPage runs test on each Markdown file in the root and in docs.
func forEachPage(t *testing.T, test func(t *testing.T, page string)) {
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		pages, err := filepath.Glob(filepath.Join(repositoryRoot, pattern))
		require.NoError(t, err)
		require.NotEmpty(t, pages)
		for _, page := range pages {
			t.Run(filepath.Base(page), func(t *testing.T) { test(t, page) })
		}
	}
}

func readText(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// readProse returns a page without its blocks of code.
func readProse(t *testing.T, page string) string {
	return fencePattern.ReplaceAllString(readText(t, page), "")
}

// headingAnchors returns the anchors that GitHub gives to the headings of a page.
func headingAnchors(t *testing.T, page string) (anchors []string) {
	seen := map[string]int{}
	for _, heading := range headingPattern.FindAllStringSubmatch(readProse(t, page), -1) {
		title := strings.ToLower(linkPattern.ReplaceAllString(heading[1], ""))
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(title, ""), " ", "-")
		repeats := seen[anchor]
		seen[anchor]++
		if repeats > 0 {
			anchor = fmt.Sprintf("%s-%d", anchor, repeats)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

// compiledSources returns the tokens of each Go file in all the modules, except the files that the
// go command ignores.
func compiledSources(t *testing.T) (sources []string) {
	require.NoError(t, filepath.WalkDir(repositoryRoot, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == repositoryRoot {
			return err
		}
		name := entry.Name()
		ignored := name == "testdata" || strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_")
		if ignored && entry.IsDir() {
			return fs.SkipDir
		}
		if ignored || filepath.Ext(name) != ".go" {
			return nil
		}
		if source := readText(t, path); !strings.HasPrefix(source, "//go:build ignore") {
			sources = append(sources, goTokens(source))
		}
		return nil
	}))
	return sources
}

// goTokens returns the tokens of code, comments included, each between two zero bytes. Spacing then
// makes no difference, and code that is only quoted in a comment or a string does not match.
func goTokens(code string) string {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(code)), []byte(code), nil, scanner.ScanComments)
	tokens := []string{""}
	for {
		_, kind, text := s.Scan()
		switch {
		case kind == token.EOF:
			return strings.Join(tokens, "\x00") + "\x00"
		case kind == token.SEMICOLON && text == "\n", strings.HasPrefix(text, "//nolint"):
		case text == "":
			tokens = append(tokens, kind.String())
		default:
			tokens = append(tokens, strings.Join(strings.Fields(text), " "))
		}
	}
}
