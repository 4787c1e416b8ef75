package main

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// proxy passes TCP traffic to a server. Unlike the proxy of package redistest, it can delay
// replies by less than a millisecond, and it can forget connections as a NAT does.
type proxy struct {
	addr, target string
	delay        atomic.Int64 // The nanoseconds that are added to each reply.
	// Connections are numbered from 1. Those up to dropped no longer reach the server.
	accepted, dropped atomic.Int64
	// resets says whether a dropped connection answers its next request with a reset, or never answers.
	resets atomic.Bool
}

// startProxy puts a proxy in front of the lab's server. Its connections end when their
// clients are closed, which happens first because they are opened later.
func (l *lab) startProxy() *proxy {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	l.onClose(func() { _ = listener.Close() })
	p := &proxy{addr: listener.Addr().String(), target: l.addr}
	go func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			go p.serve(client, p.accepted.Add(1))
		}
	}()
	return p
}

func (p *proxy) setDelay(d time.Duration) { p.delay.Store(int64(d)) }

// dropConnections forgets the open connections. Their client notices nothing until it uses one.
func (p *proxy) dropConnections(withReset bool) {
	p.resets.Store(withReset)
	p.dropped.Store(p.accepted.Load())
}

// hang discards the requests of every connection, old or new.
func (p *proxy) hang() { p.dropped.Store(1 << 62) }

func (p *proxy) serve(client *net.TCPConn, number int64) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	var wg sync.WaitGroup
	wg.Go(func() { p.passReplies(server, client) })
	readChunks(client, func(request []byte) bool {
		if number > p.dropped.Load() {
			return errOf(server.Write(request)) == nil
		}
		if p.resets.Load() {
			_ = client.SetLinger(0) // This makes Close send a reset.
			return false
		}
		return true
	})
	_ = server.Close()
	wg.Wait()
}

// passReplies delays each reply from its own arrival, so that replies do not queue behind each other.
func (p *proxy) passReplies(server, client net.Conn) {
	defer client.Close()
	type reply struct {
		data []byte
		due  time.Time
	}
	replies := make(chan reply, 1024)
	go func() {
		defer close(replies)
		readChunks(server, func(data []byte) bool {
			replies <- reply{bytes.Clone(data), time.Now().Add(time.Duration(p.delay.Load()))}
			return true
		})
	}()
	timer := newSleeper()
	defer timer.close()
	for r := range replies {
		if wait := time.Until(r.due); wait > 0 {
			timer.sleep(wait)
		}
		_, _ = client.Write(r.data) // If the client is gone, serve closes the server's connection.
	}
}

// readChunks calls use with what it reads, until the connection ends or use returns false.
func readChunks(conn net.Conn, use func([]byte) bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := conn.Read(buffer)
		if err != nil || !use(buffer[:n]) {
			return
		}
	}
}
