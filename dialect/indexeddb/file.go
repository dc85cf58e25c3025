package indexeddb

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/daybook/daybook/driver"
)

const (
	// pageBytes is the size of the engine's pages and of the stored records. It is part of the stored format.
	pageBytes = 4096
	// A request costs far more than a page, so pages are fetched in runs, and some are kept for the reads that follow.
	runPages   = 16
	aheadPages = 16 * runPages
)

// pageStore holds pages numbered from 0, without holes.
type pageStore interface {
	// count returns the number of pages.
	count(ctx context.Context) (int64, error)
	// read returns n pages, starting at first.
	read(ctx context.Context, first, n int64) ([][]byte, error)
	// write stores pages and takes their number from oldCount to count, atomically and durably.
	// If it fails without matching driver.ErrRolledBack, all or none
	// of it may be stored, and the store is disconnected.
	write(ctx context.Context, pages map[int64][]byte, oldCount, count int64) error
	// isDisconnected reports whether reconnect must be called before anything else.
	isDisconnected() bool
	reconnect(ctx context.Context) error
	close()
}

// file is the engine's database file. Between begin and commit or rollBack,
// what the engine writes stays in memory.
type file struct {
	store   pageStore
	vfsName string

	stored int64            // pages in the store
	header []byte           // the stored page 0, which the engine consults before every transaction
	ahead  map[int64][]byte // other stored pages, fetched lately

	mustCompare    bool   // the store has reconnected, and may not hold what the fields above say
	doubtfulHeader []byte // page 0 of a write whose outcome is unknown

	ctx         context.Context //nolint:containedctx // The engine's calls to a file carry none.
	count       int64           // pages in the file
	changed     map[int64][]byte
	readFailure error
}

func openFile(ctx context.Context, store pageStore) (*file, error) {
	count, err := store.count(ctx)
	if err != nil {
		return nil, err
	}
	f := &file{store: store, stored: count, count: count, ahead: map[int64][]byte{}, ctx: ctx}
	if count > 0 {
		err = f.fetch(0)
	}
	return f, err
}

func (f *file) begin(ctx context.Context) error {
	f.ctx, f.readFailure = ctx, nil
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := f.resume(ctx); err != nil {
		return driver.Mark(err, driver.ErrUnavailable)
	}
	return nil
}

var errChangedFromOutside = errors.New("the database was deleted or changed from outside; close it and open it again")

// resume reconnects a store that the browser has closed. The engine and its
// callers may go on only if the store still holds the last write, or the one in
// doubt. Page 0 tells, since it has a counter that every commit raises.
func (f *file) resume(ctx context.Context) error {
	if f.store.isDisconnected() {
		f.mustCompare = true
		if err := f.store.reconnect(ctx); err != nil {
			return err
		}
	}
	if !f.mustCompare {
		return nil
	}
	found, err := openFile(ctx, f.store)
	if err != nil {
		return err
	}
	hasLastWrite := bytes.Equal(found.header, f.header)
	hasDoubtfulWrite := f.doubtfulHeader != nil && bytes.Equal(found.header, f.doubtfulHeader)
	if !hasLastWrite && !hasDoubtfulWrite {
		return errChangedFromOutside
	}
	f.stored, f.count, f.header, f.ahead = found.stored, found.count, found.header, found.ahead
	f.mustCompare, f.doubtfulHeader = false, nil
	return nil
}

func (f *file) isChanged() bool { return len(f.changed) > 0 || f.count != f.stored }

func (f *file) commit() error {
	if !f.isChanged() {
		return nil
	}
	// The engine does not write a page that it adds and frees in one transaction.
	for n := f.stored; n < f.count; n++ {
		if f.changed[n] == nil {
			f.change(n, nil)
		}
	}
	if err := f.store.write(f.ctx, f.changed, f.stored, f.count); err != nil {
		if !errors.Is(err, driver.ErrRolledBack) {
			f.doubtfulHeader = f.changed[0]
		}
		return err
	}
	if header := f.changed[0]; header != nil {
		f.header = header
	}
	maps.DeleteFunc(f.ahead, func(n int64, _ []byte) bool { return n >= f.count || f.changed[n] != nil })
	f.stored, f.changed = f.count, nil
	return nil
}

// rollBack reports whether there was anything to drop.
func (f *file) rollBack() bool {
	dropped := f.isChanged()
	f.count, f.changed = f.stored, nil
	return dropped
}

func (f *file) change(n int64, content []byte) {
	if f.changed == nil {
		f.changed = map[int64][]byte{}
	}
	if f.changed[n] == nil {
		f.changed[n] = make([]byte, pageBytes)
	}
	copy(f.changed[n], content)
}

// page returns nil for one that is neither stored nor written.
func (f *file) page(n int64) ([]byte, error) {
	switch {
	case f.changed[n] != nil || n >= f.stored:
		return f.changed[n], nil
	case n == 0:
		return f.header, nil
	case f.ahead[n] == nil:
		if err := f.fetch(n); err != nil {
			return nil, err
		}
	}
	return f.ahead[n], nil
}

// fetch gets the run of stored pages that n is in.
func (f *file) fetch(n int64) error {
	first := n - n%runPages
	pages, err := f.store.read(f.ctx, first, min(runPages, f.stored-first))
	if err != nil {
		return err
	}
	if len(f.ahead) >= aheadPages {
		clear(f.ahead)
	}
	for i, page := range pages {
		if n := first + int64(i); n == 0 {
			f.header = page
		} else {
			f.ahead[n] = page
		}
	}
	return nil
}

// ReadAt is asked for a page, or for part of one.
func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if offset >= f.count*pageBytes {
		return 0, io.EOF
	}
	page, err := f.page(offset / pageBytes)
	switch {
	case err != nil:
		f.readFailure = err
		return 0, sqlite3.IOERR_READ
	case page == nil:
		clear(p)
		return len(p), nil
	}
	return copy(p, page[offset%pageBytes:]), nil
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	if len(p) != pageBytes || offset%pageBytes != 0 {
		return 0, fmt.Errorf("%d bytes at %d are not a page", len(p), offset)
	}
	f.change(offset/pageBytes, p)
	f.count = max(f.count, offset/pageBytes+1)
	return len(p), nil
}

func (f *file) Truncate(size int64) error {
	f.count = size / pageBytes
	maps.DeleteFunc(f.changed, func(n int64, _ []byte) bool { return n >= f.count })
	return nil
}

func (f *file) Size() (int64, error) { return f.count * pageBytes, nil }

// Pragma refuses the settings that would let a commit bypass this file, or a dropped one go unnoticed.
func (f *file) Pragma(name, value string) (string, error) {
	if value != "" && (name == "journal_mode" || name == "locking_mode" || name == "page_size") {
		return "", fmt.Errorf("%s cannot be changed in IndexedDB", name)
	}
	return "", sqlite3.NOTFOUND
}

// The store is this file's alone, and commit makes it durable, so the rest has nothing to do.

func (*file) Sync(vfs.SyncFlag) error          { return nil }
func (*file) Lock(vfs.LockLevel) error         { return nil }
func (*file) Unlock(vfs.LockLevel) error       { return nil }
func (*file) CheckReservedLock() (bool, error) { return false, nil }
func (*file) Close() error                     { return nil }
func (*file) SectorSize() int                  { return pageBytes }

func (*file) DeviceCharacteristics() vfs.DeviceCharacteristic {
	return vfs.IOCAP_POWERSAFE_OVERWRITE | vfs.IOCAP_SAFE_APPEND | vfs.IOCAP_SEQUENTIAL
}
