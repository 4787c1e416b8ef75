package session

import (
	"time"

	"github.com/typedcache/typedcache/internal/store/entry"
)

// KeepSnapshots keeps m's snapshots from expiring, so that a test does not depend on how fast it
// runs.
func (m *Manager) KeepSnapshots() { m.snapshotTTL = time.Hour }

// Age makes the snapshot older by d.
func (s *Session) Age(d time.Duration) { s.checked = s.checked.Add(-d) }

// ForceFallback makes m write fields as it does for a server without field expiry.
func (m *Manager) ForceFallback() { m.store.Layout = entry.HashFallback }

// LimitSessionSize lowers the bound on a session's values, so that a test need not send 16 MiB.
func (m *Manager) LimitSessionSize(bytes int64) { m.store.MaxWeight = bytes }
