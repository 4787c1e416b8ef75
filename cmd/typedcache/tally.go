package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/store"
)

const (
	maxLargest     = 10
	maxSampled     = 200
	maxSampledSize = 4 << 20
	barWidth       = 30
)

// tally is the report of a scan. It takes the same memory for any number of entries.
type tally struct {
	Keys      int64             `json:"keys"`
	OtherKeys int64             `json:"other_keys"` // These are neither strings nor hashes.
	Entries   int64             `json:"entries"`    // These are strings, and the fields of hashes.
	Bytes     size              `json:"bytes"`
	States    map[string]amount `json:"states"`
	TTLs      []ttlRange        `json:"ttls"`
	Largest   []entrySummary    `json:"largest"`
	Zstd      saving            `json:"zstd"`

	sample     []location
	candidates int64 // This many entries have been offered for the sample.
}

type amount struct {
	Entries int64 `json:"entries"`
	Bytes   size  `json:"bytes"`
}

type ttlRange struct {
	Name    string `json:"range"`
	Entries int64  `json:"entries"`
	upTo    time.Duration
}

// saving is the size of the sampled entries, as they are and with compress.Zstd.
type saving struct {
	Sampled int  `json:"sampled"`
	Before  size `json:"bytes"`
	After   size `json:"compressed_bytes"`
}

func (s *saving) add(before, after int) {
	s.Sampled++
	s.Before += size(before)
	s.After += size(after)
}

func newTally() *tally {
	return &tally{States: map[string]amount{}, Largest: []entrySummary{}, TTLs: []ttlRange{
		{Name: "ran out", upTo: 0},
		{Name: "up to 1m", upTo: time.Minute},
		{Name: "up to 10m", upTo: 10 * time.Minute},
		{Name: "up to 1h", upTo: time.Hour},
		{Name: "up to 1d", upTo: 24 * time.Hour},
		{Name: "longer", upTo: typedcache.NoExpiry - 1},
		{Name: "none", upTo: typedcache.NoExpiry},
	}}
}

func (t *tally) add(e *storedEntry) {
	if e.State == store.Absent {
		return
	}
	row := e.summary()
	t.Entries++
	t.Bytes += row.Size
	soFar := t.States[row.State]
	t.States[row.State] = amount{soFar.Entries + 1, soFar.Bytes + row.Size}
	t.TTLs[slices.IndexFunc(t.TTLs, func(r ttlRange) bool { return e.TTL <= r.upTo })].Entries++

	if len(t.Largest) < maxLargest || row.Size > t.Largest[maxLargest-1].Size {
		t.Largest = append(t.Largest, row)
		slices.SortFunc(t.Largest, func(a, b entrySummary) int { return cmp.Compare(b.Size, a.Size) })
		t.Largest = t.Largest[:min(len(t.Largest), maxLargest)]
	}
	if e.hasValue && e.Size <= maxSampledSize {
		t.offer(e.location)
	}
}

// offer adds an entry to the sample, so that every candidate so far has the same chance of being in
// it.
func (t *tally) offer(at location) {
	t.candidates++
	if len(t.sample) < maxSampled {
		t.sample = append(t.sample, at)
	} else if i := rand.Int64N(t.candidates); i < maxSampled {
		t.sample[i] = at
	}
}

func (t *tally) print(w io.Writer) {
	fmt.Fprintf(w, "keys\t%d\nentries\t%d\nbytes\t%v\n", t.Keys, t.Entries, t.Bytes)
	if t.OtherKeys > 0 {
		fmt.Fprintf(w, "skipped\t%d, which are neither strings nor hashes\n", t.OtherKeys)
	}
	if t.Entries == 0 {
		return
	}
	fmt.Fprintln(w, "\nSTATE\tENTRIES\tBYTES")
	for _, state := range slices.Sorted(maps.Keys(t.States)) {
		fmt.Fprintf(w, "%s\t%d\t%v\n", state, t.States[state].Entries, t.States[state].Bytes)
	}
	if t.States[unchecked].Entries > 0 {
		fmt.Fprintln(w, "Add -tags to check the entries that have tags.")
	}
	fmt.Fprintln(w, "\nTTL\tENTRIES\tSHARE")
	for _, r := range t.TTLs {
		fmt.Fprintf(w, "%s\t%d\t%s\n", r.Name, r.Entries, strings.Repeat("#", int(r.Entries*barWidth/t.Entries)))
	}
	fmt.Fprintln(w, "\nSIZE\tSTATE\tLARGEST")
	for _, e := range t.Largest {
		fmt.Fprintf(w, "%v\t%s\t%v\n", e.Size, e.State, e.location)
	}
	if z := t.Zstd; z.Before > 0 {
		saved := 100 * max(z.Before-z.After, 0) / z.Before
		fmt.Fprintf(w, "\nzstd would save %d%% of a sample of %d: %v in place of %v\n", int(saved), z.Sampled, z.After, z.Before)
	}
}
