package ratelimit

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// Algorithm is how calls are counted. Each keeps its own state. As text, for config
// files and flags, it is the name of its constant.
type Algorithm int

const (
	// TokenBucket allows Burst calls at once, and refills evenly at Rate for each
	// Period. In its first Period it can thus admit Burst + Rate.
	TokenBucket Algorithm = iota
	// FixedWindow allows Rate calls in a Period that starts at the first of them.
	// Around the end of a window it can admit nearly twice that.
	FixedWindow
	// SlidingWindow never allows more than Rate calls in any Period.
	SlidingWindow
)

const wantAlgorithm = "want TokenBucket, FixedWindow or SlidingWindow"

// String returns the name of a's constant.
func (a Algorithm) String() string {
	if known, ok := algorithms[a]; ok {
		return known.name
	}
	return fmt.Sprintf("Algorithm(%d)", int(a))
}

// MarshalText returns the name of a's constant, or an error if it has none.
func (a Algorithm) MarshalText() ([]byte, error) {
	known, ok := algorithms[a]
	if !ok {
		return nil, fmt.Errorf("ratelimit: the Algorithm is %d: %s", int(a), wantAlgorithm)
	}
	return []byte(known.name), nil
}

var withoutSeparators = strings.NewReplacer("-", "", "_", "")

// UnmarshalText reads a constant's name in any case, also as "token-bucket" or
// "token_bucket", or its number.
func (a *Algorithm) UnmarshalText(text []byte) error {
	name := withoutSeparators.Replace(string(text))
	for algorithm, known := range algorithms {
		if strings.EqualFold(name, known.name) || string(text) == strconv.Itoa(int(algorithm)) {
			*a = algorithm
			return nil
		}
	}
	return fmt.Errorf("ratelimit: the Algorithm is %q: %s", text, wantAlgorithm)
}

// UnmarshalJSON is UnmarshalText for a string or a number. Without it, encoding/json
// would refuse the number.
func (a *Algorithm) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	var text string
	if err := json.Unmarshal(data, &text); err != nil {
		return a.UnmarshalText(data)
	}
	return a.UnmarshalText([]byte(text))
}
