package sqlite_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// withoutWriteAccess makes path's folder read-only, and gives its files mode.
// Root may write anywhere, so the calling goroutine then acts as another user.
func withoutWriteAccess(t *testing.T, path string, mode os.FileMode) {
	t.Helper()
	dir := filepath.Dir(path)
	for _, name := range filesIn(t, dir) {
		must(t, os.Chmod(filepath.Join(dir, name), mode))
	}
	must(t, os.Chmod(filepath.Dir(dir), 0o755))
	must(t, os.Chmod(dir, 0o555))
	t.Cleanup(func() { must(t, os.Chmod(dir, 0o755)) })
	if os.Geteuid() == 0 {
		const nobody = 65534
		runtime.LockOSThread() // The thread ends with the test.
		must(t, unix.Setfsuid(nobody))
		t.Cleanup(func() { must(t, unix.Setfsuid(0)) })
	}
}

func TestADatabaseInAFolderThatCannotBeWrittenIsRead(t *testing.T) {
	closed := func(statements ...string) func(*testing.T) string {
		return func(t *testing.T) string {
			path := tempPath(t)
			writeAndClose(t, path, append(statements, "CREATE TABLE t AS SELECT 1 AS n")...)
			return path
		}
	}
	for name, create := range map[string]func(*testing.T) string{
		"closed":           closed(),
		"rollback journal": closed("PRAGMA journal_mode = DELETE"),
		"crashed":          func(t *testing.T) string { return copyOfOpenDatabase(t, "", "-wal", "-shm") },
		"without an index": func(t *testing.T) string { return copyOfOpenDatabase(t, "", "-wal") },
		"open elsewhere": func(t *testing.T) string {
			path := tempPath(t)
			execute(t, open(t, path), "CREATE TABLE t AS SELECT 1 AS n")
			return path
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := create(t)
			withoutWriteAccess(t, path, 0o444)
			conn := open(t, path)
			equal[any](t, "the row", value(t, conn, "SELECT n FROM t"), int64(1))
			wantWriteRefused(t, conn, "cannot write the file, or the folder")
		})
	}
	t.Run("only the folder", func(t *testing.T) {
		path := closed()(t)
		withoutWriteAccess(t, path, 0o666)
		equal[any](t, "the row", value(t, open(t, path), "SELECT n FROM t"), int64(1))
	})
}
