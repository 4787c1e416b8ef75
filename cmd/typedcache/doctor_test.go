package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// doctor returns the reason for each feature that is not known to work.
func (s site) doctor(args ...string) map[string]string {
	s.t.Helper()
	out := s.run(append([]string{"-json", "doctor"}, args...)...).done(s.t)
	reasons := map[string]string{}
	for _, v := range parsed[struct{ Features []featureVerdict }](s.t, out).Features {
		if v.Works != yes {
			reasons[v.Feature] = v.Works + ": " + string(v.Why)
		}
	}
	return reasons
}

func TestDoctor_PrintsTheWarningsOfInspect(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		info, err := typedcache.Inspect(ctx, s.client)
		require.NoError(t, err)
		require.NotEmpty(t, info.Warnings)
		out := s.run("doctor").done(t)
		for _, warning := range info.Warnings {
			assert.Contains(t, out, warning)
		}
		reasons := s.doctor()
		assert.Equal(t, s.Servers[0].Real(), reasons["local tier"] == "", reasons)
		if s.Servers[0].Real() {
			assert.Equal(t, s.FieldExpiry(), reasons["HashNative"] == "", reasons)
		}
		if !s.FieldExpiry() {
			assert.Regexp(t, "^no: the server lacks", reasons["HashNative"])
		}
	})
}

func TestDoctor_SaysWhatTheACLDenies(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		app := s.as("~p:*", "+@read", "+@write", "+@scripting", "+time")
		assert.Contains(t, app.doctor("p:")["local tier"], "no: the server refuses CLIENT TRACKING")
		if s.Servers[0].Name == "redis-6.2" {
			assert.Contains(t, app.doctor("p:")["cache"], "unknown")
		} else {
			reasons := app.doctor("p:", "-tags", "tag:", "-sessions", "p:s:")
			assert.Equal(t, []string{"", "", "no: the ACL denies the keys under the prefix tag:"}, []string{reasons["cache"], reasons["sessions"], reasons["tags"]})

			s.Servers[len(s.Servers)-1].Do("acl", "setuser", "oncall", "-zadd", "-scan")
			reasons = app.doctor("p:")
			assert.Equal(t, []string{"", "no: the ACL denies ZADD", "no: the ACL denies SCAN"}, []string{reasons["cache"], reasons["sessions"], reasons["Clear"]})
			s.Servers[0].Do("acl", "setuser", "oncall", "-@hash", "+hget", "+hmget", "+hgetall", "+hscan", "+hrandfield", "+hset", "+hdel")
			assert.Equal(t, s.FieldExpiry(), app.doctor("p:")["HashField"] == "no: the ACL denies HPTTL HPEXPIRE HPERSIST")
		}
		assert.Contains(t, s.as("~*", "+@read").doctor()["cache"], "no: scripts are refused")
	})
}

func TestDoctor_WarnsOfAReplica(t *testing.T) {
	t.Parallel()
	master, replica := redistest.Start(t, ""), redistest.Start(t, redistest.Newest(t), "appendonly no")
	host, port, _ := strings.Cut(master.Addr, ":")
	replica.Do("replicaof", host, port)
	url := "redis://" + replica.Addr
	assert.Contains(t, runAt(t, url, "doctor").done(t), "is a replica")
	runAt(t, url, "del", "k").failed(t, "READONLY")
}

func TestShowAndScan_NeedNoScripts(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		reader := s.as("~*", "+@read", "+time")
		require.NoError(t, newCache[int](s, typedcache.Options{Tags: s.newTags()}).Set(ctx, "k", 1, typedcache.WithTags("a")))
		require.NoError(t, s.newHash(typedcache.HashFallback).Set(ctx, "h", "f", product{}))
		assert.Equal(t, "hit", reader.show("p:k").State)
		assert.Equal(t, 2, reader.scan("p:", "-tags", "tag:").States["hit"].Entries)
	})
}
