package pack_test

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
	whole bool // that release read the value back whole
	data  []byte
}

// storedBy reads a file whose lines hold a seed, the number of its sample, whole and data.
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

func TestWhatTheReleasesStoredIsRead(t *testing.T) {
	for _, s := range slices.Concat(storedBy(t, "first"), storedBy(t, "second")) {
		got, err := s.decode(s.msgpack, s.data)
		require.NoError(t, err, s.describe()...)
		if s.whole {
			require.Equal(t, dump(s.value), dump(got), s.describe()...)
		}
	}
}

// The second release wrote all that the first kept whole in a form that the first reads.
func TestValuesAreStillWrittenAsTheReleasesReadThem(t *testing.T) {
	for _, s := range storedBy(t, "second") {
		data, err := s.msgpack.Marshal(s.value.Addr().Interface())
		require.NoError(t, err, s.describe()...)
		if hasNewForm(s.sample, data) {
			continue
		}
		// The entries of a map come in any order.
		slices.Sort(data)
		slices.Sort(s.data)
		require.Equal(t, s.data, data, s.describe()...)
	}
}

// hasNewForm is true of a time with an offset, and of a zero that may now be left out.
// TestGoldenBytes pins those.
func hasNewForm(s sample, data []byte) bool {
	typ := s.value.Type().String()
	return strings.Contains(string(data), ",offsets") || strings.Contains(string(data), "+01:00") ||
		strings.Contains(typ, "omitzero") || s.msgpack.ArrayStructs && strings.Contains(typ, "omitempty")
}
