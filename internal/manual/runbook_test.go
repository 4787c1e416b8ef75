package manual_test

// This file compiles the Go blocks of docs/runbook.md.

import (
	"context"
	"log"

	"github.com/typedcache/typedcache"
)

func _(ctx context.Context, products *typedcache.Typed[Product]) error {
	e, err := products.Explain(ctx, "7")
	if err != nil {
		return err
	}
	log.Println(e.Key, e.State, e.Reason, e.TTL, e.Local)
	return nil
}
