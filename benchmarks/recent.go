//go:build !baseline

package main

import (
	"context"
	"time"

	"github.com/typedcache/typedcache"
)

// This file has every use of an API that a baseline may lack. See recent_baseline.go.

func bestEffort(ctx context.Context) context.Context { return typedcache.BestEffort(ctx) }

var setOutageTTL = func(opts *typedcache.Options, d time.Duration) { opts.OutageTTL = d }
