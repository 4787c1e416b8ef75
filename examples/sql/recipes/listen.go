package recipes

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/typedcache/typedcache"
)

// Trigger makes PostgreSQL announce the ID of each product that changes.
const Trigger = `
CREATE FUNCTION notify_product() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	IF TG_OP <> 'INSERT' THEN PERFORM pg_notify('product_changed', OLD.id::text); END IF;
	IF TG_OP <> 'DELETE' THEN PERFORM pg_notify('product_changed', NEW.id::text); END IF;
	RETURN NULL;
END $$;

CREATE TRIGGER notify_product AFTER INSERT OR UPDATE OR DELETE ON products
	FOR EACH ROW EXECUTE FUNCTION notify_product();
`

// Listen deletes each changed product from the cache, until ctx ends.
func Listen(ctx context.Context, databaseURL string, products *typedcache.Typed[Product]) {
	for {
		err := listenOnce(ctx, databaseURL, products)
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
			slog.WarnContext(ctx, "reconnecting the cache's listener", "err", err)
		}
	}
}

func listenOnce(ctx context.Context, databaseURL string, products *typedcache.Typed[Product]) error {
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "LISTEN product_changed"); err != nil {
		return err
	}
	// Any product may have changed while nobody was listening.
	if err := products.Clear(ctx); err != nil {
		return err
	}
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		if err := products.Delete(typedcache.BestEffort(ctx), notification.Payload); err != nil {
			return err
		}
	}
}
