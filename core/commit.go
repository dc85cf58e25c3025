package core

import (
	"context"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/driver"
)

// Write is one part of a [DB.Commit]. Every Write is a [*Staged].
type Write interface {
	prepare(e *engine.Engine) (engine.Part, error)
}

// Staged is a write that has not run yet, with a result of type T once it has.
// It comes from [StageSQL] or from a store's Stage methods. It may be committed
// again after a failure, but not by two goroutines at once.
type Staged[T any] engine.Staged[T]

// Result returns what the write gave in its last Commit. It is the zero value
// if that failed, or was a replay and this write has no idempotency key.
func (s *Staged[T]) Result() T { return (*engine.Staged[T])(s).Result() }

func (s *Staged[T]) prepare(e *engine.Engine) (engine.Part, error) {
	return (*engine.Staged[T])(s).Prepare(e)
}

// StageSQL returns the caller's own statements as a part of a Commit. Its result has one Rows for each.
func StageSQL(statements ...driver.Statement) *Staged[[]driver.Rows] {
	statements = slices.Clone(statements)
	for i := range statements {
		statements[i].Args = slices.Clone(statements[i].Args)
	}
	return (*Staged[[]driver.Rows])(engine.Stage(nil, func(e *engine.Engine, result *[]driver.Rows) (engine.Part, error) {
		checked, err := e.CheckCallers(statements)
		keep := func(rows []driver.Rows) error {
			*result = slices.Clone(rows)
			return nil
		}
		return engine.Part{Plan: func(w *engine.Write) { w.AddCallers(keep, checked...) }}, err
	}))
}

// CommitReport says how a Commit that succeeded went.
type CommitReport struct {
	// Replayed says that the commit's idempotency keys had all been seen, so
	// nothing ran. The keyed appends' results are the original events.
	Replayed bool
}

// Commit runs appends, ledger writes and the caller's own SQL in order, as one
// atomic batch. Each sees what the earlier ones wrote. If any is refused,
// nothing is written, and the error is that write's usual one.
//
// An idempotency key on one of its appends makes the whole commit safe to repeat,
// and Commit does so after a lost reply. If the first attempt did commit, and had
// parts without a key, their results are lost: the error is [ErrOutcomeUnknown],
// and calling again gives a replay.
func (db *DB) Commit(ctx context.Context, writes ...Write) (_ CommitReport, err error) {
	ctx, observed := db.engine().Observe(ctx, "core.Commit", "")
	defer observed.End(&err)

	parts := make([]engine.Part, len(writes))
	var refusal error
	// Every write is prepared, so that none keeps the result of an earlier Commit.
	for i, w := range slices.Backward(writes) {
		if w == nil {
			refusal = fmt.Errorf("core: write %d of the commit is nil", i+1)
			continue
		}
		var err error
		if parts[i], err = w.prepare(db.engine()); err != nil {
			refusal = err
		}
	}
	if refusal != nil {
		return CommitReport{}, refusal
	}
	replayed, err := db.engine().Commit(ctx, parts)
	return CommitReport{Replayed: replayed}, err
}
