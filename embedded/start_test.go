package embedded

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStart_RefusesA32BitMachine(t *testing.T) {
	server, err := start(32)
	assert.Nil(t, server)
	assert.ErrorContains(t, err, "needs a 64-bit machine")
}
