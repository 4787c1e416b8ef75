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

	keyScripts    = family("clock", "frame", "key")
	fieldScripts  = family(fieldParts...)
	deleteScript  = script(fieldParts, "delete")
	ifHoldsScript = script(nil, "ifholds")
	hgetScript    = script(nil, "hget")
	measureScript = script(nil, "measure")
	fetchScript   = script([]string{"clock", "native"}, "fetch")
)

func family(parts ...string) *scripts {
	parts = append(slices.Clip(parts), "state")
	return &scripts{
		read:    script(parts, "read"),
		expire:  script(parts, "expire"),
		take:    script(parts, "take"),
		write:   script(parts, "write"),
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
