package manual_test

// This file compiles the Go blocks of docs/hashfield.md.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

func _(ctx context.Context, client *redis.Client, roomID string) error {
	scores, err := typedcache.NewHashField[int](client, typedcache.HashOptions{
		Prefix:      "room:",
		FieldPrefix: "score:",
		TTL:         2 * time.Hour,
	})
	if err != nil {
		return err
	}
	defer scores.Close()

	if err := scores.Set(ctx, roomID, "ann", 3); err != nil {
		return err
	}
	byPlayer, err := scores.GetAll(ctx, roomID) // This returns map[ann:3].
	fmt.Println(byPlayer)
	return err
}

func _(client *redis.Client) (*typedcache.HashField[string], error) {
	codes, err := typedcache.NewHashField[string](client, typedcache.HashOptions{
		Prefix:      "room:",
		FieldPrefix: "code:",
		TTL:         time.Minute,
	})
	return codes, err
}

func _(ctx context.Context, scores *typedcache.HashField[int], roomID string, errRoomClosed error) error {
	err := scores.Set(ctx, roomID, "ann", 4, typedcache.IfKeyExists())
	if errors.Is(err, typedcache.ErrMiss) {
		return errRoomClosed
	}
	return err
}
