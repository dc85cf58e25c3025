package conformance_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/dialect/sqlite"
)

// disk is the operating system's VFS, with a record of what would outlast a power cut, and a size.
type disk struct {
	vfs.VFS

	mu        sync.Mutex
	files     map[string]*platter
	full      bool // no file may grow
	countdown int  // of operations until the power fails; 0 for never
	dead      bool
}

// platter is a file's synced content, and the changes since.
type platter struct {
	synced  []byte
	pending []change
}

// change is a write, or with no data a truncation.
type change struct {
	at   int64
	data []byte
}

func (c change) applyTo(content []byte) []byte {
	end := int(c.at) + len(c.data)
	content = append(content, make([]byte, max(end-len(content), 0))...)
	if c.data == nil {
		return content[:end]
	}
	copy(content[c.at:], c.data)
	return content
}

func (d *disk) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	file, flags, err := vfsutil.WrapOpenFilename(d.VFS, name, flags)
	if err != nil || name == nil {
		return file, flags, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	base := filepath.Base(name.String())
	if d.files[base] == nil {
		d.files[base] = &platter{}
	}
	return diskFile{file, d, d.files[base]}, flags, nil
}

func (d *disk) Delete(name string, syncDir bool) error {
	return d.operate(func() error {
		delete(d.files, filepath.Base(name))
		return d.VFS.Delete(name, syncDir)
	})
}

func (d *disk) operate(operation func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.countdown--; d.dead || d.countdown == 0 {
		d.dead = true
		return sqlite3.IOERR
	}
	return operation()
}

func (d *disk) set(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

type diskFile struct {
	vfs.File
	disk *disk
	*platter
}

func (f diskFile) SharedMemory() vfs.SharedMemory { return vfsutil.WrapSharedMemory(f.File) }

func (f diskFile) WriteAt(p []byte, at int64) (int, error) {
	return len(p), f.disk.operate(func() error {
		if size, _ := f.Size(); f.disk.full && at+int64(len(p)) > size {
			return sqlite3.FULL
		}
		f.pending = append(f.pending, change{at, slices.Clone(p)})
		return errorOf(f.File.WriteAt(p, at))
	})
}

func (f diskFile) Truncate(size int64) error {
	return f.disk.operate(func() error {
		f.pending = append(f.pending, change{at: size})
		return f.File.Truncate(size)
	})
}

func (f diskFile) Sync(vfs.SyncFlag) error {
	return f.disk.operate(func() error {
		for _, c := range f.pending {
			f.synced = c.applyTo(f.synced)
		}
		f.pending = nil
		return nil
	})
}

// remains writes out what a restart would find, and returns the database's URL.
// Each change that was not synced is lost, torn or kept, whatever became of the others.
func (d *disk) remains(t *testing.T, random *rand.Rand) string {
	dir, kept := t.TempDir(), random.Float64()
	for name, p := range d.files {
		content := p.synced
		for _, c := range p.pending {
			if random.Float64() < kept {
				if len(c.data) > 0 && random.IntN(8) == 0 {
					c.data = c.data[:1+random.IntN(len(c.data))]
				}
				content = c.applyTo(content)
			}
		}
		ok(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return "sqlite:" + filepath.Join(dir, "daybook.db")
}

func onNewDisk(t *testing.T, opts sqlite.Options) (*disk, *core.DB) {
	t.Helper()
	d := &disk{VFS: vfs.Find(""), files: map[string]*platter{}}
	opts.VFS = newPrefix()
	vfs.Register(opts.VFS, d)
	t.Cleanup(func() { vfs.Unregister(opts.VFS) })
	conn, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "daybook.db"), opts)
	ok(t, err)
	t.Cleanup(func() { _ = conn.Close() }) // A dead disk may fail that too.
	dialect := sqlite.Dialect()
	dialect.StepRows = 8
	return d, core.New(conn, dialect, core.Options{})
}

// cutPower returns what one power cut, at a random disk operation under a workload, has lost.
func cutPower(t *testing.T, opts sqlite.Options, seed uint64) (losses []error) {
	t.Run("cut", func(t *testing.T) {
		random := rand.New(rand.NewPCG(seed, 0))
		work := []workload{concurrently(appending, charging), compacting}[seed%2]
		d, db := onNewDisk(t, opts)
		countdown := 1 + random.IntN(300)
		receipts, _ := work.until(t, db, "", 10, func() { d.set(func() { d.countdown = countdown }) })
		losses = lossesIn(t, openDB(t, d.remains(t, random)), "", receipts)
	})
	return losses
}

func TestPowerCutsLoseNothing(t *testing.T) { cutPowerOften(t, 8, 1) }

func cutPowerOften(t *testing.T, times int, seed uint64) {
	for n := range uint64(times) {
		if err := errors.Join(cutPower(t, sqlite.Options{}, seed+n)...); err != nil {
			t.Fatalf("seed %d: %v", seed+n, err)
		}
	}
}

// This shows that the simulated cut bites, and that relaxed durability loses commits but damages nothing.
func TestPowerCutLosesRelaxedCommits(t *testing.T) {
	for seed := uint64(0); seed < 40; seed += 2 {
		if losses := cutPower(t, sqlite.Options{RelaxedSync: true}, seed); len(losses) > 0 {
			if err := errors.Join(losses...); errors.Is(err, core.ErrDamaged) {
				t.Fatal(err)
			}
			return
		}
	}
	t.Fatal("no commit was lost")
}

func TestFullDiskLosesNothingAndRecovers(t *testing.T) {
	d, db := onNewDisk(t, sqlite.Options{})
	var receipts []receipt
	for range 2 {
		more, err := concurrently(appending, charging).until(t, db, "", 20, func() { d.set(func() { d.full = true }) })
		if errors.Is(err, core.ErrOutcomeUnknown) || !strings.Contains(err.Error(), "disk is full") {
			t.Fatalf("got error %v, want one that names the cause and says that nothing was written", err)
		}
		receipts = append(receipts, more...)
		wantNothingLost(t, db, "", receipts)
		d.set(func() { d.full = false })
	}
}
