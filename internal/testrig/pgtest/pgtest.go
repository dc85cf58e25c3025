// Package pgtest provides PostgreSQL to tests and benchmarks: the server that
// an environment variable names, or else the installed one on a temporary folder.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/internal/testrig/testenv"
)

// URLVariable names a server to test on, by a postgres:// URL. Its role must be able to create schemas.
const URLVariable = "DAYBOOK_TEST_POSTGRES_URL"

// Open returns the URL of an empty place for tables, and a function that
// removes it: a new schema on the server in [URLVariable], or else a new local server.
// The URL has a query, so more parameters can follow an &.
func Open(ctx context.Context, opts Options) (url string, remove func() error, err error) {
	if given := os.Getenv(URLVariable); given != "" {
		return NewSchema(ctx, given)
	}
	server, err := Start(ctx, opts)
	if err != nil {
		return "", nil, err
	}
	return server.URL, server.Close, nil
}

// NewSchema creates a schema, and returns url with that as its search path.
func NewSchema(ctx context.Context, url string) (scoped string, remove func() error, err error) {
	name := "daybook_test_" + strings.ToLower(rand.Text()[:10])
	if err := Exec(ctx, url, "CREATE SCHEMA "+name); err != nil {
		return "", nil, err
	}
	separator := "?"
	if strings.Contains(url, "?") {
		separator = "&"
	}
	return url + separator + "search_path=" + name, func() error {
		return Exec(context.WithoutCancel(ctx), url, "DROP SCHEMA "+name+" CASCADE")
	}, nil
}

// Exec runs statements one by one, on a connection of their own.
func Exec(ctx context.Context, url string, statements ...string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, sql := range statements {
		if _, err := conn.Exec(ctx, sql); err != nil {
			return fmt.Errorf("%s: %w", sql, err)
		}
	}
	return nil
}

// URL is [Open] for a test. A local server takes about a second to start, so share it among subtests.
func URL(t testing.TB) string {
	t.Helper()
	testenv.SkipIfShort(t)
	url, remove, err := Open(t.Context(), Options{})
	Require(t, err)
	t.Cleanup(func() { Require(t, remove()) })
	return url
}

// Local is [Start] for a test, which may then stop and crash the server.
func Local(t testing.TB, opts Options) *Server {
	t.Helper()
	server, err := Start(t.Context(), opts)
	Require(t, err)
	t.Cleanup(func() { Require(t, server.Close()) })
	return server
}

// Require ends the test if err is not nil: as testenv.Missing does for [ErrNotInstalled], and otherwise as a failure.
func Require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstalled) {
		testenv.Missing(t, err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
}
