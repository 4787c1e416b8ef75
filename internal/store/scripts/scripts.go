// Package scripts has the Lua scripts that act on a cache's entries.
//
// A script is put together from several files in the folder lua. Each operation is written once,
// in terms of the functions get, remaining_ttl, put, drop and has_value. key.lua defines those
// functions for whole keys, and field.lua of package entry defines them for hash fields.
package scripts

import (
	"embed"
	"slices"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

//go:embed lua
var embedded embed.FS

var files = conn.ScriptFiles{embedded, entry.Lua}

// Family has a script for each operation, for one way of storing entries.
type Family struct{ Read, Expire, GetDel, Write, AcquireLease, UpdateLease, Hold *conn.Script }

// These are the families for a Typed, a Typed with tags, and a HashField.
var (
	Keys       = newFamily(nil, "clock", "header", "key")
	TaggedKeys = newFamily([]string{"check_tags"}, "clock", "header", "key", "tagged")
	Fields     = newFamily(nil, "clock", "native", "header", "field")
)

// These scripts belong to no family. The first lines of each file describe its script.
var (
	Delete  = files.Script(nil, "delete")
	IfEqual = files.Script(nil, "ifequal")
	HGet    = files.Script(nil, "hget")
	Fetch   = files.Script([]string{"clock", "native"}, "fetch")
)

// These do the same as Fields.Expire and Fields.Write, but begin with a fast path for the usual case.
var (
	QuickGetEx = files.Script([]string{"quick/getex", "clock", "quick/common", "quick/getex_fallback", "native", "header", "field", "state"}, "expire")
	QuickSet   = files.Script([]string{"clock", "quick/common", "quick/set", "native", "header", "field", "state"}, "write")
)

// newFamily builds each script on parts. The scripts that act on a value also run guards first.
func newFamily(guards []string, parts ...string) *Family {
	withState := slices.Concat(parts, []string{"state"})
	guarded := slices.Concat(withState, guards)
	return &Family{
		Read:         files.Script(withState, "read"),
		Expire:       files.Script(guarded, "expire"),
		GetDel:       files.Script(guarded, "getdel"),
		Write:        files.Script(guarded, "write"),
		AcquireLease: files.Script(withState, "acquire_lease"),
		UpdateLease:  files.Script(withState, "update_lease"),
		Hold:         files.Script(parts, "hold"),
	}
}
