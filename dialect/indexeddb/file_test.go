//go:build !js

package indexeddb

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

// These tests need no browser. They cover what lies between the engine and the pageStore.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errInjected = driver.Mark(errors.New("injected failure"), driver.ErrRolledBack)

var errInDoubt = errors.New("injected doubt")

// mapStore is a pageStore in memory, whose reads and writes fail when fail says so.
type mapStore struct {
	pages map[int64][]byte
	fail  func(write bool) bool

	// doubt, if set, decides whether the next write is stored. Either way it fails, and disconnects the store.
	doubt        *bool
	disconnected bool
}

func newMapStore() *mapStore {
	return &mapStore{pages: map[int64][]byte{}, fail: func(bool) bool { return false }}
}

func (s *mapStore) count(context.Context) (int64, error) { return int64(len(s.pages)), nil }
func (s *mapStore) isDisconnected() bool                 { return s.disconnected }
func (s *mapStore) close()                               {}

func (s *mapStore) reconnect(context.Context) error {
	s.disconnected = false
	return nil
}

func (s *mapStore) read(_ context.Context, first, n int64) (pages [][]byte, _ error) {
	if s.fail(false) {
		return nil, errInjected
	}
	for i := range n {
		pages = append(pages, slices.Clone(s.pages[first+i]))
	}
	return pages, nil
}

func (s *mapStore) write(ctx context.Context, pages map[int64][]byte, oldCount, count int64) error {
	if stores := s.doubt; stores != nil {
		s.doubt, s.disconnected = nil, true
		if *stores {
			s.fail = func(bool) bool { return false }
			return errors.Join(errInDoubt, s.write(ctx, pages, oldCount, count))
		}
		return errInDoubt
	}
	if s.fail(true) {
		return errInjected
	}
	for n, page := range pages {
		s.pages[n] = slices.Clone(page)
	}
	maps.DeleteFunc(s.pages, func(n int64, _ []byte) bool { return n >= count && n < oldCount })
	if int64(len(s.pages)) != count {
		return errors.New("the store has holes")
	}
	return nil
}

func connectTo(t *testing.T, store *mapStore) *Conn {
	t.Helper()
	conn, err := connect(t.Context(), store, Options{CacheBytes: 40 << 10})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := conn.Close(); err != nil {
			t.Error(err)
		}
	})
	return conn
}

// run gives one statement to Execute, and several to Transact.
func run(ctx context.Context, conn driver.Conn, sql ...string) (driver.Rows, error) {
	if len(sql) == 1 {
		return conn.Execute(ctx, driver.Statement{SQL: sql[0]})
	}
	batch := make([]driver.Statement, len(sql))
	for i := range sql {
		batch[i].SQL = sql[i]
	}
	_, err := conn.Transact(ctx, batch)
	return driver.Rows{}, err
}

func mustRun(t *testing.T, conn driver.Conn, sql ...string) driver.Rows {
	t.Helper()
	rows, err := run(t.Context(), conn, sql...)
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return rows
}

const createNotes = "CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT)"

func randomWork(r *rand.Rand) []string {
	insert := func() string {
		return fmt.Sprintf("REPLACE INTO notes VALUES (%d, printf('%%.*c', %d, '%c'))", r.IntN(40), r.IntN(1<<r.IntN(19)), 'a'+r.IntN(26))
	}
	remove := fmt.Sprintf("DELETE FROM notes WHERE id %% 7 = %d", r.IntN(7))
	choices := [][]string{
		{insert()},
		{insert(), insert(), insert(), insert()},
		{insert(), insert(), remove},
		{insert(), insert(), "INSERT INTO missing VALUES (1)"},
		{insert(), "CREATE INDEX by_length ON notes (length(body))"},
		{"DROP INDEX by_length"},
		{remove},
		{"PRAGMA incremental_vacuum(64)"},
		{"VACUUM"},
	}
	return choices[r.IntN(len(choices))]
}

