package postgres_test

import (
	"context"
	"errors"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/driver/sqldb"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// The failover trial in package conformance has a whole cluster. These are the faults that it does not make.

// listHosts returns a URL for the first of two servers that takes writes.
func listHosts(t *testing.T, first, second string) string {
	t.Helper()
	firstURL, err := url.Parse(first)
	ok(t, err)
	secondURL, err := url.Parse(second)
	ok(t, err)
	return strings.Replace(first, firstURL.Host, firstURL.Host+","+secondURL.Host, 1) + "&target_session_attrs=read-write"
}

// setReadOnly changes the default of a server's sessions, the open ones too.
func setReadOnly(t *testing.T, url, setting string) {
	t.Helper()
	ok(t, pgtest.Exec(t.Context(), url+"&default_transaction_read_only=off",
		"ALTER SYSTEM SET default_transaction_read_only = "+setting, "SELECT pg_reload_conf()"))
	// The server signals all its sessions at one go, and each takes the change before its next statement.
	await(t, open(t, url), "SELECT current_setting('transaction_read_only') = '"+setting+"'")
	await(t, open(t, url), "SELECT true") // It has finished that if it accepts a connection.
}

func TestWritesLeaveAServerThatTurnsReadOnly(t *testing.T) {
	first, second := pgtest.Local(t, pgtest.Options{}), pgtest.Local(t, pgtest.Options{})
	firstURL, err := url.Parse(first.URL)
	ok(t, err)
	password, _ := firstURL.User.Password()
	ok(t, pgtest.Exec(t.Context(), second.URL, "ALTER ROLE postgres PASSWORD '"+password+"'"))
	secondURL, err := url.Parse(second.URL)
	ok(t, err)
	secondURL.User = firstURL.User
	successor := openStore(t, secondURL.String())

	for _, r := range routes {
		if r.pooler {
			continue
		}
		t.Run(r.name, func(t *testing.T) {
			setReadOnly(t, first.URL, "off")
			c := r.connect(t, listHosts(t, first.URL, second.URL), 4)
			_, store := logOn(t, c)
			appendOne(t, store)
			before, err := successor.LastID(t.Context())
			ok(t, err)

			setReadOnly(t, first.URL, "on")
			appendOne(t, store)
			after, err := successor.LastID(t.Context())
			ok(t, err)
			want(t, "the appends that reached the second server", after-before, int64(1))
		})
	}
}

// In the middle of a failover, no host takes writes.
func TestWritesWaitForAPrimary(t *testing.T) {
	server := pgtest.Local(t, pgtest.Options{})
	for _, r := range routes {
		if r.pooler {
			continue
		}
		t.Run(r.name, func(t *testing.T) {
			c := r.connect(t, listHosts(t, server.URL, server.URL), 1)
			logOn(t, c)
			setReadOnly(t, server.URL, "on")
			defer setReadOnly(t, server.URL, "off")
			// The first is refused on its connection, and the second gets none.
			for range 2 {
				_, err := c.Transact(t.Context(), batch("CREATE TABLE refused ()"))
				if !errors.Is(err, driver.ErrRetryable) || !errors.Is(err, driver.ErrRolledBack) {
					t.Errorf("got %v, want an error that is tried again", err)
				}
			}
		})
	}
}

func TestAUsersReadOnlyTransactionIsNotBlamedOnTheServer(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route, url string) {
		c := r.connect(t, r.reach(t, url), 2)
		db, _ := logOn(t, c)
		_, err := db.Transact(t.Context(), batch("SET LOCAL transaction_read_only = on", "CREATE TABLE refused ()"))
		if err == nil || errors.Is(err, driver.ErrRetryable) || strings.Contains(err.Error(), "primary") {
			t.Errorf("got %v", err)
		}
	})
}

