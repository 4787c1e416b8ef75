package conn

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"
)

// A server builds all the replies of a batch before it sends any, so the bytes in
// flight can be bounded only if a read's size is known before it is sent. Most
// are known from the last read of their key. A read of unknown size never shares
// an exchange: a stand-in with a bounded reply takes its place.
//
//   - For a GET that is a GETRANGE, which for a small value is the answer itself.
//   - Otherwise it asks for the length, and the read then queues again.

// knowledge is what a Cmd's replySize rests on.
type knowledge uint8

const (
	known    knowledge = iota
	peeking            // a guess; the stand-in asks for that many bytes
	guessing           // a guess; the stand-in asks for the length
)

const (
	minPeek = 1 << 10
	// firstGuess is the size assumed until a reply has been seen.
	firstGuess = 256
	// hashSamples is how many fields MEMORY USAGE looks at to size a hash.
	hashSamples = 128
	// minWork is the least weight of a script that opens a value. Lua takes milliseconds
	// over a large one, and the number in flight must leave other callers their Timeout.
	minWork = 4 << 10
	// forgetHashAfter is how many bytes may be written to a hash before its sizes are measured again.
	forgetHashAfter = 8 << 10
)

// sizes remembers how large the replies of a Conn's reads were.
type sizes struct {
	seed   maphash.Seed
	latest atomic.Int64 // of the last read whose size was not known
	// table is made when reads first have to share an exchange. Until then it would be of no use.
	table atomic.Pointer[sizeTable]
	// written counts the bytes sent to keys, many keys to a counter. One write can change
	// the replies of many different reads of a hash, so the count is a part of their ids.
	written [256]atomic.Uint64
}

func newSizes() *sizes {
	s := &sizes{seed: maphash.MakeSeed()}
	s.latest.Store(firstGuess)
	return s
}

func (s *sizes) idOf(cmd *Cmd) uint64 {
	id := maphash.String(s.seed, cmd.Key)
	if cmd.Returns == FieldValue || cmd.Returns == HashValues {
		id ^= s.writtenTo(id).Load() / forgetHashAfter * 0x9E3779B97F4A7C15 // any odd number with many bits set
	}
	if cmd.Field != "" {
		id ^= bits.RotateLeft64(maphash.String(s.seed, cmd.Field), 1)
	}
	return id
}

func (s *sizes) writtenTo(keyHash uint64) *atomic.Uint64 {
	return &s.written[keyHash%uint64(len(s.written))]
}

// estimate fills in what is known of cmd's reply.
func (s *sizes) estimate(cmd *Cmd) {
	if cmd.Returns == Little {
		s.noteWrite(cmd)
		if cmd.Flags&ReadOnly != 0 {
			cmd.id = s.idOf(cmd) // by which a batch finds an equal read
		}
		return
	}
	cmd.id = s.idOf(cmd)
	cmd.replySize = s.table.Load().get(cmd.id)
	if cmd.replySize == 0 {
		cmd.replySize, cmd.knowledge = int(s.latest.Load()), guessing
	}
}

// noteWrite forgets what a command may make larger. It is called before the command is
// sent and after, since a read in between can still find the old value.
func (s *sizes) noteWrite(cmd *Cmd) {
	if cmd.Flags&ReadOnly != 0 || s.table.Load() == nil {
		return
	}
	size := sizeOf(cmd.Args)
	if size >= minPeek {
		s.forget(cmd)
	}
	if cmd.Script != nil { // no other command writes to a hash
		s.writtenTo(maphash.String(s.seed, cmd.Key)).Add(uint64(size))
	}
}

// estimateWork is for a command that may share an exchange.
func (s *sizes) estimateWork(cmd *Cmd) {
	if cmd.Flags&OpensValue != 0 && cmd.Returns == Little {
		cmd.work = max(s.table.Load().get(s.idOf(cmd)), minWork)
	}
}

// preferPeek makes the stand-in of a GET a GETRANGE, if values have been small of late.
func preferPeek(cmd *Cmd) {
	peek := max(2*cmd.replySize, minPeek)
	if cmd.knowledge == guessing && cmd.Flags&Merge != 0 && peek < bulky/2 {
		cmd.replySize, cmd.knowledge = peek, peeking
	}
}

