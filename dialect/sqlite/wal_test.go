package sqlite_test

import (
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

// fill adds rows of about a page each.
func fill(rows int) driver.Statement {
	return driver.Statement{SQL: "INSERT INTO t SELECT hex(randomblob(1500)) FROM (WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ?) SELECT i FROM n)", Args: []any{int64(rows)}}
}

// With a tiny cache, pages reach the log before the commit, are overwritten there, or are rolled back.
func TestAnotherConnectionSeesEachCommitWhole(t *testing.T) {
	for _, relaxed := range []bool{false, true} {
		path := tempPath(t)
		conns := []*sqlite.Conn{openWith(t, path, sqlite.Options{RelaxedSync: relaxed}), open(t, path)}
		execute(t, conns[0], "CREATE TABLE t (body TEXT)")
		execute(t, conns[0], "PRAGMA cache_size = 10")
		total := int64(0)
		for i, rows := range []int{1, 200, 40, 3, 1, 1} {
			writer, reader := conns[i%2], conns[1-i%2]
			if _, err := reader.Transact(t.Context(), []driver.Statement{fill(30), {SQL: "SELECT * FROM absent"}}); err == nil {
				t.Fatal("a bad batch was committed")
			}
			must(t, errorOf(writer.Transact(t.Context(), []driver.Statement{fill(rows), {SQL: "UPDATE t SET body = ? || substr(body, 2)", Args: []any{fmt.Sprint(i)}}})))
			total += int64(rows)
			equal(t, "rows that the other connection sees", value(t, reader, fmt.Sprintf("SELECT count(*) FROM t WHERE body LIKE '%d%%'", i)), any(total))
		}
		equal(t, "integrity", value(t, open(t, path), "PRAGMA integrity_check"), any("ok"))
	}
}

// countingVFS counts the writes to a write-ahead log.
type countingVFS struct {
	vfs.VFS
	writes *atomic.Int64
}

type countingFile struct {
	vfs.File
	writes *atomic.Int64
}

func (v countingVFS) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	file, opened, err := vfsutil.WrapOpenFilename(v.VFS, name, flags)
	if err == nil && flags&vfs.OPEN_WAL != 0 {
		file = countingFile{file, v.writes}
	}
	return file, opened, err
}

func (f countingFile) WriteAt(p []byte, at int64) (int, error) {
	f.writes.Add(1)
	return f.File.WriteAt(p, at)
}

func TestACommitTakesFewWrites(t *testing.T) {
	var writes atomic.Int64
	vfs.Register("counting", countingVFS{vfs.Find(""), &writes})
	conn := openWith(t, tempPath(t), sqlite.Options{VFS: "counting"})
	execute(t, conn, "CREATE TABLE t (body TEXT)")
	writes.Store(0)
	must(t, errorOf(conn.Transact(t.Context(), []driver.Statement{fill(60)})))
	equal(t, "writes for 60 pages", writes.Load(), 2)
}

func TestSmallCommitsSeldomGrowTheLog(t *testing.T) {
	path := tempPath(t)
	conns := []*sqlite.Conn{open(t, path), open(t, path)}
	execute(t, conns[0], "CREATE TABLE t (n)")
	for round := range int64(2) {
		sizes := map[int64]bool{}
		for i := range 100 {
			execute(t, conns[i%2], "INSERT INTO t VALUES (1)")
			info, err := os.Stat(path + "-wal")
			must(t, err)
			sizes[info.Size()] = true
		}
		if len(sizes) > 10 {
			t.Errorf("the log had %d sizes in 100 commits", len(sizes))
		}
		// A copy is recovered from the log, as after a crash.
		recovered := open(t, copyFiles(t, path, "", "-wal"))
		equal[any](t, "rows recovered", value(t, recovered, "SELECT count(*) FROM t"), 100*(round+1))
		execute(t, conns[0], "PRAGMA wal_checkpoint(TRUNCATE)")
	}
}
