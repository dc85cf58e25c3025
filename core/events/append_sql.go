package events

import (
	"slices"
	"strings"

	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// The statements that append, all run under the log's lock. <name> is a fragment.
const (
	// Appends without conditions first move the head past their IDs, which also takes the lock.
	advanceHeadSQL = `UPDATE {event_log} SET last_id = last_id + CAST(? AS BIGINT)`

	// On the embedded engine, this form costs a fraction of INSERT … SELECT, and RETURNING more than a read.
	insertOneSQL = `
		INSERT INTO {events} (id, version, <content>) VALUES (
			<head> - CAST(? AS BIGINT),
			1 + coalesce((SELECT version FROM {events} WHERE asset_id = ? ORDER BY version DESC LIMIT 1), 0),
			CAST(? AS BIGINT), CAST(? AS BIGINT), ?, ?, ?, ?, ?, ?, ?)`
	readBackSQL = `SELECT id, version FROM {events} WHERE id > <head> - CAST(? AS BIGINT)`

	// back is a row's distance from the new head, and step its number among the list's rows for its asset.
	insertManySQL = `
		INSERT INTO {events} (id, version, <content>)
		SELECT <head> - back, <newest> + step, <content> FROM (<plain rows>) AS input
		RETURNING id, version`

	// Appends with conditions are judged, then stored unless refused, and then
	// the head catches up. expected is the version that the asset must have
	// before any row of the list is stored.
	judgeSQL = `
		SELECT n, actual, k.digest, k.event_id, k.version, k.created_at, k.actor_type, k.actor_name, k.metadata
		FROM (SELECT input.*, <newest> AS actual FROM (<conditions>) AS input) AS judged
		LEFT JOIN {event_keys} AS k ON k.asset_id = judged.asset_id AND k.idempotency_key = judged.idempotency_key
		WHERE expected <> actual OR k.event_id IS NOT NULL
		ORDER BY n`

	// A key beyond the head was stored for this very list, by the statement before.
	// For EXISTS, PostgreSQL may hash every key.
	judgedRows = `
		SELECT input.*, <newest> AS actual, (
			SELECT 1 FROM {event_keys} AS k
			WHERE k.asset_id = input.asset_id AND k.idempotency_key = input.idempotency_key AND k.event_id <= <head>
		) IS NOT NULL AS seen
		FROM (<full rows>) AS input`
	acceptedOfMany = `
		WITH judged AS (<judged>)
		SELECT judged.*,
			<head> + row_number() OVER (ORDER BY n) AS id,
			actual + row_number() OVER (PARTITION BY asset_id ORDER BY n) AS version
		FROM judged
		WHERE call_no NOT IN (SELECT call_no FROM judged WHERE expected <> actual OR seen)`
	acceptedOfOne = `
		SELECT judged.*, <head> + 1 AS id, actual + 1 AS version
		FROM (<judged>) AS judged
		WHERE coalesce(expected, actual) = actual AND NOT seen`

	storeKeysSQL = `
		INSERT INTO {event_keys} (asset_id, idempotency_key, digest, event_id, version, created_at, actor_type, actor_name, metadata)
		SELECT asset_id, idempotency_key, digest, id, version, created_at, actor_type, actor_name, metadata
		FROM (<accepted>) AS accepted WHERE idempotency_key IS NOT NULL`
	storeEventsSQL = `
		INSERT INTO {events} (id, version, <content>)
		SELECT id, version, <content> FROM (<accepted>) AS accepted
		RETURNING id, version`
	catchUpHeadSQL = `
		UPDATE {event_log} SET last_id = (SELECT max(id) FROM {events})
		WHERE last_id < (SELECT max(id) FROM {events})`

	// Where none is refused, they can be stored as appends without conditions are, and their keys after them.
	anyRefusedSQL = `
		SELECT 'refused' FROM (<conditions>) AS input
		WHERE expected IS NOT NULL AND expected <> <newest> OR idempotency_key IS NOT NULL AND EXISTS (
			SELECT 1 FROM {event_keys} AS k WHERE k.asset_id = input.asset_id AND k.idempotency_key = input.idempotency_key)
		LIMIT 1`
	insertKeySQL = `
		INSERT INTO {event_keys} (idempotency_key, digest, asset_id, event_id, version, created_at, actor_type, actor_name, metadata)
		SELECT ?, ?, asset_id, id, version, created_at, actor_type, actor_name, metadata
		FROM {events} WHERE id = <head> - CAST(? AS BIGINT)`

	// The verdicts of guards, for appends that are one part of a larger write.
	keySeenSQL = `
		SELECT 'seen' FROM (<conditions>) AS input CROSS JOIN {event_keys} AS k
		WHERE k.asset_id = input.asset_id AND k.idempotency_key = input.idempotency_key LIMIT 1`
	firstConflictSQL = `
		SELECT CAST(n AS TEXT) || ':' || CAST(actual AS TEXT)
		FROM (SELECT input.*, <newest> AS actual FROM (<conditions>) AS input) AS judged
		WHERE expected <> actual ORDER BY n LIMIT 1`
)

var appendFragments = strings.NewReplacer(
	"<content>", "created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data",
	"<head>", "(SELECT last_id FROM {event_log})",
	"<newest>", "coalesce((SELECT e.version FROM {events} AS e WHERE e.asset_id = input.asset_id ORDER BY e.version DESC LIMIT 1), 0)",
)

var (
	contentColumns = sqltext.Columns{
		sqltext.IntColumn("created_at"), sqltext.IntColumn("size"),
		sqltext.TextColumn("asset_id"), sqltext.TextColumn("asset_type"), sqltext.TextColumn("event_type"),
		sqltext.TextColumn("actor_type"), sqltext.TextColumn("actor_name"),
		sqltext.TextColumn("metadata"), sqltext.TextColumn("data"),
	}
	plainColumns     = slices.Concat(sqltext.Columns{sqltext.IntColumn("back"), sqltext.IntColumn("step")}, contentColumns)
	conditionColumns = sqltext.Columns{
		sqltext.IntColumn("n"), sqltext.IntColumn("expected"), sqltext.TextColumn("idempotency_key"), sqltext.TextColumn("asset_id"),
	}
	fullColumns = slices.Concat(conditionColumns[:3], sqltext.Columns{sqltext.IntColumn("call_no"), sqltext.TextColumn("digest")}, contentColumns)
)

// appendSQL is the statements above for one dialect and prefix, built once.
type appendSQL struct {
	advanceHead, insertOne, readBack, insertMany, insertKey, catchUpHead string

	// One row is bound as it is, so an event of any allowed size fits.
	one, many conditionalSQL
}

type conditionalSQL struct {
	judge, anyRefused, storeKeys, storeEvents, keySeen, firstConflict string
}

func newAppendSQL(dialect *driver.Dialect, prefix sqltext.Prefix) appendSQL {
	// Each pair of fragments is a name and its text, which may name later fragments.
	build := func(sql string, fragments ...string) string {
		for pair := range slices.Chunk(fragments, 2) {
			sql = strings.ReplaceAll(sql, pair[0], pair[1])
		}
		return prefix.Expand(appendFragments.Replace(sql))
	}
	conditional := func(accepted, conditions, fullRows string) conditionalSQL {
		fragments := []string{"<accepted>", accepted, "<judged>", judgedRows, "<conditions>", conditions, "<full rows>", fullRows}
		return conditionalSQL{
			judge:         build(judgeSQL, fragments...),
			anyRefused:    build(anyRefusedSQL, fragments...),
			storeKeys:     build(storeKeysSQL, fragments...),
			storeEvents:   build(storeEventsSQL, fragments...),
			keySeen:       build(keySeenSQL, fragments...),
			firstConflict: build(firstConflictSQL, fragments...),
		}
	}
	// If PostgreSQL could see which of a row's conditions are NULL, it would plan each statement anew.
	const opaque = " LIMIT 1"
	sql := appendSQL{
		advanceHead: build(advanceHeadSQL),
		insertOne:   build(insertOneSQL),
		readBack:    build(readBackSQL),
		insertMany:  build(insertManySQL, "<plain rows>", plainColumns.Select(dialect.Lists)),
		insertKey:   build(insertKeySQL),
		catchUpHead: build(catchUpHeadSQL),
		one:         conditional(acceptedOfOne, conditionColumns.SelectOne()+opaque, fullColumns.SelectOne()+opaque),
		many: conditional(acceptedOfMany,
			conditionColumns.SelectForLookup(dialect.Lists, "asset_id"), fullColumns.SelectForLookup(dialect.Lists, "asset_id")),
	}
	if dialect.SetBasedInserts {
		sql.insertOne += " RETURNING id, version"
	}
	return sql
}
