package main

import (
	"context"
	"errors"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// timeout limits the first contact and each of the library's pipelines. It is long, because a
// person can wait longer than a web request can.
const timeout = 10 * time.Second

// server is the Redis server or Cluster that the flags describe. The subcommands are its methods.
type server struct {
	flagValues
	client    redis.UniversalClient
	address   string
	password  string
	progress  io.Writer
	isReplica bool // It is set by greet.
}

// These errors quote nothing, because any part of a malformed URL may be the password.
var (
	errBadURL = errors.New("the URL is wrong: want [USER:PASSWORD@]HOST[:PORT][/DB][?OPTIONS] after redis:// or rediss://, " +
		"or unix:///PATH, with a password's / ? # % written as %2F %3F %23 %25")
	errClusterDB = errors.New("the URL names a database, and a Cluster has only one")
)

// newServer creates the client without sending anything.
func newServer(o flagValues, progress io.Writer) (*server, error) {
	u, err := url.Parse(o.url)
	// An unescaped /, ? or # cuts a password in two, and its first part would be taken for the host
	// or port.
	if err != nil || u.Opaque != "" || u.Host != "" && strings.Contains(u.EscapedPath()+u.RawQuery+u.Fragment, "@") {
		return nil, errBadURL
	}
	if u.Host == "" && u.Scheme != "unix" {
		return nil, errBadURL
	}
	s := &server{flagValues: o, progress: progress}
	s.password, _ = u.User.Password()
	if !o.cluster {
		opts, err := redis.ParseURL(o.url)
		if err != nil {
			return nil, errBadURL
		}
		opts.ContextTimeoutEnabled = true
		s.client, s.address = redis.NewClient(opts), opts.Addr
		return s, nil
	}
	opts, err := redis.ParseClusterURL(o.url)
	if err != nil {
		return nil, errBadURL
	}
	if strings.Trim(u.Path, "/0") != "" {
		return nil, errClusterDB
	}
	opts.ContextTimeoutEnabled = true
	opts.ReadOnly, opts.RouteByLatency, opts.RouteRandomly = false, false, false // A replica may lag.
	s.client, s.address = redis.NewClusterClient(opts), opts.Addrs[0]
	return s, nil
}

var errNeedsCluster = errors.New("the server is a node of a Cluster: add -cluster")

// greet returns an error if the server is unavailable, refuses the login, or does not match
// -cluster. Without the last check, a scan of one node out of several would look complete.
func (s *server) greet(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if s.cluster {
		_, err := s.nodeOf(ctx, "")
		return err
	}
	// Every user may send HELLO. A proxy that does not know it has still shown that it is there.
	hello := redis.NewMapStringInterfaceCmd(ctx, "hello")
	err := s.client.Process(ctx, hello)
	s.isReplica = hello.Val()["role"] == "replica"
	switch {
	case hello.Val()["mode"] == "cluster":
		return errNeedsCluster
	case isReply(err) && !redis.IsAuthError(err):
		return nil
	}
	return err
}

func (s *server) nodeOf(ctx context.Context, key string) (*redis.Client, error) {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, key)
	}
	return s.client.(*redis.Client), nil
}

// eachNode calls fn for all the masters at once.
func (s *server) eachNode(ctx context.Context, fn func(context.Context, *redis.Client) error) error {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, fn)
	}
	return fn(ctx, s.client.(*redis.Client))
}

// typesOf returns what TYPE says of each key.
func (s *server) typesOf(ctx context.Context, keys ...string) ([]string, error) {
	pipe, cmds := s.client.Pipeline(), make([]*redis.StatusCmd, len(keys))
	for i, key := range keys {
		cmds[i] = pipe.Type(ctx, key)
	}
	_, err := pipe.Exec(ctx)
	types := make([]string, len(keys))
	for i, cmd := range cmds {
		types[i] = cmd.Val()
	}
	return types, err
}
