package shop

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/typedcache/typedcache"
)

// Pgx is the shop on pgx.
type Pgx struct {
	Caches
	Primary *pgxpool.Pool
	Replica *pgxpool.Pool // Loads outside a transaction use it. If it is nil, they use Primary.
}

// InTx runs fn in a transaction, which it puts in fn's context. If ctx already has one, fn joins it.
func (s *Pgx) InTx(ctx context.Context, fn func(context.Context) error) error {
	if ctx.Value(txKey{}) != nil {
		return fn(ctx)
	}
	return typedcache.Change(typedcache.BestEffort(ctx), func(ctx context.Context) error {
		return pgx.BeginFunc(ctx, s.Primary, func(tx pgx.Tx) error {
			return fn(context.WithValue(ctx, txKey{}, tx))
		})
	})
}

// queryRow uses the transaction when there is one.
func (s *Pgx) queryRow(ctx context.Context, query string, args ...any) pgx.Row {
	if tx, ok := ctx.Value(txKey{}).(pgx.Tx); ok {
		return tx.QueryRow(ctx, query, args...)
	}
	return cmp.Or(s.Replica, s.Primary).QueryRow(ctx, query, args...)
}

// SetPrice changes a price. It commits even if Redis is down.
func (s *Pgx) SetPrice(ctx context.Context, id string, cents int) error {
	return s.InTx(ctx, func(ctx context.Context) error {
		var category string
		if err := s.queryRow(ctx, updatePrice, id, cents).Scan(&category); err != nil {
			return err
		}
		return errors.Join(s.Prices.Delete(ctx, id), s.Tags.Invalidate(ctx, "category:"+category))
	})
}

// Price returns a product's price, or typedcache.ErrNotFound.
func (s *Pgx) Price(ctx context.Context, id string) (int, error) {
	return s.Prices.GetOrLoad(ctx, id, func(ctx context.Context) (cents int, err error) {
		err = s.queryRow(ctx, selectPrice, id).Scan(&cents)
		if errors.Is(err, pgx.ErrNoRows) {
			err = typedcache.ErrNotFound
		}
		return cents, err
	})
}

// Total returns the sum of a category's prices.
func (s *Pgx) Total(ctx context.Context, category string) (int, error) {
	return s.Totals.GetOrLoad(ctx, category, func(ctx context.Context) (cents int, err error) {
		err = s.queryRow(ctx, selectTotal, category).Scan(&cents)
		return cents, err
	}, typedcache.WithTags("category:"+category))
}
