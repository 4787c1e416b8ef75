package store

import (
	"embed"
	"slices"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

//go:embed lua
var ownLua embed.FS

var lua = conn.ScriptFiles{ownLua, entry.Lua}

// scripts is one family: each operation is written once, over either key.lua or
// field.lua.
type scripts struct{ read, expire, take, write, acquire, settle, hold *conn.Script }

var (
	fieldParts = []string{"clock", "native", "frame", "field"}

	keyScripts    = family(nil, "clock", "frame", "key")
	taggedScripts = family([]string{"checked"}, "clock", "frame", "key", "tagged")
	fieldScripts  = family(nil, fieldParts...)
	deleteScript  = lua.Script(nil, "delete")
	ifHoldsScript = lua.Script(nil, "ifholds")
	hgetScript    = lua.Script(nil, "hget")
	fetchScript   = lua.Script([]string{"clock", "native"}, "fetch")

	// These are fieldScripts.expire and write, with a short cut for their usual case.
	quickGetExScript = lua.Script([]string{"quick/getex", "clock", "quick/common", "quick/getex_fallback", "native", "frame", "field", "state"}, "expire")
	quickSetScript   = lua.Script([]string{"clock", "quick/common", "quick/set", "native", "frame", "field", "state"}, "write")
)

// family builds the scripts on parts. Those that act on a value also begin with guards.
func family(guards []string, parts ...string) *scripts {
	hold := lua.Script(parts, "hold")
	parts = append(slices.Clip(parts), "state")
	guarded := slices.Concat(parts, guards)
	return &scripts{
		read:    lua.Script(parts, "read"),
		expire:  lua.Script(guarded, "expire"),
		take:    lua.Script(guarded, "take"),
		write:   lua.Script(guarded, "write"),
		acquire: lua.Script(parts, "acquire"),
		settle:  lua.Script(parts, "settle"),
		hold:    hold,
	}
}
