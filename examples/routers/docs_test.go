package routers_test

import (
	"testing"

	"github.com/typedcache/typedcache/internal/redistest"
)

func TestTheManualShowsTheseRecipes(t *testing.T) {
	redistest.PageShows(t, "../../docs/routers.md", "routers.go")
}
