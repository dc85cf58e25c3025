package events

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// A step runs under the log's lock, so no event, tag or consumer appears during
// it, and no cursor goes back. But cursors go forward without that lock, and on
// PostgreSQL each statement sees the latest. Two statements that both asked
// "what may go?" could therefore get different answers.
//
// So only the DELETE asks. The head's count gains the listed events that are
// stored before it, and loses those that are still stored after it.
var (
	countListedSQL = catalog.Add("compact: count the listed events", `
		UPDATE {event_log} SET removed = removed + CAST(:sign AS BIGINT) * (
			SELECT count(*) FROM :ids(id BIGINT) AS listed CROSS JOIN {events} AS e WHERE e.id = listed.id)
		RETURNING removed`)

	deleteListedSQL = catalog.Add("compact: delete the listed events", `
		DELETE FROM {events} AS c
		WHERE c.id IN (
			SELECT id FROM :ids(id BIGINT) AS listed
			{if not ignore_consumers}
			WHERE id <= coalesce((SELECT min(after_id) FROM {event_consumers}), id)
			{end}
		) AND NOT (`+isProtected+`)`)
)

// maxIDBytes is the most that one ID takes in an encoded list.
const maxIDBytes = 24

func (c *compaction) deleteCandidates(ctx context.Context) error {
	s := c.store
	stepRows := max(min(s.engine.Dialect().StepRows, s.maxListBytes()/maxIDBytes), 1)
	slices.Sort(c.candidates)
	for ids := range slices.Chunk(c.candidates, stepRows) {
		err := c.throttle.do(ctx, func() (lastID int64, err error) { return c.step(ctx, ids) })
		if err != nil {
			return err
		}
		c.showProgress()
	}
	c.candidates = c.candidates[:0]
	return nil
}

// step deletes those of the events that nothing protects, and returns where the head stood.
func (c *compaction) step(ctx context.Context, ids []int64) (int64, error) {
	s := c.store
	list := sqltext.ListOf("id", ids)
	var lastID, removed int64
	err := s.runBesideWorkers(ctx, func(hasWorkers bool) *engine.Write {
		w := s.newLogWrite()
		w.Add(func(results []driver.Rows) error {
			before, after := row.Only(results[0].Values), row.Only(results[3].Values)
			lastID = before.Int()
			removed = after.Int() - before.Int()
			return errors.Join(before.Err(), after.Err())
		},
			s.bind(readHeadSQL, nil),
			s.bind(countListedSQL, sqltext.Args{"ids": list, "sign": 1}),
			s.bind(deleteListedSQL, sqltext.Args{"ids": list, "ignore_consumers": c.opts.IgnoreConsumers, "workers": hasWorkers}),
			s.bind(countListedSQL, sqltext.Args{"ids": list, "sign": -1}))
		return w
	})
	if err != nil {
		return 0, err
	}
	c.report.Removed += removed
	return lastID, nil
}

const (
	// restFactor leaves appends four fifths of the time.
	restFactor = 4
	// maxRest is for a step that was slow because it waited for someone else.
	maxRest = time.Second
)

// throttle spaces out the steps of long work while anyone, in any process,
// appends. On a quiet log they follow each other without a pause.
type throttle struct {
	store  *Store
	lastID int64         // the head after the last step
	rest   time.Duration // what is due before the next
}

// do runs a step, which returns the ID at which it saw the head.
func (t *throttle) do(ctx context.Context, step func() (lastID int64, err error)) error {
	if t.rest > 0 {
		select {
		case <-time.After(t.rest):
		case <-ctx.Done(): // The step reports it.
		}
	}
	began := time.Now()
	lastID, err := step()
	t.rest = 0
	if lastID > t.lastID {
		t.lastID = lastID
		t.rest = min(restFactor*time.Since(began), maxRest)
	}
	return err
}

// Execute makes a step of each statement with which a dialect reclaims space.
func (t *throttle) Execute(ctx context.Context, statement driver.Statement) (rows driver.Rows, err error) {
	err = t.do(ctx, func() (int64, error) {
		rows, err = t.store.engine.Execute(ctx, statement)
		if err != nil {
			return 0, err
		}
		return t.store.LastID(ctx)
	})
	return rows, err
}
