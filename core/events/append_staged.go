package events

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/driver"
)

// StageAppend returns an Append as a part of a [core.DB.Commit]. The input is copied at once.
func (s *Store) StageAppend(in Input) *core.Staged[Event] {
	return stageAppend(s, []Input{in}, func(stored []Event) Event { return stored[0] })
}

// StageAppendAll returns an AppendAll as a part of a [core.DB.Commit]. The inputs are copied at once.
func (s *Store) StageAppendAll(in []Input) *core.Staged[[]Event] {
	return stageAppend(s, slices.Clone(in), func(stored []Event) []Event { return stored })
}

func stageAppend[T any](s *Store, in []Input, shape func([]Event) T) *core.Staged[T] {
	var staged call
	inputErr := staged.prepare(s, in)
	return (*core.Staged[T])(engine.Stage(s.engine, func(_ *engine.Engine, result *T) (engine.Part, error) {
		if err := s.checkOpen(); err != nil {
			return engine.Part{}, err
		}
		if inputErr != nil {
			s.notifyRejection(inputErr, in[staged.blamed])
			return engine.Part{}, inputErr
		}
		c, now := staged, s.now()
		c.drafts = slices.Clone(c.drafts)
		for i := range c.drafts {
			c.drafts[i].event = c.drafts[i].event.clone()
			c.drafts[i].event.CreatedAt = now
		}
		part := s.guardedPart(&c)
		part.Hold = func() (func(), error) { return s.writing.Done, s.beginWrite() }
		commitCtx := context.Background()
		part.Resolve = func(ctx context.Context) error {
			commitCtx = ctx //nolint:fatcontext // Finish is given none.
			return s.awaitListeners(ctx)
		}
		part.Finish = func(err error) {
			if err == nil && c.stored != nil {
				*result = shape(c.stored)
			}
			if c.rejected && !errors.Is(err, core.ErrOutcomeUnknown) {
				s.notifyRejection(err, in[c.blamed])
			}
			s.deliver(commitCtx, c.write)
		}
		return part, nil
	}))
}

// guardedPart plans a call in as many statements as it needs. A refusal aborts the batch.
func (s *Store) guardedPart(c *call) engine.Part {
	type stretch struct {
		start int
		conditionalRows
	}
	drafts := draftsOf(c)
	var stretches []stretch
	if c.conditional {
		for start, list := range s.lists(drafts) {
			stretches = append(stretches, stretch{start, s.bindConditional(list)})
		}
	}

	part := engine.Part{Repeatable: c.allKeyed}
	part.Plan = func(w *engine.Write) {
		c.write = w
		w.LockLog(s.logTable)
		var stored []driver.Rows
		keep := func(results []driver.Rows) error {
			stored = append(stored, results...)
			return nil
		}
		if !c.conditional && len(drafts) > 0 {
			w.Add(keep, s.plainStatements(drafts)...)
		}
		for _, rows := range stretches {
			if rows.expecting {
				w.Guard(engine.Statement(rows.sql.firstConflict, rows.conditions...), func(_ context.Context, verdict string) error {
					return c.explainConflict(rows.start, verdict)
				})
			}
			w.Add(keep, s.storeStatements(rows.conditionalRows)...)
		}
		w.Add(func([]driver.Rows) error { return s.accept([]*call{c}, stored) })
	}
	if !c.keyed {
		return part
	}

	part.Keyed = &engine.Keyed{
		Screen: func(w *engine.Write, claimed map[string]bool) error {
			for _, rows := range stretches {
				if rows.keyed {
					w.Guard(engine.Statement(rows.sql.keySeen, rows.conditions...), func(context.Context, string) error { return engine.ErrKeySeen })
				}
			}
			return c.claimKeys(s, claimed)
		},
		Replay: func(ctx context.Context) (bool, error) {
			var seen []reason
			for _, rows := range stretches {
				values, err := s.engine.Query(ctx, rows.sql.judge, rows.conditions...)
				if err != nil {
					return false, err
				}
				reasons, err := row.All(values, readReason)
				if err != nil {
					return false, err
				}
				for _, r := range reasons {
					if r.input += rows.start; r.original != nil {
						seen = append(seen, r)
					}
				}
			}
			if len(seen) == 0 {
				return false, nil
			}
			s.announceOwnReplay(c, seen)
			return true, s.resolve(ctx, c, seen)
		},
		Mixed: func() error {
			return c.keyReused(slices.IndexFunc(c.drafts, func(d draft) bool { return d.key != "" }), mixedKeys)
		},
	}
	return part
}

// explainConflict reads a verdict of firstConflictSQL, for the list that begins with input start.
func (c *call) explainConflict(start int, verdict string) error {
	var n int
	var actual int64
	if _, err := fmt.Sscanf(verdict, "%d:%d", &n, &actual); err != nil || n < 0 || start+n >= len(c.drafts) {
		return fmt.Errorf("events: the append was refused, for an unreadable reason %q", verdict)
	}
	return c.conflict(start, start+n, actual)
}