// learn takes note of the reply to cmd itself.
func (s *sizes) learn(cmd *Cmd, reply *Reply) {
	if cmd.Returns == Little {
		s.noteWrite(cmd)
		return
	}
	if reply.Err != nil {
		return
	}
	size := roundedSize(sizeOfOne(reply.Val))
	if cmd.knowledge == known && size == cmd.replySize {
		return
	}
	// An absent key is forgotten, since whatever is stored there next can have any size.
	s.table.Load().set(cmd.id, size)
	if size > 0 {
		s.latest.Store(int64(size))
	}
}

func (s *sizes) forget(cmd *Cmd) { s.table.Load().set(s.idOf(cmd), 0) }

func (s *sizes) startRemembering() {
	if s.table.Load() == nil {
		s.table.CompareAndSwap(nil, new(sizeTable))
	}
}

// standIn returns the command that takes the place of one whose size is not known.
func standIn(cmd *Cmd) Cmd {
	switch {
	case cmd.knowledge == peeking:
		return Cmd{Name: "getrange", Key: cmd.Key, Args: []any{0, cmd.replySize - 1}}
	case cmd.Measure != nil:
		return Cmd{Script: cmd.Measure, Key: cmd.Key, Args: cmd.Args}
	case cmd.Returns == KeyValue:
		return Cmd{Name: "strlen", Key: cmd.Key}
	case cmd.Returns == FieldValue:
		return Cmd{Name: "hstrlen", Key: cmd.Key, Args: []any{cmd.Field}}
	}
	return Cmd{Name: "memory", Key: cmd.Key, Args: []any{"samples", hashSamples}, Flags: usageFirst}
}

// usageFirst puts the word USAGE between a command's name and its key.
const usageFirst Flag = 1 << 7

// peeked reports whether the reply to cmd's stand-in is the whole value. An empty
// one is not, since GETRANGE gives that for an absent key too.
func peeked(cmd *Cmd, reply *Reply) bool {
	size := sizeOfOne(reply.Val)
	return cmd.knowledge == peeking && size > 0 && size < cmd.replySize
}

// measure takes in the reply to cmd's stand-in, for cmd's next turn.
func measure(cmd *Cmd, reply *Reply) {
	length, _ := reply.Val.(int64)
	switch {
	case reply.Err != nil:
		// The server may lack or forbid the stand-in. Travelling alone is safe at any size.
		cmd.replySize, cmd.knowledge = bulky, known
	case sizeOfOne(reply.Val) > 0:
		cmd.knowledge = guessing // the value is longer than the peek
	default:
		cmd.replySize, cmd.knowledge = int(length), known
	}
}

// sizeTable holds the sizes of up to 65,536 replies in 128 KiB. Each word has four
// slots of 16 bits: 11 of the id, and 5 for the size's power of two. A full word
// drops its oldest slot, and of two writers one may lose: that key is then
// measured again. A nil table holds nothing.
type sizeTable [1 << 14]atomic.Uint64

const (
	slotBits  = 16
	slotMask  = 1<<slotBits - 1
	powerMask = 1<<5 - 1
)

// roundedSize is the next power of two, up to 1 GiB, or 0 for 0.
func roundedSize(size int) int {
	if size == 0 {
		return 0
	}
	return 1 << min(bits.Len(uint(size)), 30)
}

func (t *sizeTable) word(id uint64) *atomic.Uint64 { return &t[(id>>slotBits)%uint64(len(t))] }

func holds(slot, id uint64) bool { return (slot^id)&slotMask&^powerMask == 0 }

// get returns a rounded size, or 0 if there is none.
func (t *sizeTable) get(id uint64) int {
	if t == nil {
		return 0
	}
	for word := t.word(id).Load(); word != 0; word >>= slotBits {
		if holds(word, id) {
			return 1 << (word & powerMask)
		}
	}
	return 0
}

// set stores a rounded size, or removes it for 0.
func (t *sizeTable) set(id uint64, size int) {
	if t == nil || t.get(id) == size {
		return
	}
	var kept uint64
	shift := 0
	for word := t.word(id).Load(); word != 0; word >>= slotBits {
		if !holds(word, id) {
			kept |= word & slotMask << shift
			shift += slotBits
		}
	}
	if size > 0 {
		kept = kept<<slotBits | id&slotMask&^powerMask | uint64(bits.TrailingZeros(uint(size)))
	}
	t.word(id).Store(kept)
}
