package events

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
)

// Consumer is where a named consumer stands.
type Consumer struct {
	Name      string    `json:"name"`
	AfterID   int64     `json:"afterId"`   // it has passed every event up to this ID
	Lag       int64     `json:"lag"`       // how many IDs the log is ahead
	UpdatedAt time.Time `json:"updatedAt"` // when the cursor last moved
}

// Consumers returns the named consumers, in the order of their names.
func (s *Store) Consumers(ctx context.Context) ([]Consumer, error) {
	return queryAll(ctx, s, func(r *row.Reader) Consumer {
		return Consumer{Name: r.Text(), AfterID: r.Int(), Lag: r.Int(), UpdatedAt: r.Time()}
	}, `SELECT name, after_id, (SELECT last_id FROM {event_log}) - after_id AS behind, updated_at FROM {event_consumers} ORDER BY name`)
}

// ResetConsumer moves a consumer's cursor, so that its next event is the first
// after afterID, and creates the consumer if need be. Running copies continue
// from there, and a page that they were handling is not committed.
// An ID beyond the end of the log is [ErrNotFound].
func (s *Store) ResetConsumer(ctx context.Context, name string, afterID int64) error {
	if err := s.admit(check.Name("consumer name", name), check.NotNegative("AfterID", afterID)); err != nil {
		return err
	}
	changed, err := s.change(ctx, s.newConsumerWrite(name), `
		INSERT INTO {event_consumers} (name, after_id, generation, updated_at)
		SELECT CAST(? AS TEXT), CAST(? AS BIGINT), CAST(? AS BIGINT), CAST(? AS BIGINT) FROM {event_log} WHERE last_id >= CAST(? AS BIGINT)
		ON CONFLICT (name) DO UPDATE SET after_id = excluded.after_id, generation = excluded.generation, updated_at = excluded.updated_at
		RETURNING after_id`,
		name, afterID, newGeneration(), s.now().UnixMilli(), afterID)
	if err != nil {
		return err
	}
	if changed == 0 {
		return fmt.Errorf("%w: the log has not reached ID %d", ErrNotFound, afterID)
	}
	s.wakeFollowers()
	return nil
}

// DeleteConsumer reports whether the consumer existed. Running copies end, and compaction no longer waits for it.
func (s *Store) DeleteConsumer(ctx context.Context, name string) (bool, error) {
	if err := s.admit(check.Name("consumer name", name)); err != nil {
		return false, err
	}
	changed, err := s.change(ctx, s.newConsumerWrite(name), `DELETE FROM {event_consumers} WHERE name = ? RETURNING after_id`, name)
	if changed > 0 {
		s.wakeFollowers()
	}
	return changed > 0, err
}

// createConsumer leaves an existing consumer as it is.
func (s *Store) createConsumer(ctx context.Context, name string) error {
	w := s.newConsumerWrite(name)
	w.Add(nil, s.statement(`
		INSERT INTO {event_consumers} (name, after_id, generation, updated_at)
		VALUES (?, 0, CAST(? AS BIGINT), CAST(? AS BIGINT)) ON CONFLICT (name) DO NOTHING`,
		name, newGeneration(), s.now().UnixMilli()))
	w.Repeatable = true
	return s.run(ctx, w)
}

// newConsumerWrite excludes the consumer's running copies, and compaction, which must not miss a cursor that goes back.
func (s *Store) newConsumerWrite(name string) *engine.Write {
	w := s.newLogWrite()
	w.LockNames(s.consumerLock(name))
	return w
}

func (s *Store) consumerLock(name string) string { return "consumer\x00" + s.logTable + "\x00" + name }

// newGeneration stays exact in a driver that returns integers as float64.
func newGeneration() int64 { return rand.Int64N(1 << 53) }

type cursor struct{ afterID, generation int64 }

func (s *Store) readCursor(ctx context.Context, name string) (cursor, error) {
	found, err := queryAll(ctx, s, func(r *row.Reader) cursor { return cursor{r.Int(), r.Int()} },
		`SELECT after_id, generation FROM {event_consumers} WHERE name = ?`, name)
	if err != nil {
		return cursor{}, err
	}
	if len(found) == 0 {
		return cursor{}, fmt.Errorf("%w: consumer %q was deleted", ErrNotFound, name)
	}
	return found[0], nil
}
