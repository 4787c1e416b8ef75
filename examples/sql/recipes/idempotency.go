package recipes

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

// ErrInProgress means that the client should repeat its request later.
var ErrInProgress = errors.New("a request with this key is in progress")

// Attempt is what is stored under an idempotency key.
type Attempt struct {
	Done     bool
	Response string
}

// Once runs work for the first request with key, and gives its response to the later ones.
func Once(ctx context.Context, attempts *typedcache.Typed[Attempt], key string, work func() (string, error)) (string, error) {
	first, err := attempts.SetNX(ctx, key, Attempt{}, typedcache.WithTTL(time.Minute))
	if err != nil {
		return "", err
	}
	if !first {
		attempt, err := attempts.Get(ctx, key)
		if errors.Is(err, typedcache.ErrMiss) || (err == nil && !attempt.Done) {
			return "", ErrInProgress
		}
		return attempt.Response, err
	}
	response, err := work()
	if err != nil {
		return "", err // The client can try again when the minute has passed.
	}
	// Record the response even if the client has hung up.
	return response, attempts.Set(context.WithoutCancel(ctx), key, Attempt{Done: true, Response: response})
}

// CountDownload adds one to a user's downloads, and returns the new count.
func CountDownload(ctx context.Context, downloads *typedcache.Typed[int], user string) (int, error) {
	return downloads.Update(ctx, user, func(old int, _ bool) (int, error) {
		return old + 1, nil // If there is no entry yet, old is 0.
	})
}

// CountView adds one to a page's views, and returns the new count.
func CountView(ctx context.Context, client redis.UniversalClient, page string) (int64, error) {
	return client.Incr(ctx, "views:"+page).Result()
}
