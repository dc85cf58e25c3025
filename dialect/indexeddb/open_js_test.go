package indexeddb_test

import (
	"context"
	"errors"
	"strings"
	"syscall/js"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/dialect/indexeddb"
	"github.com/daybook/daybook/driver"
)

func TestDestroy(t *testing.T) {
	l := newLog(t, indexeddb.Options{})
	ok(t, l.add("one"))
	wantErr(t, indexeddb.Destroy(t.Context(), l.name), indexeddb.ErrInUse)
	l.want("one")

	ok(t, l.conn.Close())
	for range 2 {
		ok(t, indexeddb.Destroy(t.Context(), l.name))
		if exists(t, l.name) {
			t.Fatal("the database is still there")
		}
	}
	l.reopen()
	l.want()
}

func TestURLTakesAnyName(t *testing.T) {
	for _, name := range []string{"-", "A", "a", "//a b?vfs=os#%41", "x:y", "naïve 😀", "nul\x00"} {
		db, err := core.Open(t.Context(), "indexeddb:"+name, core.Options{})
		ok(t, err)
		_, err = db.Execute(t.Context(), driver.Statement{SQL: "CREATE TABLE only_once (a)"})
		ok(t, errors.Join(err, db.Close()))
		if !exists(t, name) {
			t.Fatalf("no database is named %q", name)
		}
		t.Cleanup(func() { ok(t, indexeddb.Destroy(context.Background(), name)) })
	}
}

func TestAnotherProgramsDatabaseIsLeftAlone(t *testing.T) {
	name := newName(t)
	script(t, name, `
		const request = indexedDB.open(name, 3);
		request.onupgradeneeded = () => request.result.createObjectStore("theirs");
		(await result(request)).close();`)
	_, err := indexeddb.Open(t.Context(), name, indexeddb.Options{})
	wantMessage(t, err, "Daybook did not create")
	wantMessage(t, indexeddb.Destroy(t.Context(), name), "Daybook did not create")
	if !exists(t, name) {
		t.Fatal("the database is gone")
	}
}

func TestUnreadableDatabaseIsRefused(t *testing.T) {
	for name, damage := range map[string]struct{ script, message string }{
		"newer format":   {`(await result(indexedDB.open(name, 2))).close();`, "format 2"},
		"missing page":   {`await withPages("readwrite", pages => pages.delete(1));`, "damaged"},
		"malformed page": {`await withPages("readwrite", pages => pages.put("text", 1));`, "damaged"},
		"wrong header":   {`await withPages("readwrite", pages => pages.put(new Uint8Array(4096), 0));`, "not a database"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLog(t, indexeddb.Options{})
			ok(t, l.conn.Close())
			script(t, l.name, damage.script)
			_, err := indexeddb.Open(t.Context(), l.name, indexeddb.Options{})
			wantMessage(t, err, damage.message)
			ok(t, indexeddb.Destroy(t.Context(), l.name))
		})
	}
}

func TestDeletionFromOutsideEndsTheConn(t *testing.T) {
	l := newLog(t, indexeddb.Options{})
	ok(t, l.add("one"))
	script(t, l.name, `await result(indexedDB.deleteDatabase(name));`)
	_, err := l.Get(t.Context(), "a", 1)
	wantMessage(t, err, "from outside")
	wantErr(t, l.add("two"), driver.ErrUnavailable)
	if exists(t, l.name) {
		t.Fatal("the database was created again")
	}
	l.reopen()
	l.want()
}

func TestClosedDatabaseIsOpenedAgain(t *testing.T) {
	for name, closeIt := range map[string]string{
		"with an event": `connection.close(); connection.dispatchEvent(new Event("close"));`,
		"silently":      `connection.close();`,
	} {
		t.Run(name, func(t *testing.T) {
			l := newLog(t, indexeddb.Options{})
			watch(t, `tx => globalThis.connection = tx.db`)
			large := strings.Repeat("x", 200<<10)
			ok(t, l.add(large))
			l.reopen() // The next read then finds nothing in a cache.
			script(t, l.name, closeIt)
			_, err := l.Get(t.Context(), "a", 1)
			ok(t, err)
			script(t, l.name, closeIt)
			ok(t, l.add("after"))
			l.want(large, "after")
		})
	}
}

func TestAbandonedOpenLeavesTheNameUsable(t *testing.T) {
	name := newName(t)
	// A deletion that waits for this connection holds up every later request.
	blocker := script(t, name, `
		const db = await result(indexedDB.open(name));
		indexedDB.deleteDatabase(name);
		return db;`)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := indexeddb.Open(ctx, name, indexeddb.Options{})
	blocker.Call("close")
	wantErr(t, err, context.DeadlineExceeded)
	openConn(t, name, indexeddb.Options{})
}

func TestWithoutWebLocks(t *testing.T) {
	// This is what a page served over plain HTTP finds.
	script(t, "", `Object.defineProperty(navigator, "locks", {value: undefined, configurable: true});`)
	defer js.Global().Get("navigator").Delete("locks")
	_, err := indexeddb.Open(t.Context(), "unused", indexeddb.Options{})
	wantErr(t, err, errors.ErrUnsupported)
	wantMessage(t, err, "HTTPS")
}
