package events

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// ErrHistoryCompacted matches a rebuild that was refused, since the consumer would not see all that has happened.
var ErrHistoryCompacted = errors.New("events: history has been compacted away")

// RebuildOptions configures [Store.RebuildConsumer].
type RebuildOptions struct {
	// Statements empty the consumer's tables.
	Statements []driver.Statement

	// RefuseCompacted is for a handler that needs every event, and cannot start from a
	// checkpoint. Erased assets are no reason to refuse. Appends wait during the check,
	// which reads the log's whole index if anything was ever removed.
	RefuseCompacted bool
	// AssetTypes, if set, limits that check to the streams that hold one of these.
	AssetTypes []string
}

// A stream has lost history if a version is missing, unless a tombstone follows
// the gap. Where asset types share a stream, a tombstone for one of them does not
// say whose events filled the gap, so that counts as lost too.
//
// The first verdict is for statements that have switched to another schema, in which the lock and the check would miss the log.
var rebuildVerdictSQL = catalog.Add("consumers: may the rebuild commit", `
	SELECT CASE
		WHEN NOT EXISTS (SELECT 1 FROM {event_consumers} WHERE `+cursorIsUnmoved+`) THEN 'misdirected'
		{if refuse_compacted}
		WHEN (SELECT removed FROM {event_log}) > 0 THEN (
			SELECT 'compacted'
			FROM (SELECT asset_id FROM {events} GROUP BY asset_id HAVING count(*) < max(version)) AS thinned CROSS JOIN {events} AS e
			WHERE e.asset_id = thinned.asset_id AND e.version > 1
				AND (SELECT c.id FROM {events} AS c WHERE c.asset_id = e.asset_id AND c.version = e.version - 1) IS NULL
				AND (e.event_type <> :tombstone OR coalesce(e.metadata, :several) <> :several
					AND EXISTS (SELECT 1 FROM {events} AS c WHERE c.asset_id = e.asset_id AND c.asset_type <> e.asset_type))
				{if asset_types}
				AND EXISTS (SELECT 1 FROM {events} AS c WHERE c.asset_id = e.asset_id AND (c.asset_type IN :asset_types(name TEXT)) IS TRUE)
				{end}
			LIMIT 1)
		{end}
	END`)

// RebuildConsumer moves a consumer to the start of the log and runs opts.Statements,
// in one commit. No page commits between the two, so running copies need not stop.
// Like [Store.ResetConsumer], it creates the consumer if need be, and forgets its filter and failure.
//
// If it is refused with [ErrHistoryCompacted], the cursor and the tables stay as they were.
func (s *Store) RebuildConsumer(ctx context.Context, name string, opts RebuildOptions) (err error) {
	ctx, observed := s.observe(ctx, "events.RebuildConsumer")
	defer observed.End(&err)

	if err := s.admit(check.Name("consumer name", name), checkNames("AssetTypes", opts.AssetTypes)); err != nil {
		return err
	}
	statements, err := s.engine.CheckCallers(opts.Statements)
	if err != nil {
		return fmt.Errorf("events: RebuildOptions.Statements: %w", err)
	}
	forget, err := s.forgetState(ctx, name)
	if err != nil {
		return err
	}
	args := s.newCursorArgs(name, 0)
	args["refuse_compacted"], args["asset_types"] = opts.RefuseCompacted, sqltext.ListOf("name", opts.AssetTypes)
	args["tombstone"], args["several"] = TombstoneType, severalTypesMetadata

	// The caller's statements may take long, so the log is locked only after them.
	w := s.newConsumerWrite(name)
	w.Add(nil, s.bind(resetConsumerSQL, args))
	w.AddCallers(nil, statements...)
	s.lockLogLast(w)
	w.Guard(s.bind(rebuildVerdictSQL, args), func(_ context.Context, verdict string) error {
		if verdict == "compacted" {
			return ErrHistoryCompacted
		}
		return errors.New("its statements changed its cursor, or the schema that the log is looked for in")
	})
	w.Add(nil, forget...)
	if err := s.runUnwrapped(ctx, w); err != nil {
		return fmt.Errorf("events: rebuilding consumer %q: %w", name, err)
	}
	s.wakeFollowers()
	return nil
}
