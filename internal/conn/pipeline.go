package conn

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// These bound a pipeline that callers share. Its replies count towards the server's
	// maxmemory, and they are all large if small values suddenly give way to large ones.
	maxSharedFetches = 128
	maxSharedCmds    = 256
	maxSharedBytes   = 32 << 10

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
		p.bytes+r.conn.estimate(r.size) <= maxSharedBytes
}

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

// run sends p, and fills in the replies of its requests. start is about the current time.
func (n *node) run(ctx context.Context, p *pipeline, start time.Time) {
	ctx, cancel := p.latest.conn.withDeadline(ctx, p.latest.deadline)
	defer cancel()
	n.send(ctx, p, start)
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
