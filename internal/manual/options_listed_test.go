package manual_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These are the headings of docs/options.md that are not the name of a struct.
const (
	callOptionsHeading    = "Options of one call"
	contextOptionsHeading = "Options in the context"
)

// otherOptionStructs are the structs of options whose names do not end in "Options".
var otherOptionStructs = []string{"codec.Msgpack", "ratelimit.Limit", "session.Field"}

var quotedNamePattern = regexp.MustCompile("`(\\w+)`")

func TestOptionsPage_ListsExactlyTheOptionsThatExist(t *testing.T) {
	declared, listed := declaredOptions(t), listedOptions(t)
	for heading, names := range declared {
		assert.ElementsMatch(t, names, listed[heading], "list A is in the code, and list B under the heading %q", heading)
	}
	for heading := range listed {
		assert.Contains(t, declared, heading, "the code has no options for this heading")
	}
}

// listedOptions returns the names in the first column of each table, by the heading above the table.
// It fails the test if a row has an empty cell.
func listedOptions(t *testing.T) map[string][]string {
	listed := map[string][]string{}
	var heading string
	for line := range strings.Lines(readProse(t, filepath.Join(repositoryRoot, "docs", "options.md"))) {
		if match := headingPattern.FindStringSubmatch(line); match != nil {
			heading = match[1]
		}
		if !strings.HasPrefix(line, "| `") {
			continue
		}
		cells := strings.Split(strings.Trim(line, "| \n"), " | ")
		assert.True(t, len(cells) == 3 && !slices.Contains(cells, ""), "this row needs three cells with text: %s", line)
		for _, name := range quotedNamePattern.FindAllStringSubmatch(cells[0], -1) {
			listed[heading] = append(listed[heading], name[1])
		}
	}
	return listed
}

// declaredOptions returns the options of all the packages that users can import, by the heading under
// which they belong.
func declaredOptions(t *testing.T) map[string][]string {
	declared := map[string][]string{}
	require.NoError(t, filepath.WalkDir(repositoryRoot, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "benchmarks", "cmd", "examples", "internal", "testdata"}, entry.Name()):
			return fs.SkipDir
		case filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err == nil {
			collectOptions(file, declared)
		}
		return err
	}))
	return declared
}

func collectOptions(file *ast.File, declared map[string][]string) {
	ast.FileExports(file) // This drops the unexported declarations and fields.
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if heading := headingOfFunc(node); heading != "" {
				declared[heading] = append(declared[heading], node.Name.Name)
			}
		case *ast.TypeSpec:
			name := file.Name.Name + "." + node.Name.Name
			options, isStruct := node.Type.(*ast.StructType)
			if !isStruct || !strings.HasSuffix(name, "Options") && !slices.Contains(otherOptionStructs, name) {
				continue
			}
			for _, field := range options.Fields.List {
				for _, fieldName := range field.Names {
					declared[name] = append(declared[name], fieldName.Name)
				}
			}
		}
	}
}

// headingOfFunc returns the heading under which f belongs, or "" if it is not an option. An option in
// the context takes a context, and returns either another context or nothing.
func headingOfFunc(f *ast.FuncDecl) string {
	takes, returns := firstType(f.Type.Params), firstType(f.Type.Results)
	switch {
	case f.Recv != nil:
		return ""
	case returns == "Option":
		return callOptionsHeading
	case takes == "context.Context" && (returns == "" || returns == takes):
		return contextOptionsHeading
	}
	return ""
}

func firstType(list *ast.FieldList) string {
	if list.NumFields() == 0 {
		return ""
	}
	return types.ExprString(list.List[0].Type)
}
