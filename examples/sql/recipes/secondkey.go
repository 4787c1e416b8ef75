package recipes

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/typedcache/typedcache"
)

// User can be looked up by either field.
type User struct {
	ID    string
	Email string
}

// CacheTags gives all the cached copies of a user the same tag.
func (u User) CacheTags() []string {
	return []string{"user:" + u.ID}
}

// Users has a cache for each kind of lookup. Both caches have Tags as their Options.Tags.
type Users struct {
	DB         *pgxpool.Pool
	Tags       *typedcache.Tags
	IDCache    *typedcache.Typed[User]
	EmailCache *typedcache.Typed[User]
}

// ByID returns a user, or typedcache.ErrNotFound.
func (s *Users) ByID(ctx context.Context, id string) (User, error) {
	return s.IDCache.GetOrLoad(ctx, id, func(ctx context.Context) (User, error) {
		return s.queryUser(ctx, "SELECT id, email FROM users WHERE id = $1", id)
	})
}

// ByEmail returns a user, or typedcache.ErrNotFound.
func (s *Users) ByEmail(ctx context.Context, email string) (User, error) {
	return s.EmailCache.GetOrLoad(ctx, email, func(ctx context.Context) (User, error) {
		return s.queryUser(ctx, "SELECT id, email FROM users WHERE email = $1", email)
	})
}

// SetEmail changes a user's address.
func (s *Users) SetEmail(ctx context.Context, id, email string) error {
	return typedcache.Change(typedcache.BestEffort(ctx), func(ctx context.Context) error {
		return pgx.BeginFunc(ctx, s.DB, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, "UPDATE users SET email = $2 WHERE id = $1", id, email); err != nil {
				return err
			}
			return errors.Join(
				s.Tags.Invalidate(ctx, "user:"+id), // This reaches the user in both caches.
				s.EmailCache.Delete(ctx, email),    // The new address may be cached as "not found".
			)
		})
	})
}

func (s *Users) queryUser(ctx context.Context, query, arg string) (u User, err error) {
	err = s.DB.QueryRow(ctx, query, arg).Scan(&u.ID, &u.Email)
	if errors.Is(err, pgx.ErrNoRows) {
		return u, typedcache.ErrNotFound
	}
	return u, err
}
