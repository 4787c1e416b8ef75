package shop_test

import (
	"testing"

	"github.com/typedcache/typedcache/internal/redistest"
)

func TestTheManualShowsTheseRecipes(t *testing.T) {
	redistest.PageShows(t, "../../docs/sql.md", "caches.go", "pgx.go", "sql.go")
}
