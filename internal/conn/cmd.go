package conn

import (
	"slices"
	"sync/atomic"
)

// Cmd is a command on one key, or a script on the keys of one Cluster slot.
type Cmd struct {
	Name   string  // the command, unless Script is set
	Script *Script // run with Key as KEYS[1]
	Key    string
	// MoreKeys follow Key, as a script's KEYS[2] and on. Key alone picks the node, so
	// they must have its hash tag.
	MoreKeys []string
	Args     []any // what follows the keys: strings, numbers and bools
	Flags    Flag
}

// Flag changes how a Cmd is sent. Without ReadOnly or Repeatable, it runs once or not at all.
type Flag uint16

// The flags of a Cmd.
const (
	// ReadOnly changes nothing, so it may be sent again, and equal commands can share one reply.
	ReadOnly Flag = 1 << iota
	// Repeatable may be sent again when its reply is lost, since a second run does no harm
	// whatever others have written since the first.
	Repeatable
	IgnoreBreaker // is tried even while the breaker is open
	Keyless       // Key is not sent
	ReturnsValues // its reply can hold stored values, of any size
	Merge         // a GET that may travel in an MGET, which takes a key of another type for a miss
	ExactMiss     // with Merge: a key of another type must give an error all the same
	// WithTTL sends a PTTL first. In that order, a value that is newer than its TTL has only just been written.
	WithTTL

	withSource // the server has lost the script
)

// Reply is the answer to a Cmd. A nil reply has neither Val nor Err. Val may be
// shared with other callers, so nobody may change it.
type Reply struct {
	Val        any
	Err        error
	TTL        int64 // with WithTTL, as PTTL gives it
	Redirected bool  // came from another Cluster node than the client expected
}

// What PTTL gives in place of a time.
const (
	NoTTL = -1
	NoKey = -2
)

// cmdOverhead stands for a command's framing and short reply.
const cmdOverhead = 32

// cargo is what some commands move, as far as that is known before they are sent.
type cargo struct {
	bytes   int // without the values that they fetch
	fetches int
}

func (c *cargo) add(cmd *Cmd) {
	c.bytes += cmdOverhead + len(cmd.Key) + sizeOfAll(cmd.Args)
	for _, key := range cmd.MoreKeys {
		c.bytes += len(key)
	}
	if cmd.Flags&ReturnsValues != 0 {
		c.fetches++
	}
}

// weigh is about how many bytes the commands move in both directions together, by c's latest replies.
func (c *Conn) weigh(load cargo) int { return load.bytes + load.fetches*c.fetched.size() }

// sizeOf counts the bytes of the strings in an argument or a reply.
func sizeOf(value any) int {
	switch value := value.(type) {
	case string:
		return len(value)
	case []any:
		return sizeOfAll(value)
	}
	return 0
}

func sizeOfAll(values []any) (size int) {
	for _, value := range values {
		size += sizeOf(value)
	}
	return size
}

const (
	// firstGuess is the size of a reply until one has been seen. It fills a shared exchange,
	// so the first ones are no larger than those of plain go-redis.
	firstGuess = maxSharedBytes
	// averaged is about how many of the latest replies the average rests on.
	averaged = 16
)

// average is the moving average of the sizes of one user's replies, misses included. Of two
// updates at once one may be lost, which an estimate can bear.
type average struct{ count, bytes atomic.Int64 }

func (a *average) size() int {
	if a.count.Load() == 0 {
		return firstGuess
	}
	return int(a.bytes.Load())
}

func (a *average) add(size int) {
	count := a.count.Load()
	if count < averaged {
		count = a.count.Add(1)
	}
	old := a.bytes.Load()
	a.bytes.Store(old + (int64(size)-old)/count)
}

// sameRead reports whether one reply can answer both commands.
func sameRead(a, b *Cmd) bool {
	return a.Flags&ReadOnly != 0 && a.Flags == b.Flags && a.Key == b.Key && a.Name == b.Name && a.Script == b.Script &&
		slices.Equal(a.MoreKeys, b.MoreKeys) && slices.Equal(a.Args, b.Args)
}

// callKind says how a call fares on a server that has paused its writes, as in a planned failover.
type callKind uint8

const (
	plainRead  callKind = iota // The server answers it.
	scriptRead                 // The server cannot know that it only reads, and pauses it too.
	write
)

// kindOf returns the kind of a call that consists of cmds.
func kindOf(cmds []Cmd) callKind {
	kind := plainRead
	for i := range cmds {
		if cmds[i].Flags&ReadOnly == 0 {
			return write
		}
		if cmds[i].Script != nil {
			kind = scriptRead
		}
	}
	return kind
}