// The reference is a memory database that gets the calls that were stored.
func TestFailuresLeaveExactlyWhatWasAcknowledged(t *testing.T) {
	reference, err := sqlite.Open(t.Context(), "", sqlite.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer reference.Close()
	store := newMapStore()
	conn := connectTo(t, store)
	mustRun(t, conn, createNotes)
	mustRun(t, reference, createNotes)

	r, injected := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	doubted := map[bool]int{} // by whether the write was stored
	for step := range 400 {
		work := randomWork(r)
		store.fail = func(write bool) bool {
			fails := r.IntN(4) == 0
			if fails {
				injected[write]++
			}
			return fails
		}
		store.disconnected = store.disconnected || r.IntN(8) == 0
		storesInDoubt := r.IntN(2) == 0
		if r.IntN(5) == 0 {
			store.doubt = &storesInDoubt
		}
		_, err := run(t.Context(), conn, work...)
		store.fail, store.doubt = func(bool) bool { return false }, nil
		switch {
		case errors.Is(err, errInDoubt):
			doubted[storesInDoubt]++
			if storesInDoubt {
				mustRun(t, reference, work...)
			}
		case !errors.Is(err, errInjected):
			if _, want := run(t.Context(), reference, work...); fmt.Sprint(err) != fmt.Sprint(want) {
				t.Fatalf("step %d, %s: got error %v, want %v", step, work, err, want)
			}
		}
		if step%20 != 19 {
			continue
		}
		for _, query := range []string{
			"PRAGMA integrity_check",
			"SELECT name FROM sqlite_master ORDER BY name",
			"SELECT id, length(body), length(trim(body, substr(body, 1, 1))), substr(body, 1, 1) FROM notes",
		} {
			if diff := cmp.Diff(mustRun(t, reference, query), mustRun(t, conn, query)); diff != "" {
				t.Fatalf("step %d, %s (-want +got):\n%s", step, query, diff)
			}
		}
		if step%100 == 79 {
			conn = connectTo(t, store)
		}
	}
	if injected[true] < 10 || injected[false] < 10 {
		t.Fatalf("only %d writes and %d reads failed", injected[true], injected[false])
	}
	if doubted[true] < 10 || doubted[false] < 10 {
		t.Fatalf("of the writes in doubt, only %d were stored and %d were not", doubted[true], doubted[false])
	}
}

func TestStoreThatChangedWhileDisconnectedIsRefused(t *testing.T) {
	store := newMapStore()
	conn := connectTo(t, store)
	mustRun(t, conn, createNotes)
	older := maps.Clone(store.pages)
	mustRun(t, conn, "INSERT INTO notes VALUES (1, 'acknowledged')")

	store.pages, store.disconnected = older, true
	for range 2 {
		_, err := run(t.Context(), conn, "INSERT INTO notes VALUES (2, 'refused')")
		if !errors.Is(err, errChangedFromOutside) || !errors.Is(err, driver.ErrUnavailable) {
			t.Fatalf("got error %v, want a refusal", err)
		}
	}
}

func TestFailedSchemaChangeCanBeRepeated(t *testing.T) {
	store := newMapStore()
	conn := connectTo(t, store)
	for _, sql := range []string{createNotes, "CREATE INDEX by_body ON notes (body)", "ALTER TABLE notes ADD COLUMN title", "DROP TABLE notes"} {
		store.fail = func(write bool) bool { return write }
		if _, err := run(t.Context(), conn, sql); !errors.Is(err, errInjected) {
			t.Fatalf("%s: got error %v, want the injected one", sql, err)
		}
		store.fail = func(bool) bool { return false }
		mustRun(t, conn, sql)
	}
}

func TestSQLThatWouldBypassTheStoreIsRefused(t *testing.T) {
	store := newMapStore()
	conn := connectTo(t, store)
	mustRun(t, conn, createNotes)
	for sql, message := range map[string]string{
		"BEGIN":                           "cannot stay open",
		"PRAGMA journal_mode = WAL":       "cannot be changed",
		"PRAGMA LOCKING_MODE = EXCLUSIVE": "cannot be changed",
		"PRAGMA page_size = 512":          "cannot be changed",
		"ATTACH 'other' AS other":         "unable to open",
		"ATTACH 'daybook' AS other":       "unable to open",
	} {
		if _, err := run(t.Context(), conn, sql); !strings.Contains(fmt.Sprint(err), message) {
			t.Errorf("%s: got error %v, want one that says %q", sql, err, message)
		}
	}
	mustRun(t, conn, "INSERT INTO notes VALUES (1, 'kept')")
	if rows := mustRun(t, connectTo(t, store), "SELECT body FROM notes"); len(rows.Values) != 1 {
		t.Fatalf("the store holds %v, want one note", rows.Values)
	}
}

func TestOpenOutsideABrowser(t *testing.T) {
	_, _, err := driver.Open(t.Context(), "indexeddb:notes")
	if !errors.Is(err, errors.ErrUnsupported) || !errors.Is(Destroy(t.Context(), "notes"), errors.ErrUnsupported) {
		t.Fatalf("got error %v, want ErrUnsupported from Open and Destroy", err)
	}
}

func TestBadArguments(t *testing.T) {
	for _, bad := range []struct {
		name, message string
		opts          Options
	}{
		{"", "the name is empty", Options{}},
		{"\xff", "not UTF-8", Options{}},
		{"notes", "CacheBytes", Options{CacheBytes: -1}},
		{"notes", "CacheBytes", Options{CacheBytes: maxCacheBytes + 1}},
	} {
		if _, err := Open(t.Context(), bad.name, bad.opts); !strings.Contains(fmt.Sprint(err), bad.message) {
			t.Errorf("Open(%q, %+v): got error %v, want one that says %q", bad.name, bad.opts, err, bad.message)
		}
	}
}
