package postgres_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url string) *postgres.Conn {
	t.Helper()
	conn, err := postgres.Open(t.Context(), url)
	ok(t, err)
	t.Cleanup(func() { ok(t, conn.Close()) })
	return conn
}

func newPool(t *testing.T, url string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(t.Context(), url)
	ok(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func TestConformance(t *testing.T) {
	url := pgtest.URL(t)
	conn, pool := open(t, url), newPool(t, url)
	conformance.Run(t, func(*testing.T) conformance.Database {
		return conformance.Database{
			Conn: conn, Dialect: postgres.Dialect(),
			Connect: func(t *testing.T) driver.Conn { return open(t, url) },
			Begin: func(t *testing.T) conformance.Tx {
				tx, err := pool.Begin(t.Context())
				ok(t, err)
				rollback := func() error { return tx.Rollback(context.Background()) }
				t.Cleanup(func() { _ = rollback() })
				return conformance.Tx{Conn: postgres.Tx(tx), Commit: func() error { return tx.Commit(t.Context()) }, Rollback: rollback}
			},
		}
	})
}
