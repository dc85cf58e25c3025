package postgres_test

import (
	"context"
	"testing"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
)

// The matrix has the other versions and settings. This one is on a caller's pool, with room for few statements.
func TestConformance(t *testing.T) {
	url := newSchema(t)
	pool := newPool(t, url+"&statement_cache_capacity=8")
	conn := postgres.New(pool)
	t.Cleanup(func() { ok(t, conn.Close()) })
	conformance.Run(t, func(*testing.T) conformance.Database {
		return conformance.Database{
			Conn: conn, Dialect: postgres.Dialect(),
			Connect: func(t *testing.T) driver.Conn { return open(t, url) },
			Begin: func(t *testing.T) conformance.Tx {
				tx, err := pool.Begin(t.Context())
				ok(t, err)
				rollback := func() error { return tx.Rollback(context.Background()) }
				return conformance.Tx{Conn: postgres.Tx(tx), Commit: func() error { return tx.Commit(t.Context()) }, Rollback: rollback}
			},
		}
	})
}
