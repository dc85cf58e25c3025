package indexeddb

import (
	"fmt"
	"sync/atomic"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"
)

var registrations atomic.Int64

// register gives f a file system of its own, so that the engine can open f.uri().
func (f *file) register() (unregister func()) {
	f.vfsName = fmt.Sprint("daybook-indexeddb-", registrations.Add(1))
	vfs.Register(f.vfsName, &fileSystem{database: f})
	return func() { vfs.Unregister(f.vfsName) }
}

func (f *file) uri() string { return "file:daybook?vfs=" + f.vfsName }

// fileSystem holds one database. Journals and temporary files end when they are
// closed: no half-written database is ever stored, so none is needed for recovery.
// They are on Go's heap because the engine's own memory never shrinks.
type fileSystem struct {
	database *file
	opened   bool
}

func (s *fileSystem) Open(_ string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	switch {
	case flags&vfs.OPEN_MAIN_DB == 0:
		return &vfsutil.SliceFile{}, flags, nil
	case s.opened: // by ATTACH or VACUUM INTO
		return nil, flags, sqlite3.CANTOPEN
	}
	s.opened = true
	return s.database, flags, nil
}

func (*fileSystem) Delete(string, bool) error                   { return nil }
func (*fileSystem) Access(string, vfs.AccessFlag) (bool, error) { return false, nil }
func (*fileSystem) FullPathname(name string) (string, error)    { return name, nil }
