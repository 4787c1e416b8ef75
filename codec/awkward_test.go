package codec_test

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"
)

// money has only unexported fields, and JSON marshalers.
type money struct{ cents int64 }

func (m money) MarshalJSON() ([]byte, error)     { return json.Marshal(m.cents) }
func (m *money) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &m.cents) }

// public has a MarshalJSON that leaves out its ID.
type public struct {
	ID   int
	Name string
}

func (p public) MarshalJSON() ([]byte, error) { return json.Marshal(struct{ Name string }{p.Name}) }

// seconds has no field that Msgpack sees, and JSON that drops a fraction of a second.
type seconds time.Time

func (s seconds) MarshalJSON() ([]byte, error) { return json.Marshal(time.Time(s).Unix()) }

func (s *seconds) UnmarshalJSON(data []byte) error {
	var unix int64
	err := json.Unmarshal(data, &unix)
	*s = seconds(time.Unix(unix, 0))
	return err
}

// lockedSet lists its members in another order each time.
type lockedSet struct {
	mu      sync.Mutex
	members map[int]bool
}

func (s *lockedSet) add(members ...int) *lockedSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil {
		s.members = map[int]bool{}
	}
	for _, m := range members {
		s.members[m] = true
	}
	return s
}

func (s *lockedSet) MarshalJSON() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return json.Marshal(slices.Collect(maps.Keys(s.members)))
}

func (s *lockedSet) UnmarshalJSON(data []byte) error {
	var members []int
	err := json.Unmarshal(data, &members)
	s.add(members...)
	return err
}

// clique is stored as its size. In memory it is cyclic, by way of the keys of maps.
type clique struct{ nodes map[*peer]bool }

type peer struct {
	id    int
	peers map[*peer]bool
}

func newClique(size int) clique {
	nodes := map[*peer]bool{}
	for id := range size {
		nodes[&peer{id: id}] = true
	}
	for node := range nodes {
		node.peers = maps.Clone(nodes)
	}
	return clique{nodes}
}

func (c clique) MarshalJSON() ([]byte, error) { return json.Marshal(len(c.nodes)) }

func (c *clique) UnmarshalJSON(data []byte) error {
	var size int
	err := json.Unmarshal(data, &size)
	*c = newClique(size)
	return err
}

// member has an Equal that is stricter than a codec need be.
type member struct {
	Name     string
	Created  time.Time
	Password string `json:"-"`
}

func (a member) Equal(other member) bool { return a == other }
