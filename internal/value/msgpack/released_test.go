package msgpack_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// stored is what a release's own code wrote for a sample.
type stored struct {
	sample
	whole bool // That release read the value back whole.
	data  []byte
}

// storedBy reads a file whose lines have a seed, the number of its sample, whole and data.
// It lacks the samples that the release could not read back, and those in which the
// first release decoded one field into another of the same name.
func storedBy(t *testing.T, release string) (all []stored) {
	t.Helper()
	text, err := os.ReadFile("testdata/" + release + "-release.txt")
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		var s stored
		var number int
		var encoded string
		_, err := fmt.Sscan(line, &s.seed, &number, &s.whole, &encoded)
		require.NoError(t, err)
		s.sample = samplesOf(s.seed)[number]
		s.data, err = base64.StdEncoding.DecodeString(encoded)
		require.NoError(t, err)
		all = append(all, s)
	}
	require.Greater(t, len(all), 1000)
	return all
}

func TestUnmarshal_ReadsWhatReleasesStored(t *testing.T) {
	for _, s := range slices.Concat(storedBy(t, "first"), storedBy(t, "second"), storedBy(t, "third")) {
		got, err := s.decode(s.msgpack, s.data)
		require.NoError(t, err, s.describe()...)
		if s.whole {
			require.Equal(t, dump(s.value), dump(got), s.describe()...)
		}
	}
}
