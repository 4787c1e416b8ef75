package conn

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// These bound a pipeline that callers share. Its replies count towards the server's
	// maxmemory, and they are all large if small values suddenly give way to large ones.
	maxSharedFetches = 128
	maxSharedCmds    = 256
	// A pipeline may exceed usualSharedBytes if the last one has shown that the network carries that
	// much within quickTransfer. On a slow network, large pipelines would all time out together.
	usualSharedBytes = 32 << 10
	maxSharedBytes   = 128 << 10
	quickTransfer    = 10 * time.Millisecond

	// A request with more commands or bytes than these gets a pipeline to itself.
	maxSharedCmdsOfOneCall = 32
	largeRequest           = 64 << 10
)

// pipeline is the requests of one round trip.
type pipeline struct {
	queue    *queue // It is nil for the probe.
	requests []*request
	latest   *request // This request has the latest deadline, which is the pipeline's.
	cmds     []*Cmd   // These are the requests' commands, with equal reads only once.
	replies  []Reply  // These are the replies to cmds.
	wires    []redis.Cmder

	// These fields are only used while a shared pipeline is being filled.
	hashes  []uint64   // These are the hashes of the keys of cmds.
	seen    [32]uint64 // This has a bit for each hash, which spares most reads the search in hashes.
	fetches int
	bytes   int

	answeredAt time.Time // It is zero if the node did not answer.
	took       time.Duration
	received   int // This is the size of the values in the replies.
}

func (s *clientState) newPipeline(q *queue) *pipeline {
	p, _ := s.sparePipelines.Get().(*pipeline)
	if p == nil {
		p = new(pipeline)
	}
	p.queue = q
	return p
}

func (p *pipeline) reset() *pipeline {
	*p = pipeline{
		queue: p.queue, requests: emptied(p.requests), cmds: emptied(p.cmds), replies: emptied(p.replies),
		wires: emptied(p.wires), hashes: p.hashes[:0],
	}
	return p
}

func (p *pipeline) hasRoom(r *request) bool {
	return p.fetches+r.size.fetches <= maxSharedFetches && len(p.cmds)+len(r.cmds) <= maxSharedCmds &&
		p.bytes+r.conn.estimate(r.size) <= max(usualSharedBytes, p.queue.quickBytes)
}

// quickBytes returns how many bytes would arrive within quickTransfer at the rate of p, up to maxSharedBytes.
func (p *pipeline) quickBytes() int {
	if p.took == 0 {
		return 0
	}
	return int(min(maxSharedBytes, float64(p.received)*float64(quickTransfer)/float64(p.took)))
}

// distinctRequests returns about how many requests p has, if equal reads count as one.
func (p *pipeline) distinctRequests() int { return min(len(p.requests), len(p.cmds)) }

// addAlone makes r the only request of p.
func (p *pipeline) addAlone(r *request) {
	p.requests, p.latest = append(p.requests, r), r
	for i := range r.cmds {
		p.cmds, r.indexes = append(p.cmds, &r.cmds[i]), append(r.indexes, i)
	}
}

// addShared adds r to p. If p has an equal read already, that one answers r's too.
func (p *pipeline) addShared(r *request) {
	p.requests = append(p.requests, r)
	if p.latest == nil || r.deadline.After(p.latest.deadline) {
		p.latest = r
	}
	var saved cmdSize
	for i := range r.cmds {
		cmd, hash := &r.cmds[i], r.hashes[i]
		index := p.findRead(cmd, hash)
		if index < 0 {
			index = len(p.cmds)
			p.cmds, p.hashes = append(p.cmds, cmd), append(p.hashes, hash)
		} else {
			saved.add(cmd)
		}
		r.indexes = append(r.indexes, index)
	}
	added := cmdSize{bytes: r.size.bytes - saved.bytes, fetches: r.size.fetches - saved.fetches}
	p.fetches += added.fetches
	p.bytes += r.conn.estimate(added)
}

// findRead returns the index of a read that is equal to cmd, or -1. It marks hash as seen.
func (p *pipeline) findRead(cmd *Cmd, hash uint64) int {
	word, bit := &p.seen[hash/64%uint64(len(p.seen))], uint64(1)<<(hash%64)
	if *word&bit == 0 {
		*word |= bit
		return -1
	}
	for i := range p.hashes {
		if p.hashes[i] == hash && sameRead(p.cmds[i], cmd) {
			return i
		}
	}
	return -1
}

// countWaitersLocked adds the callers who still wait for p to resumed. Each leaves it as soon as it runs again.
func (p *pipeline) countWaitersLocked(resumed *sync.WaitGroup) {
	count := 0
	for _, r := range p.requests {
		if !r.left {
			r.resumed = resumed
			count++
		}
	}
	resumed.Add(count)
}

// run sends p, and fills in the replies of its requests. start is about the current time.
func (n *node) run(ctx context.Context, p *pipeline, start time.Time) {
	ctx, cancel := p.latest.conn.withDeadline(ctx, p.latest.deadline)
	defer cancel()
	n.send(ctx, p, start)
	for i := range p.replies {
		p.received += sizeOf(p.replies[i].Val)
	}
	for _, r := range p.requests {
		for i, index := range r.indexes {
			reply := &p.replies[index]
			r.replies = append(r.replies, *reply)
			if r.cmds[i].Flags&ReturnsValues != 0 && reply.Err == nil {
				r.conn.replySize.add(sizeOf(reply.Val))
			}
		}
	}
}
