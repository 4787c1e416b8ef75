package session

import "github.com/typedcache/typedcache/internal/store/entry"

// ForceFallback makes m write fields as it does for a server without field expiry.
func (m *Manager) ForceFallback() { m.store.Layout = entry.HashFallback }

// LimitSessionSize lowers the bound on a session's values, so that a test need not send 16 MiB.
func (m *Manager) LimitSessionSize(bytes int64) { m.store.MaxWeight = bytes }
