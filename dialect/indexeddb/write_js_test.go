package indexeddb_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"strings"
	"syscall/js"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/indexeddb"
	"github.com/daybook/daybook/driver"
)

func TestAppendReturnsAfterOneStrictTransactionHasCompleted(t *testing.T) {
	l := newLog(t, indexeddb.Options{})
	js.Global().Set("seen", []any{})
	watch(t, `tx => {
		seen.push(tx.mode + " " + tx.durability);
		tx.addEventListener("complete", () => seen.push("complete"));
	}`)
	ok(t, l.add("one"))
	if got, want := js.Global().Get("seen").Call("join").String(), "readwrite strict,complete"; got != want {
		t.Fatalf("when Append returned, IndexedDB had seen %q, want %q", got, want)
	}
}

func TestFailedWriteIsRolledBack(t *testing.T) {
	for name, failure := range map[string]struct{ observer, message string }{
		"abort": {`tx.objectStore("daybook_pages").count().onsuccess = () => tx.abort()`, "aborted"},
		// Page 0 is there already. The puts before this request have succeeded.
		"failed request": {`queueMicrotask(() => tx.objectStore("daybook_pages").add(null, 0))`, "ConstraintError"},
		"exception halfway": {`
			const store = tx.objectStore("daybook_pages");
			let puts = 0;
			store.put = (value, key) => IDBObjectStore.prototype.put.call(store, ++puts < 3 ? value : Symbol(), key);`, "DataCloneError"},
	} {
		t.Run(name, func(t *testing.T) {
			// The failed write is larger than the cache, so the engine has let go of some of its pages.
			l := newLog(t, indexeddb.Options{CacheBytes: 64 << 10})
			ok(t, l.add("before"))
			before := storedBytes(t, l.name)

			js.Global().Set("failing", true)
			watch(t, `tx => { if (failing && tx.mode === "readwrite") {`+failure.observer+`} }`)
			err := l.add(strings.Repeat("lost", 50_000))
			js.Global().Set("failing", false)
			wantMessage(t, err, failure.message)
			if errors.Is(err, core.ErrOutcomeUnknown) {
				t.Fatalf("%v leaves the outcome unknown", err)
			}
			if !bytes.Equal(storedBytes(t, l.name), before) {
				t.Fatal("the failed write changed the object store")
			}
			ok(t, l.add("after"))
			l.want("before", "after")
		})
	}
}

// A page cannot make its disk fail, so the failure is forged.
func TestConnOutlivesADoubtfulWrite(t *testing.T) {
	for name, c := range map[string]struct {
		observer string
		want     []string
	}{
		"before the commit": {`queueMicrotask(() => tx.abort());`, []string{"before", "after"}},
		"after the commit": {
			`tx.addEventListener("complete", event => Object.defineProperty(event, "type", {value: "abort"}));`,
			[]string{"before", "unknown", "after"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLog(t, indexeddb.Options{})
			ok(t, l.add("before"))
			js.Global().Set("failing", true)
			watch(t, `tx => { if (failing && tx.mode === "readwrite") {
				failing = false;
				Object.defineProperty(tx, "error", {value: new DOMException("trouble", "UnknownError")});`+c.observer+`} }`)
			err := l.add("unknown")
			wantErr(t, err, core.ErrOutcomeUnknown)
			wantMessage(t, err, "trouble")
			ok(t, l.add("after"))
			l.want(c.want...)
		})
	}
}

func TestWriteThatMayBeTornEndsTheConn(t *testing.T) {
	l := newLog(t, indexeddb.Options{})
	ok(t, l.add("before"))
	// The transaction completes without its requests.
	watch(t, `tx => { if (tx.mode === "readwrite") {
		tx.abort = () => {};
		tx.objectStore("daybook_pages").put = () => { throw new DOMException("trouble", "TransactionInactiveError"); };
	} }`)
	err := l.add("unknown")
	wantErr(t, err, core.ErrOutcomeUnknown)
	wantMessage(t, err, "trouble")
	_, err = l.Version(t.Context(), "a")
	wantMessage(t, err, "open it again")
	l.reopen()
	l.want("before")
}

