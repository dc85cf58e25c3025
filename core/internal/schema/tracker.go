package schema

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// recheckInterval is how long HasRecently trusts what it has seen.
const recheckInterval = 10 * time.Second

// Tracker knows which migrations an open store has, and notices those that
// other processes apply. Its methods take the engine to read through, which may
// be a view of a caller's transaction. It is safe for concurrent use.
type Tracker struct {
	store  *Store
	prefix sqltext.Prefix
	create bool // it may apply quick migrations

	mu      sync.Mutex
	applied map[*Migration]bool
	seenAt  time.Time
}

// NewTracker returns a Tracker that has seen nothing yet. It does not touch the database.
func (s *Store) NewTracker(prefix sqltext.Prefix, create bool) *Tracker {
	return &Tracker{store: s, prefix: prefix, create: create, applied: map[*Migration]bool{}}
}

// Open is [Store.Open] for the tracker's store.
func (t *Tracker) Open(ctx context.Context, e *engine.Engine) error {
	state, err := t.store.Open(ctx, e, t.prefix, t.create)
	if err == nil {
		t.note(state)
	}
	return err
}

func (t *Tracker) note(state *State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seenAt = time.Now()
	for _, m := range t.store.migrations {
		// Tables stay, whatever an older snapshot says. A user may drop an index.
		t.applied[m] = state.Applied(m) || t.applied[m] && m.Index == nil
	}
}

func (t *Tracker) refresh(ctx context.Context, e *engine.Engine) (*State, error) {
	state, err := t.store.Inspect(ctx, e, t.prefix)
	if err == nil {
		t.note(state)
	}
	return state, err
}

// Seen reports whether the migration was there when the tracker last looked. It reads nothing.
func (t *Tracker) Seen(m *Migration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.applied[m]
}

// Has reports whether the store has the migration. Until it has seen it, it asks the database each time.
func (t *Tracker) Has(ctx context.Context, e *engine.Engine, m *Migration) (bool, error) {
	if t.Seen(m) {
		return true, nil
	}
	_, err := t.refresh(ctx, e)
	return t.Seen(m), err
}

// HasRecently is Has for a frequent caller whom a stale answer does no harm, such
// as one that chooses a query by an index. It asks at most once in ten seconds.
func (t *Tracker) HasRecently(ctx context.Context, e *engine.Engine, m *Migration) (bool, error) {
	t.mu.Lock()
	settled := t.applied[m] && m.Index == nil
	due := !settled && time.Since(t.seenAt) > recheckInterval
	if due {
		t.seenAt = time.Now() // Other callers need not ask as well.
	}
	t.mu.Unlock()
	if !due {
		return t.Seen(m), nil
	}
	_, err := t.refresh(ctx, e)
	return t.Seen(m), err
}

// Require returns nil if the store has the migration, and otherwise an error
// that matches ErrNeedsMigration. If Open was allowed to apply the migration and
// could not, Require tries again, and says why that failed.
func (t *Tracker) Require(ctx context.Context, e *engine.Engine, m *Migration) error {
	if t.Seen(m) {
		return nil
	}
	state, err := t.refresh(ctx, e)
	if err != nil || t.Seen(m) {
		return err
	}
	if !t.create || m.Index != nil || e.InTx() {
		return state.NeedsMigration(m)
	}
	if err := state.applyQuick(ctx, e); err != nil {
		// The cause is not wrapped: the caller's own write has no unknown outcome.
		return fmt.Errorf("%w (applying it failed: %s)", state.NeedsMigration(m), err.Error())
	}
	state, err = t.refresh(ctx, e)
	if err != nil || t.Seen(m) {
		return err
	}
	return state.NeedsMigration(m)
}

// AppliedSQL returns a condition, without parameters, that the tables of a quick
// migration exist. It is valid SQL whether or not they do.
func (t *Tracker) AppliedSQL(dialect *driver.Dialect, m *Migration) string {
	return t.store.tablesExist(dialect, t.prefix, m)
}

// GuardUnapplied is for a write that was planned without a quick migration's
// tables, and would be wrong if they had rows. If another process has applied
// the migration, the write fails with [engine.ErrResolveAgain], and Seen is
// true from then on. A Commit is then planned anew by itself.
//
// The write must hold a lock that the writers of those rows take too.
func (t *Tracker) GuardUnapplied(w *engine.Write, e *engine.Engine, m *Migration) {
	query := engine.Statement("SELECT 'migrated' WHERE " + t.AppliedSQL(e.Dialect(), m))
	w.Guard(query, func(context.Context, string) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.applied[m] = true
		return engine.ErrResolveAgain
	})
}
