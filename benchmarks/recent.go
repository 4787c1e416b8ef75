//go:build !baseline

package main

import (
	"context"
	"time"

	"github.com/typedcache/typedcache"
)

// This file has every use of an API that a baseline may lack. See recent_baseline.go.

func bestEffort(ctx context.Context) context.Context { return ctx }

var setOutageTTL func(*typedcache.Options, time.Duration)
