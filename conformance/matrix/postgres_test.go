package matrix

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/driver/sqldb"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// The names that the drivers register.
const (
	stdlib = "pgx"
	libpq  = "postgres"
)

func init() {
	addRow("postgres-15", func(t *testing.T, r *row) { r.pgx(t, r.schema(t, 15)) })
	addRow("postgres-18", func(t *testing.T, r *row) { r.pgx(t, r.schema(t, 18)) })
	addRow("postgres-icu", func(t *testing.T, r *row) {
		url := r.database(t, "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'")
		wantAnswer(t, url, "SELECT CAST('a' < 'B' AS text)", "true")
		r.pgx(t, url)
	})
	addRow("postgres-repeatable-read", func(t *testing.T, r *row) { r.pgx(t, r.repeatableRead(t)) })
	addRow("postgres-pgbouncer", func(t *testing.T, r *row) { r.pgx(t, r.pgBouncer(t)+"&default_query_exec_mode=exec") })

	addRow("sqldb-pgx", func(t *testing.T, r *row) { r.sqldb(t, stdlib, r.schema(t, anyVersion), sqldb.New) })
	addRow("sqldb-pq-repeatable-read", func(t *testing.T, r *row) { r.sqldb(t, libpq, r.repeatableRead(t), sqldb.New) })
	addRow("sqldb-pq-pgbouncer", func(t *testing.T, r *row) {
		r.sqldb(t, libpq, r.pgBouncer(t)+"&binary_parameters=yes", sqldb.NewUnprepared)
	})
}

func (r *row) pgx(t *testing.T, url string) {
	t.Helper()
	pool, err := pgxpool.New(t.Context(), url)
	ok(t, err)
	t.Cleanup(pool.Close)
	db := conformance.Database{
		Conn: openURL(t, url), Dialect: postgres.Dialect(),
		Connect: func(t *testing.T) driver.Conn { return openURL(t, url) },
		Begin: func(t *testing.T) conformance.Tx {
			ctx := context.WithoutCancel(t.Context())
			tx, err := pool.Begin(ctx)
			ok(t, err)
			return conformance.Tx{
				Conn:     postgres.Tx(tx),
				Commit:   func() error { return tx.Commit(ctx) },
				Rollback: func() error { return tx.Rollback(ctx) },
			}
		},
	}
	r.suite(t, func(*testing.T) conformance.Database { return db })
}

func (r *row) sqldb(t *testing.T, driverName, url string, wrap func(*sql.DB) *sqldb.Conn) {
	t.Helper()
	db := pooled(t, driverName, url, driver.Postgres(), wrap)
	r.suite(t, func(*testing.T) conformance.Database { return db })
}

// schema returns the URL of an empty schema, which is dropped with the test.
func (r *row) schema(t *testing.T, major int) string {
	t.Helper()
	url, drop, err := pgtest.NewSchema(t.Context(), r.server(t, major))
	ok(t, err)
	t.Cleanup(func() { ok(t, drop()) })
	return url
}

// database returns the URL of a new database, which is dropped with the test. Each setting is name = value.
func (r *row) database(t *testing.T, options string, settings ...string) string {
	t.Helper()
	server, name := r.server(t, anyVersion), "daybook_test_"+strings.ToLower(rand.Text()[:10])
	ok(t, pgtest.Exec(t.Context(), server, "CREATE DATABASE "+name+" "+options))
	t.Cleanup(func() { ok(t, pgtest.Exec(context.Background(), server, "DROP DATABASE "+name+" WITH (FORCE)")) })
	for _, setting := range settings {
		ok(t, pgtest.Exec(t.Context(), server, "ALTER DATABASE "+name+" SET "+setting))
	}
	parsed, err := url.Parse(server)
	ok(t, err)
	parsed.Path = name
	return parsed.String()
}

func (r *row) repeatableRead(t *testing.T) string {
	t.Helper()
	url := r.database(t, "", "default_transaction_isolation = 'repeatable read'")
	wantAnswer(t, url, "SHOW transaction_isolation", "repeatable read")
	return url
}

func (r *row) pgBouncer(t *testing.T) string {
	t.Helper()
	_, err := pgtest.FindPgBouncer()
	r.require(t, err)
	return pgtest.PgBouncer(t, r.schema(t, anyVersion))
}

// wantAnswer shows that a row tests what its name says.
func wantAnswer(t *testing.T, url, query, want string) {
	t.Helper()
	got, err := ask(t.Context(), url, query)
	ok(t, err)
	if got != want {
		t.Fatalf("%s gave %q, want %q", query, got, want)
	}
}
