package events

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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
		c := staged.copyAt(s.now())
		part := s.guardedPart(c)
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

// copyAt returns a staged call for one commit. Its events share no memory with those of another.
func (c *call) copyAt(now time.Time) *call {
	copied := *c
	copied.drafts = make([]*draft, len(c.drafts))
	for i, original := range c.drafts {
		d := *original
		d.event = d.event.clone()
		if !d.ownTime {
			d.event.CreatedAt = now
		}
		copied.drafts[i] = &d
	}
	return &copied
}

// The guards that apply the rule of append_rule.go where a refusal must abort the whole batch.
var (
	keySeenSQL = catalog.Add("append: guard against a stored key", `
		SELECT 'seen' FROM (`+judge(conditionColumns)+`) AS judged
		WHERE original_id IS NOT NULL LIMIT 1`)

	firstRefusalSQL = catalog.Add("append: guard against a refusal", `
		SELECT CAST(n AS TEXT) || ':' || CAST(actual AS TEXT) FROM (`+judge(conditionColumns)+`) AS judged
		WHERE `+isRefused+` ORDER BY n LIMIT 1`)
)

// guardedPart plans a call of any size: guards judge all its inputs, and then they are stored.
func (s *Store) guardedPart(c *call) engine.Part {
	part := engine.Part{Repeatable: c.allKeyed}
	part.Plan = func(w *engine.Write) {
		c.write = w
		w.LockLog(s.logTable)
		s.guardVersions(w, c)
		var statements []driver.Statement
		if len(c.drafts) > 0 {
			statements = s.storeStatements(c.drafts)
		}
		w.Add(func(results []driver.Rows) error { return s.acceptAll([]*call{c}, results) }, statements...)
	}
	if c.keyed {
		part.Keyed = &engine.Keyed{
			Screen: func(w *engine.Write, claimed map[string]bool) error {
				s.guardKeys(w, c)
				return c.claimKeys(s, claimed)
			},
			Replay: func(ctx context.Context) (bool, error) { return s.replay(ctx, c) },
			Mixed:  func() error { return c.keyReused(slices.IndexFunc(c.drafts, (*draft).hasKey), mixedKeys) },
		}
	}
	return part
}

func (s *Store) guardKeys(w *engine.Write, c *call) {
	for _, drafts := range s.lists(c.drafts) {
		if slices.ContainsFunc(drafts, (*draft).hasKey) {
			w.Guard(s.bind(keySeenSQL, conditionList(drafts)), func(context.Context, string) error { return engine.ErrKeySeen })
		}
	}
}

func (s *Store) guardVersions(w *engine.Write, c *call) {
	for start, drafts := range s.lists(c.drafts) {
		if !slices.ContainsFunc(drafts, (*draft).hasExpectation) {
			continue
		}
		args := conditionList(drafts)
		args["keyed"] = false // guardKeys has looked already.
		w.Guard(s.bind(firstRefusalSQL, args), func(_ context.Context, verdict string) error {
			var n int
			var actual int64
			_, err := fmt.Sscanf(verdict, "%d:%d", &n, &actual)
			if err != nil || n < 0 || n >= len(drafts) {
				return fmt.Errorf("events: the append was refused, for an unreadable reason %q", verdict)
			}
			return c.conflict(start+n, actual)
		})
	}
}

// replay looks up the events that the call's keys stand for. It reports false if none of the keys is stored.
func (s *Store) replay(ctx context.Context, c *call) (bool, error) {
	var seen []refusal
	for start, drafts := range s.lists(c.drafts) {
		rows, err := s.engine.Read(ctx, s.bind(refusalsSQL, conditionList(drafts)))
		if err != nil {
			return false, err
		}
		refusals, err := row.All(rows, readRefusal)
		if err != nil {
			return false, err
		}
		for _, r := range refusals {
			if r.original != nil {
				r.input += start
				seen = append(seen, r)
			}
		}
	}
	if len(seen) == 0 {
		return false, nil
	}
	slices.SortFunc(seen, byInput)
	s.announceOwnReplay(c, seen)
	return true, s.resolve(ctx, c, seen)
}
