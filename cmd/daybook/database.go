package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/sqliteurl"
)

const (
	dbVariable  = "DAYBOOK_DB"
	defaultPath = "daybook.db"
)

// access says what to do about a database or tables that are missing.
type access int

const (
	mustExist access = iota
	mayCreate
)

// schemePattern takes two letters at least, since one is a Windows drive.
var schemePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+:`)

// dbURL returns the database's URL. It may hold a password: messages use dbName.
func (a *app) dbURL() string {
	given := cmp.Or(a.dbFlag, a.getenv(dbVariable), defaultPath)
	if schemePattern.MatchString(given) {
		return given
	}
	return "sqlite:" + given
}

// dbFile returns the database's path, if it is a SQLite file.
func (a *app) dbFile() (path string, ok bool) {
	scheme, rest, _ := strings.Cut(a.dbURL(), ":")
	if !strings.EqualFold(scheme, "sqlite") {
		return "", false
	}
	location, err := sqliteurl.Parse(rest)
	return location.Path, err == nil && location.Path != ""
}

func (a *app) dbFileMissing() bool {
	path, isFile := a.dbFile()
	if !isFile {
		return false
	}
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// dbName names the database in a message, without credentials or options.
func (a *app) dbName() string {
	if path, ok := a.dbFile(); ok {
		return redact(path)
	}
	scheme, rest, _ := strings.Cut(a.dbURL(), ":")
	u, err := url.Parse(a.dbURL())
	// An @ further on is the end of a password that was not escaped.
	if err != nil || !strings.HasPrefix(rest, "//") || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return "the " + scheme + " database"
	}
	return scheme + "://" + u.Host + u.Path
}

// openDB connects to the database, until the command returns.
func (a *app) openDB(ctx context.Context, mode access) (*core.DB, error) {
	if path, ok := a.dbFile(); ok {
		if err := checkFile(path, mode); err != nil {
			return nil, err
		}
	}
	db, err := core.Open(ctx, a.dbURL(), core.Options{Logger: a.newLogger()})
	if err != nil {
		return nil, err
	}
	a.closeLater(db)
	return db, nil
}

// openDBAtFirstUse is openDB for a command that may refuse its input before it
// sends a statement. A missing file is created only by the first one.
func (a *app) openDBAtFirstUse(ctx context.Context) (*core.DB, error) {
	if !a.dbFileMissing() {
		return a.openDB(ctx, mayCreate)
	}
	path, _ := a.dbFile()
	if err := checkFile(path, mayCreate); err != nil {
		return nil, err
	}
	conn := &lateConn{url: a.dbURL()}
	a.closeLater(conn)
	db := core.New(conn, sqlite.Dialect(), core.Options{Logger: a.newLogger()})
	a.closeLater(db)
	return db, nil
}

// lateConn is a driver.Conn that connects when it is first used.
type lateConn struct {
	url  string
	once sync.Once
	conn driver.Conn
	err  error
}

func (c *lateConn) connect(ctx context.Context) error {
	c.once.Do(func() { c.conn, _, c.err = driver.Open(ctx, c.url) })
	return driver.Mark(c.err, driver.ErrRolledBack, driver.ErrUnavailable)
}

func (c *lateConn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	if err := c.connect(ctx); err != nil {
		return driver.Rows{}, err
	}
	return c.conn.Execute(ctx, s)
}

func (c *lateConn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	return c.conn.Transact(ctx, batch)
}

func (c *lateConn) Close() error {
	if closer, ok := c.conn.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

func checkFile(path string, mode access) error {
	switch info, err := os.Stat(path); {
	case err == nil && info.IsDir():
		return fmt.Errorf("%s is a directory, not a database", path)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case redact(path) != path:
		return usageErrorf("the database looks like a connection string, but is not a URL such as postgres://USER@HOST/NAME")
	case mode == mustExist:
		return fmt.Errorf("there is no database at %s; name one with --db or %s", path, dbVariable)
	}
	return nil
}

// newLogger shows the library's warnings, such as a follower's lost connection.
func (a *app) newLogger() *slog.Logger {
	return slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if err, ok := attr.Value.Any().(error); ok {
				return slog.String(attr.Key, describe(err))
			}
			return attr
		},
	}))
}

// openEvents opens the event log, until the command returns.
func (a *app) openEvents(ctx context.Context, mode access) (*events.Store, error) {
	db, err := a.openDB(ctx, mode)
	if err != nil {
		return nil, err
	}
	return a.openEventsIn(ctx, db, mode)
}

func (a *app) openEventsIn(ctx context.Context, db *core.DB, mode access) (*events.Store, error) {
	store, err := events.Open(ctx, db, events.Options{TablePrefix: a.tablePrefix, NoCreate: mode == mustExist})
	if err != nil {
		return nil, a.explainOpen("event log", err)
	}
	a.closeLater(store)
	return store, nil
}

// explainOpen words the failure to open a store, "event log" or "ledger". The cause stays reachable.
func (a *app) explainOpen(store string, err error) error {
	if errors.Is(err, core.ErrNoSchema) {
		return fmt.Errorf("%s holds no %s (check --db and --table-prefix): %w", a.dbName(), store, err)
	}
	return fmt.Errorf("opening the %s in %s: %w", store, a.dbName(), err)
}
