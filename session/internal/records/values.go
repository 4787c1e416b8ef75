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
	Status  ScriptStatus
	Present bool
	Entry   entry.Entry
}

// FieldCondition says what a field must contain for a write to happen.
type FieldCondition string

// A write is unconditional, needs the field to be absent, or has a condition from [IfEquals].
const (
	Always   FieldCondition = "any"
	IfAbsent FieldCondition = "absent"
)

// IfEquals returns the condition that the field still contains payload.
func IfEquals(payload string) FieldCondition {
	return FieldCondition(entry.Digest("", "", payload))
}

// Write stores a value, and returns Live if it did.
func (s *Sessions) Write(ctx context.Context, proof Proof, value FieldValue, condition FieldCondition) (ScriptStatus, error) {
	args := append(value.args(), string(condition), s.MaxWeight)
	reply, err := s.do(ctx, s.scriptCmd(writeScript, proof, sendOnce, args...))
	return reply.status(), err
}

// Read returns one value.
func (s *Sessions) Read(ctx context.Context, proof Proof, name string) (FieldReply, error) {
	return s.read(ctx, proof, name, "read", conn.ReadOnly)
}

// Take returns one value and deletes it.
func (s *Sessions) Take(ctx context.Context, proof Proof, name string) (FieldReply, error) {
	return s.read(ctx, proof, name, "take", sendOnce)
}

// Delete deletes one value.
func (s *Sessions) Delete(ctx context.Context, proof Proof, name string) (ScriptStatus, error) {
	reply, err := s.do(ctx, s.scriptCmd(readScript, proof, sendOnce, valuePrefix+name, "delete"))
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