func TestDeadlineEndsAWaitForIndexedDB(t *testing.T) {
	l := newLog(t, indexeddb.Options{CacheBytes: 64 << 10})
	large := strings.Repeat("x", 2<<20)
	ok(t, l.add(large))
	release := script(t, l.name, `
		const db = await result(indexedDB.open(name));
		const pages = db.transaction("daybook_pages", "readwrite").objectStore("daybook_pages");
		let held = true;
		const hold = () => { if (held) pages.get(0).onsuccess = hold; else db.close(); };
		hold();
		return () => { held = false; };`)
	defer release.Invoke()

	for _, sql := range []string{"PRAGMA user_version = 7", "SELECT sum(length(data)) FROM daybook_events"} {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		_, err := l.conn.Execute(ctx, driver.Statement{SQL: sql})
		cancel()
		wantErr(t, err, context.DeadlineExceeded)
		wantErr(t, err, driver.ErrRolledBack)
	}
	release.Invoke()
	ok(t, l.add("after"))
	l.want(large, "after")
}

func TestCostDoesNotGrowWithTheDatabase(t *testing.T) {
	const appends = 50
	payload := strings.Repeat("x", 200)
	l := newLog(t, indexeddb.Options{CacheBytes: 256 << 10})
	watch(t, `tx => {
		const store = tx.objectStore("daybook_pages");
		store.put = (value, key) => {
			globalThis.written += value.buffer.byteLength;
			return IDBObjectStore.prototype.put.call(store, value, key);
		};
	}`)
	perAppend := func() int {
		js.Global().Set("written", 0)
		for range appends {
			ok(t, l.add(payload))
		}
		written := js.Global().Get("written").Int() / appends
		t.Logf("an append to a database of %d bytes writes %d", len(storedBytes(t, l.name)), written)
		return written
	}
	small := perAppend()
	for range 20 {
		l.fill("bulk", 250, strings.Repeat("y", 3000))
	}
	if large := perAppend(); small == 0 || large > small+4096 || large > 8*4096 {
		t.Fatalf("an append writes %d bytes to a small database, and %d to a large one", small, large)
	}

	// Opening reads a few runs of pages, however many there are.
	js.Global().Set("fetches", 0)
	watch(t, `() => fetches++`)
	l.reopen()
	ok(t, l.add(payload))
	if fetches := js.Global().Get("fetches").Int(); fetches == 0 || fetches > 20 {
		t.Fatalf("opening and appending took %d transactions", fetches)
	}

	before := heapBytes()
	read := 0
	for e, err := range l.Scan(t.Context(), events.ListOptions{}) {
		ok(t, err)
		read += len(e.Data)
	}
	kept := heapBytes() - before
	t.Logf("after reading %d bytes, the heap has grown by %d", read, kept)
	if kept > read/4 {
		t.Fatal("memory holds too much of the database")
	}
}

func heapBytes() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestCompactionShrinksWhatIsStored(t *testing.T) {
	l := newLog(t, indexeddb.Options{})
	l.fill("a", 300, strings.Repeat("x", 3000))
	before := len(storedBytes(t, l.name))
	_, err := l.Compact(t.Context(), events.CompactOptions{CheckpointTypes: []string{"typed"}, AllAssets: true})
	ok(t, err)
	if after := len(storedBytes(t, l.name)); after > before/10 {
		t.Fatalf("%d bytes were stored before compaction, and %d after", before, after)
	}
	l.reopen()
	_, err = l.Get(t.Context(), "a", 300)
	ok(t, err)
}

func TestEraseLeavesNoBytes(t *testing.T) {
	const secret = "forget-me-7f3a"
	l := newLog(t, indexeddb.Options{CacheBytes: 64 << 10})
	for _, repeats := range []int{1, 20, 150, 900} {
		l.fill("kept", 20, strings.Repeat("public", repeats))
		l.fill("erased", 20, strings.Repeat(secret, repeats))
	}
	if !bytes.Contains(storedBytes(t, l.name), []byte(secret)) {
		t.Fatal("the marker cannot be found even before Erase")
	}
	_, err := l.Erase(t.Context(), "erased", events.User("editor-1"))
	ok(t, err)
	if bytes.Contains(storedBytes(t, l.name), []byte(secret)) {
		t.Fatal("the object store still holds erased bytes")
	}
	l.reopen()
	kept, err := l.List(t.Context(), "kept", 0)
	ok(t, err)
	if len(kept) != 80 {
		t.Fatalf("%d events of the other asset are left, want 80", len(kept))
	}
}
