package ratelimit

import (
	"net/http"
	"strconv"
	"time"
)

// These names are in canonical form, so http.Header can use them without making a copy.
const (
	limitHeader     = "X-Ratelimit-Limit"
	remainingHeader = "X-Ratelimit-Remaining"
	resetHeader     = "X-Ratelimit-Reset"
)

const roundUp = time.Second - 1

// quota is what a response's headers say is left of a limit.
type quota struct {
	remaining int
	// resetAt is a Unix time in seconds.
	resetAt int64
}

func quotaOf(result Result) quota {
	return quota{remaining: result.Remaining, resetAt: time.Now().Add(result.ResetAfter + roundUp).Unix()}
}

func (r quota) tighterThan(other quota) bool {
	return r.remaining < other.remaining || r.remaining == other.remaining && r.resetAt > other.resetAt
}

// setDeniedHeaders sets the headers for a denied request. hook is the Headers option, and may be
// nil.
func setDeniedHeaders(h http.Header, result Result, hook func(http.Header, Result)) {
	if result.RetryAfter > 0 {
		h.Set("Retry-After", strconv.FormatInt(int64((result.RetryAfter+roundUp)/time.Second), 10))
	}
	setHeaders(h, result, hook)
}

// setAllowedHeaders sets the headers for an allowed request. If an outer middleware has a tighter
// limit, its headers are kept. hook is the Headers option, and may be nil.
func setAllowedHeaders(h http.Header, state *requestState, result Result, hook func(http.Header, Result)) {
	own := quotaOf(result)
	if tighterOutside(h, state, own) {
		extra := http.Header{}
		setHeaders(extra, result, hook)
		for name, values := range extra {
			if _, taken := h[name]; !taken {
				h[name] = values
			}
		}
		return
	}
	setHeaders(h, result, hook)
	if hook != nil {
		state.hookQuota = &own
	}
}

// tighterOutside reports whether an outer middleware has set headers for a smaller quota than own.
func tighterOutside(h http.Header, state *requestState, own quota) bool {
	if state.hookQuota != nil && state.hookQuota.tighterThan(own) {
		return true
	}
	text := h.Get(remainingHeader)
	if text == "" {
		return false
	}
	remaining, err := strconv.Atoi(text)
	// The time only breaks a tie, so 0 will do if it cannot be parsed.
	resetAt, _ := strconv.ParseInt(h.Get(resetHeader), 10, 64)
	return err == nil && quota{remaining: remaining, resetAt: resetAt}.tighterThan(own)
}

func setHeaders(h http.Header, result Result, hook func(http.Header, Result)) {
	if hook != nil {
		hook(h, result)
		return
	}
	// A Burst can be larger than the Rate, and Remaining must never exceed Limit.
	h.Set(limitHeader, strconv.Itoa(max(result.Limit.Rate, result.Limit.Burst)))
	h.Set(remainingHeader, strconv.Itoa(result.Remaining))
	h.Set(resetHeader, strconv.FormatInt(quotaOf(result).resetAt, 10))
}
