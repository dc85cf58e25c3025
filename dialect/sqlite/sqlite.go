// Package sqlite keeps Daybook's stores in a SQLite file or in memory, with an
// embedded engine that needs no cgo. Importing it registers these URLs:
//
//	sqlite:PATH                            a file
//	sqlite:PATH?mode=ro                    a file that is only read
//	memory:, sqlite:, sqlite::memory:      a private database that ends with its DB
//
// A file is in WAL mode, so reads do not wait for the writer, and several
// processes on one machine may share it.
//
// PATH may be the DSN of another SQLite driver, with "file:" and parameters such
// as _busy_timeout. Those that forbid writing or creating the file are honoured,
// and the settings are ignored. If a file has that whole name, it is the one opened.
package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/daybook/daybook/dialect/internal/embedded"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/sqlitetext"
	"github.com/daybook/daybook/internal/sqliteurl"
)

const memoryPath = ":memory:"

func init() {
	driver.Register("sqlite", openURL)
	driver.Register("memory", openURL)
}

func openURL(ctx context.Context, url string) (driver.Conn, driver.Dialect, error) {
	scheme, rest, _ := strings.Cut(url, ":")
	if strings.EqualFold(scheme, "memory") && rest != "" {
		return nil, driver.Dialect{}, errors.New(`sqlite: a memory database has no name; write "memory:"`)
	}
	location, err := sqliteurl.Parse(rest)
	if err != nil {
		return nil, driver.Dialect{}, fmt.Errorf("sqlite: %w", err)
	}
	conn, err := open(ctx, location, Options{})
	if err != nil {
		return nil, driver.Dialect{}, err
	}
	return conn, Dialect(), nil
}

// Dialect returns the dialect of a [Conn].
func Dialect() driver.Dialect { return driver.SQLite() }

// Options configures a Conn. The zero value is the safest.
type Options struct {
	// RelaxedSync acknowledges a commit before it has reached the disk
	// (synchronous=NORMAL, in place of FULL). A crash of the process still loses
	// nothing; a power cut may lose the latest commits.
	RelaxedSync bool

	// VFS names a file system registered with github.com/ncruces/go-sqlite3/vfs.
	// Default: the operating system's.
	VFS string
}

// Conn is a driver.Conn on one database. It is safe for concurrent use.
type Conn struct {
	writer, readers connections // the same where reads cannot run beside a write
}

type connections interface {
	driver.Conn
	driver.Snapshotter
	driver.Beginner
	io.Closer
}

// Open opens the file at path, creating it if need be. An empty path, or
// ":memory:", opens a private database in memory. If the file or its folder
// cannot be written, it is opened for reading. The caller closes it.
func Open(ctx context.Context, path string, opts Options) (*Conn, error) {
	if path == memoryPath {
		path = ""
	}
	return open(ctx, sqliteurl.Location{Path: path}, opts)
}

func open(ctx context.Context, location sqliteurl.Location, opts Options) (*Conn, error) {
	if location.Path == "" {
		only, err := openMemory(ctx)
		if err != nil {
			return nil, fmt.Errorf("sqlite: opening a memory database: %w", err)
		}
		pool := embedded.NewPool(1, nil, only)
		return &Conn{pool, pool}, nil
	}
	conn, err := openFile(ctx, location, opts)
	if err != nil {
		return nil, fmt.Errorf("sqlite: opening %q: %w", location.Path, err)
	}
	return conn, nil
}

func openFile(ctx context.Context, location sqliteurl.Location, opts Options) (*Conn, error) {
	f, err := newFile(location.Path, opts)
	if err != nil {
		return nil, err
	}
	_, missing := os.Stat(f.path)
	if location.MustExist && missing != nil {
		return nil, missing
	}
	if location.ReadOnly {
		reader, err := f.openReadOnly(ctx, "its URL asks for reading only")
		return &Conn{reader, reader}, err
	}

	writer, concurrent, err := f.openWriter(ctx)
	if isWriteDenied(err) && missing == nil {
		reader, err := f.openReadOnly(ctx, "this user cannot write the file, or the folder that it is in")
		return &Conn{reader, reader}, err
	}
	if err != nil {
		return nil, err
	}
	c := &Conn{writer: embedded.NewPool(1, nil, writer)}
	c.readers = c.writer
	if concurrent {
		c.readers = embedded.NewPool(maxReaders(), f.openReader)
	}
	return c, nil
}

func maxReaders() int { return min(max(runtime.GOMAXPROCS(0), 4), 16) }

// Execute implements driver.Executor.
func (c *Conn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	if s.ReadOnly {
		return c.readers.Execute(ctx, s)
	}
	return c.writer.Execute(ctx, s)
}

// Transact implements driver.Transactor.
func (c *Conn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	return c.writer.Transact(ctx, batch)
}

// InTransaction implements driver.Beginner. All other writes wait until work has returned.
func (c *Conn) InTransaction(ctx context.Context, work func(driver.Executor) error) error {
	return c.writer.InTransaction(ctx, work)
}

// Isolates implements driver.Isolator.
func (c *Conn) Isolates(usersSQL []driver.Statement) bool { return sqlitetext.CanShare(usersSQL) }

// Snapshot implements driver.Snapshotter. A database in memory has one connection, and so no snapshots.
func (c *Conn) Snapshot(ctx context.Context, read func(driver.Executor) error) error {
	return c.readers.Snapshot(ctx, read)
}

// Close waits for the calls under way and closes the database. It is idempotent.
func (c *Conn) Close() error {
	// The writer goes last, so that it folds the WAL into the file.
	return errors.Join(c.readers.Close(), c.writer.Close())
}
