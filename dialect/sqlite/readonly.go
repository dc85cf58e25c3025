package sqlite

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/daybook/daybook/dialect/internal/embedded"
	"github.com/daybook/daybook/driver"
)

// readOnlyFile reads a database without creating or changing any file.
//
// A database in WAL mode has two more files while it is open: the log (-wal) and
// the log's index (-shm). SQLite reads through them, and creates them if they are
// missing, which a reader cannot do in a folder that is not its own. So:
//
//   - While both exist, a call uses an ordinary read-only connection, which shares them.
//   - Otherwise nobody is writing, and a call uses a private connection, whose index
//     is in memory. A writer that starts meanwhile does not know of it, and may change
//     pages under it. But the connection's lock keeps that writer from deleting the two
//     files. So if they are still missing after the call, its result is sound; if not,
//     the call is made again.
//
// SQLite's own answer, immutable=1, gives wrong results once a writer starts.
type readOnlyFile struct {
	path            string // without symbolic links, as SQLite names the other two
	base            vfs.VFS
	reason          string // why it cannot be written
	shared, private *embedded.Pool
	vfsNames        []string
}

// isWriteDenied reports whether a file failed to open only because it, or its folder, cannot be written.
func isWriteDenied(err error) bool {
	return errors.Is(err, sqlite3.READONLY) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}

func (f file) openReadOnly(ctx context.Context, reason string) (*readOnlyFile, error) {
	path, err := filepath.EvalSymlinks(f.path)
	if err != nil {
		return nil, err
	}
	r := &readOnlyFile{path: path, base: vfs.Find(f.vfs), reason: reason}
	sharedURI := f.uri(r.register(readOnlyVFS{VFS: r.base})) + "&mode=ro"
	r.shared = embedded.NewPool(maxReaders(), func(ctx context.Context) (*embedded.Connection, error) {
		return connect(ctx, sharedURI, cacheSize)
	})
	privateURI := f.uri(r.register(readOnlyVFS{VFS: r.base, private: true})) + "&mode=ro"
	r.private = embedded.NewSingleUsePool(maxReaders(), func(ctx context.Context) (*embedded.Connection, error) {
		// This mode keeps the index in memory: https://sqlite.org/wal.html#noshm.
		return connect(ctx, privateURI, "locking_mode = EXCLUSIVE")
	})

	// A file that is locked just now is still a database.
	_, err = r.Execute(ctx, driver.Statement{SQL: "PRAGMA schema_version"})
	if err != nil && !errors.Is(err, driver.ErrRetryable) {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *readOnlyFile) register(v readOnlyVFS) (name string) {
	name = "daybook-" + rand.Text()
	vfs.Register(name, v)
	r.vfsNames = append(r.vfsNames, name)
	return name
}

func (r *readOnlyFile) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	return read(ctx, r, func(c *embedded.Connection) (driver.Rows, error) { return c.Execute(ctx, s) })
}

func (r *readOnlyFile) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	return read(ctx, r, func(c *embedded.Connection) ([]driver.Rows, error) { return c.Transact(ctx, batch) })
}

// InTransaction fails as any write does, with the reason why the file is only read.
func (r *readOnlyFile) InTransaction(ctx context.Context, _ func(driver.Executor) error) error {
	_, err := r.Transact(ctx, nil)
	return cmp.Or(err, driver.Mark(errors.New("the database is open for reading only"), driver.ErrRolledBack))
}

// Snapshot needs a writer's log and index. A private connection's reads cannot be made again if one appears.
func (r *readOnlyFile) Snapshot(ctx context.Context, read func(driver.Executor) error) error {
	if !r.hasLogAndIndex() {
		return errors.ErrUnsupported
	}
	return r.shared.Snapshot(ctx, read)
}

// read calls work until no writer has come or gone under it.
func read[T any](ctx context.Context, r *readOnlyFile, work func(*embedded.Connection) (T, error)) (T, error) {
	for {
		var result T
		var err error
		var again bool
		if r.hasLogAndIndex() {
			result, err = embedded.Use(ctx, r.shared, work)
			again = errors.Is(err, sqlite3.CANTOPEN) && errors.Is(err, fs.ErrNotExist) && r.exists("")
		} else {
			result, err = embedded.Use(ctx, r.private, func(c *embedded.Connection) (T, error) {
				defer func() { again = r.hasLogAndIndex() }() // while c still holds its lock
				return work(c)
			})
		}
		if again {
			continue
		}
		if errors.Is(err, sqlite3.READONLY) {
			err = fmt.Errorf("%w: %s", err, r.reason)
		}
		return result, err
	}
}

func (r *readOnlyFile) hasLogAndIndex() bool { return r.exists("-wal") && r.exists("-shm") }

func (r *readOnlyFile) exists(suffix string) bool {
	found, err := r.base.Access(r.path+suffix, vfs.ACCESS_EXISTS)
	return found && err == nil
}

func (r *readOnlyFile) Close() error {
	err := errors.Join(r.shared.Close(), r.private.Close())
	for _, name := range r.vfsNames {
		vfs.Unregister(name)
	}
	return err
}

// readOnlyVFS opens databases and logs for reading only. The engine always asks to write a log.
type readOnlyVFS struct {
	vfs.VFS
	private bool
}

// OpenFilename implements vfs.VFSFilename.
func (v readOnlyVFS) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	isLog := flags&vfs.OPEN_WAL != 0
	isDatabase := flags&vfs.OPEN_MAIN_DB != 0
	if isLog || isDatabase {
		flags = flags&^(vfs.OPEN_READWRITE|vfs.OPEN_CREATE) | vfs.OPEN_READONLY
	}
	file, opened, err := vfsutil.WrapOpenFilename(v.VFS, name, flags)
	switch {
	case v.private && isLog && errors.Is(err, fs.ErrNotExist):
		return &vfsutil.SliceFile{}, flags, nil
	case v.private && isDatabase && err == nil:
		return sharedLockFile{file}, opened, nil
	}
	return file, opened, err
}

// sharedLockFile takes a shared lock whichever is asked for, and keeps it until it is closed.
type sharedLockFile struct{ vfs.File }

func (f sharedLockFile) Lock(vfs.LockLevel) error   { return f.File.Lock(vfs.LOCK_SHARED) }
func (f sharedLockFile) Unlock(vfs.LockLevel) error { return nil }
