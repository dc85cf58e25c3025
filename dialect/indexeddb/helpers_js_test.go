package indexeddb_test

import (
	"crypto/rand"
	"errors"
	"strings"
	"syscall/js"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/indexeddb"
)

// The tests in the _js files run in Chromium and Firefox, as the browser rows of conformance/matrix.

// scriptHelpers is in scope for every script.
const scriptHelpers = `
	const result = request => new Promise((resolve, reject) => {
		request.onsuccess = () => resolve(request.result);
		request.onerror = () => reject(request.error);
	});
	const withPages = async (mode, use) => {
		const db = await result(indexedDB.open(name));
		try {
			return await result(use(db.transaction("daybook_pages", mode).objectStore("daybook_pages")));
		} finally {
			db.close();
		}
	};`

// script runs the body of an async JavaScript function, in which name is the database's.
func script(t *testing.T, name, body string) js.Value {
	t.Helper()
	settled := make(chan js.Value, 1)
	onSettled := js.FuncOf(func(_ js.Value, args []js.Value) any {
		settled <- args[0].Index(0)
		return nil
	})
	defer onSettled.Release()
	promise := js.Global().Call("eval", "async name => {"+scriptHelpers+body+"}").Invoke(name)
	js.Global().Get("Promise").Call("allSettled", []any{promise}).Call("then", onSettled)
	outcome := <-settled
	if outcome.Get("status").String() == "rejected" {
		t.Fatalf("the script threw %s", js.Global().Call("String", outcome.Get("reason")))
	}
	return outcome.Get("value")
}

// watch calls observer, a JavaScript function, with each IndexedDB transaction that starts during the test.
func watch(t *testing.T, observer string) {
	restore := script(t, "", `
		const original = IDBDatabase.prototype.transaction;
		IDBDatabase.prototype.transaction = function (...args) {
			const tx = original.apply(this, args);
			(`+observer+`)(tx);
			return tx;
		};
		return () => { IDBDatabase.prototype.transaction = original; };`)
	t.Cleanup(func() { restore.Invoke() })
}

// storedBytes returns everything in the object store.
func storedBytes(t *testing.T, name string) []byte {
	t.Helper()
	joined := script(t, name, `return new Uint8Array(await new Blob(await withPages("readonly", pages => pages.getAll())).arrayBuffer());`)
	content := make([]byte, joined.Length())
	js.CopyBytesToGo(content, joined)
	return content
}

func exists(t *testing.T, name string) bool {
	t.Helper()
	return script(t, name, `return (await indexedDB.databases()).some(db => db.name === name);`).Bool()
}

// newName returns the name of a database that is deleted after the test.
func newName(t *testing.T) string {
	name := rand.Text()
	t.Cleanup(func() { script(t, name, `await result(indexedDB.deleteDatabase(name));`) })
	return name
}

func openConn(t *testing.T, name string, opts indexeddb.Options) *indexeddb.Conn {
	t.Helper()
	conn, err := indexeddb.Open(t.Context(), name, opts)
	ok(t, err)
	t.Cleanup(func() { ok(t, conn.Close()) })
	return conn
}

// eventLog is an event log in a database of its own.
type eventLog struct {
	*events.Store
	t    *testing.T
	name string
	opts indexeddb.Options
	conn *indexeddb.Conn
}

func newLog(t *testing.T, opts indexeddb.Options) *eventLog {
	t.Helper()
	l := &eventLog{t: t, name: newName(t), opts: opts}
	l.reopen()
	return l
}

func (l *eventLog) reopen() {
	l.t.Helper()
	if l.conn != nil {
		ok(l.t, l.conn.Close())
	}
	l.conn = openConn(l.t, l.name, l.opts)
	db := core.New(l.conn, indexeddb.Dialect(), core.Options{})
	l.t.Cleanup(func() { ok(l.t, db.Close()) })
	store, err := events.Open(l.t.Context(), db, events.Options{})
	ok(l.t, err)
	l.Store = store
}

func note(assetID, text string) events.Input {
	return events.Input{AssetType: "note", AssetID: assetID, Type: "typed", Data: text, Actor: events.User("editor-1")}
}

func (l *eventLog) add(text string) error {
	_, err := l.Append(l.t.Context(), note("a", text))
	return err
}

// fill appends n events that hold text.
func (l *eventLog) fill(assetID string, n int, text string) {
	l.t.Helper()
	inputs := make([]events.Input, n)
	for i := range inputs {
		inputs[i] = note(assetID, text)
	}
	_, err := l.AppendAll(l.t.Context(), inputs)
	ok(l.t, err)
}

// want checks the log's texts, then again in what IndexedDB holds.
func (l *eventLog) want(texts ...string) {
	l.t.Helper()
	for range 2 {
		all, err := l.ListAll(l.t.Context(), events.ListOptions{})
		ok(l.t, err)
		if len(all) != len(texts) {
			l.t.Fatalf("the log has %d events, want %d", len(all), len(texts))
		}
		for i, e := range all {
			if e.ID != int64(i+1) || string(e.Data) != `"`+texts[i]+`"` {
				l.t.Fatalf("event %d has ID %d and holds %.40s, want %.40s", i+1, e.ID, e.Data, texts[i])
			}
		}
		l.reopen()
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func wantMessage(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one that says %q", err, part)
	}
}
