package conn

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// errUnmerge says that an MGET could not answer a GET, which must be sent by itself.
var errUnmerge = errors.New("the read could not be merged with others")

// merger combines the GETs of a pipeline into one MGET. The zero value takes none.
type merger struct {
	mgetArgs []any
	// MGET gives nil for a key of another type, which EXISTS counts. So if EXISTS finds no
	// more of the ExactMiss keys than MGET does, all their misses are true.
	exact []int // These are the indexes of those keys among the values.

	mget, exists  *wireCmd
	values        []any
	err           error // This is the error of the whole MGET.
	missesAreTrue bool
}

func (n *node) mergerFor(cmds []*Cmd) (m merger) {
	count := 0
	for _, cmd := range cmds {
		if cmd.Flags&Merge != 0 {
			count++
		}
	}
	if count > 1 && n.merges.Load() {
		m.mgetArgs = append(make([]any, 0, 1+count), "mget")
	}
	return m
}

func (m *merger) takes(cmd *Cmd) bool { return m.mgetArgs != nil && cmd.Flags&Merge != 0 }

func (m *merger) add(cmd *Cmd) (taken bool) {
	if !m.takes(cmd) {
		return false
	}
	if cmd.Flags&ExactMiss != 0 {
		if m.exact == nil {
			m.exact = make([]int, 0, cap(m.mgetArgs)-len(m.mgetArgs))
		}
		m.exact = append(m.exact, len(m.mgetArgs)-1)
	}
	m.mgetArgs = append(m.mgetArgs, cmd.Key)
	return true
}

func (m *merger) appendWires(ctx context.Context, wires []redis.Cmder) []redis.Cmder {
	if len(m.exact) > 0 {
		// The keys are shared with the MGET, which has converted them to interfaces already.
		args := append(make([]any, 0, 1+len(m.exact)), "exists")
		for _, i := range m.exact {
			args = append(args, m.mgetArgs[1+i])
		}
		m.exists = newRawWire(ctx, args...)
		wires = append(wires, m.exists)
	}
	if m.mgetArgs != nil {
		m.mget = newRawWire(ctx, m.mgetArgs...)
		wires = append(wires, m.mget)
	}
	return wires
}

// read takes in the server's replies, and returns the MGET's error.
func (m *merger) read() error {
	if m.mget == nil {
		return nil
	}
	reply := m.mget.reply()
	m.values, _ = reply.Val.([]any)
	switch {
	case noAnswer(reply.Err):
		m.err = reply.Err
	case len(m.values) != len(m.mgetArgs)-1:
		m.err = errUnmerge // One key that an ACL forbids fails a whole MGET.
	case m.exists != nil:
		var found int64
		for _, i := range m.exact {
			if m.values[i] != nil {
				found++
			}
		}
		m.missesAreTrue = m.exists.reply().Val == any(found)
	}
	return reply.Err
}

// next returns the reply to cmd, which must be the next of those that were taken.
func (m *merger) next(cmd *Cmd) Reply {
	if m.err != nil {
		return Reply{Err: m.err}
	}
	value := m.values[0]
	m.values = m.values[1:]
	// A proxy puts the error of a key's server in the place of its value.
	if err, failed := value.(error); failed {
		return Reply{Err: err}
	}
	if value == nil && cmd.Flags&ExactMiss != 0 && !m.missesAreTrue {
		return Reply{Err: errUnmerge}
	}
	return Reply{Val: value}
}
