package workload

import (
	"context"
	"os"
	"sync"
	"time"
)

// MeasureWrites is [Load.Measure] for a load that writes.
//
// On SQLite, a write is paid for twice: at its commit, and when a checkpoint
// copies it from the write-ahead log to the database. A short trial could end
// before the second payment. So there the trial starts just after a checkpoint,
// and goes on past its duration until the next one, within the budget's overtime.
func (s *Scratch) MeasureWrites(ctx context.Context, l *Load, b Budget) (Sample, error) {
	if s.Family() != SQLiteFile || b.Operations > 0 {
		return l.Measure(ctx, b)
	}
	if err := l.WarmUp(ctx, b); err != nil {
		return Sample{}, err
	}
	if err := s.Execute(ctx, "PRAGMA wal_checkpoint(RESTART)"); err != nil {
		return Sample{}, err
	}
	file, err := os.Open(s.Path + "-wal")
	if err != nil {
		return Sample{}, err
	}
	defer file.Close()
	wal := walWatcher{file: file}
	return l.RunUntil(ctx, b, func(elapsed time.Duration) bool {
		if elapsed < b.Duration {
			return false
		}
		return elapsed >= b.Duration+b.Overtime || wal.hasRestarted()
	})
}

// walWatcher notices checkpoints. The first write after one starts the log
// afresh, with a new salt in its header: https://sqlite.org/fileformat.html#wal_reset.
type walWatcher struct {
	file *os.File

	mu       sync.Mutex
	lookedAt time.Time
	first    [32]byte
	changed  bool
}

// hasRestarted reports whether the header has changed since the first call. It
// looks only now and then, so as to take no time from the workers that call it.
func (w *walWatcher) hasRestarted() bool {
	const interval = 5 * time.Millisecond
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changed || time.Since(w.lookedAt) < interval {
		return w.changed
	}
	var header [32]byte
	_, _ = w.file.ReadAt(header[:], 0) // A log that was truncated reads as zeros, which is a change too.
	if w.lookedAt.IsZero() {
		w.first = header
	}
	w.lookedAt = time.Now()
	w.changed = header != w.first
	return w.changed
}
