package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/work"
)

// These are the answers to whether a feature works.
const (
	yes     = "yes"
	no      = "no"
	unknown = "unknown"
)

type featureVerdict struct {
	Feature string `json:"feature"`
	Works   string `json:"works"`
	Why     text   `json:"why,omitempty"`
}

type doctorReport struct {
	Version   text             `json:"version"`
	MaxMemory size             `json:"maxmemory"`
	Policy    text             `json:"maxmemory_policy"`
	Warnings  []text           `json:"warnings"`
	Features  []featureVerdict `json:"features"`
}

func (s *server) doctor(ctx context.Context, operands []string) (printable, error) {
	prefix := "typedcache:"
	if len(operands) > 0 {
		prefix = operands[0]
	}
	info, err := typedcache.Inspect(ctx, s.client)
	if err != nil {
		return nil, err
	}
	r := doctorReport{Version: text(info.Version), MaxMemory: size(info.MaxMemory), Policy: text(info.MaxMemoryPolicy), Warnings: []text{}}
	for _, warning := range info.Warnings {
		r.Warnings = append(r.Warnings, text(warning))
	}
	if s.isReplica {
		r.Warnings = append(r.Warnings, "the server is a replica: it may lag, and refuses the writes that its ACL allows")
	}
	for _, f := range s.features(prefix) {
		v, err := s.checkAllNodes(ctx, f)
		if err != nil {
			return nil, err
		}
		r.Features = append(r.Features, v)
	}
	v, err := s.tryLocalTier(ctx, prefix)
	if err != nil {
		return nil, err
	}
	r.Features = append(r.Features, v)
	return r, nil
}

// checkAllNodes returns the worst answer from any node, because each node has its own ACL.
func (s *server) checkAllNodes(ctx context.Context, f feature) (featureVerdict, error) {
	var mu sync.Mutex
	worst := featureVerdict{Feature: f.name, Works: yes}
	err := s.eachNode(ctx, func(ctx context.Context, node *redis.Client) error {
		works, why, err := f.check(ctx, node)
		mu.Lock()
		defer mu.Unlock()
		if works != yes && worst.Works != no {
			worst.Works, worst.Why = works, text(why)
		}
		return err
	})
	return worst, err
}

// tryLocalTier opens a tracking connection to each node. Some hosted services refuse that whatever
// the ACL says.
func (s *server) tryLocalTier(ctx context.Context, prefix string) (featureVerdict, error) {
	v := featureVerdict{Feature: "local tier", Works: yes}
	refusal := s.eachNode(ctx, func(ctx context.Context, node *redis.Client) error {
		c, err := conn.New(node, timeout)
		if err != nil {
			return err
		}
		defer c.Close()
		ctx, refuse := context.WithCancelCause(ctx)
		defer refuse(nil)
		watch := c.Watch(conn.Listener{Prefix: prefix, Changed: func(string) {}, Lost: func() {}, Tidy: func() {}, Report: refuse})
		defer watch.Close()
		// The connection is either established or reports a failure within its own time limit.
		for watch.Epoch("") == nil {
			if work.Sleep(ctx, 5*time.Millisecond) != nil {
				return cmp.Or(errors.Unwrap(context.Cause(ctx)), ctx.Err()) // The outer message is about a tier that is running.
			}
		}
		return nil
	})
	if refusal != nil {
		v.Works, v.Why = no, text(s.withoutPassword(refusal.Error()))
	}
	return v, ctx.Err()
}

func (r doctorReport) print(w io.Writer) {
	fmt.Fprintf(w, "version\t%v\n", cmp.Or(r.Version, unknown))
	if r.MaxMemory > 0 {
		fmt.Fprintf(w, "maxmemory\t%v\n", r.MaxMemory)
	}
	fmt.Fprintf(w, "policy\t%v\n", cmp.Or(r.Policy, unknown))
	for _, warning := range r.Warnings {
		fmt.Fprintf(w, "warning\t%v\n", warning)
	}
	fmt.Fprintln(w, "\nFEATURE\tWORKS")
	for _, v := range r.Features {
		if v.Why == "" {
			fmt.Fprintf(w, "%s\t%s\n", v.Feature, v.Works)
		} else {
			fmt.Fprintf(w, "%s\t%s: %v\n", v.Feature, v.Works, v.Why)
		}
	}
}
