package events

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/core/internal/transfer"
)

const (
	headLabel   = "log"
	headMissing = "its head row is missing"
)

func assetLabel(record, assetID, name string) string {
	return fmt.Sprintf("%s %.1024q of asset %.1024q", record, name, assetID)
}

func keyLabel(r transfer.Row) string {
	return assetLabel("key", r.Text("asset_id"), r.Text("idempotency_key"))
}

// keyedContent pairs each key with what its digest was made from, where that is still stored.
var keyedContent = &transfer.Table{
	Record: "key", KeyWidth: 2,
	From: `(
		SELECT k.asset_id, k.idempotency_key, k.digest, e.asset_type, e.event_type, e.data, e.size
		FROM {event_keys} AS k LEFT JOIN {events} AS e ON e.id = k.event_id)`,
	Columns: []transfer.Column{
		transfer.Name("asset_id", ""), transfer.Name("idempotency_key", ""), transfer.Name("digest", ""),
		transfer.Name("asset_type", ""), transfer.Name("event_type", ""), transfer.JSON("data", "").WeighedBy(weightOfContent),
	},
	Label: keyLabel,
	Audit: func(r transfer.Row) error {
		e := Event{AssetType: r.Text("asset_type"), Type: r.Text("event_type"), Data: json.RawMessage(r.Text("data"))}
		if r.Has("data") && contentDigest(&e) != r.Text("digest") {
			return errors.New("its digest is not that of its event's types and data")
		}
		return nil
	},
}

const totalsSQL = `
	SELECT CAST((SELECT last_id FROM {event_log}) AS TEXT) AS last_id,
		CAST((SELECT removed FROM {event_log}) AS TEXT) AS removed,
		CAST(coalesce((SELECT max(id) FROM {events}), 0) AS TEXT) AS newest,
		CAST(coalesce(sum(events), 0) AS TEXT) AS events,
		CAST(coalesce(sum(CASE WHEN version BETWEEN 1 AND id THEN version END), 0) AS TEXT) AS versions
	FROM (SELECT count(*) AS events, max(version) AS version, max(id) AS id FROM {events} GROUP BY asset_id) AS streams`

// totals is the log's head, beside what its events add up to.
type totals struct {
	lastID, removed  int64
	newestID, stored int64

	// versions is the sum of the assets' newest versions. Versions have no holes,
	// and an asset's newest event is never removed, so it equals lastID.
	versions int64
}

func readTotals(r *row.Reader) totals {
	return totals{lastID: r.Int(), removed: r.Int(), newestID: r.Int(), stored: r.Int(), versions: r.Int()}
}

