// Package released is the Msgpack codec of the first release, frozen. Only tests
// and benchmarks import it, as the reference for what that release writes and reads.
// Do not change it.
package released

import "github.com/typedcache/typedcache/internal/errs"

const maxDepth = 10_000

var errTooDeep = errs.Safef(nil, "the value is cyclic or nested more than %d deep", maxDepth)
