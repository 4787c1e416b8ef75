package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/conn"
)

// describe returns a message that names the cause of a failure.
func (s *server) describe(err error) string {
	if op, ok := errors.AsType[*typedcache.OpError](err); ok {
		err = op.Err // The rest names a method and a Prefix that the user has not seen.
	}
	_, isNetwork := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, context.Canceled):
		return "interrupted"
	case redis.IsAuthError(err):
		return fmt.Sprintf("%s refuses the login: check the user and the password in the URL", s.address)
	case conn.HasCode(err, "MOVED") && !s.cluster:
		return errNeedsCluster.Error()
	case conn.HasCode(err, "This instance has cluster support disabled"):
		return "the server is not a node of a Cluster: leave out -cluster"
	case isReply(err):
		return fmt.Sprintf("%s says: %s", s.address, s.withoutPassword(err.Error()))
	case isNetwork, errors.Is(err, io.EOF):
		return fmt.Sprintf("no answer from %s: %v", s.address, err)
	}
	return err.Error()
}

// isReply reports whether err is a server's answer.
func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// withoutPassword removes the password from a server's error. A server that does not know AUTH
// quotes its arguments, and may cut them short.
func (s *server) withoutPassword(reply string) string {
	reply = withoutArguments(reply)
	if s.password == "" {
		return reply
	}
	return strings.ReplaceAll(reply, s.password, "***")
}

// withoutArguments removes the arguments that a server quotes when it does not know a command.
func withoutArguments(reply string) string {
	reply, _, _ = strings.Cut(reply, ", with args")
	return reply
}

var urlLogin = regexp.MustCompile(`(?s)://.*@`)

// withoutLogins removes the user and password from a URL that was given in the wrong place, and so
// is quoted as a command, a flag or a key.
func withoutLogins(message string) string {
	return urlLogin.ReplaceAllString(message, "://***@")
}

func otherTypeError(key, redisType string) error {
	return fmt.Errorf("%v is a %s in Redis, so it is not a cache entry", text(key), redisType)
}
