package events

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// TombstoneType is the type of the event that [Store.Erase] leaves. Its data is {}.
const TombstoneType = "daybook.erased"

// TombstoneOnlyKey is in the metadata of a tombstone that stands for one asset
// type only, and gives that type. See [EraseOptions].
const TombstoneOnlyKey = "onlyAssetType"

// EraseOptions says what [Store.EraseAll] removes.
type EraseOptions struct {
	AssetIDs  []string
	AssetType string // if set, events of other asset types stay
	Actor     Actor
	KeepKeys  bool // keep the bare keys, so that a redelivered append is ErrKeyReused
	SkipScrub bool // leave the call of Scrub to the caller
}

func (o *EraseOptions) problems() []error {
	problems := []error{check.OptionalName("AssetType", o.AssetType), o.Actor.check()}
	if len(o.AssetIDs) == 0 {
		problems = append(problems, errors.New("AssetIDs is empty"))
	}
	for i, assetID := range o.AssetIDs {
		if err := check.Name("asset ID", assetID); err != nil {
			return append(problems, fmt.Errorf("AssetIDs[%d]: %w", i, err))
		}
	}
	return problems
}

// EraseReport says what [Store.Erase] did.
type EraseReport struct {
	Removed   int64 // events
	Tombstone Event
}

// Erase removes all of an asset's events, of whatever asset type, with its tags and
// idempotency keys, and atomically appends a tombstone at its next version, so that followers
// learn of it. It does not wait for consumers. An asset without events is [ErrNotFound].
//
// It then calls [Store.Scrub]. If that fails, the report is valid and the error
// matches [ErrScrubIncomplete].
func (s *Store) Erase(ctx context.Context, assetID string, actor Actor) (_ EraseReport, err error) {
	ctx, observed := s.observe(ctx, "events.Erase")
	defer observed.End(&err)

	if err := s.admit(check.Name("asset ID", assetID), actor.check()); err != nil {
		return EraseReport{}, err
	}
	reports, err := s.eraseChunk(ctx, []string{assetID}, EraseOptions{Actor: actor})
	if err != nil {
		return EraseReport{}, err
	}
	if reports[0].Removed == 0 {
		return EraseReport{}, fmt.Errorf("%w: asset %q has no events", ErrNotFound, assetID)
	}
	return reports[0], s.Scrub(ctx)
}

// maxErasedAssets bounds how many assets one transaction erases.
const maxErasedAssets = 100

// EraseAll is [Store.Erase] for many assets, with one scrub at the end. It returns
// a report for each ID, in order. An ID with nothing to erase, as when it is given
// a second time, is no error: it gets no tombstone, and its report is the zero value.
//
// Each asset goes atomically, but a long list takes several commits. After a
// failure the reports are those of the IDs that are done, and a rerun finishes.
func (s *Store) EraseAll(ctx context.Context, opts EraseOptions) (_ []EraseReport, err error) {
	ctx, observed := s.observe(ctx, "events.EraseAll")
	defer observed.End(&err)

	if err := s.admit(opts.problems()...); err != nil {
		return nil, err
	}
	longest := 0
	assetIDs := slices.Clone(opts.AssetIDs)
	seen := map[string]bool{}
	for i, assetID := range assetIDs {
		longest = max(longest, len(assetID))
		if seen[assetID] {
			assetIDs[i] = "" // No asset has this ID.
		}
		seen[assetID] = true
	}

	var reports []EraseReport
	fitOneList := s.maxListBytes() / (6*longest + rowOverhead)
	for chunk := range slices.Chunk(assetIDs, max(min(fitOneList, maxErasedAssets), 1)) {
		done, err := s.eraseChunk(ctx, chunk, opts)
		if err != nil {
			return reports, err
		}
		reports = append(reports, done...)
	}
	// Even if nothing was removed: an earlier run may have stopped short of this.
	if opts.SkipScrub {
		return reports, nil
	}
	return reports, s.Scrub(ctx)
}

var assetTypesSQL = catalog.Add("erase: asset types of a stream", `
	SELECT DISTINCT asset_type FROM {events} WHERE asset_id = :asset ORDER BY asset_type`)

// AssetTypes returns the asset types of a stream's events, sorted. There are
// several if, say, a customer and an invoice share an ID; Erase removes both.
func (s *Store) AssetTypes(ctx context.Context, assetID string) (_ []string, err error) {
	ctx, observed := s.observe(ctx, "events.AssetTypes")
	defer observed.End(&err)

	if err := s.admit(check.Name("asset ID", assetID)); err != nil {
		return nil, err
	}
	return selectAll(ctx, s, assetTypesSQL, sqltext.Args{"asset": assetID}, (*row.Reader).Text)
}

// Scrub removes the bytes of erased events from the database's files, as far as
// the backend allows. On SQLite it rebuilds the file and empties the WAL, and
// writers wait meanwhile. Elsewhere, logs and backups keep what they hold.
//
// Its errors match [ErrScrubIncomplete]. It cannot run inside a transaction.
func (s *Store) Scrub(ctx context.Context) (err error) {
	ctx, observed := s.observe(ctx, "events.Scrub")
	defer observed.End(&err)

	if err := s.scrub(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrScrubIncomplete, err)
	}
	return nil
}

func (s *Store) scrub(ctx context.Context) error {
	if err := s.checkOpen(); err != nil {
		return err
	}
	scrub := s.engine.Dialect().Scrub
	if scrub == nil {
		return nil
	}
	if s.engine.InTx() {
		return errors.New("call Scrub once the transaction has committed")
	}
	erasedFrom := []string{s.prefix.Name("events"), s.prefix.Name("event_tags"), s.prefix.Name("event_keys")}
	if s.migrations.Seen(workersMigration) {
		erasedFrom = append(erasedFrom, s.prefix.Name("event_backlog"))
	}
	if s.migrations.Seen(consumerStateMigration) {
		erasedFrom = append(erasedFrom, s.prefix.Name("event_consumer_failures"))
	}
	return scrub(ctx, s.engine, erasedFrom)
}

var purgeKeysSQL = catalog.Add("keys: purge", `
	DELETE FROM {event_keys} WHERE (asset_id, idempotency_key) IN (
		SELECT asset_id, idempotency_key FROM {event_keys} WHERE created_at < CAST(:before AS BIGINT) LIMIT CAST(:limit AS BIGINT))
	RETURNING event_id`)

// PurgeKeys forgets the idempotency keys of the events created before a time,
// in short steps, and returns how many. An append that repeats one is stored anew.
func (s *Store) PurgeKeys(ctx context.Context, before time.Time) (_ int64, err error) {
	ctx, observed := s.observe(ctx, "events.PurgeKeys")
	defer observed.End(&err)

	stepRows := int64(s.engine.Dialect().StepRows)
	var total int64
	for {
		purged, err := s.changeRows(ctx, s.newLogWrite(), purgeKeysSQL, sqltext.Args{"before": before.UnixMilli(), "limit": stepRows})
		total += purged
		if err != nil || purged < stepRows {
			return total, err
		}
	}
}
