package store

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// SessionValue is a value to store in a session.
type SessionValue struct {
	Name, Payload string
	Life          time.Duration // Forever for one that lives as long as the session
}

func (v SessionValue) args() []any {
	return []any{sessionValuePrefix + v.Name, sessionBytes(v.Payload), millis(v.Life)}
}

// SessionFound is the result of reading one value.
type SessionFound struct {
	Status  SessionStatus
	Present bool
	Entry   entry.Entry
}

// SessionCondition says what a field must hold for a write to happen.
type SessionCondition string

// The conditions, besides those that SessionIfHolds makes.
const (
	SessionAlways   SessionCondition = "any"
	SessionIfAbsent SessionCondition = "absent"
)

// SessionIfHolds is the condition that the field still holds payload.
func SessionIfHolds(payload string) SessionCondition {
	return SessionCondition(entry.Digest("", "", payload))
}

// Write stores a value, and returns SessionLive if it did.
func (s *Sessions) Write(ctx context.Context, proof SessionProof, value SessionValue, condition SessionCondition) (SessionStatus, error) {
	flags := conn.IgnoreBreaker | conn.OpensValue
	if condition != SessionAlways {
		flags |= conn.NoResend
	}
	args := append(value.args(), string(condition), s.MaxWeight)
	cmd := s.call(sessionWriteScript, proof, flags, args...)
	cmd.Field = sessionValuePrefix + value.Name
	reply, err := s.do(ctx, cmd)
	return reply.status(), err
}

// Read returns one value.
func (s *Sessions) Read(ctx context.Context, proof SessionProof, name string) (SessionFound, error) {
	return s.read(ctx, proof, name, "read", conn.IgnoreBreaker)
}

// Take returns one value and deletes it.
func (s *Sessions) Take(ctx context.Context, proof SessionProof, name string) (SessionFound, error) {
	return s.read(ctx, proof, name, "take", conn.IgnoreBreaker|conn.NoResend)
}

// Delete deletes one value.
func (s *Sessions) Delete(ctx context.Context, proof SessionProof, name string) (SessionStatus, error) {
	reply, err := s.do(ctx, s.call(sessionReadScript, proof, conn.IgnoreBreaker, sessionValuePrefix+name, "delete"))
	return reply.status(), err
}

func (s *Sessions) read(ctx context.Context, proof SessionProof, name, action string, flags conn.Flag) (SessionFound, error) {
	field := sessionValuePrefix + name
	cmd := s.call(sessionReadScript, proof, flags, field, action)
	cmd.Field, cmd.Returns = field, conn.FieldValue
	reply, err := s.do(ctx, cmd)
	found := SessionFound{Status: reply.status()}
	if len(reply) > 1 {
		found.Entry, found.Present = sessionEntry(reply.text(1))
	}
	return found, err
}
