package records

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Value is a value to store in a session.
type Value struct {
	Name, Payload string
	Shape         entry.Shape
	Life          time.Duration // entry.Forever for one that lives as long as the session
}

// Entry is the value as it is stored.
func (v Value) Entry() entry.Entry {
	return entry.Entry{Kind: entry.Value, Payload: v.Payload, Shape: v.Shape}
}

func (v Value) args() []any {
	return []any{valuePrefix + v.Name, v.Entry().Encode(), entry.Millis(v.Life)}
}

// Found is the result of reading one value.
type Found struct {
	Status  Status
	Present bool
	Entry   entry.Entry
}

// Condition says what a field must hold for a write to happen.
type Condition string

// The conditions, besides those that IfHolds makes.
const (
	Always   Condition = "any"
	IfAbsent Condition = "absent"
)

// IfHolds is the condition that the field still holds payload.
func IfHolds(payload string) Condition {
	return Condition(entry.Digest("", "", payload))
}

// Write stores a value, and returns Live if it did.
func (s *Store) Write(ctx context.Context, proof Proof, value Value, condition Condition) (Status, error) {
	args := append(value.args(), string(condition), s.MaxWeight)
	reply, err := s.do(ctx, s.call(writeScript, proof, conn.IgnoreBreaker, args...))
	return reply.status(), err
}

// Read returns one value.
func (s *Store) Read(ctx context.Context, proof Proof, name string) (Found, error) {
	return s.read(ctx, proof, name, "read", conn.IgnoreBreaker|conn.ReadOnly)
}

// Take returns one value and deletes it.
func (s *Store) Take(ctx context.Context, proof Proof, name string) (Found, error) {
	return s.read(ctx, proof, name, "take", conn.IgnoreBreaker)
}

// Delete deletes one value.
func (s *Store) Delete(ctx context.Context, proof Proof, name string) (Status, error) {
	reply, err := s.do(ctx, s.call(readScript, proof, conn.IgnoreBreaker, valuePrefix+name, "delete"))
	return reply.status(), err
}

func (s *Store) read(ctx context.Context, proof Proof, name, action string, flags conn.Flag) (Found, error) {
	reply, err := s.do(ctx, s.call(readScript, proof, flags|conn.ReturnsValues, valuePrefix+name, action))
	found := Found{Status: reply.status()}
	if len(reply) > 1 {
		found.Entry, found.Present = parseValue(reply.text(1))
	}
	return found, err
}
