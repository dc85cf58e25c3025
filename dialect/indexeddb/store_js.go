package indexeddb

import (
	"context"
	"errors"
	"fmt"
	"syscall/js"

	"github.com/daybook/daybook/driver"
)

// The stored format: at this IndexedDB version, one object store whose keys are
// page numbers and whose values are Uint8Arrays. Joined, they are a SQLite file.
const (
	formatVersion   = 1
	objectStoreName = "daybook_pages"
)

var errMissing = errors.New("there is no such database")

// objectStore is a pageStore in IndexedDB. It holds the name's Web Lock even while it is disconnected.
type objectStore struct {
	name   string
	unlock func()

	db        js.Value
	connected bool
	onClose   js.Func
	torn      error // a write may be stored in part, so the store must not reconnect
}

func openStore(ctx context.Context, name string) (pageStore, error) {
	unlock, err := lock(ctx, name)
	if err != nil {
		return nil, err
	}
	s := &objectStore{name: name, unlock: unlock}
	s.onClose = js.FuncOf(func(js.Value, []js.Value) any {
		s.disconnect()
		return nil
	})
	if err := s.connect(ctx, true); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *objectStore) connect(ctx context.Context, create bool) error {
	db, err := openDatabase(ctx, s.name, create)
	if err != nil {
		return err
	}
	if version := db.Get("version").Int(); version != formatVersion {
		db.Call("close")
		return fmt.Errorf("it is stored in format %d, and this version of Daybook knows only format %d", version, formatVersion)
	}
	// The first says that the browser has closed it; the second, that a script waits to delete or upgrade it.
	db.Set("onclose", s.onClose)
	db.Set("onversionchange", s.onClose)
	s.db, s.connected = db, true
	return nil
}

func (s *objectStore) disconnect() {
	if s.connected {
		s.connected = false
		s.db.Set("onclose", nil)
		s.db.Set("onversionchange", nil)
		s.db.Call("close")
	}
}

func (s *objectStore) isDisconnected() bool { return !s.connected }

// reconnect creates nothing: an empty database must not take the place of a deleted one unnoticed.
func (s *objectStore) reconnect(ctx context.Context) error {
	if s.torn != nil {
		return s.torn
	}
	err := s.connect(ctx, false)
	if errors.Is(err, errMissing) {
		return errChangedFromOutside
	}
	if err != nil {
		return fmt.Errorf("reopening the database: %w", err)
	}
	return nil
}

func (s *objectStore) close() {
	s.disconnect()
	s.onClose.Release()
	s.unlock()
}

func destroyStore(ctx context.Context, name string) error {
	unlock, err := lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	db, err := openDatabase(ctx, name, false)
	if errors.Is(err, errMissing) {
		return nil
	} else if err != nil {
		return err
	}
	db.Call("close")
	if _, err = await(ctx, js.Global().Get("indexedDB").Call("deleteDatabase", name), func(js.Value) {}); err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w; the browser will still delete it, once other scripts have closed it", err)
	}
	return err
}

// openDatabase asks for no version, so it never upgrades a database that exists.
func openDatabase(ctx context.Context, name string, create bool) (js.Value, error) {
	var request js.Value
	if err := try(func() { request = js.Global().Get("indexedDB").Call("open", name) }); err != nil {
		return js.Value{}, err
	}
	missing := false
	onNew := js.FuncOf(func(js.Value, []js.Value) any {
		missing = !create
		if missing || try(func() { request.Get("result").Call("createObjectStore", objectStoreName) }) != nil {
			abort(request.Get("transaction"))
		}
		return nil
	})
	defer onNew.Release()
	request.Set("onupgradeneeded", onNew)

	db, err := await(ctx, request, func(db js.Value) { db.Call("close") })
	switch {
	case missing:
		return js.Value{}, errMissing
	case err != nil:
		// An abandoned request must not create a database without its object store.
		request.Set("onupgradeneeded", abortUpgrade)
		return js.Value{}, err
	case !db.Get("objectStoreNames").Call("contains", objectStoreName).Bool():
		db.Call("close")
		return js.Value{}, errors.New("this site has an IndexedDB database of that name that Daybook did not create")
	}
	return db, nil
}

var abortUpgrade = js.FuncOf(func(request js.Value, _ []js.Value) any {
	abort(request.Get("transaction"))
	return nil
})

// abort reports false, and does nothing, if the transaction has begun to commit or has ended.
func abort(transaction js.Value) bool { return try(func() { transaction.Call("abort") }) == nil }

