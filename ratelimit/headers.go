package ratelimit

import (
	"net/http"
	"strconv"
	"time"
)

// In their canonical form, which http.Header takes without making a copy.
const (
	limitHeader     = "X-Ratelimit-Limit"
	remainingHeader = "X-Ratelimit-Remaining"
	resetHeader     = "X-Ratelimit-Reset"
)

const roundUp = time.Second - 1

// room is what a response's headers say is left of a limit.
type room struct {
	remaining int
	resetAt   int64 // Unix seconds
}

func roomOf(result Result) room {
	return room{remaining: result.Remaining, resetAt: time.Now().Add(result.ResetAfter + roundUp).Unix()}
}

func (r room) tighterThan(other room) bool {
	return r.remaining < other.remaining || r.remaining == other.remaining && r.resetAt > other.resetAt
}

// announceDenial sets the headers of a denied request. hook may be nil.
func announceDenial(h http.Header, result Result, hook func(http.Header, Result)) {
	if result.RetryAfter > 0 {
		h.Set("Retry-After", strconv.FormatInt(int64((result.RetryAfter+roundUp)/time.Second), 10))
	}
	setHeaders(h, result, hook)
}

// announceGrant sets the headers of an allowed request, but overwrites none of a
// tighter limit further out. hook may be nil.
func announceGrant(h http.Header, v *visit, result Result, hook func(http.Header, Result)) {
	own := roomOf(result)
	if tighterOutside(h, v, own) {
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
		v.announced = &own
	}
}

// tighterOutside reports whether another middleware has announced less room than own.
func tighterOutside(h http.Header, v *visit, own room) bool {
	if v.announced != nil && v.announced.tighterThan(own) {
		return true
	}
	text := h.Get(remainingHeader)
	if text == "" {
		return false
	}
	remaining, err := strconv.Atoi(text)
	resetAt, _ := strconv.ParseInt(h.Get(resetHeader), 10, 64) // only breaks a tie, so 0 will do
	return err == nil && room{remaining: remaining, resetAt: resetAt}.tighterThan(own)
}

func setHeaders(h http.Header, result Result, hook func(http.Header, Result)) {
	if hook != nil {
		hook(h, result)
		return
	}
	// A bucket can hold more than its Rate, and Remaining must not exceed Limit.
	h.Set(limitHeader, strconv.Itoa(max(result.Limit.Rate, result.Limit.Burst)))
	h.Set(remainingHeader, strconv.Itoa(result.Remaining))
	h.Set(resetHeader, strconv.FormatInt(roomOf(result).resetAt, 10))
}
