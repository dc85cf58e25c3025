package events

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/driver"
)

// TombstoneType is the type of the event that [Store.Erase] leaves. Its data is {}.
const TombstoneType = "daybook.erased"

// EraseReport says what [Store.Erase] did.
type EraseReport struct {
	Removed   int64 // events
	Tombstone Event
}

// Erase removes all of an asset's events, tags and idempotency keys, and
// atomically appends a tombstone at its next version, so that followers learn
// of it. It does not wait for consumers. An asset without events is [ErrNotFound].
//
// It then calls [Store.Scrub]. If that fails, the report is valid and the error
// matches [ErrScrubIncomplete].
func (s *Store) Erase(ctx context.Context, assetID string, actor Actor) (EraseReport, error) {
	if err := s.admit(check.Name("asset ID", assetID), actor.check()); err != nil {
		return EraseReport{}, err
	}
	const data = "{}"
	report := &EraseReport{}
	w := s.newLogWrite()
	w.Add(func(results []driver.Rows) error {
		tombstones, err := row.All(results[0].Values, readEvent)
		if len(tombstones) > 0 {
			report.Tombstone = tombstones[0]
			s.enqueue(w, tombstones)
			s.wakeFollowers()
		}
		return err
	},
		s.statement(`
			INSERT INTO {events} (id, version, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, data)
			SELECT (SELECT last_id + 1 FROM {event_log}), version + 1, CAST(? AS BIGINT), CAST(? AS BIGINT), asset_id, asset_type,
				CAST(? AS TEXT), CAST(? AS TEXT), CAST(? AS TEXT), CAST(? AS TEXT)
			FROM {events} WHERE asset_id = ? ORDER BY version DESC LIMIT 1
			RETURNING id, version, created_at, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data`,
			s.now().UnixMilli(), int64(len(data)), TombstoneType, actor.Type, actor.name(), data, assetID))
	// The tombstone is still beyond the head.
	w.Add(countRemoved(&report.Removed), s.removal(`SELECT id FROM {events} WHERE asset_id = ? AND id + 0 <= (SELECT last_id FROM {event_log})`, assetID)...)
	w.Add(nil,
		s.statement(`DELETE FROM {event_tags} WHERE asset_id = ?`, assetID),
		s.statement(`DELETE FROM {event_keys} WHERE asset_id = ?`, assetID),
		s.bind(catchUpHeadSQL, nil))

	err := s.run(ctx, w)
	s.deliver(ctx, w)
	switch {
	case err != nil:
		return EraseReport{}, err
	case report.Tombstone.ID == 0:
		return EraseReport{}, fmt.Errorf("%w: asset %q has no events", ErrNotFound, assetID)
	}
	return *report, s.Scrub(ctx)
}

// Scrub removes the bytes of erased events from the database's files, as far as
// the backend allows. On SQLite it rebuilds the file and empties the WAL, and
// writers wait meanwhile. Elsewhere, logs and backups keep what they hold.
//
// Its errors match [ErrScrubIncomplete]. It cannot run inside a transaction.
func (s *Store) Scrub(ctx context.Context) error {
	err := s.checkOpen()
	switch scrub := s.engine.Dialect().Scrub; {
	case err != nil || scrub == nil:
	case s.engine.InTx():
		err = errors.New("call Scrub once the transaction has committed")
	default:
		err = scrub(ctx, s.engine, []string{s.prefix.Name("events"), s.prefix.Name("event_tags"), s.prefix.Name("event_keys")})
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrScrubIncomplete, err)
	}
	return nil
}

// PurgeKeys forgets the idempotency keys of the events created before a time,
// in short steps, and returns how many. An append that repeats one is stored anew.
func (s *Store) PurgeKeys(ctx context.Context, before time.Time) (int64, error) {
	step := int64(s.engine.Dialect().StepRows)
	for total := int64(0); ; {
		purged, err := s.change(ctx, s.newLogWrite(), `
			DELETE FROM {event_keys} WHERE (asset_id, idempotency_key) IN (
				SELECT asset_id, idempotency_key FROM {event_keys} WHERE created_at < CAST(? AS BIGINT) LIMIT CAST(? AS BIGINT))
			RETURNING event_id`, before.UnixMilli(), step)
		if total += purged; err != nil || purged < step {
			return total, err
		}
	}
}
