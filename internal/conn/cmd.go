package conn

import "slices"

// Cmd is a command on one key, or a script on the keys of one Cluster slot.
type Cmd struct {
	// Name is the command. It is not used if Script is set.
	Name string
	// Script is run with Key as KEYS[1].
	Script *Script
	Key    string
	// MoreKeys follow Key, as a script's KEYS[2] and on. Key alone picks the node, so they must
	// have its hash tag.
	MoreKeys []string
	// Args follow the keys. They are strings, numbers and bools.
	Args  []any
	Flags Flag
}

// Flag changes how a [Cmd] is sent. Without [ReadOnly] or [Repeatable], a command runs at most once.
type Flag uint16

const (
	// ReadOnly marks a command that changes nothing. It may be sent again, and equal commands
	// can share one reply.
	ReadOnly Flag = 1 << iota
	// Repeatable marks a command that may be sent again when its reply is lost, because a second
	// run does no harm whatever others have written since the first.
	Repeatable
	// Optional marks a write that its caller can do without, such as the request for a lease. After one
	// has timed out, the others to its node are skipped for one Timeout, or until the node answers a write.
	Optional
	// Keyless marks a command that has no key.
	Keyless
	// ReturnsValues marks a command whose reply can contain stored values, of any size.
	ReturnsValues
	// Merge marks a GET that may travel in an MGET, which reports a key of another type as a miss.
	Merge
	// ExactMiss makes a key of another type give an error even with Merge.
	ExactMiss
	// WithTTL sends a PTTL before the command. In that order, a value that is newer than its
	// TTL has only just been written.
	WithTTL

	// withSource sends a script's source, because the server has lost the script.
	withSource
)

// Reply is the answer to a [Cmd]. A nil reply has neither Val nor Err.
type Reply struct {
	// Val may be shared with other callers, so it must not be changed.
	Val any
	Err error
	// TTL is the reply of PTTL, for a command with [WithTTL].
	TTL int64
	// Redirected means that the reply came from another Cluster node than the client expected.
	Redirected bool
}

const (
	// NoTTL is the reply of PTTL for a key that does not expire.
	NoTTL = -1
	// NoKey is the reply of PTTL for a key that does not exist.
	NoKey = -2
)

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

// sameRead reports whether one reply can answer both commands.
func sameRead(a, b *Cmd) bool {
	return a.Flags&ReadOnly != 0 && a.Flags == b.Flags && a.Key == b.Key && a.Name == b.Name && a.Script == b.Script &&
		slices.Equal(a.MoreKeys, b.MoreKeys) && slices.Equal(a.Args, b.Args)
}
