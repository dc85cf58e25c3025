package sqlite_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/sqliteurl"
)

// endless never finishes by itself.
const endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"

func TestAFileIsDurableUnlessRelaxed(t *testing.T) {
	const normal, full, incremental = int64(1), int64(2), int64(2)
	path := tempPath(t)
	for _, c := range []struct {
		opts        sqlite.Options
		synchronous int64
	}{{sqlite.Options{RelaxedSync: true}, normal}, {sqlite.Options{}, full}} {
		conn := openWith(t, path, c.opts)
		equal(t, "journal, synchronous and auto_vacuum",
			[]any{value(t, conn, "PRAGMA journal_mode"), value(t, conn, "PRAGMA synchronous"), value(t, conn, "PRAGMA auto_vacuum")},
			[]any{"wal", c.synchronous, incremental})
	}
	db, err := core.Open(t.Context(), "sqlite:"+path, core.Options{})
	must(t, err)
	defer db.Close()
	equal[any](t, "synchronous through a URL", value(t, db, "PRAGMA synchronous"), full)
}

// calling tells when a call has taken its connection and is watching its context.
type calling struct {
	context.Context //nolint:containedctx // It is a context.
	called          chan struct{}
}

func (c calling) Err() error {
	select {
	case c.called <- struct{}{}:
	default:
	}
	return c.Context.Err()
}

func TestReadsDoNotWaitForABatch(t *testing.T) {
	path := tempPath(t)
	conn := open(t, path)
	s := openLog(t, conn)
	must(t, errorOf(s.Append(t.Context(), input("a", "x", 1))))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	watched, ended := calling{ctx, make(chan struct{})}, make(chan error)
	go func() {
		ended <- errorOf(conn.Transact(watched, []driver.Statement{{SQL: "DELETE FROM daybook_events"}, {SQL: endless}}))
	}()
	// The engine keeps looking at its context, so by now it is in the second statement.
	for range 50 {
		<-watched.called
	}
	for _, reader := range []*events.Store{s, openLog(t, open(t, path))} {
		must(t, errorOf(reader.Get(t.Context(), "a", 1)))
	}

	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) || !errors.Is(err, driver.ErrRolledBack) {
		t.Errorf("the cancelled batch gave %v", err)
	}
	equal[any](t, "events after the rollback", value(t, conn, "SELECT count(*) FROM daybook_events"), int64(1))
}

