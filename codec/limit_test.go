package codec_test

import (
	"encoding/binary"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
)

type wide struct {
	ID   int
	Rest [64]int64
}

func msgpackList(item string, n int) string {
	return "\xdd" + string(binary.BigEndian.AppendUint32(nil, uint32(n))) + strings.Repeat(item, n)
}

func allocatedBy(fn func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestMsgpackBudget_AppliesToCompressedInput(t *testing.T) {
	stored, err := compress.Zstd(codec.Raw{}, 0).Marshal(new(msgpackList("\x80", 300_000)))
	require.NoError(t, err)
	require.Less(t, len(stored), 300)
	taken := allocatedBy(func() { err = compress.Zstd(codec.Msgpack{}, 0).Unmarshal(stored, new([]wide)) })
	require.ErrorContains(t, err, "128 MiB")
	assert.Less(t, taken, uint64(8<<20))
}

func TestMsgpackBudget_CountsEveryAllocation(t *testing.T) {
	type Huge struct {
		A    int
		Rest [70 << 20]byte
	}
	for _, bomb := range []struct {
		bytes  string
		target any
	}{
		{msgpackList("\x80", 2), new([]*Huge)},
		{msgpackList("\x81\xa1A\x01", 2), new([]struct{ *Huge })},
		{"\x82\x01\x80\x02\x80", new(map[int]Huge)},
		{"\x82\xa1A\x91\x80\xa1B" + msgpackList("\x80", 1), new(struct{ A, B []Huge })},
	} {
		assert.ErrorContains(t, codec.Msgpack{}.Unmarshal([]byte(bomb.bytes), bomb.target), "128 MiB", "%T", bomb.target)
	}
}

func TestMsgpackBudget_CountsValuesInAnInterface(t *testing.T) {
	// The first field uses up nearly all that is allowed, so that the test needs few values.
	var target struct {
		A *struct{ Rest [127 << 20]byte }
		B any
	}
	assert.ErrorContains(t, codec.Msgpack{}.Unmarshal([]byte("\x82\xa1A\x80\xa1B"+msgpackList("\x81\xa0\xc0", 5000)), &target), "128 MiB")
}
