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

// find returns the first group of pattern in text, or "" if there is no match.
func find(pattern, text string) string {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	return match[1]
}

// describeGo returns the version of Go, with GOGC if that is set, since it changes every figure.
func describeGo() string {
	text := "Go " + strings.TrimPrefix(runtime.Version(), "go")
	if percent := os.Getenv("GOGC"); percent != "" {
		text += " (GOGC=" + percent + ")"
	}
	return text
}

func describeServer(l *lab) string {
	info := must(l.client(l.addr).Info(ctx, "server").Result())
	if valkey := find(`valkey_version:(\S+)`, info); valkey != "" {
		return "Valkey " + valkey
	}
	return "Redis " + find(`redis_version:(\S+)`, info)
}

// describeSetup lists the machine and the versions of the other libraries.
func describeSetup() string {
	cpu, _ := os.ReadFile("/proc/cpuinfo") // Only Linux has this file.
	var modules []string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range build.Deps {
			if name := find(`^github.com/(.*(?:\bredis|rueidis|msgpack|go-json|cbor|compress|otter|scs).*?)(?:/v\d+)?$`, m.Path); name != "" {
				modules = append(modules, name+" "+m.Version)
			}
		}
	}
	processor := cmp.Or(find(`model name\s*: (.*)`, string(cpu)), "unknown processor")
	return fmt.Sprintf("- Machine: %s, %d cores, %s/%s.\n- Libraries: %s.\n",
		processor, runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH, strings.Join(modules, ", "))
}
