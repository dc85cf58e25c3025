package postgres_test

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/driver/sqldb"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// conn is what postgres.Conn and sqldb.Conn have in common.
type conn interface {
	driver.Conn
	driver.Stepper
	driver.Isolator
	SetSilenceTimeout(time.Duration)
	KeepSettings(...string)
}

// route is a way to reach a server.
type route struct {
	name   string
	pooler bool
	// connect makes a pool of at most so many connections.
	connect func(t *testing.T, url string, size int) conn
}

var routes = []route{
	{"own pool", false, ownPool},
	{"caller's pool", false, callersPool},
	{"sqldb", false, through(sqldb.New)},
	{"own pool behind PgBouncer", true, ownPool},
	{"sqldb behind PgBouncer", true, through(sqldb.NewUnprepared)},
}

func ownPool(t *testing.T, url string, size int) conn {
	return open(t, fmt.Sprint(url, "&pool_max_conns=", size))
}

func callersPool(t *testing.T, url string, size int) conn {
	c := postgres.New(newPool(t, fmt.Sprint(url, "&pool_max_conns=", size)))
	t.Cleanup(func() { ok(t, c.Close()) })
	return c
}

func through(wrap func(*sql.DB) *sqldb.Conn) func(*testing.T, string, int) conn {
	return func(t *testing.T, url string, size int) conn {
		pool, err := sql.Open("pgx", url)
		ok(t, err)
		pool.SetMaxOpenConns(size)
		pool.SetMaxIdleConns(100)
		c := wrap(pool)
		t.Cleanup(func() { ok(t, errors.Join(c.Close(), pool.Close())) })
		return c
	}
}

// reach returns the URL by which the route reaches the server at url.
func (r route) reach(t *testing.T, url string) string {
	t.Helper()
	if !r.pooler {
		return url
	}
	return pgtest.PgBouncer(t, url) + "&default_query_exec_mode=exec"
}

// eachRoute runs a test on each route, with the URL of a schema of its own.
func eachRoute(t *testing.T, test func(t *testing.T, r route, url string)) {
	t.Helper()
	for _, r := range routes {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			test(t, r, newSchema(t))
		})
	}
}

// logOn opens a DB and a log on c.
func logOn(t *testing.T, c driver.Conn) (*core.DB, *events.Store) {
	t.Helper()
	db := core.New(c, postgres.Dialect(), core.Options{})
	t.Cleanup(func() { ok(t, db.Close()) })
	store, err := events.Open(t.Context(), db, events.Options{})
	ok(t, err)
	return db, store
}

// start runs call on a goroutine of its own.
func start(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}
