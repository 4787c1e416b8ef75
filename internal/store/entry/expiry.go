package entry

import (
	"embed"
	"math"
	"time"
)

// Lua contains the parts of scripts that know the stored format and how hash fields expire.
//
//go:embed lua
var Lua embed.FS

// Layout says whether entries are keys or hash fields, and how those fields expire.
type Layout string

// The hash layouts are the values of ARGV[1] in lua/native.lua.
const (
	Keys         Layout = ""
	HashAuto     Layout = "a"
	HashNative   Layout = "n"
	HashFallback Layout = "f"
)

// NoExpiry is the TTL of an entry that does not expire.
const NoExpiry time.Duration = math.MaxInt64

// Millis converts a TTL to the milliseconds that scripts take. It rounds up, so that a positive TTL
// never becomes zero.
func Millis(d time.Duration) int64 {
	if d == NoExpiry {
		return d.Milliseconds()
	}
	return (d + time.Millisecond - 1).Milliseconds()
}

// Duration is the inverse of [Millis].
func Duration(ms int64) time.Duration {
	if ms >= Millis(NoExpiry) {
		return NoExpiry
	}
	return time.Duration(max(ms, -Millis(NoExpiry))) * time.Millisecond
}
