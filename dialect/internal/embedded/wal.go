package embedded

import (
	"crypto/rand"
	"encoding/binary"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"
)

// The layout of the write-ahead log is at https://sqlite.org/fileformat2.html#wal_frame_format.
const (
	frameHeaderBytes = 24
	maxGatheredBytes = 512 << 10

	// A sync takes about twice as long if the file has grown since the last. So
	// a commit of up to smallCommitBytes that reaches the end grows it by growthBytes.
	smallCommitBytes = 64 << 10
	growthBytes      = 256 << 10
)

// Gatherer is one connection's VFS. It is the VFS beneath it, except that a batch's
// commit reaches the write-ahead log in a few large writes, not two for each page.
type Gatherer struct {
	vfs.VFS
	name string
	wal  *walFile // nil until the log is opened
}

// NewGatherer registers a Gatherer on base, until it is closed.
func NewGatherer(base vfs.VFS) *Gatherer {
	g := &Gatherer{VFS: base, name: "daybook-" + rand.Text()}
	vfs.Register(g.name, g)
	return g
}

// Name is what a file's URI gives as its vfs.
func (g *Gatherer) Name() string { return g.name }

// Close is for once the connection is closed. A nil Gatherer does nothing.
func (g *Gatherer) Close() {
	if g != nil {
		vfs.Unregister(g.name)
	}
}

// OpenFilename implements vfs.VFSFilename.
func (g *Gatherer) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	file, opened, err := vfsutil.WrapOpenFilename(g.VFS, name, flags)
	if err == nil && flags&vfs.OPEN_WAL != 0 {
		g.wal = &walFile{File: file}
		file = g.wal
	}
	return file, opened, err
}

// setGathering brackets a COMMIT. Its end drops what a failed one has left.
func (g *Gatherer) setGathering(on bool) {
	if g != nil && g.wal != nil {
		g.wal.gathering, g.wal.held = on, g.wal.held[:0]
	}
}

// walFile holds writes back only within one COMMIT, and only until the frame that
// marks the commit. So all is in the file before the engine syncs it, tells
// other connections of it, or gives up its lock.
type walFile struct {
	vfs.File
	gathering bool
	held      []byte
	heldAt    int64
	size      int64 // when it was last looked at; another connection may have changed it
}

func (f *walFile) WriteAt(p []byte, at int64) (int, error) {
	if at == 0 {
		f.size = 0 // The log starts afresh, perhaps in a file that was truncated.
	}
	if !f.gathering {
		return f.File.WriteAt(p, at)
	}
	if at != f.heldAt+int64(len(f.held)) || len(f.held) >= maxGatheredBytes {
		if err := f.flush(); err != nil {
			return 0, err
		}
		f.heldAt = at
	}
	f.held = append(f.held, p...)
	// Only the last frame's header gives the size of the database.
	if len(p) == frameHeaderBytes && binary.BigEndian.Uint32(p[4:]) != 0 {
		f.gathering = false
		if len(f.held) <= smallCommitBytes {
			f.growPast(at + smallCommitBytes)
		}
		return len(p), f.flush()
	}
	return len(p), nil
}

// growPast adds zeros to a file that ends before offset. They are no valid frame, so
// recovery stops at them. The caller holds the write lock, so no one else is appending.
func (f *walFile) growPast(offset int64) {
	if f.size >= offset {
		return
	}
	size, err := f.Size()
	if err != nil {
		return
	}
	if size < offset {
		// If there is no room for these, the commit itself may still fit.
		written, _ := f.File.WriteAt(make([]byte, growthBytes), size)
		size += int64(written)
	}
	f.size = size
}

func (f *walFile) flush() error {
	held, at := f.held, f.heldAt
	if len(held) == 0 {
		return nil
	}
	f.held, f.heldAt = held[:0], at+int64(len(held))
	_, err := f.File.WriteAt(held, at)
	return err
}

func (f *walFile) ReadAt(p []byte, at int64) (int, error) {
	if err := f.flush(); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, at)
}

func (f *walFile) Sync(flags vfs.SyncFlag) error {
	if err := f.flush(); err != nil {
		return err
	}
	if err := f.File.Sync(flags); err != nil {
		// The commit's frames are all written, and may be found after a restart. So even
		// if the cause is a full disk, this must not pass for a write that did not fit.
		return vfs.SystemError(err, sqlite3.IOERR_FSYNC)
	}
	return nil
}
