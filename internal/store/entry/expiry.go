package entry

import (
	"embed"
	"math"
	"time"
)

// Lua holds the parts of scripts that know the format, and how hash fields expire.
//
//go:embed lua
var Lua embed.FS

// Layout says where entries live.
type Layout string

// The hash layouts are the values of ARGV[1] in lua/native.lua.
const (
	Keys         Layout = ""
	HashAuto     Layout = "a"
	HashNative   Layout = "n"
	HashFallback Layout = "f"
)

// Forever is the life of an entry that does not expire.
const NoExpiry time.Duration = math.MaxInt64

// Millis is a life as scripts take it. It rounds up, so that no positive life becomes none.
func Millis(d time.Duration) int64 {
	if d == NoExpiry {
		return d.Milliseconds()
	}
	return (d + time.Millisecond - 1).Milliseconds()
}

// Duration is the reverse of Millis.
func Duration(ms int64) time.Duration {
	if ms >= Millis(NoExpiry) {
		return NoExpiry
	}
	return time.Duration(max(ms, -Millis(NoExpiry))) * time.Millisecond
}