func TestASilentHostInAListIsPassedOver(t *testing.T) {
	// It never accepts, so a connection is made and gets no answer, as from a frozen server.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	defer silent.Close()
	live := newSchema(t)
	liveURL, err := url.Parse(live)
	ok(t, err)
	listed := listHosts(t, strings.Replace(live, liveURL.Host, silent.Addr().String(), 1), live)

	for text, timeout := range map[string]time.Duration{
		listed:                                   3 * time.Second,
		listed + "&connect_timeout=7":            7 * time.Second,
		"postgres://127.0.0.1/db?sslmode=prefer": 30 * time.Second,
	} {
		config, err := pgxpool.ParseConfig(text)
		ok(t, err)
		postgres.Configure(config)
		want(t, "the connect timeout", config.ConnConfig.ConnectTimeout, timeout)
	}
	appendOne(t, openStore(t, listed+"&connect_timeout=5"))
}

func TestACancelledWaitForTheStandbyIsAnUnknownOutcome(t *testing.T) {
	server := pgtest.Local(t, pgtest.Options{Settings: []string{"synchronous_standby_names=absent"}})
	openStore(t, server.URL+"&synchronous_commit=local")
	admin := open(t, server.URL)
	const waiting = `FROM pg_stat_activity WHERE wait_event = 'SyncRep'`
	logged := driver.Statement{SQL: "SELECT pg_logical_emit_message(true, 'test', '')"}

	poolWith := func(t *testing.T, change func(*pgxpool.Config)) driver.Conn {
		config, err := pgxpool.ParseConfig(server.URL)
		ok(t, err)
		change(config)
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		ok(t, err)
		t.Cleanup(pool.Close)
		return postgres.New(pool)
	}
	// As lib/pq does, it asks the server to cancel when a context ends, and waits for the answer.
	cancelPolitely := func(config *pgxpool.Config) {
		config.ConnConfig.BuildContextWatcherHandler = func(c *pgconn.PgConn) ctxwatch.Handler {
			return &pgconn.CancelRequestContextWatcherHandler{Conn: c, DeadlineDelay: time.Minute}
		}
	}
	var notices atomic.Int64
	withOwnHook := func(config *pgxpool.Config) {
		config.ConnConfig.OnNotice = func(*pgconn.PgConn, *pgconn.Notice) { notices.Add(1) }
		postgres.Configure(config)
	}
	config, err := pgxpool.ParseConfig(server.URL)
	ok(t, err)
	cancelPolitely(config)
	politeSQL := stdlib.OpenDB(*config.ConnConfig)
	defer politeSQL.Close()

	for _, c := range []struct {
		name       string
		conn       driver.Conn
		byOperator bool // and not by the caller
	}{
		{"own pool", open(t, server.URL), true},
		{"configured pool", poolWith(t, withOwnHook), true},
		{"pool that cancels politely", poolWith(t, cancelPolitely), false},
		{"sqldb that cancels politely", sqldb.New(politeSQL), false},
	} {
		db, store := logOn(t, c.conn)
		for name, write := range map[string]func(context.Context) error{
			"an append": func(ctx context.Context) error { return errorOf(store.Append(ctx, input("a"))) },
			"an open transaction": func(ctx context.Context) error {
				beginner, _ := c.conn.(driver.Beginner)
				err := beginner.InTransaction(ctx, func(tx driver.Executor) error { return errorOf(tx.Execute(ctx, logged)) })
				if err == nil || errors.Is(err, driver.ErrRolledBack) {
					return err
				}
				return core.ErrOutcomeUnknown // as the core reads any other error
			},
			"a user's SQL": func(ctx context.Context) error {
				return errorOf(db.Execute(ctx, logged))
			},
		} {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				answer := start(func() error { return write(ctx) })
				await(t, admin, `SELECT count(*) > 0 `+waiting)
				if c.byOperator {
					value(t, admin, `SELECT count(pg_cancel_backend(pid)) `+waiting)
				} else {
					cancel()
				}
				if err := receive(t, answer); !errors.Is(err, core.ErrOutcomeUnknown) {
					t.Errorf("got %v", err)
				}
				await(t, admin, `SELECT count(pg_terminate_backend(pid)) = 0 `+waiting)
			})
		}
	}
	if notices.Load() == 0 {
		t.Error("the pool's own hook heard nothing")
	}
}