var logRules = []transfer.Rule{
	{SQL: totalsSQL, Judge: judgeHead},
	{Warn: warnOfSharedIDs},
	{
		Over: eventRecords,
		SQL: `
			SELECT CAST(id AS TEXT) AS event, CAST(version AS TEXT) AS its_version, asset_id, CAST(other AS TEXT) AS other_event FROM (
				SELECT e.id, e.version, e.asset_id, (
					SELECT p.id FROM {events} AS p WHERE p.asset_id = e.asset_id AND p.version <= e.version AND p.id + 0 <> e.id
					ORDER BY p.version DESC LIMIT 1) AS other
				FROM {stretch} AS e
			) AS paired WHERE other > id ORDER BY id`,
		Judge: func(r *row.Reader) []transfer.Fault {
			return transfer.Faultf(fmt.Sprint("event ", r.Int()), "it is version %d of asset %.1024q, but the later event %d has no higher version", r.Int(), r.Text(), r.Int())
		},
	},
	{
		// A key outlives an event that was compacted, which a later version must then have followed.
		Over: keyRecords,
		SQL: `
			SELECT asset_id, idempotency_key, CAST(event_id AS TEXT) AS event, problem FROM (
				SELECT k.asset_id, k.idempotency_key, k.event_id, CASE
					WHEN k.event_id > (SELECT last_id FROM {event_log}) THEN 'is beyond the head'
					WHEN EXISTS (SELECT 1 FROM {events} AS e WHERE e.id = k.event_id) THEN (
						SELECT 'has another asset, version, time, actor or metadata' FROM {events} AS e WHERE e.id = k.event_id AND (
							e.asset_id <> k.asset_id OR e.version <> k.version OR e.created_at <> k.created_at OR e.actor_type <> k.actor_type
							OR e.actor_name <> k.actor_name OR coalesce(e.metadata, '') <> coalesce(k.metadata, '')))
					WHEN coalesce((
						SELECT e.version > k.version AND e.id > k.event_id FROM {events} AS e
						WHERE e.asset_id = k.asset_id AND e.version >= k.version ORDER BY e.version LIMIT 1), 1 = 0) THEN NULL
					ELSE 'is missing, and no compaction can have removed it'
				END AS problem
				FROM {stretch} AS k
			) AS judged WHERE problem IS NOT NULL ORDER BY asset_id, idempotency_key`,
		Judge: func(r *row.Reader) []transfer.Fault {
			return transfer.Faultf(assetLabel("key", r.Text(), r.Text()), "its event, %d, %s", r.Int(), r.Text())
		},
	},
	{
		Over: tagRecords,
		SQL: `
			SELECT t.asset_id, t.name, CAST(t.version AS TEXT) AS target FROM {stretch} AS t
			WHERE (SELECT e.id FROM {events} AS e WHERE e.asset_id = t.asset_id AND e.version = t.version LIMIT 1) IS NULL ORDER BY t.id`,
		Judge: func(r *row.Reader) []transfer.Fault {
			return transfer.Faultf(assetLabel("tag", r.Text(), r.Text()), "its event, version %d, is missing", r.Int())
		},
	},
	{
		Over: consumerRecords,
		SQL: `
			SELECT c.name, CAST(c.after_id AS TEXT) AS passed, CAST(h.last_id AS TEXT) AS head
			FROM {stretch} AS c CROSS JOIN {event_log} AS h WHERE c.after_id > h.last_id ORDER BY c.name`,
		Judge: func(r *row.Reader) []transfer.Fault {
			return transfer.Faultf(fmt.Sprintf("consumer %.1024q", r.Text()), "its cursor, %d, is beyond the head, %d", r.Int(), r.Int())
		},
	},
}

func judgeHead(r *row.Reader) []transfer.Fault {
	if r.Null() {
		return transfer.Faultf(headLabel, headMissing)
	}
	t := readTotals(r)
	var faults []transfer.Fault
	if t.newestID != t.lastID {
		faults = append(faults, transfer.Faultf(headLabel, "its head is at ID %d, but the newest event is %d", t.lastID, t.newestID)...)
	}
	if t.stored+t.removed != t.lastID {
		faults = append(faults, transfer.Faultf(headLabel, "its head is at ID %d, but %d events are stored and %d were removed", t.lastID, t.stored, t.removed)...)
	}
	if t.versions != t.lastID {
		faults = append(faults, transfer.Faultf(headLabel, "its head is at ID %d, but the assets' newest versions add up to %d", t.lastID, t.versions)...)
	}
	return faults
}

// maxSharedIDs is how many asset IDs with several asset types a verification names.
const maxSharedIDs = 10

const sharedIDsSQL = `
	SELECT DISTINCT asset_id, asset_type FROM {events} WHERE asset_id IN (
		SELECT asset_id FROM {events} GROUP BY asset_id HAVING min(asset_type) <> max(asset_type)
		ORDER BY asset_id LIMIT CAST(:limit AS BIGINT))
	ORDER BY asset_id, asset_type`

// warnOfSharedIDs names the streams that hold several asset types. That is allowed, but seldom meant.
func warnOfSharedIDs(ctx context.Context, s transfer.Store) ([]string, error) {
	rows, err := s.Query(ctx, sharedIDsSQL, sqltext.Args{"limit": maxSharedIDs + 1})
	if err != nil {
		return nil, err
	}
	assets, err := row.All(rows, func(r *row.Reader) typedAsset { return typedAsset{r.Text(), r.Text()} })
	if err != nil {
		return nil, err
	}
	types := map[string][]string{}
	for _, asset := range assets {
		types[asset.assetID] = append(types[asset.assetID], strconv.Quote(asset.assetType))
	}
	var warnings []string
	for _, assetID := range slices.Sorted(maps.Keys(types)) {
		if len(warnings) == maxSharedIDs {
			return append(warnings, "more assets have events of several asset types"), nil
		}
		warnings = append(warnings, fmt.Sprintf("asset %q has events of several asset types (%.2000s), which share its versions and are erased together",
			assetID, strings.Join(types[assetID], ", ")))
	}
	return warnings, nil
}
