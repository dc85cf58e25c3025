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

	// These describe the failure that the consumer has yet to get past, and are
	// zero if there is none. It was in one of the events from FailedFromID to FailedToID.
	LastError    string    `json:"lastError,omitempty"`
	FailedFromID int64     `json:"failedFromId,omitempty"`
	FailedToID   int64     `json:"failedToId,omitempty"`
	FailedAt     time.Time `json:"failedAt,omitzero"`
}

var listConsumersSQL = catalog.Add("consumers: list", `
	SELECT cursors.name, after_id, (SELECT last_id FROM {event_log}) - after_id AS behind, updated_at
		{if failures} , f.message, f.first_id, f.last_id, f.failed_at {end}
	FROM {event_consumers} AS cursors
		{if failures} LEFT JOIN {event_consumer_failures} AS f ON f.name = cursors.name AND f.last_id > after_id {end}
	ORDER BY cursors.name`)

// Consumers returns the named consumers, in the order of their names.
func (s *Store) Consumers(ctx context.Context) (_ []Consumer, err error) {
	ctx, observed := s.observe(ctx, "events.Consumers")
	defer observed.End(&err)

	if err := s.checkOpen(); err != nil {
		return nil, err
	}
	failures, err := s.hasConsumerState(ctx)
	if err != nil {
		return nil, err
	}
	return selectAll(ctx, s, listConsumersSQL, sqltext.Args{"failures": failures}, func(r *row.Reader) Consumer {
		c := Consumer{Name: r.Text(), AfterID: r.Int(), Lag: r.Int(), UpdatedAt: r.Time()}
		if failures && !r.Null() {
			c.LastError, c.FailedFromID, c.FailedToID, c.FailedAt = r.Text(), r.Int(), r.Int(), r.Time()
		}
		return c
	})
}

var lockLogLastSQL = catalog.Add("consumers: lock the log", `UPDATE {event_log} SET last_id = last_id`)

// lockLogLast makes a consumer's write take the log's lock at this point. Write.LockLog would take it first.
func (s *Store) lockLogLast(w *engine.Write) {
	// A page that shared the transaction would run its SQL with the log locked.
	w.RunAlone()
	w.Add(nil, s.bind(lockLogLastSQL, nil))
}

var resetConsumerSQL = catalog.Add("consumers: reset", `
	INSERT INTO {event_consumers} (name, after_id, generation, updated_at)
	VALUES (:name, CAST(:after_id AS BIGINT), CAST(:generation AS BIGINT), CAST(:now AS BIGINT))
	ON CONFLICT (name) DO UPDATE SET after_id = excluded.after_id, generation = excluded.generation, updated_at = excluded.updated_at`)

// ResetConsumer moves a consumer's cursor, so that its next event is the first
// after afterID, and creates the consumer if need be. Running copies continue
// from there, and a page that they were handling is not committed.
// It forgets the consumer's failure, and lets its next run choose another filter.
// An ID beyond the end of the log is [ErrNotFound].
func (s *Store) ResetConsumer(ctx context.Context, name string, afterID int64) (err error) {
	ctx, observed := s.observe(ctx, "events.ResetConsumer")
	defer observed.End(&err)

	if err := s.admit(check.Name("consumer name", name), check.NotNegative("AfterID", afterID)); err != nil {
		return err
	}
	// The log never shrinks, so this needs no lock.
	lastID, err := s.LastID(ctx)
	if err != nil {
		return err
	}
	if afterID > lastID {
		return fmt.Errorf("%w: the log has not reached ID %d", ErrNotFound, afterID)
	}
	forget, err := s.forgetState(ctx, name)
	if err != nil {
		return err
	}
	w := s.newConsumerWrite(name)
	w.Add(nil, s.bind(resetConsumerSQL, s.newCursorArgs(name, afterID)))
	s.lockLogLast(w)
	w.Add(nil, forget...)
	if err := s.run(ctx, w); err != nil {
		return err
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
	forget, err := s.forgetState(ctx, name)
	if err != nil {
		return false, err
	}
	var existed bool
	w := s.newConsumerWrite(name)
	w.Add(func(results []driver.Rows) error {
		existed = len(results[0].Values) > 0
		return nil
	}, s.bind(deleteConsumerSQL, sqltext.Args{"name": name}))
	// An erasure changes the same rows in another order, under this lock.
	s.lockLogLast(w)
	w.Add(nil, forget...)
	if err := s.run(ctx, w); err != nil {
		return false, err
	}
	if existed {
		s.wakeFollowers()
	}
	return existed, nil
}

var (
	createConsumerSQL = catalog.Add("consumers: create", `
		INSERT INTO {event_consumers} (name, after_id, generation, updated_at)
		VALUES (:name, CAST(:after_id AS BIGINT), CAST(:generation AS BIGINT), CAST(:now AS BIGINT))
		ON CONFLICT (name) DO NOTHING`)

	// Older code leaves these rows behind when it deletes a consumer. The generation says that this write created it anew.
	dropStaleFilterSQL  = catalog.Add("consumers: drop a namesake's filter", `DELETE FROM {event_consumer_filters} WHERE `+isJustCreated)
	dropStaleFailureSQL = catalog.Add("consumers: drop a namesake's failure", `DELETE FROM {event_consumer_failures} WHERE `+isJustCreated)
)

const isJustCreated = `name IN (SELECT name FROM {event_consumers} WHERE ` + cursorIsUnmoved + `)`

// ensureConsumer creates a consumer that starts after an ID. For one that exists, it only reads.
func (s *Store) ensureConsumer(ctx context.Context, name string, afterID int64) error {
	_, err := untilClosed(ctx, s, func(ctx context.Context) (cursor, error) { return s.readCursor(ctx, name) })
	if !errors.Is(err, ErrNotFound) {
		return err
	}
	args := s.newCursorArgs(name, afterID)
	w := s.newConsumerWrite(name)
	w.Add(nil, s.bind(createConsumerSQL, args))
	s.lockLogLast(w)
	if s.migrations.Seen(consumerStateMigration) {
		w.Add(nil, s.bind(dropStaleFilterSQL, args), s.bind(dropStaleFailureSQL, args))
	}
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
	found, err := untilClosed(ctx, s, func(ctx context.Context) ([]cursor, error) {
		return selectAll(ctx, s, readCursorSQL, sqltext.Args{"name": name}, func(r *row.Reader) cursor { return cursor{r.Int(), r.Int()} })
	})
	if err != nil {
		return cursor{}, err
	}
	if len(found) == 0 {
		return cursor{}, fmt.Errorf("%w: there is no consumer %q", ErrNotFound, name)
	}
	return found[0], nil
}
