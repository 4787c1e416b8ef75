package load

import "context"

// A goroutine's stack is most of what a flight costs. It grows to reach Redis, and then
// stays large. So when flights are many, each of their stages gets a new goroutine, and
// they wait for their place at the Store while its stack is still small.
const (
	// crowdSize is how many flights do without that, which makes each a tenth faster.
	crowdSize = 256
	// maxPlaces is enough to keep all the shared pipelines of a distant server full.
	maxPlaces = 4096
)

// takePlace waits for a place at the Store, or until ctx ends and a command would fail at once.
func (f *flight) takePlace(ctx context.Context) (leave func()) {
	if !f.inCrowd || len(f.requests) == 0 {
		return func() {}
	}
	select {
	case f.places <- struct{}{}:
		return func() { <-f.places }
	case <-ctx.Done():
		return func() {}
	}
}
