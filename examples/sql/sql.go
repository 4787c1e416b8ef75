package shop

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"github.com/typedcache/typedcache"
)

// SQL is the shop on database/sql.
type SQL struct {
	Caches
	Primary *sql.DB
	Replica *sql.DB // Loads outside a transaction use it. If it is nil, they use Primary.
}

// InTx runs fn in a transaction, which it puts in fn's context. If ctx already has one, fn joins it.
func (s *SQL) InTx(ctx context.Context, fn func(context.Context) error) error {
	if ctx.Value(txKey{}) != nil {
		return fn(ctx)
	}
	return typedcache.Change(typedcache.BestEffort(ctx), func(ctx context.Context) error {
		tx, err := s.Primary.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := fn(context.WithValue(ctx, txKey{}, tx)); err != nil {
			return err
		}
		return tx.Commit()
	})
}

// queryRow uses the transaction when there is one.
func (s *SQL) queryRow(ctx context.Context, query string, args ...any) *sql.Row {
	if tx, ok := ctx.Value(txKey{}).(*sql.Tx); ok {
		return tx.QueryRowContext(ctx, query, args...)
	}
	return cmp.Or(s.Replica, s.Primary).QueryRowContext(ctx, query, args...)
}

// SetPrice changes a price. It commits even if Redis is down.
func (s *SQL) SetPrice(ctx context.Context, id string, cents int) error {
	return s.InTx(ctx, func(ctx context.Context) error {
		var category string
		if err := s.queryRow(ctx, updatePrice, id, cents).Scan(&category); err != nil {
			return err
		}
		return errors.Join(s.Prices.Delete(ctx, id), s.Tags.Invalidate(ctx, "category:"+category))
	})
}

// Price returns a product's price, or typedcache.ErrNotFound.
func (s *SQL) Price(ctx context.Context, id string) (int, error) {
	return s.Prices.GetOrLoad(ctx, id, func(ctx context.Context) (cents int, err error) {
		err = s.queryRow(ctx, selectPrice, id).Scan(&cents)
		if errors.Is(err, sql.ErrNoRows) {
			err = typedcache.ErrNotFound
		}
		return cents, err
	})
}

// Total returns the sum of a category's prices.
func (s *SQL) Total(ctx context.Context, category string) (int, error) {
	return s.Totals.GetOrLoad(ctx, category, func(ctx context.Context) (cents int, err error) {
		err = s.queryRow(ctx, selectTotal, category).Scan(&cents)
		return cents, err
	}, typedcache.WithTags("category:"+category))
}
