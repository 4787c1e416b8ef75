package errs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache/internal/errs"
)

func TestCheckUnit_RefusesOnlyShortFractionsOfAMillisecond(t *testing.T) {
	const bound = 100 * time.Millisecond
	for _, d := range []time.Duration{1, 3600, 60_000, 86_400_000, time.Millisecond + 1, bound - 1} {
		assert.ErrorIs(t, errs.CheckUnit("option TTL", d), errs.ErrInvalidTTL, d)
	}
	for _, d := range []time.Duration{-1, 0, time.Millisecond, 99 * time.Millisecond, bound, bound + 1, time.Second / 3} {
		assert.NoError(t, errs.CheckUnit("option TTL", d), d)
	}
	assert.Regexp(t, `^option TTL is 3.6µs.* 3600 \* time.Second`, errs.CheckUnit("option TTL", 3600).Error())
}
