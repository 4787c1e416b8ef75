//go:build baseline

package main

import (
	"context"
	"time"

	"github.com/typedcache/typedcache"
)

// This file replaces recent.go when baseline.sh builds against an earlier revision.

func bestEffort(ctx context.Context) context.Context { return ctx }

// setOutageTTL is nil, which leaves out the row that needs the option.
var setOutageTTL func(*typedcache.Options, time.Duration)
