package request_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache/internal/request"
)

func TestCarryBack_CopiesPathValuesInEachRoutersSyntax(t *testing.T) {
	type key struct{}
	for pattern, name := range map[string]string{"GET /a/{id}": "id", "/a/{rest...}": "rest", "/a/{id:[0-9]+}": "id", "/a/*": "*"} {
		outer := httptest.NewRequest(http.MethodGet, "/a/7", nil)
		inner := request.WithValue(outer, key{}, 1)
		inner.Pattern = pattern
		inner.SetPathValue(name, "7")
		request.CarryBack(outer, inner)
		assert.Equal(t, "7", outer.PathValue(name), pattern)
	}
}
