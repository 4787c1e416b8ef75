package conn

import (
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// suspectSlotsFor is for how long after the last sign of trouble locate looks for slots without a master.
	suspectSlotsFor = 10 * time.Second
	// masterDraws is how often locate asks for a slot's master. If go-redis picks one of two
	// at random, it picks the same one every time only once in half a million.
	masterDraws = 20
)

// locate returns the server of key, or nil if that is not known. It also reports whether key is
// in a Cluster slot that has no working master. Such keys need their own queues and breaker,
// or their failures would delay the keys of the healthy masters.
//
// Valkey goes on listing the slots of a failed master, for which go-redis gives an error. Redis
// stops listing them, and go-redis then picks a random master for each command. The only way to
// see that is to ask several times, which locate does only after a recent MOVED.
func (s *clientState) locate(key string) (server *redis.Client, masterless bool) {
	if s.cluster == nil {
		return s.ServerOf(key), false
	}
	server, err := knownMaster(s.cluster, key)
	if err != nil {
		return nil, errors.Is(err, redis.ErrClusterTopologyUnhealthy)
	}
	until := s.suspectSlotsUntil.Load()
	if until == 0 {
		return server, false
	}
	if time.Since(s.created) > time.Duration(until) {
		s.suspectSlotsUntil.CompareAndSwap(until, 0)
		return server, false
	}
	for range masterDraws - 1 {
		if again, _ := knownMaster(s.cluster, key); again != server {
			s.suspectSlots()
			return nil, true
		}
	}
	return server, false
}

// suspectSlots makes locate look for slots without a master.
func (s *clientState) suspectSlots() {
	s.suspectSlotsUntil.Store(int64(time.Since(s.created) + suspectSlotsFor))
}
