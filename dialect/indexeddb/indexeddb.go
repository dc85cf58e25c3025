// Package indexeddb keeps Daybook's stores in a browser, in an IndexedDB
// database, with the same embedded SQLite engine as package sqlite. Importing
// it registers this URL:
//
//	indexeddb:NAME    everything after the colon is the name
//
// A write is acknowledged once IndexedDB has committed it with strict
// durability, and stores only the pages that it changed. One [Conn] at a time,
// among all of an origin's tabs and workers, has a name open. If the browser
// closes the database, the next call opens it again.
//
// It needs GOOS=js GOARCH=wasm and a secure context (HTTPS or localhost).
// Elsewhere it compiles, and [Open] and [Destroy] fail with [errors.ErrUnsupported].
//
// Every call waits for the browser's event loop. So a function that JavaScript
// calls (see syscall/js.FuncOf) must make it from a new goroutine, and return.
package indexeddb

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/daybook/daybook/dialect/internal/embedded"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/sqlitetext"
)

var (
	// ErrInUse says that another Conn has the name open, in this page or another.
	ErrInUse = errors.New("the database is already open, in this tab or another")

	// ErrQuotaExceeded says that the browser refused a write for lack of space. Nothing was written.
	ErrQuotaExceeded = errors.New("the browser's storage quota for this site is used up")
)

func init() { driver.Register("indexeddb", openURL) }

func openURL(ctx context.Context, url string) (driver.Conn, driver.Dialect, error) {
	_, name, _ := strings.Cut(url, ":")
	conn, err := Open(ctx, name, Options{})
	if err != nil {
		return nil, driver.Dialect{}, err
	}
	return conn, Dialect(), nil
}

// Dialect returns the dialect of a [Conn].
func Dialect() driver.Dialect { return driver.SQLite() }

// Options configures a Conn. The zero value is ready to use.
type Options struct {
	// CacheBytes is how much of the database the engine keeps in memory. The
	// rest is read from IndexedDB as it is needed. Default: 16 MiB. At most 512 MiB.
	CacheBytes int
}

// Conn is a driver.Conn on one database. It is safe for concurrent use, and runs one call at a time.
type Conn struct {
	pool    *embedded.Pool // of one connection, whose holder may use file
	file    *file
	release func() error
}

// Open opens the IndexedDB database of that name, creating it if need be. It
// refuses one that Daybook did not create. If the name is still open elsewhere
// after about a second, the error matches [ErrInUse]. The caller closes it.
func Open(ctx context.Context, name string, opts Options) (*Conn, error) {
	conn, err := open(ctx, name, opts)
	if err != nil {
		return nil, fmt.Errorf("indexeddb: opening %q: %w", name, err)
	}
	return conn, nil
}

func open(ctx context.Context, name string, opts Options) (*Conn, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	if opts.CacheBytes < 0 || opts.CacheBytes > maxCacheBytes {
		return nil, fmt.Errorf("CacheBytes is %d; it must be from 0 to %d", opts.CacheBytes, maxCacheBytes)
	}
	pages, err := openStore(ctx, name)
	if err != nil {
		return nil, err
	}
	return connect(ctx, pages, opts)
}

// connect takes over pages.
func connect(ctx context.Context, pages pageStore, opts Options) (*Conn, error) {
	f, err := openFile(ctx, pages)
	if err != nil {
		pages.close()
		return nil, err
	}
	unregister := f.register()
	engine, err := openEngine(ctx, f)
	if err != nil {
		unregister()
		pages.close()
		return nil, err
	}
	c := &Conn{pool: embedded.NewPool(1, nil, engine), file: f}
	c.release = sync.OnceValue(func() error {
		defer pages.close()
		defer unregister()
		return c.pool.Close()
	})
	if err := c.configure(ctx, opts); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Destroy deletes the database of that name and all that it holds. A name that
// does not exist is no error. It refuses a database that Daybook did not
// create, and one that is open, with [ErrInUse].
func Destroy(ctx context.Context, name string) error {
	err := checkName(name)
	if err == nil {
		err = destroyStore(ctx, name)
	}
	if err != nil {
		return fmt.Errorf("indexeddb: destroying %q: %w", name, err)
	}
	return nil
}

func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case !utf8.ValidString(name):
		// JavaScript would receive different names as the same one.
		return errors.New("the name is not UTF-8")
	}
	return nil
}

// Execute implements driver.Executor.
func (c *Conn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	return durably(ctx, c, func(engine *embedded.Connection) (driver.Rows, error) { return engine.Execute(ctx, s) })
}

// Transact implements driver.Transactor.
func (c *Conn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	return durably(ctx, c, func(engine *embedded.Connection) ([]driver.Rows, error) { return engine.Transact(ctx, batch) })
}

// Isolates implements driver.Isolator.
func (c *Conn) Isolates(usersSQL []driver.Statement) bool { return sqlitetext.CanShare(usersSQL) }

// Close waits for the calls under way, closes the database and frees its name. It is idempotent.
func (c *Conn) Close() error { return c.release() }
