package main

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
)

// find returns the first group of pattern in text, if it matches.
func find(pattern, text string) string {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	return match[1]
}

// describe names the machine, the server and the versions of the peers.
func describe(l *lab, s settings) string {
	cpu, _ := os.ReadFile("/proc/cpuinfo")
	info := must(l.client(l.addr).Info(ctx, "server").Result())
	server := "Redis " + find(`redis_version:(\S+)`, info)
	if valkey := find(`valkey_version:(\S+)`, info); valkey != "" {
		server = "Valkey " + valkey
	}
	if s.addr == "" {
		server += " on loopback, on the same cores"
	}
	var modules []string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range build.Deps {
			if name := find(`^github.com/(.*(?:\bredis|rueidis|msgpack|go-json|cbor|compress|otter|scs).*?)(?:/v\d+)?$`, m.Path); name != "" {
				modules = append(modules, name+" "+m.Version)
			}
		}
	}
	return fmt.Sprintf("- Machine: %s, %d cores, %s/%s, %s.\n- Server: %s.\n- Libraries: %s.\n- Rounds: %d, with turns of %v (%v for codecs).\n",
		cmp.Or(find(`model name\s*: (.*)`, string(cpu)), "unknown processor"), runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH, runtime.Version(),
		server, strings.Join(modules, ", "), s.rounds, s.turn, s.turn/8)
}