func (s *objectStore) begin(mode string) (transaction js.Value, err error) {
	options := map[string]any{"durability": "strict"}
	err = try(func() {
		transaction = s.db.Call("transaction", objectStoreName, mode, options)
		// After the quota is used up, Firefox makes the next write a "cleanup", which may only delete.
		if transaction.Get("mode").String() != mode {
			transaction = s.db.Call("transaction", objectStoreName, mode, options)
		}
	})
	return transaction, err
}

// transact makes requests in one transaction, and waits for it to commit. If ctx
// ends it aborts the transaction, and waits on only while the outcome is in doubt.
func (s *objectStore) transact(ctx context.Context, mode string, request func(store js.Value)) error {
	transaction, err := s.begin(mode)
	if err != nil {
		s.disconnect() // It is closed, though no event may have said so.
		return driver.Mark(err, driver.ErrRolledBack, driver.ErrUnavailable)
	}
	ended := firstEvent(transaction, "complete", "abort")
	var first js.Value // While this request is pending, the transaction cannot have begun to commit.
	thrown := try(func() {
		store := transaction.Call("objectStore", objectStoreName)
		first = store.Call("getKey", 0)
		request(store)
	})

	var event js.Value
	cause := thrown
	if cause == nil {
		select {
		case event = <-ended:
		case <-ctx.Done():
			cause = ctx.Err()
			// Firefox reports an abort only once the transactions ahead have ended, which may be never.
			if first.Get("readyState").String() == "pending" && abort(transaction) {
				return driver.Mark(cause, driver.ErrRolledBack)
			}
		}
	}
	if cause != nil {
		abort(transaction)
		event = <-ended
	}
	if event.Get("type").String() == "complete" {
		if thrown == nil {
			return nil
		}
		// It ended without some of its requests, which is neither a commit nor a rollback.
		s.torn = driver.Mark(fmt.Errorf("%w; close the database and open it again", thrown), driver.ErrUnavailable)
		s.disconnect()
		return s.torn
	}

	if reason := transaction.Get("error"); reason.Truthy() {
		failure := newException(reason)
		if failure.name == "UnknownError" {
			// The browser's disk or storage process failed, perhaps after the commit.
			s.disconnect()
			if mode == "readwrite" {
				return driver.Mark(failure, driver.ErrUnavailable)
			}
		}
		cause = failure
	} else if cause == nil {
		cause = errors.New("the transaction was aborted")
	}
	return driver.Mark(cause, driver.ErrRolledBack)
}

func (s *objectStore) count(ctx context.Context) (int64, error) {
	var last js.Value
	err := s.transact(ctx, "readonly", func(store js.Value) { last = store.Call("openKeyCursor", nil, "prev") })
	if err != nil || last.Get("result").IsNull() {
		return 0, err
	}
	return int64(last.Get("result").Get("key").Int()) + 1, nil
}

func (s *objectStore) read(ctx context.Context, first, n int64) ([][]byte, error) {
	var request js.Value
	if err := s.transact(ctx, "readonly", func(store js.Value) { request = store.Call("getAll", keyRange(first, first+n-1)) }); err != nil {
		return nil, err
	}
	records, byteArray := request.Get("result"), js.Global().Get("Uint8Array")
	pages := make([][]byte, records.Length())
	intact := int64(len(pages)) == n
	for i := range pages {
		record := records.Index(i)
		pages[i] = make([]byte, pageBytes)
		intact = intact && record.InstanceOf(byteArray) && js.CopyBytesToGo(pages[i], record) == pageBytes
	}
	if !intact {
		return nil, fmt.Errorf("the database is damaged: one of pages %d to %d is missing or malformed", first, first+n-1)
	}
	return pages, nil
}

func (s *objectStore) write(ctx context.Context, pages map[int64][]byte, oldCount, count int64) error {
	return s.transact(ctx, "readwrite", func(store js.Value) {
		records, byteArray := js.Global().Get("Map").New(), js.Global().Get("Uint8Array")
		for n, page := range pages {
			record := byteArray.New(pageBytes)
			js.CopyBytesToJS(record, page)
			records.Call("set", n, record)
		}
		// A transaction commits by itself when the script returns, as it does when a Go program
		// dies. So one call makes every put. The engine ignores pages left past the end.
		records.Call("forEach", store.Get("put"), store)
		if count < oldCount {
			store.Call("delete", keyRange(count, oldCount-1))
		}
	})
}

func keyRange(first, last int64) js.Value {
	return js.Global().Get("IDBKeyRange").Call("bound", first, last)
}
