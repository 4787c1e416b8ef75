//go:build !race

package redistest

// Race is true under the race detector, for which the heaviest tests get smaller.
const Race = false
