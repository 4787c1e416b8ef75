package ratelimit

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// Algorithm says how a [Limiter] counts calls. Each algorithm has its own keys in Redis, so a
// change of algorithm starts every count at zero. In config files and flags, an Algorithm is
// written as the name of its constant.
type Algorithm int

const (
	// TokenBucket allows Burst calls at once, and refills evenly at Rate calls per Period. It can
	// therefore allow Burst + Rate calls in its first Period. It suits APIs and pacing.
	TokenBucket Algorithm = iota
	// FixedWindow allows Rate calls in a window that starts with the first call and lasts for
	// Period. Around the end of a window it can allow nearly twice as many. It suits quotas.
	FixedWindow
	// SlidingWindow never allows more than Rate calls in any Period. It needs more memory in Redis
	// than the others. It suits logins, and limits that another service imposes on you.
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

// UnmarshalText accepts the name of a constant, such as "TokenBucket", or its number. It ignores
// case, hyphens and underscores, so "token-bucket" and "token_bucket" work too.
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

// UnmarshalJSON is like [Algorithm.UnmarshalText] for a JSON string or number. Without this method,
// encoding/json would refuse a number.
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
