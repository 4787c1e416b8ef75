package redistest

import (
	"sync"
	"testing"
)

// pool has the real servers that no test is using.
var pool struct {
	sync.Mutex
	idle map[poolKey][]serverSet // It is nil unless the tests share servers.
}

type poolKey struct {
	binary  string
	cluster bool
}

// serverSet is one server or the nodes of a Cluster. It serves one test at a time.
type serverSet []*instance

// Sharing makes the tests of a package pass real servers and Clusters on to each other:
//
//	func TestMain(m *testing.M) { goleak.VerifyTestMain(redistest.Sharing{M: m}) }
//
// A test still has its servers to itself, and finds them as if they had just started.
type Sharing struct{ M *testing.M }

// Run runs the tests, and then ends the servers.
func (s Sharing) Run() int {
	pool.idle = map[poolKey][]serverSet{}
	code := s.M.Run()
	for _, groups := range pool.idle {
		for _, g := range groups {
			g.discard()
		}
	}
	return code
}

// takeIdle returns servers that no test is using, or nil.
func takeIdle(k poolKey) serverSet {
	pool.Lock()
	defer pool.Unlock()
	idle := pool.idle[k]
	if len(idle) == 0 {
		return nil
	}
	pool.idle[k] = idle[1:]
	return idle[0]
}

// giveBack resets g for the next test, or discards it. A test that has failed may
// have left callers behind, which would write to the next test's server.
func giveBack(t testing.TB, k poolKey, g serverSet) {
	if !sharing() || t.Failed() || !g.reset() {
		g.discard()
		return
	}
	pool.Lock()
	defer pool.Unlock()
	pool.idle[k] = append(pool.idle[k], g)
}

func sharing() bool {
	pool.Lock()
	defer pool.Unlock()
	return pool.idle != nil
}

func (g serverSet) reset() (ok bool) {
	for _, in := range g {
		if in.reset() != nil {
			return false
		}
	}
	return true
}

func (g serverSet) discard() {
	for _, in := range g {
		in.discard()
	}
}
