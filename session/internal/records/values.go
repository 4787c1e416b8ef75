package records

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// FieldValue is an encoded value to store in a session.
type FieldValue struct {
	Name, Payload string
	Shape         entry.Shape
	// TTL is entry.NoExpiry for a value that lasts as long as the session.
	TTL time.Duration
}

// Entry returns the value in its stored form.
func (v FieldValue) Entry() entry.Entry {
	return entry.Entry{Kind: entry.Value, Payload: v.Payload, Shape: v.Shape}
}

func (v FieldValue) args() []any {
	return []any{valuePrefix + v.Name, v.Entry().Encode(), entry.Millis(v.TTL)}
}

// FieldReply is the result of reading one value.
type FieldReply struct {
	Status  Status
	Present bool
	Entry   entry.Entry
}

// Condition says what a field must contain for a write to happen.
type Condition string

// A write is unconditional, needs the field to be absent, or has a condition from [IfEquals].
const (
	Always   Condition = "any"
	IfAbsent Condition = "absent"
)

// IfEquals returns the condition that the field still contains payload.
func IfEquals(payload string) Condition {
	return Condition(entry.Digest("", "", payload))
}

// Write stores a value, and returns Live if it did.
func (s *Sessions) Write(ctx context.Context, proof Proof, value FieldValue, condition Condition) (Status, error) {
	args := append(value.args(), string(condition), s.MaxWeight)
	reply, err := s.do(ctx, s.scriptCmd(writeScript, proof, conn.IgnoreBreaker, args...))
	return reply.status(), err
}

// Read returns one value.
func (s *Sessions) Read(ctx context.Context, proof Proof, name string) (FieldReply, error) {
	return s.read(ctx, proof, name, "read", conn.IgnoreBreaker|conn.ReadOnly)
}

// Take returns one value and deletes it.
func (s *Sessions) Take(ctx context.Context, proof Proof, name string) (FieldReply, error) {
	return s.read(ctx, proof, name, "take", conn.IgnoreBreaker)
}

// Delete deletes one value.
func (s *Sessions) Delete(ctx context.Context, proof Proof, name string) (Status, error) {
	reply, err := s.do(ctx, s.scriptCmd(readScript, proof, conn.IgnoreBreaker, valuePrefix+name, "delete"))
	return reply.status(), err
}

func (s *Sessions) read(ctx context.Context, proof Proof, name, action string, flags conn.Flag) (FieldReply, error) {
	reply, err := s.do(ctx, s.scriptCmd(readScript, proof, flags|conn.ReturnsValues, valuePrefix+name, action))
	found := FieldReply{Status: reply.status()}
	if len(reply) > 1 {
		found.Entry, found.Present = parseValue(reply.text(1))
	}
	return found, err
}
