package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func pagePath(docs string) string { return filepath.Join(docs, "benchmarks.md") }

// replaceMarked puts text between the page's two comments for marker.
func replaceMarked(page []byte, marker, text string) ([]byte, error) {
	begin, end := "<!-- begin "+marker+" -->\n", "<!-- end "+marker+" -->"
	before, rest, _ := bytes.Cut(page, []byte(begin))
	_, after, found := bytes.Cut(rest, []byte(end))
	if !found {
		return nil, fmt.Errorf("the page lacks the markers of %q", marker)
	}
	return slices.Concat(before, []byte(begin+text+end), after), nil
}

// checkMarkers finds a lost marker before minutes are spent on measuring.
func checkMarkers(docs string, selected []section) error {
	page, err := os.ReadFile(pagePath(docs))
	if err != nil {
		return err
	}
	for _, s := range selected {
		for _, marker := range append(s.markers, "setup") {
			if _, err := replaceMarked(page, marker, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

// refreshPage replaces one section's tables and charts. If the section measured
// nothing, the old ones stay.
func (r *runner) refreshPage(s section, got report) error {
	if got.summary() == "" {
		return nil
	}
	path := pagePath(r.docs)
	return catch(func() {
		page := must(os.ReadFile(path))
		for i, marker := range s.markers {
			page = must(replaceMarked(page, marker, got.tables[i]+r.caption(got)))
		}
		if got.method != "" {
			page = must(replaceMarked(page, "setup", describeSetup()))
		}
		check(os.WriteFile(path, page, 0o644))
		for _, c := range got.charts {
			check(c.save(filepath.Join(r.docs, "charts")))
		}
		log.Printf("        wrote the section %q of %s", s.name, path)
	})
}

// caption goes under each table, because the sections may be measured at different times.
func (r *runner) caption(got report) string {
	if got.method == "" {
		return ""
	}
	text := fmt.Sprintf("\nMeasured with %s and %s, %s.", describeGo(), r.server, got.method)
	if len(r.skipped) > 0 {
		text += " Not measured: " + strings.Join(r.skipped, "; ") + "."
	}
	return text + "\n"
}
