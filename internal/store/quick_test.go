package store

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/scripts"
)

var ctx = context.Background()

// hashCase is a hash whose only field is "f".
type hashCase struct {
	entry.Entry
	deadlineIn, fieldTTL, keyTTL time.Duration // 0 for none
}

func hashCases(fieldExpiry bool) (cases []hashCase) {
	for _, e := range []entry.Entry{
		{}, // The hash does not exist.
		{Kind: entry.Value, Payload: "old"},
		{Kind: entry.Value, Payload: "\xc1old"},
		{Kind: entry.Value, Payload: "old", Schema: "v1"},
		{Kind: entry.Value, Payload: "old", Schema: "v10"},
		{Kind: entry.Value, Payload: "old", Shape: entry.ShapeOf(entry.FromSet, "jabc")},
		{Kind: entry.Value, Payload: "old", Shape: entry.ShapeOf(entry.FromSet, "J\x01abc")},
		{Kind: entry.Value, Payload: "old", Schema: "v1", Shape: entry.ShapeOf(entry.FromSet, "jabc")},
		{Kind: entry.Lease, Token: "token"},
		{Kind: entry.NotFound},
	} {
		for _, keyTTL := range []time.Duration{0, 30 * time.Minute, 3 * time.Hour} {
			cases = append(cases, hashCase{e, 0, 0, keyTTL}, hashCase{e, 20 * time.Minute, 0, keyTTL}, hashCase{e, -time.Minute, 0, keyTTL})
			if fieldExpiry {
				cases = append(cases, hashCase{e, 0, 20 * time.Minute, keyTTL})
			}
		}
	}
	return cases
}

func (c hashCase) plant(pipe redis.Pipeliner, key string) {
	pipe.Del(ctx, key)
	if c.Kind == 0 {
		return
	}
	if c.deadlineIn != 0 {
		c.Deadline = time.Now().Add(c.deadlineIn).UnixMilli()
	}
	pipe.HSet(ctx, key, "f", c.Encode())
	if c.fieldTTL != 0 {
		pipe.HPExpire(ctx, key, c.fieldTTL, "f")
	}
	if c.keyTTL != 0 {
		pipe.PExpire(ctx, key, c.keyTTL)
	}
}

// observe returns a function that gives what the key contains, once pipe has run. Times are rounded.
func observe(pipe redis.Pipeliner, key string) func() hashCase {
	raw, fieldTTL, keyTTL := pipe.HGet(ctx, key, "f"), pipe.HPTTL(ctx, key, "f"), pipe.PTTL(ctx, key)
	return func() (c hashCase) {
		const unit = 10 * time.Minute
		c.Entry, c.keyTTL = entry.Parse(raw.Val()), keyTTL.Val().Round(unit)
		if c.Deadline != 0 {
			c.Deadline, c.deadlineIn = 0, time.Until(time.UnixMilli(c.Deadline)).Round(unit)
		}
		for _, ms := range fieldTTL.Val() {
			c.fieldTTL = (time.Duration(ms) * time.Millisecond).Round(unit)
		}
		return c
	}
}

// outcomes runs one command on each case, and returns what each gave and left.
func outcomes(t *testing.T, server *redistest.Server, s *Store, cases []hashCase, command func(Ref) conn.Cmd) []string {
	pipe := server.Admin.Pipeline()
	cmds := make([]conn.Cmd, len(cases))
	for i, c := range cases {
		cmds[i] = command(Ref{Key: fmt.Sprint(i), Field: "f"})
		c.plant(pipe, cmds[i].Key)
	}
	_, err := pipe.Exec(ctx)
	require.NoError(t, err)
	replies := s.conn.DoMany(ctx, cmds)

	left := make([]func() hashCase, len(cases))
	for i := range cases {
		left[i] = observe(pipe, cmds[i].Key)
	}
	_, _ = pipe.Exec(ctx) // An absent field gives an error, and so does HPTTL on an old server.
	all := make([]string, len(cases))
	for i := range cases {
		r := s.parseReply(replies[i])
		all[i] = fmt.Sprintf("%+v gave %v %v %q %v and left %+v", cases[i], r.Status, r.State, r.Payload, r.Err, left[i]())
	}
	return all
}

func TestQuickScripts_DoWhatTheirFullScriptsWould(t *testing.T) {
	redistest.EachReal(t, func(t *testing.T, server *redistest.Server) {
		c, err := conn.New(server.Client(), redistest.Patience)
		require.NoError(t, err)
		defer c.Close()
		cases := hashCases(server.FieldExpiry())
		for _, layout := range []entry.Layout{entry.HashAuto, entry.HashNative, entry.HashFallback} {
			for _, schema := range []string{"", "v1"} {
				s := New(c, Config{Layout: layout, Schema: schema})
				compare := func(quick, full *conn.Script, command func(Ref) conn.Cmd) {
					with := func(script *conn.Script) []string {
						return outcomes(t, server, s, cases, func(ref Ref) conn.Cmd {
							cmd := command(ref)
							cmd.Script = script
							return cmd
						})
					}
					assert.Equal(t, with(full), with(quick), "layout %q, schema %q", layout, schema)
				}
				compare(scripts.QuickGetEx, scripts.Fields.Expire, func(ref Ref) conn.Cmd { return s.expireCmd(ref, time.Hour, "read", 0) })
				for payload, ifKeyExists := range map[string]bool{"new": true, "\xc1new": false} {
					compare(scripts.QuickSet, scripts.Fields.Write, func(ref Ref) conn.Cmd {
						return s.writeCmd(WriteOptions{IfKeyExists: ifKeyExists}, []Item{{Ref: ref, Payload: payload, Shape: entry.ShapeOf(entry.FromSet, payload[3:]), TTL: time.Hour}})
					})
				}
			}
		}
	})
}
