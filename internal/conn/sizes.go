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
)

// sizes remembers how large the replies of a Conn's reads were.
type sizes struct {
	seed   maphash.Seed
	latest atomic.Int64 // of the last read whose size was not known
	// table is made when reads first have to share an exchange. Until then it would be of no use.
	table atomic.Pointer[sizeTable]
}

func newSizes() *sizes {
	s := &sizes{seed: maphash.MakeSeed()}
	s.latest.Store(firstGuess)
	return s
}

func (s *sizes) idOf(cmd *Cmd) uint64 {
	id := maphash.String(s.seed, cmd.Key)
	if cmd.Field != "" {
		id ^= bits.RotateLeft64(maphash.String(s.seed, cmd.Field), 1)
	}
	return id
}

// estimate fills in what is known of cmd's reply.
func (s *sizes) estimate(cmd *Cmd) {
	if cmd.Returns == Little {
		if sizeOf(cmd.Args) >= minPeek {
			s.forget(cmd) // it probably writes a larger value than the one remembered
		}
		return
	}
	cmd.id = s.idOf(cmd)
	cmd.replySize = s.table.Load().get(cmd.id)
	if cmd.replySize == 0 {
		cmd.replySize, cmd.knowledge = int(s.latest.Load()), guessing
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
	if cmd.Returns == Little || reply.Err != nil {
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
