package sqlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/daybook/daybook/dialect/internal/embedded"
	"github.com/daybook/daybook/driver"
)

const (
	// busyTimeout is how long one attempt waits for another process's lock. The core then retries.
	busyTimeout = 250 * time.Millisecond
	// openTimeout is how long Open waits for other processes that are setting up the same file.
	openTimeout = time.Minute

	// cacheSize is 8 MiB for each connection, as it is needed: room for the index pages of a thousand busy streams.
	cacheSize = "cache_size = -8192"

	// checkpointPages lets the write-ahead log reach about 32 MiB, in place of SQLite's 4 MiB. A checkpoint
	// copies each page once, however often it was written, and appends write the same index pages again and again.
	checkpointPages = "wal_autocheckpoint = 8000"

	// The engine panics when it runs out of its own memory, so a memory
	// database is declared full well before that.
	engineMemoryBytes = 4 << 30
	memoryPages       = (3 << 30) / 4096
)

func openMemory(ctx context.Context) (*embedded.Connection, error) {
	return connect(ctx, memoryPath,
		"auto_vacuum = INCREMENTAL", "foreign_keys = ON", "temp_store = MEMORY", fmt.Sprint("max_page_count = ", memoryPages))
}

// file opens connections to one database file.
type file struct {
	path, vfs   string
	synchronous string
}

func newFile(path string, opts Options) (file, error) {
	if strings.ContainsRune(path, 0) {
		return file{}, errors.New("the name holds a NUL")
	}
	if vfs.Find(opts.VFS) == nil {
		return file{}, fmt.Errorf("no VFS is registered as %q", opts.VFS)
	}
	// An absolute name survives a change of directory.
	path, err := filepath.Abs(path)
	f := file{path: path, vfs: opts.VFS, synchronous: "FULL"}
	if opts.RelaxedSync {
		f.synchronous = "NORMAL"
	}
	return f, err
}

func (f file) uri(vfsName string) string {
	uri := url.URL{Scheme: "file", OmitHost: true, Path: filepath.ToSlash(f.path), RawQuery: "vfs=" + url.QueryEscape(cmp.Or(vfsName, "os"))}
	return uri.String()
}

// openWriter also reports whether the file is in WAL mode, where readers run beside the writer.
func (f file) openWriter(ctx context.Context) (c *embedded.Connection, concurrent bool, err error) {
	gatherer := embedded.NewGatherer(vfs.Find(f.vfs))
	// fullfsync matters on macOS only, where a plain fsync stops at the drive's cache.
	c, err = connect(ctx, f.uri(gatherer.Name()), "foreign_keys = ON", "fullfsync = ON", cacheSize, checkpointPages)
	if err != nil {
		gatherer.Close()
		return nil, false, err
	}
	c.Adopt(gatherer)
	// Switching to WAL can fail as busy without waiting, when processes try it together.
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 2 * time.Millisecond
	concurrent, err = backoff.Retry(ctx, func() (bool, error) {
		wal, err := f.setUp(ctx, c)
		if err != nil && !errors.Is(err, driver.ErrRetryable) {
			return false, backoff.Permanent(err)
		}
		return wal, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(openTimeout))
	if err != nil {
		return nil, false, errors.Join(err, c.Close())
	}
	return c, concurrent, nil
}

func (f file) setUp(ctx context.Context, c *embedded.Connection) (wal bool, err error) {
	pages, err := pragma(ctx, c, "page_count")
	if err != nil {
		return false, err
	}
	// auto_vacuum can be chosen only while the file is empty, so before WAL.
	if pages == "0" {
		if _, err := pragma(ctx, c, "auto_vacuum = INCREMENTAL"); err != nil {
			return false, err
		}
	}
	mode, err := pragma(ctx, c, "journal_mode = WAL")
	// A file that cannot be written can still be read, in the mode that it has.
	if err != nil && !errors.Is(err, sqlite3.READONLY) {
		return false, err
	}
	_, err = pragma(ctx, c, "synchronous = "+f.synchronous)
	return mode == "wal", err
}

func (f file) openReader(ctx context.Context) (*embedded.Connection, error) {
	return connect(ctx, f.uri(f.vfs), cacheSize)
}

func connect(ctx context.Context, name string, pragmas ...string) (*embedded.Connection, error) {
	// The connection outlives the call that opens it.
	raw, err := sqlite3.OpenContext(sqlite3.WithMaxMemory(context.WithoutCancel(ctx), engineMemoryBytes), name)
	if err != nil {
		return nil, err
	}
	c := embedded.New(raw)
	err = raw.BusyTimeout(busyTimeout)
	for _, setting := range pragmas {
		if err == nil {
			_, err = pragma(ctx, c, setting)
		}
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// pragma returns the first value that a PRAGMA gives, if any.
func pragma(ctx context.Context, c *embedded.Connection, text string) (string, error) {
	rows, err := c.Execute(ctx, driver.Statement{SQL: "PRAGMA " + text})
	if err != nil || len(rows.Values) == 0 {
		return "", err
	}
	return fmt.Sprint(rows.Values[0][0]), nil
}
