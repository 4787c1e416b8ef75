package conn

import (
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// Script is a Lua script with at least one key.
type Script struct {
	source, sha any // They are converted to interfaces once, because every call passes one of them.
	bit         uint64
}

var scriptCount atomic.Uint64

// NewScript joins parts into one script. Call it once for each script.
func NewScript(parts ...string) *Script {
	source := strings.Join(parts, "\n")
	return &Script{source: source, sha: redis.NewScript(source).Hash(), bit: 1 << (scriptCount.Add(1) % 64)}
}

var commandScripts sync.Map // It maps a command's name to its *Script.

// asScript returns a script that only runs the command. A Cluster client sends a script to
// the master, whatever its options say of reads.
func asScript(command string) *Script {
	script, known := commandScripts.Load(command)
	if !known {
		script, _ = commandScripts.LoadOrStore(command, NewScript("return redis.call('"+strings.ToUpper(command)+"', KEYS[1], unpack(ARGV))"))
	}
	return script.(*Script)
}

// firstUse reports whether s is new to the node. Sending the source then saves
// the round trip that NOSCRIPT would cost.
func (n *node) firstUse(s *Script) bool {
	return n.sentScripts.Load()&s.bit == 0 && n.sentScripts.Or(s.bit)&s.bit == 0
}

// ScriptFiles are file systems whose folders named "lua" contain the parts of scripts.
type ScriptFiles []fs.FS

// Script joins the parts and main, each named without ".lua". Call it once for each script.
func (s ScriptFiles) Script(parts []string, main string) *Script {
	var texts []string
	for _, name := range append(slices.Clip(parts), main) {
		texts = append(texts, s.read(name))
	}
	return NewScript(texts...)
}

func (s ScriptFiles) read(name string) string {
	for _, tree := range s {
		if text, err := fs.ReadFile(tree, "lua/"+name+".lua"); err == nil {
			return string(text)
		}
	}
	panic("no script is named " + name) // This happens at start-up, and only if a name in this module is misspelt.
}