func TestCancellingAReadLeavesAMemoryDatabaseIntact(t *testing.T) {
	conn := open(t, "")
	execute(t, conn, "CREATE TABLE kept AS SELECT 1 AS n")
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := conn.Execute(ctx, driver.Statement{SQL: endless, ReadOnly: true}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
	equal[any](t, "the row", value(t, conn, "SELECT n FROM kept"), int64(1))
}

func TestAnotherWritersLockIsWaitedOut(t *testing.T) {
	path := tempPath(t)
	conn := open(t, path)
	s, tx := openLog(t, conn), begin(t, path)
	_, err := conn.Transact(t.Context(), []driver.Statement{{SQL: "SELECT 1"}})
	if !errors.Is(err, driver.ErrRetryable) || !errors.Is(err, driver.ErrRolledBack) {
		t.Errorf("one attempt gave %v, want a failure that is safe to retry", err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := s.Append(ctx, input("a", "x", 1)); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, core.ErrOutcomeUnknown) {
		t.Errorf("an impatient append gave %v", err)
	}

	// The lock outlasts one attempt.
	committed := make(chan error)
	time.AfterFunc(400*time.Millisecond, func() { committed <- tx.Commit() })
	e, err := s.Append(t.Context(), input("a", "x", 1))
	must(t, errors.Join(err, <-committed))
	equal(t, "ID", e.ID, 1)
}

func TestAStatementMarkedReadOnlyCannotWrite(t *testing.T) {
	for _, path := range []string{"", tempPath(t)} {
		conn := open(t, path)
		if _, err := conn.Execute(t.Context(), driver.Statement{SQL: "CREATE TABLE a (n)", ReadOnly: true}); err == nil {
			t.Errorf("it wrote to %q", path)
		}
	}
}

func TestCachedStatementsFollowTheSchemaAndMakeRoom(t *testing.T) {
	conn := open(t, "")
	execute(t, conn, "CREATE TABLE a AS SELECT 1 AS n")
	equal(t, "rows", execute(t, conn, "SELECT * FROM a"), [][]any{{int64(1)}})
	execute(t, conn, "ALTER TABLE a ADD COLUMN body TEXT DEFAULT 'new'")
	equal(t, "rows with a new column", execute(t, conn, "SELECT * FROM a"), [][]any{{int64(1), "new"}})
	for i := range int64(600) {
		equal[any](t, "one of many statements", value(t, conn, fmt.Sprint("SELECT ", i%300)), i%300)
	}
}

func TestAClosedConnWritesNothing(t *testing.T) {
	conn := open(t, tempPath(t))
	must(t, conn.Close())
	if _, err := conn.Transact(t.Context(), []driver.Statement{{SQL: "SELECT 1"}}); !errors.Is(err, driver.ErrRolledBack) {
		t.Errorf("got %v", err)
	}
}

func TestEachMemoryURLIsPrivate(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, url := range []string{"memory:", "memory:", "sqlite:", "sqlite::memory:", "MEMORY:"} {
		db, err := core.Open(t.Context(), url, core.Options{})
		must(t, err)
		t.Cleanup(func() { must(t, db.Close()) })
		execute(t, db, "CREATE TABLE once (n)")
	}
	equal(t, "files", filesIn(t, "."), nil)
}

func filesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestOpenSaysWhatIsWrongAndChangesNothing(t *testing.T) {
	dir := t.TempDir()
	text, notes := strings.Repeat("These are somebody's notes.\n", 100), filepath.Join(dir, "notes.txt")
	must(t, os.WriteFile(notes, []byte(text), 0o600))
	for url, want := range map[string]string{
		"sqlite:" + notes: "not a database",
		"sqlite:" + dir:   filepath.Base(dir),
		"sqlite:" + filepath.Join(dir, "no", "a"): "no such file or directory",
		"sqlite:" + filepath.Join(dir, "a\x00b"):  "NUL",
		"memory:name":                             "has no name",
	} {
		if _, err := core.Open(t.Context(), url, core.Options{}); err == nil || runtime.GOOS != "windows" && !strings.Contains(err.Error(), want) {
			t.Errorf("opening %q gave %v, want %q", url, err, want)
		}
	}
	after, err := os.ReadFile(notes)
	must(t, err)
	equal(t, "the file that is no database", string(after), text)
	equal(t, "files", filesIn(t, dir), []string{"notes.txt"})
}

func TestAnotherDriversParametersAreNoPartOfTheName(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, url := range []string{"sqlite:app.db?mode=rw", "sqlite:app.db?mode=ro"} {
		if _, err := core.Open(t.Context(), url, core.Options{}); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("opening %s gave %v", url, err)
		}
	}
	for _, url := range []string{
		"sqlite:app.db?_busy_timeout=5000&_sync=OFF&_journal=MEMORY",
		"sqlite:file:app.db?mode=rw&_pragma=synchronous(0)&_pragma=journal_mode(off)",
	} {
		db, err := core.Open(t.Context(), url, core.Options{})
		must(t, err)
		equal(t, "durability", []any{value(t, db, "PRAGMA journal_mode"), value(t, db, "PRAGMA synchronous")}, []any{"wal", int64(2)})
		must(t, db.Close())
	}
	equal(t, "files", filesIn(t, dir), []string{"app.db"})
}

// A name without another driver's parameters is taken as it is.
func FuzzURLNamesExactlyOneFile(f *testing.F) {
	if runtime.GOOS != "linux" {
		f.Skip("other systems restrict or normalise file names")
	}
	for _, name := range []string{
		"a b.db", "a?b=c", "file:a?", "a#b", "100%", "%41", "a:b", ":memory: ", "-", "it's \"q\"", `a\b`, "\u00e9\U0001F4D2", "a\n", "\xff",
	} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if strings.ContainsAny(name, "/\x00") || len(name) > 200 || name == "" || name == "." || name == ".." || name == ":memory:" {
			return
		}
		if location, _ := sqliteurl.Parse("/" + name); location.Path != "/"+name {
			return
		}
		// A fuzz target may not change directory.
		dir := t.TempDir()
		for _, sql := range []string{"CREATE TABLE a (n)", "SELECT n FROM a"} {
			db, err := core.Open(t.Context(), "sqlite:"+dir+"/"+name, core.Options{})
			must(t, err)
			_, err = db.Execute(t.Context(), driver.Statement{SQL: sql, ReadOnly: strings.HasPrefix(sql, "SELECT")})
			must(t, errors.Join(err, db.Close()))
		}
		equal(t, "files", filesIn(t, dir), []string{name})
	})
}

func TestARelativeNameIsNoURIAndSurvivesAChangeOfDirectory(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the name is not allowed")
	}
	const name = "file:a%41?mode=memory#b"
	for _, opts := range []sqlite.Options{{}, {VFS: "os"}} {
		dir := t.TempDir()
		t.Chdir(dir)
		conn := openWith(t, name, opts)
		execute(t, conn, "CREATE TABLE a (n)")
		t.Chdir(t.TempDir())
		// Readers connect only now.
		must(t, errorOf(conn.Execute(t.Context(), driver.Statement{SQL: "SELECT n FROM a", ReadOnly: true})))
		must(t, conn.Close())
		equal(t, "files", filesIn(t, dir), []string{name})
	}
}

func TestALongResultKeepsEveryValue(t *testing.T) {
	var want [][]any
	for i := range int64(3000) {
		want = append(want, []any{i / 3, fmt.Sprint("name-", i/2), strings.Repeat("x", int(i)) + fmt.Sprint(i), nil, float64(i) / 2})
	}
	got := execute(t, open(t, ""), `WITH RECURSIVE n (i, x) AS (SELECT 0, '' UNION ALL SELECT i + 1, x || 'x' FROM n LIMIT 3000)
		SELECT i / 3, 'name-' || (i / 2), x || i, NULL, i / 2.0 FROM n`)
	if !reflect.DeepEqual(got, want) {
		t.Error("the rows differ from those selected")
	}
}
