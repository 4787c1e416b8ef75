package conn

import "sync/atomic"

const (
	// cmdOverhead stands for a command's name, its protocol bytes and a short reply.
	cmdOverhead = 32
	// firstReplySize is assumed until a Conn has had a reply. It fills a shared pipeline, so the
	// first pipelines are no larger than the commands of plain go-redis.
	firstReplySize = usualSharedBytes
	// averagedReplies is about how many of the latest replies the average rests on.
	averagedReplies = 16
)

// cmdSize is the size of some commands, as far as it is known before they are sent.
type cmdSize struct {
	bytes   int // This does not include the values that the commands fetch.
	fetches int // This counts the commands that have ReturnsValues.
}

func (s *cmdSize) add(cmd *Cmd) {
	s.bytes += cmdOverhead + len(cmd.Key) + sizeOfAll(cmd.Args)
	for _, key := range cmd.MoreKeys {
		s.bytes += len(key)
	}
	if cmd.Flags&ReturnsValues != 0 {
		s.fetches++
	}
}

// estimate returns about how many bytes the commands and their replies take, judging by c's latest replies.
func (c *Conn) estimate(size cmdSize) int { return size.bytes + size.fetches*c.replySize.get() }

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

// average is the moving average of the sizes of one Conn's replies, including misses. One of two
// concurrent updates may be lost, which does no harm to an estimate.
type average struct{ count, bytes atomic.Int64 }

func (a *average) get() int {
	if a.count.Load() == 0 {
		return firstReplySize
	}
	return int(a.bytes.Load())
}

func (a *average) add(size int) {
	count := a.count.Load()
	if count < averagedReplies {
		count = a.count.Add(1)
	}
	// Every caller reads the average, so a store that changes nothing would still cost each a cache miss.
	old := a.bytes.Load()
	if change := (int64(size) - old) / count; change != 0 {
		a.bytes.Store(old + change)
	}
}
