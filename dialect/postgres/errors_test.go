package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

func wantCode(t *testing.T, err error, code string) {
	t.Helper()
	if found, is := errors.AsType[*pgconn.PgError](err); !is || found.Code != code {
		t.Fatalf("got %v, want SQLSTATE %s", err, code)
	}
}

// classesOf names the classes that err matches.
func classesOf(err error) string {
	var names []string
	for i, class := range []error{driver.ErrRolledBack, driver.ErrRetryable, driver.ErrUnavailable} {
		if errors.Is(err, class) {
			names = append(names, []string{"rolled-back", "retryable", "unavailable"}[i])
		}
	}
	return strings.Join(names, " ")
}

// atCommit makes the commit of any row in the table t run some PL/pgSQL.
func atCommit(t *testing.T, url, action string) {
	t.Helper()
	ok(t, pgtest.Exec(t.Context(), url, "CREATE TABLE t (code text)",
		"CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "+action+"; RETURN NULL; END $$",
		"CREATE CONSTRAINT TRIGGER act AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION act()"))
}

func TestSQLSTATEs(t *testing.T) {
	url := newSchema(t)
	atCommit(t, url, "RAISE USING ERRCODE = NEW.code")
	conn := open(t, url)
	for _, c := range []struct{ code, inBatch, atCommit string }{
		{"23505", "rolled-back", "rolled-back"},
		{"42501", "rolled-back", "rolled-back"},
		{"57014", "rolled-back", "rolled-back"},
		{"40001", "rolled-back retryable", "rolled-back retryable"},
		{"40P01", "rolled-back retryable", "rolled-back retryable"},
		{"55P03", "rolled-back retryable", "rolled-back retryable"},
		{"25006", "rolled-back unavailable", "rolled-back unavailable"},
		{"57P01", "rolled-back retryable unavailable", "retryable unavailable"},
		{"40003", "rolled-back", ""},
		{"53100", "rolled-back", ""},
		{"58030", "rolled-back", ""},
		{"XX000", "rolled-back", ""},
		// As from a foreign server, whose own commit may have gone through.
		{"08007", "rolled-back", ""},
	} {
		insert := fmt.Sprintf("INSERT INTO t VALUES ('%s')", c.code)
		_, err := conn.Transact(t.Context(), batch(insert, "SET CONSTRAINTS ALL IMMEDIATE"))
		wantCode(t, err, c.code)
		want(t, c.code+" inside a batch", classesOf(err), c.inBatch)
		_, err = conn.Transact(t.Context(), batch(insert))
		wantCode(t, err, c.code)
		want(t, c.code+" at COMMIT", classesOf(err), c.atCommit)
		_, err = conn.Execute(t.Context(), batch(insert)[0])
		wantCode(t, err, c.code)
		want(t, c.code+" at the commit of a lone statement", classesOf(err), c.atCommit)
	}
	want(t, "rows", value(t, conn, "SELECT count(*) FROM t"), int64(0))
}

func TestDeadlockIsRetried(t *testing.T) {
	url := newSchema(t)
	db := openDB(t, url, core.Options{})
	value(t, db, "CREATE TABLE t AS SELECT id, 0 AS n FROM generate_series(1, 2) AS id")
	value(t, db, "CREATE SEQUENCE attempts")
	// Each holds one row until both have begun, and then wants the other's.
	const meet = `DO $$ BEGIN PERFORM nextval('attempts');
		WHILE (SELECT last_value FROM attempts) < 2 LOOP PERFORM pg_sleep(0.01); END LOOP; END $$`
	errs := make(chan error)
	for id := range 2 {
		go func() {
			const update = "UPDATE t SET n = n + 1 WHERE id = "
			_, err := db.Transact(t.Context(), batch(fmt.Sprint(update, 1+id), meet, fmt.Sprint(update, 2-id)))
			errs <- err
		}()
	}
	ok(t, errors.Join(receive(t, errs), receive(t, errs)))
	want(t, "one was tried again", value(t, db, "SELECT last_value > 2 FROM attempts"), true)
	want(t, "updates", value(t, db, "SELECT sum(n) FROM t"), int64(4))
}

func TestContextEndingDuringCommit(t *testing.T) {
	url := newSchema(t) + "&application_name=committing"
	atCommit(t, url, "PERFORM pg_sleep(60)")
	db := openDB(t, url, core.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	errs := make(chan error)
	go func() {
		_, err := db.Transact(ctx, batch("INSERT INTO t VALUES ('')"))
		errs <- err
	}()
	await(t, db, "SELECT count(*) > 0 FROM pg_stat_activity WHERE application_name = 'committing' AND wait_event = 'PgSleep'")
	cancel()
	if err := receive(t, errs); !errors.Is(err, core.ErrOutcomeUnknown) || !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want an unknown outcome that matches the context's error", err)
	}
}

func TestRefusedConnections(t *testing.T) {
	server := pgtest.Local(t, pgtest.Options{})
	user, place, _ := strings.Cut(server.URL, "@")
	password := strings.TrimPrefix(user, "postgres://postgres:")
	refused := func(url, classes string) {
		t.Helper()
		_, err := postgres.Open(t.Context(), url)
		want(t, fmt.Sprintf("classes of %q", err), classesOf(err), classes)
		if text := fmt.Sprintf("%v %+v", err, err); strings.Contains(text, password) {
			t.Errorf("the password is in %q", text)
		}
	}
	refused(user+"x@"+place, "rolled-back unavailable")
	refused("postgres://postgres@"+place+"&password=x"+password, "rolled-back unavailable")
	refused(server.URL+"&dbname=absent", "rolled-back unavailable")
	refused(server.URL+"&no_such_setting=1", "rolled-back unavailable")
	ok(t, server.Stop())
	refused(server.URL, "rolled-back retryable unavailable")
}

func TestClosed(t *testing.T) {
	url := newSchema(t)
	own, pool := open(t, url), newPool(t, url)
	ok(t, own.Close())
	pool.Close()
	for _, conn := range []*postgres.Conn{own, postgres.New(pool)} {
		_, err := conn.Transact(t.Context(), batch("SELECT 1"))
		want(t, "classes", classesOf(err), "rolled-back unavailable")
	}
}
