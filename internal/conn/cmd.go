package conn

import "slices"

// Cmd is a command on one key, or a script on the keys of one Cluster slot.
type Cmd struct {
	Name   string  // the command, unless Script is set
	Script *Script // run with Key as KEYS[1]
	Key    string
	// MoreKeys are a script's KEYS[2] and on. Key alone picks the node, so they
	// must have its hash tag.
	MoreKeys []string
	Args     []any // what follows the keys: strings, numbers and bools
	// Field names the part of a hash that the command is about. It is sent only
	// as one of Args, and here tells apart the sizes that are remembered.
	Field   string
	Flags   Flag
	Returns Returns
	// Measure, if set, takes the same arguments and answers with the size of the reply.
	Measure *Script

	id        uint64 // a hash of Key and Field, if Returns is not Little
	replySize int    // about how many bytes will come back
	knowledge knowledge
	work      int // what the server does for it besides, as so many bytes
}

// Flag changes how a Cmd is sent.
type Flag uint8

// The flags of a Cmd.
const (
	NoResend      Flag = 1 << iota // runs once or not at all
	IgnoreBreaker                  // is tried even while the breaker is open
	Keyless                        // Key is not sent
	ReadOnly                       // changes nothing, so equal commands can share one reply
	Merge                          // a GET that may travel in an MGET, which takes a key of another type for a miss
	OpensValue                     // a script that reads the stored value, whether or not it returns it
)

// Returns says which stored bytes a Cmd's reply can hold, and so how to find out
// its size beforehand.
type Returns uint8

// What a reply can hold.
const (
	Little     Returns = iota // no stored value
	KeyValue                  // the string under Key
	FieldValue                // the value of Field
	HashValues                // any number of the hash's fields
)

// Reply is the answer to a Cmd. A nil reply has neither Val nor Err. Val may be
// shared with other callers, so nobody may change it.
type Reply struct {
	Val        any
	Err        error
	Merged     bool // came from an MGET
	Redirected bool // came from another Cluster node than the client expected

	measured bool // answers the command's stand-in (see sizes.go), not the command
}

// cmdOverhead stands for a command's framing and short reply, so that a bound on
// bytes also bounds the number of commands.
const cmdOverhead = 64

// weight is about how many bytes the command moves, in both directions together.
func (c *Cmd) weight() int {
	weight := cmdOverhead + len(c.Key) + sizeOf(c.Args) + c.replySize + c.work
	for _, key := range c.MoreKeys {
		weight += len(key)
	}
	return weight
}

// sizeOf counts the bytes of the strings in arguments or in a reply.
func sizeOf(values []any) (size int) {
	for _, value := range values {
		size += sizeOfOne(value)
	}
	return size
}

func sizeOfOne(value any) int {
	switch value := value.(type) {
	case string:
		return len(value)
	case []any:
		return sizeOf(value)
	}
	return 0
}

// sameRead reports whether one reply can answer both commands.
func sameRead(a, b *Cmd) bool {
	return a.Flags&ReadOnly != 0 && a.Flags == b.Flags && a.knowledge == b.knowledge &&
		a.Key == b.Key && a.Name == b.Name && a.Script == b.Script &&
		slices.Equal(a.MoreKeys, b.MoreKeys) && slices.Equal(a.Args, b.Args)
}
