package sqlite_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/driver"
)

func openURL(t *testing.T, url string) *core.DB {
	t.Helper()
	db, err := core.Open(t.Context(), url, core.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

// writeAndClose leaves the database as one file, unless another connection has it open.
func writeAndClose(t *testing.T, path string, statements ...string) {
	t.Helper()
	conn := open(t, path)
	for _, sql := range statements {
		execute(t, conn, sql)
	}
	must(t, conn.Close())
}

func wantWriteRefused(t *testing.T, db driver.Conn, reason string) {
	t.Helper()
	write := driver.Statement{SQL: "DELETE FROM t"}
	for _, err := range []error{errorOf(db.Execute(t.Context(), write)), errorOf(db.Transact(t.Context(), []driver.Statement{write}))} {
		if !errors.Is(err, driver.ErrRolledBack) || !strings.Contains(err.Error(), reason) {
			t.Errorf("a write gave %v, want %q", err, reason)
		}
	}
}

func TestAReadOnlyURLSeesEveryCommitAndCreatesNothing(t *testing.T) {
	path := tempPath(t)
	writeAndClose(t, path, "CREATE TABLE t AS SELECT 1 AS n")
	reader := openURL(t, "sqlite:"+path+"?mode=ro")
	equal[any](t, "at first", value(t, reader, "SELECT n FROM t"), int64(1))
	wantWriteRefused(t, reader, "reading only")
	results, err := reader.Transact(t.Context(), []driver.Statement{{SQL: "SELECT n FROM t"}})
	must(t, err)
	equal(t, "a batch that only reads", results[0].Values, [][]any{{int64(1)}})
	equal(t, "files", filesIn(t, filepath.Dir(path)), []string{"daybook.db"})

	writeAndClose(t, path, "UPDATE t SET n = 2")
	equal[any](t, "after a writer has come and gone", value(t, reader, "SELECT n FROM t"), int64(2))
	execute(t, open(t, path), "UPDATE t SET n = 3")
	equal[any](t, "beside a writer", value(t, reader, "SELECT n FROM t"), int64(3))
	wantWriteRefused(t, reader, "reading only")
}

// copyOfOpenDatabase has the files of a database whose one row is only in its log.
func copyOfOpenDatabase(t *testing.T, suffixes ...string) string {
	t.Helper()
	source := tempPath(t)
	execute(t, open(t, source), "CREATE TABLE t AS SELECT 1 AS n")
	return copyFiles(t, source, suffixes...)
}

func copyFiles(t *testing.T, source string, suffixes ...string) (target string) {
	t.Helper()
	target = tempPath(t)
	for _, suffix := range suffixes {
		content, err := os.ReadFile(source + suffix)
		must(t, err)
		must(t, os.WriteFile(target+suffix, content, 0o600))
	}
	return target
}

func TestAReadOnlyURLReadsALogThatHasNoIndex(t *testing.T) {
	path := copyOfOpenDatabase(t, "", "-wal")
	equal[any](t, "the row", value(t, openURL(t, "sqlite:"+path+"?mode=ro"), "SELECT n FROM t"), int64(1))
	equal(t, "files", filesIn(t, filepath.Dir(path)), []string{"daybook.db", "daybook.db-wal"})
}

func TestAReadIsNotTornByAWriterThatStartsDuringIt(t *testing.T) {
	path := tempPath(t)
	writeAndClose(t, path, `CREATE TABLE t AS WITH RECURSIVE r (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r LIMIT 2000)
		SELECT 1 AS n, zeroblob(100) AS padding FROM r`)
	reader, _, err := driver.Open(t.Context(), "sqlite:"+path+"?mode=ro")
	must(t, err)
	closer, _ := reader.(io.Closer)
	defer closer.Close()

	// The engine looks at its context as it works, which here holds it up halfway through the table.
	const query = "SELECT min(n), max(n) FROM t WHERE (SELECT count(*) FROM json_each('[1,2,3,4,5,6,7,8,' || n || ']')) > 0"
	ctx := &pausing{Context: t.Context(), after: 20, paused: make(chan struct{}), resume: make(chan struct{})}
	var rows driver.Rows
	var reading errgroup.Group
	reading.Go(func() (err error) {
		rows, err = reader.Execute(ctx, driver.Statement{SQL: query, ReadOnly: true})
		return err
	})
	<-ctx.paused
	writeAndClose(t, path, "UPDATE t SET n = 2", "PRAGMA wal_checkpoint(TRUNCATE)")
	close(ctx.resume)
	must(t, reading.Wait())
	equal(t, "the least and the greatest", rows.Values, [][]any{{int64(2), int64(2)}})
}

// pausing is a context that holds up whoever asks it for a given time.
type pausing struct {
	context.Context //nolint:containedctx // It is a context.
	after           int
	paused, resume  chan struct{}
}

func (c *pausing) Err() error {
	c.after--
	if c.after == 0 {
		close(c.paused)
		<-c.resume
	}
	return c.Context.Err()
}
