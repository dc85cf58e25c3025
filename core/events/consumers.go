package events

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// Two locks guard a cursor where write transactions can overlap.
//
// The consumer's own lock is held while a page commits, and so for as long as
// the handler's SQL takes. Whatever changes an existing cursor takes it.
//
// The log's lock is needed for a cursor to appear or to go back. Otherwise a step
// of compaction that is under way could remove what the consumer is then promised.
//
// A write that needs both takes the consumer's first and the log's last, just
// before it commits. A step that came earlier is then over, and a later one sees
// the new cursor. No write waits for a consumer while it holds the log, so a
// handler's SQL that is blocked holds up its own consumer and nothing else.

// Consumer is where a named consumer stands.
type Consumer struct {
	Name      string    `json:"name"`
	AfterID   int64     `json:"afterId"`   // it has passed every event up to this ID
	Lag       int64     `json:"lag"`       // how many IDs the log is ahead
	UpdatedAt time.Time `json:"updatedAt"` // when the cursor last moved
}

var listConsumersSQL = catalog.Add("consumers: list", `
	SELECT name, after_id, (SELECT last_id FROM {event_log}) - after_id AS behind, updated_at FROM {event_consumers} ORDER BY name`)

// Consumers returns the named consumers, in the order of their names.
func (s *Store) Consumers(ctx context.Context) (_ []Consumer, err error) {
	ctx, observed := s.observe(ctx, "events.Consumers")
	defer observed.End(&err)

	return selectAll(ctx, s, listConsumersSQL, nil, func(r *row.Reader) Consumer {
		return Consumer{Name: r.Text(), AfterID: r.Int(), Lag: r.Int(), UpdatedAt: r.Time()}
	})
}

var (
	// Write.LockLog would take the log's lock before the consumer's. This takes it after.
	lockLogLastSQL = catalog.Add("consumers: lock the log", `UPDATE {event_log} SET last_id = last_id`)

	resetConsumerSQL = catalog.Add("consumers: reset", `
		INSERT INTO {event_consumers} (name, after_id, generation, updated_at)
		SELECT CAST(:name AS TEXT), CAST(:after_id AS BIGINT), CAST(:generation AS BIGINT), CAST(:now AS BIGINT)
		FROM {event_log} WHERE last_id >= CAST(:after_id AS BIGINT)
		ON CONFLICT (name) DO UPDATE SET after_id = excluded.after_id, generation = excluded.generation, updated_at = excluded.updated_at
		RETURNING after_id`)
)

// ResetConsumer moves a consumer's cursor, so that its next event is the first
// after afterID, and creates the consumer if need be. Running copies continue
// from there, and a page that they were handling is not committed.
// An ID beyond the end of the log is [ErrNotFound].
func (s *Store) ResetConsumer(ctx context.Context, name string, afterID int64) (err error) {
	ctx, observed := s.observe(ctx, "events.ResetConsumer")
	defer observed.End(&err)

	if err := s.admit(check.Name("consumer name", name), check.NotNegative("AfterID", afterID)); err != nil {
		return err
	}
	var moved bool
	w := s.newConsumerWrite(name)
	w.Add(func(results []driver.Rows) error {
		moved = len(results[0].Values) > 0
		return nil
	}, s.bind(resetConsumerSQL, s.newCursorArgs(name, afterID)), s.bind(lockLogLastSQL, nil))
	if err := s.runForgettingWorker(ctx, name, w); err != nil {
		return err
	}
	if !moved {
		return fmt.Errorf("%w: the log has not reached ID %d", ErrNotFound, afterID)
	}
	s.wakeFollowers()
	return nil
}

var deleteConsumerSQL = catalog.Add("consumers: delete", `DELETE FROM {event_consumers} WHERE name = :name RETURNING after_id`)

// DeleteConsumer reports whether the consumer existed. Running copies end, and compaction stops waiting for it.
func (s *Store) DeleteConsumer(ctx context.Context, name string) (_ bool, err error) {
	ctx, observed := s.observe(ctx, "events.DeleteConsumer")
	defer observed.End(&err)

	if err := s.admit(check.Name("consumer name", name)); err != nil {
		return false, err
	}
	var existed bool
	w := s.newConsumerWrite(name)
	w.Add(func(results []driver.Rows) error {
		existed = len(results[0].Values) > 0
		return nil
	}, s.bind(deleteConsumerSQL, sqltext.Args{"name": name}))
	if err := s.runForgettingWorker(ctx, name, w); err != nil {
		return false, err
	}
	if existed {
		s.wakeFollowers()
	}
	return existed, nil
}

var createConsumerSQL = catalog.Add("consumers: create", `
	INSERT INTO {event_consumers} (name, after_id, generation, updated_at)
	VALUES (:name, CAST(:after_id AS BIGINT), CAST(:generation AS BIGINT), CAST(:now AS BIGINT))
	ON CONFLICT (name) DO NOTHING`)

// ensureConsumer creates a consumer that starts after an ID. For one that exists, it only reads.
func (s *Store) ensureConsumer(ctx context.Context, name string, afterID int64) error {
	_, err := s.readCursor(ctx, name)
	if !errors.Is(err, ErrNotFound) {
		return err
	}
	w := s.newConsumerWrite(name)
	w.Add(nil, s.bind(createConsumerSQL, s.newCursorArgs(name, afterID)), s.bind(lockLogLastSQL, nil))
	w.Repeatable = true
	return s.run(ctx, w)
}

// newConsumerWrite returns a write that no page of the consumer commits beside.
func (s *Store) newConsumerWrite(name string) *engine.Write {
	w := s.engine.NewWrite()
	w.LockNames("consumer\x00" + s.logTable + "\x00" + name)
	w.MayBlock()
	return w
}

func (s *Store) newCursorArgs(name string, afterID int64) sqltext.Args {
	return sqltext.Args{"name": name, "after_id": afterID, "generation": newGeneration(), "now": s.now().UnixMilli()}
}

// newGeneration stays exact in a driver that returns integers as float64.
func newGeneration() int64 { return rand.Int64N(1 << 53) }

// cursor is a consumer's place. Its generation changes with each reset, even one to the same ID.
type cursor struct{ afterID, generation int64 }

var readCursorSQL = catalog.Add("consumers: read a cursor", `SELECT after_id, generation FROM {event_consumers} WHERE name = :name`)

func (s *Store) readCursor(ctx context.Context, name string) (cursor, error) {
	found, err := selectAll(ctx, s, readCursorSQL, sqltext.Args{"name": name}, func(r *row.Reader) cursor { return cursor{r.Int(), r.Int()} })
	if err != nil {
		return cursor{}, err
	}
	if len(found) == 0 {
		return cursor{}, fmt.Errorf("%w: consumer %q was deleted", ErrNotFound, name)
	}
	return found[0], nil
}
