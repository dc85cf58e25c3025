package events

import (
	"context"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// The statements that erase, in the order in which they run. Everything that
// they read is written only under the log's lock, so they all see the same.
//
// The tombstones are stored first, and the head moves past them last. In between,
// they are the only events beyond the head, which is how they are told from the rest.
const (
	listedAssets = `:assets(asset_id TEXT, n BIGINT) AS listed`

	// isErased is a condition on {events} AS e. "+ 0" keeps a planner from walking the whole log by ID.
	// Erasing one asset type spares tombstones, since one of them may stand for the other types too.
	isErased = `e.asset_id = listed.asset_id AND e.id + 0 <= (SELECT last_id FROM {event_log})
			{if asset_type} AND e.asset_type = :asset_type AND e.event_type <> :type {end}`
)

var (
	countErasedSQL = catalog.Add("erase 1: count each asset's events", `
		SELECT n, (SELECT count(*) FROM {events} AS e WHERE `+isErased+`) AS events
		FROM `+listedAssets)

	storeTombstonesSQL = catalog.Add("erase 2: store the tombstones", `
		INSERT INTO {events} (id, version, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data)
		SELECT (SELECT last_id FROM {event_log}) + row_number() OVER (ORDER BY n),
			(SELECT e.version + 1 FROM {events} AS e WHERE e.asset_id = found.asset_id ORDER BY e.version DESC LIMIT 1),
			CAST(:now AS BIGINT), CAST(:size AS BIGINT) + CASE WHEN several THEN length(CAST(:several AS TEXT)) ELSE 0 END, asset_id, asset_type, CAST(:type AS TEXT),
			CAST(:actor_type AS TEXT), CAST(:actor_name AS TEXT), CASE WHEN several THEN CAST(:several AS TEXT) ELSE CAST(:metadata AS TEXT) END, CAST(:data AS TEXT)
		FROM (
			SELECT asset_id, n, (SELECT e.asset_type FROM {events} AS e WHERE `+isErased+` ORDER BY e.version DESC LIMIT 1) AS asset_type,
				{if asset_type} 1 = 0 {else} (
					SELECT min(e.asset_type) <> max(e.asset_type) OR count(CASE WHEN e.event_type = :type AND e.metadata = :several THEN 1 END) > 0
					FROM {events} AS e WHERE `+isErased+`)
				{end} AS several
			FROM `+listedAssets+`
		) AS found WHERE asset_type IS NOT NULL
		RETURNING id, version, created_at, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data`)

	deleteKeysOfTypeSQL = catalog.Add("erase 3: delete the keys of one asset type", `
		DELETE FROM {event_keys} AS k
		WHERE k.asset_id IN (SELECT asset_id FROM `+listedAssets+`)
			AND (SELECT e.asset_type FROM {events} AS e WHERE e.id = k.event_id) = :asset_type`)

	addErasedToHeadSQL = catalog.Add("erase 4: count the events as removed", `
		UPDATE {event_log} SET removed = removed + (
			SELECT count(*) FROM `+listedAssets+` CROSS JOIN {events} AS e WHERE `+isErased+`)`)

	deleteErasedSQL = catalog.Add("erase 5: delete the events", `
		DELETE FROM {events} WHERE id IN (
			SELECT e.id FROM `+listedAssets+` CROSS JOIN {events} AS e WHERE `+isErased+`)`)

	deleteErasedTagsSQL = catalog.Add("erase 6: delete their tags", `
		DELETE FROM {event_tags} AS t
		WHERE t.asset_id IN (SELECT asset_id FROM `+listedAssets+`)
			AND (SELECT e.id FROM {events} AS e WHERE e.asset_id = t.asset_id AND e.version = t.version) IS NULL`)

	deleteKeysOfEmptiedSQL = catalog.Add("erase 7: delete the keys of streams that hold only a tombstone", `
		DELETE FROM {event_keys} WHERE asset_id IN (
			SELECT asset_id FROM `+listedAssets+`
			WHERE (SELECT e.id FROM {events} AS e WHERE e.asset_id = listed.asset_id ORDER BY e.version LIMIT 1) > (SELECT last_id FROM {event_log}))`)

	// The key of a compacted event does not say which asset type it had. Deleting it
	// could let another type's event be stored twice, and keeping it whole could
	// keep an erased actor and metadata. So it too is left bare.
	stripKeysSQL = catalog.Add("erase 8: strip the other keys whose events are gone", `
		UPDATE {event_keys} AS k SET digest = :bare_digest, actor_type = :actor_type, actor_name = :actor_name, metadata = NULL
		WHERE k.asset_id IN (
			SELECT asset_id FROM `+listedAssets+`
			WHERE (SELECT e.id FROM {events} AS e WHERE e.asset_id = listed.asset_id ORDER BY e.version DESC LIMIT 1) > (SELECT last_id FROM {event_log})
		) AND (SELECT e.id FROM {events} AS e WHERE e.id = k.event_id) IS NULL`)

	passTombstonesSQL = catalog.Add("erase 9: move the head past the tombstones", `
		UPDATE {event_log} SET last_id = (SELECT max(id) FROM {events}) WHERE last_id < (SELECT max(id) FROM {events})`)
)

// severalTypesMetadata marks the tombstone of a stream that had several asset types. It has only
// one of them itself, so a consumer that selects by asset type would otherwise miss it.
const severalTypesMetadata = `{"severalAssetTypes":"true"}`

func isTombstoneOfSeveralTypes(e *Event) bool {
	return e.Type == TombstoneType && len(e.Metadata) == 1 && e.Metadata["severalAssetTypes"] == "true"
}

// bareDigest is the digest of no content, so every append that repeats a bare key is refused.
var bareDigest = strings.Repeat("0", 64)

// eraseChunk erases distinct assets in one commit, and returns a report for each.
func (s *Store) eraseChunk(ctx context.Context, assetIDs []string, opts EraseOptions) ([]EraseReport, error) {
	tombstone := draft{data: "{}"}
	if opts.AssetType != "" {
		if err := tombstone.setMetadata(map[string]string{TombstoneOnlyKey: opts.AssetType}); err != nil {
			return nil, invalid(err)
		}
	}
	assets := sqltext.NewList("asset_id", "n")
	for n, assetID := range assetIDs {
		assets.Add(assetID, n)
	}
	args := sqltext.Args{
		"assets": assets, "asset_type": opts.AssetType, "bare_digest": bareDigest, "several": severalTypesMetadata, "erased_message": erasedMessage,
		"now": s.now().UnixMilli(), "type": TombstoneType, "actor_type": opts.Actor.Type, "actor_name": opts.Actor.name(),
		"data": tombstone.data, "metadata": row.NullIfEmpty(tombstone.metadata), "size": len(tombstone.data) + len(tombstone.metadata),
	}

	// Another process may have added the consumers' failures since this one last looked.
	if _, err := s.hasConsumerState(ctx); err != nil {
		return nil, err
	}

	reports := make([]EraseReport, len(assetIDs))
	var w *engine.Write
	err := s.runBesideWorkers(ctx, func(hasWorkers bool) *engine.Write {
		w = s.planErase(assetIDs, opts, args, reports)
		if hasWorkers {
			w.Add(nil, s.unparkRemoved(assetIDs)...)
		}
		return w
	})
	s.deliver(ctx, w)
	if err != nil {
		return nil, err
	}
	return reports, nil
}

// planErase returns a write that fills in reports once it has committed.
func (s *Store) planErase(assetIDs []string, opts EraseOptions, args sqltext.Args, reports []EraseReport) *engine.Write {
	w := s.newLogWrite()
	w.Add(func(results []driver.Rows) error {
		for _, values := range results[0].Values {
			r := row.Read(values)
			report := &reports[r.Index(len(reports))]
			report.Removed = r.Int()
			if r.Err() != nil {
				return r.Err()
			}
		}
		tombstones, err := row.All(results[1].Values, readEvent)
		if err != nil || len(tombstones) == 0 {
			return err
		}
		slices.SortFunc(tombstones, compareIDs)
		for i, assetID := range assetIDs {
			found := slices.IndexFunc(tombstones, func(e Event) bool { return e.AssetID == assetID })
			if found >= 0 {
				reports[i].Tombstone = tombstones[found]
			}
		}
		s.enqueue(w, tombstones)
		s.wakeFollowers()
		return nil
	}, s.bind(countErasedSQL, args), s.bind(storeTombstonesSQL, args))

	if s.migrations.Seen(consumerStateMigration) {
		w.Add(nil, s.bind(eraseFailuresSQL, args))
	}
	if opts.AssetType != "" && !opts.KeepKeys {
		w.Add(nil, s.bind(deleteKeysOfTypeSQL, args))
	}
	w.Add(nil, s.bind(addErasedToHeadSQL, args), s.bind(deleteErasedSQL, args), s.bind(deleteErasedTagsSQL, args))
	if !opts.KeepKeys {
		w.Add(nil, s.bind(deleteKeysOfEmptiedSQL, args))
	}
	w.Add(nil, s.bind(stripKeysSQL, args), s.bind(passTombstonesSQL, nil))
	return w
}
