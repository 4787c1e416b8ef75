package main

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
)

//go:embed rights.lua
var rightsScript string

// feature is a part of the library, with the commands that it runs on keys under prefix.
type feature struct {
	name, prefix string
	commands     []string
}

// hashNative is the only feature that requires nativeCommands. The others use them only on servers
// that have them.
const hashNative = "HashNative"

// A server checks the rights for a command only if it has the right number of arguments.
var (
	scriptCommands = []string{"EVAL x 1 KEY", "EVALSHA x 1 KEY", "TIME", "DEL KEY"}
	expiryCommands = []string{"PTTL KEY", "PEXPIRE KEY 1", "PERSIST KEY", "EXISTS KEY"}
	stringCommands = []string{"GET KEY", "SET KEY x"}
	readCommands   = []string{"MGET KEY", "GETRANGE KEY 0 0"}
	hashCommands   = []string{"HGET KEY f", "HMGET KEY f", "HGETALL KEY", "HSCAN KEY 0", "HRANDFIELD KEY", "HSET KEY f x", "HDEL KEY f"}
	nativeCommands = []string{"HPTTL KEY FIELDS 1 f", "HPEXPIRE KEY 1 FIELDS 1 f", "HPERSIST KEY FIELDS 1 f"}
	sortedCommands = []string{"ZADD KEY 1 m", "ZCARD KEY", "ZSCORE KEY m", "ZRANGE KEY 0 0", "ZREMRANGEBYRANK KEY 0 0"}
)

func (s *server) features(prefix string) []feature {
	cache := slices.Concat(scriptCommands, expiryCommands, stringCommands, readCommands)
	hashes := slices.Concat(scriptCommands, expiryCommands, hashCommands, nativeCommands)
	sessions := slices.Concat(hashes, sortedCommands, []string{"SET KEY x", "HKEYS KEY", "ZREM KEY m", "ZREVRANGE KEY 0 0"})
	return []feature{
		{"cache", prefix, cache},
		{"Clear", prefix, slices.Concat(scriptCommands, readCommands, []string{"SCAN 0"})},
		{"HashField", prefix, hashes},
		{hashNative, prefix, hashes},
		{"tags", cmp.Or(s.tagsPrefix, prefix), slices.Concat(cache, sortedCommands, []string{"ZMSCORE KEY m"})},
		{"sessions", cmp.Or(s.sessionsPrefix, prefix), sessions},
		{"rate limiter", prefix, slices.Concat(scriptCommands, stringCommands)},
	}
}

// check asks node whether the user may run the commands of f, without running any of them.
func (f feature) check(ctx context.Context, node *redis.Client) (works, why string, _ error) {
	key := f.prefix + "probe"
	if f.name == hashNative && conn.HasCode(node.HPTTL(ctx, key, "f").Err(), "unknown command") {
		return no, "the server lacks field expiry", nil
	}
	args := []any{key}
	for _, command := range f.commands {
		args = append(args, command)
	}
	answers, err := node.Eval(ctx, rightsScript, nil, args...).StringSlice()
	if isReply(err) {
		return no, "scripts are refused: " + withoutArguments(err.Error()), nil
	}
	if err != nil {
		return no, "", err
	}
	names := map[string][]string{} // The commands are grouped by their answer.
	anyOnKey := false              // It says whether any command on a key is allowed.
	for i, answer := range answers[:min(len(answers), len(f.commands))] {
		name, operands, _ := strings.Cut(f.commands[i], " ")
		if answer == "missing" && f.name != hashNative && slices.Contains(nativeCommands, f.commands[i]) {
			continue
		}
		names[answer] = append(names[answer], name)
		anyOnKey = anyOnKey || answer == "allowed" && strings.Contains(operands, "KEY")
	}
	switch {
	case len(names["unknown"]) > 0:
		return unknown, "before Redis 7 a server cannot say what its ACL allows", nil
	case len(names["missing"]) > 0:
		return no, "the server lacks " + strings.Join(names["missing"], " "), nil
	case !anyOnKey:
		return no, fmt.Sprintf("the ACL denies the keys under the prefix %v", text(f.prefix)), nil
	case len(names["denied"]) > 0:
		return no, "the ACL denies " + strings.Join(names["denied"], " "), nil
	}
	return yes, "", nil
}
