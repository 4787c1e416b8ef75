package store

import (
	"embed"
	"slices"

	"github.com/typedcache/typedcache/internal/conn"
)

//go:embed lua
var sources embed.FS

// scripts is one family: each operation is written once, over either key.lua or
// field.lua.
type scripts struct{ read, expire, take, write, acquire, settle *conn.Script }

var (
	fieldParts = []string{"clock", "native", "frame", "field"}

	keyScripts    = family(nil, "clock", "frame", "key")
	taggedScripts = family([]string{"checked"}, "clock", "frame", "key", "tagged")
	fieldScripts  = family(nil, fieldParts...)
	deleteScript  = script(fieldParts, "delete")
	ifHoldsScript = script(nil, "ifholds")
	hgetScript    = script(nil, "hget")
	measureScript = script(nil, "measure")
	fetchScript   = script([]string{"clock", "native"}, "fetch")

	// These are fieldScripts.expire and write, with a short cut for their usual case.
	quickGetExScript = script([]string{"quick/getex", "clock", "quick/common", "quick/getex_fallback", "native", "frame", "field", "state"}, "expire")
	quickSetScript   = script([]string{"clock", "quick/common", "quick/set", "native", "frame", "field", "state"}, "write")
)

// family builds the scripts on parts. Those that act on a value also begin with guards.
func family(guards []string, parts ...string) *scripts {
	parts = append(slices.Clip(parts), "state")
	guarded := slices.Concat(parts, guards)
	return &scripts{
		read:    script(parts, "read"),
		expire:  script(guarded, "expire"),
		take:    script(guarded, "take"),
		write:   script(guarded, "write"),
		acquire: script(parts, "acquire"),
		settle:  script(parts, "settle"),
	}
}

func script(parts []string, main string) *conn.Script {
	var texts []string
	for _, name := range append(slices.Clip(parts), main) {
		text, err := sources.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err) // a name above is misspelt
		}
		texts = append(texts, string(text))
	}
	return conn.NewScript(texts...)
}
