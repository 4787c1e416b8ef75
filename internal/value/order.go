package value

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/typedcache/typedcache/internal/errs"
)

// DifferOnlyInOrder reports whether a and b differ, but would be equal if the elements of their slices
// were sorted. It compares their JSON, and reports false for values that have none.
func DifferOnlyInOrder[T any](a, b T) bool {
	rawA, sortedA, errA := sortedJSON(&a)
	rawB, sortedB, errB := sortedJSON(&b)
	return errA == nil && errB == nil && sortedA == sortedB && !bytes.Equal(rawA, rawB)
}

// sortedJSON returns the JSON of value, and a text that does not depend on the order of its arrays.
func sortedJSON[T any](value *T) (raw []byte, sorted string, err error) {
	defer errs.Recover(&err)
	raw, err = json.Marshal(value)
	if err != nil {
		return nil, "", err
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var tree any
	err = decoder.Decode(&tree)
	return raw, sortedText(tree), err
}

func sortedText(tree any) string {
	var parts []string
	switch tree := tree.(type) {
	case []any:
		for _, element := range tree {
			parts = append(parts, sortedText(element))
		}
	case map[string]any:
		for name, member := range tree {
			parts = append(parts, strconv.Quote(name)+":"+sortedText(member))
		}
	default:
		return fmt.Sprintf("%T%#v", tree, tree)
	}
	slices.Sort(parts)
	return "(" + strings.Join(parts, ",") + ")"
}
