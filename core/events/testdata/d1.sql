-- append: advance the head
UPDATE daybook_event_log SET last_id = last_id + CAST(:count AS BIGINT)  WHERE id = 1;

-- append: catch the head up
UPDATE daybook_event_log SET last_id = (SELECT max(id) FROM daybook_events)
WHERE last_id < (SELECT max(id) FROM daybook_events);

-- append: guard against a refusal
SELECT CAST(n AS TEXT) || ':' || CAST(actual AS TEXT) FROM (
	SELECT input.*, coalesce((
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = input.asset_id ORDER BY e.version DESC LIMIT 1), 0) AS actual, /* if keyed */(
		SELECT k.event_id FROM daybook_event_keys AS k
		WHERE k.asset_id = input.asset_id AND k.idempotency_key = input.idempotency_key
			 AND k.event_id <= (SELECT last_id FROM daybook_event_log) )/* else */CAST(NULL AS BIGINT)/* end */ AS original_id
	FROM (SELECT value ->> 0 AS n, value ->> 1 AS expected, value ->> 2 AS idempotency_key, value ->> 3 AS asset_id FROM json_each(:input)) AS input) AS judged
WHERE (expected IS NOT NULL AND expected <> actual OR original_id IS NOT NULL) ORDER BY n LIMIT 1;

-- append: guard against a stored key
SELECT 'seen' FROM (
	SELECT input.*, coalesce((
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = input.asset_id ORDER BY e.version DESC LIMIT 1), 0) AS actual, /* if keyed */(
		SELECT k.event_id FROM daybook_event_keys AS k
		WHERE k.asset_id = input.asset_id AND k.idempotency_key = input.idempotency_key
			 AND k.event_id <= (SELECT last_id FROM daybook_event_log) )/* else */CAST(NULL AS BIGINT)/* end */ AS original_id
	FROM (SELECT value ->> 0 AS n, value ->> 1 AS expected, value ->> 2 AS idempotency_key, value ->> 3 AS asset_id FROM json_each(:input)) AS input) AS judged
WHERE original_id IS NOT NULL LIMIT 1;

-- append: refusals
WITH judged AS (
	SELECT input.*, coalesce((
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = input.asset_id ORDER BY e.version DESC LIMIT 1), 0) AS actual, /* if keyed */(
		SELECT k.event_id FROM daybook_event_keys AS k
		WHERE k.asset_id = input.asset_id AND k.idempotency_key = input.idempotency_key
			 AND k.event_id <= (SELECT last_id FROM daybook_event_log) )/* else */CAST(NULL AS BIGINT)/* end */ AS original_id
	FROM (SELECT value ->> 0 AS n, value ->> 1 AS expected, value ->> 2 AS idempotency_key, value ->> 3 AS asset_id FROM json_each(:input)) AS input)
SELECT judged.n, judged.actual, k.event_id, k.version, k.digest, k.created_at, k.actor_type, k.actor_name, k.metadata
FROM judged
LEFT JOIN daybook_event_keys AS k ON k.asset_id = judged.asset_id AND k.idempotency_key = judged.idempotency_key
WHERE (expected IS NOT NULL AND expected <> actual OR original_id IS NOT NULL);

-- append: store a list
INSERT INTO daybook_events (id, version, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data)
SELECT (SELECT last_id FROM daybook_event_log) - back, coalesce((
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = input.asset_id ORDER BY e.version DESC LIMIT 1), 0) + step, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data
FROM (SELECT value ->> 0 AS back, value ->> 1 AS step, value ->> 2 AS asset_id, value ->> 3 AS created_at, value ->> 4 AS size, value ->> 5 AS asset_type, value ->> 6 AS event_type, value ->> 7 AS actor_type, value ->> 8 AS actor_name, value ->> 9 AS metadata, value ->> 10 AS data FROM json_each(:input)) AS input
RETURNING id, version;

-- append: store accepted events
WITH judged AS (
	SELECT input.*, coalesce((
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = input.asset_id ORDER BY e.version DESC LIMIT 1), 0) AS actual, /* if keyed */(
		SELECT k.event_id FROM daybook_event_keys AS k
		WHERE k.asset_id = input.asset_id AND k.idempotency_key = input.idempotency_key
			 AND k.event_id <= (SELECT last_id FROM daybook_event_log) )/* else */CAST(NULL AS BIGINT)/* end */ AS original_id
	FROM (SELECT value ->> 0 AS n, value ->> 1 AS expected, value ->> 2 AS idempotency_key, value ->> 3 AS asset_id, value ->> 4 AS call_no, value ->> 5 AS digest, value ->> 6 AS created_at, value ->> 7 AS size, value ->> 8 AS asset_type, value ->> 9 AS event_type, value ->> 10 AS actor_type, value ->> 11 AS actor_name, value ->> 12 AS metadata, value ->> 13 AS data FROM json_each(:input)) AS input
), accepted AS (
	/* if related */
	SELECT judged.*,
		(SELECT last_id FROM daybook_event_log) + row_number() OVER (ORDER BY n) AS id,
		actual + row_number() OVER (PARTITION BY asset_id ORDER BY n) AS version
	FROM judged WHERE call_no NOT IN (SELECT call_no FROM judged WHERE (expected IS NOT NULL AND expected <> actual OR original_id IS NOT NULL))
	/* else */
	SELECT judged.*,
		(SELECT last_id FROM daybook_event_log) + /* if several */ row_number() OVER (ORDER BY n) /* else */ 1 /* end */ AS id,
		actual + 1 AS version
	FROM judged WHERE NOT (expected IS NOT NULL AND expected <> actual OR original_id IS NOT NULL)
	/* end */
)
	INSERT INTO daybook_events (id, version, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data)
	SELECT id, version, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data FROM accepted
	RETURNING id, version;

-- append: store accepted keys
WITH judged AS (
	SELECT input.*, coalesce((
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = input.asset_id ORDER BY e.version DESC LIMIT 1), 0) AS actual, /* if keyed */(
		SELECT k.event_id FROM daybook_event_keys AS k
		WHERE k.asset_id = input.asset_id AND k.idempotency_key = input.idempotency_key
			 AND k.event_id <= (SELECT last_id FROM daybook_event_log) )/* else */CAST(NULL AS BIGINT)/* end */ AS original_id
	FROM (SELECT value ->> 0 AS n, value ->> 1 AS expected, value ->> 2 AS idempotency_key, value ->> 3 AS asset_id, value ->> 4 AS call_no, value ->> 5 AS digest, value ->> 6 AS created_at, value ->> 7 AS actor_type, value ->> 8 AS actor_name, value ->> 9 AS metadata FROM json_each(:input)) AS input
), accepted AS (
	/* if related */
	SELECT judged.*,
		(SELECT last_id FROM daybook_event_log) + row_number() OVER (ORDER BY n) AS id,
		actual + row_number() OVER (PARTITION BY asset_id ORDER BY n) AS version
	FROM judged WHERE call_no NOT IN (SELECT call_no FROM judged WHERE (expected IS NOT NULL AND expected <> actual OR original_id IS NOT NULL))
	/* else */
	SELECT judged.*,
		(SELECT last_id FROM daybook_event_log) + /* if several */ row_number() OVER (ORDER BY n) /* else */ 1 /* end */ AS id,
		actual + 1 AS version
	FROM judged WHERE NOT (expected IS NOT NULL AND expected <> actual OR original_id IS NOT NULL)
	/* end */
)
	INSERT INTO daybook_event_keys (idempotency_key, digest, asset_id, event_id, version, created_at, actor_type, actor_name, metadata)
	SELECT idempotency_key, digest, asset_id, id, version, created_at, actor_type, actor_name, metadata FROM accepted WHERE idempotency_key IS NOT NULL;

-- append: store keys
INSERT INTO daybook_event_keys (idempotency_key, digest, asset_id, event_id, version, created_at, actor_type, actor_name, metadata)
SELECT idempotency_key, digest, asset_id, id, version, created_at, actor_type, actor_name, metadata
FROM (SELECT value ->> 0 AS back, value ->> 1 AS idempotency_key, value ->> 2 AS digest FROM json_each(:input)) AS input CROSS JOIN daybook_events
WHERE id = (SELECT last_id FROM daybook_event_log) - back
ON CONFLICT DO NOTHING;

-- block of a time
WITH RECURSIVE blocks (block) AS (
	SELECT CAST(:firstBlock AS BIGINT)
	UNION ALL
	SELECT block /* if newestFirst */ - 1 /* else */ + 1 /* end */ FROM blocks
	WHERE block <> CAST(:endBlock AS BIGINT) AND (
		SELECT c.created_at FROM daybook_events AS c WHERE c.id / 1024 = blocks.block + 0
			/* if filterHasSince */ AND c.created_at >= CAST(:filterSince AS BIGINT) /* end */
			/* if filterHasUntil */ AND c.created_at < CAST(:filterUntil AS BIGINT) /* end */
		ORDER BY c.created_at LIMIT 1) IS NULL)
SELECT /* if newestFirst */ min(block) /* else */ max(block) /* end */ AS block FROM blocks;

-- checkpoints: events of spans
SELECT e.id, e.version, e.created_at, e.asset_id, e.asset_type, e.event_type, e.actor_type, e.actor_name,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.metadata END AS metadata,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.data END AS data
FROM (SELECT value ->> 0 AS asset_id, value ->> 1 AS low, value ->> 2 AS high FROM json_each(:spans)) AS spans CROSS JOIN daybook_events AS e
WHERE e.asset_id = spans.asset_id AND e.version BETWEEN spans.low AND spans.high;

-- checkpoints: one short tail
SELECT e.id, e.version, e.created_at, e.asset_id, e.asset_type, e.event_type, e.actor_type, e.actor_name,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.metadata END AS metadata,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.data END AS data
FROM daybook_events AS e
WHERE e.asset_id = :asset AND e.version >= coalesce((
	/* if asset_type */
	SELECT c.version
	/* else */
	SELECT CASE WHEN (
		SELECT o.version FROM daybook_events AS o
		WHERE o.asset_id = c.asset_id AND o.asset_type <> c.asset_type AND o.version < c.version AND o.version > coalesce((
			SELECT k.version FROM daybook_events AS k
			WHERE k.id = CAST(:searched_id AS BIGINT) AND k.asset_id || '' = c.asset_id AND k.asset_type = c.asset_type), 0)
		ORDER BY o.version LIMIT 1) IS NULL THEN c.version END
	/* end */
	FROM daybook_events AS c WHERE c.asset_id = :asset AND CASE WHEN c.event_type IN (SELECT name FROM (SELECT value ->> 0 AS name FROM json_each(:types)) AS types)
		/* if asset_type */ AND c.asset_type = :asset_type /* end */
		AND c.id <= CAST(:through_id AS BIGINT)
		THEN 1 ELSE 0 END <> 0
	ORDER BY c.version DESC LIMIT 1), 0)
ORDER BY e.version LIMIT CAST(:limit AS BIGINT);

-- compact: count the listed events
UPDATE daybook_event_log SET removed = removed + CAST(:sign AS BIGINT) * (
	SELECT count(*) FROM (SELECT value ->> 0 AS id FROM json_each(:ids)) AS listed CROSS JOIN daybook_events AS e WHERE e.id = listed.id)
RETURNING removed;

-- compact: delete the listed events
	DELETE FROM daybook_events AS c
	WHERE c.id IN (
		SELECT id FROM (SELECT value ->> 0 AS id FROM json_each(:ids)) AS listed
		/* if not ignore_consumers */
		WHERE id <= coalesce((SELECT min(after_id) FROM daybook_event_consumers), id)
		/* end */
	) AND NOT ((SELECT 1 FROM daybook_event_tags AS t WHERE t.asset_id = c.asset_id AND t.version = c.version LIMIT 1) IS NOT NULL
/* if workers */ OR (
SELECT 1 FROM daybook_event_backlog AS b WHERE b.asset_id = c.asset_id AND b.version <= c.version
	AND (b.error IS NOT NULL OR b.event_id <= (SELECT after_id FROM daybook_event_consumers WHERE name = b.worker))
LIMIT 1) IS NOT NULL /* end */);

-- compact: search a window
WITH windows AS MATERIALIZED (
	SELECT asset_id, n, (
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = spans.asset_id AND e.version <= spans.high
		ORDER BY e.version DESC LIMIT 1) AS top
	FROM (SELECT value ->> 0 AS asset_id, value ->> 1 AS n, value ->> 2 AS high FROM json_each(:spans)) AS spans
)
SELECT windows.n, c.version, c.id, c.asset_type,
	CASE WHEN c.event_type IN (SELECT name FROM (SELECT value ->> 0 AS name FROM json_each(:types)) AS types) THEN 1 ELSE 0 END AS is_checkpoint,
	/* if protection */ CASE WHEN (SELECT 1 FROM daybook_event_tags AS t WHERE t.asset_id = c.asset_id AND t.version = c.version LIMIT 1) IS NOT NULL
/* if workers */ OR (
SELECT 1 FROM daybook_event_backlog AS b WHERE b.asset_id = c.asset_id AND b.version <= c.version
	AND (b.error IS NOT NULL OR b.event_id <= (SELECT after_id FROM daybook_event_consumers WHERE name = b.worker))
LIMIT 1) IS NOT NULL /* end */ THEN 1 ELSE 0 END /* else */ 0 /* end */ AS is_protected
FROM windows CROSS JOIN daybook_events AS c
WHERE c.asset_id = windows.asset_id AND c.version <= windows.top AND c.version > windows.top - CAST(:versions AS BIGINT)
	AND c.version + 0 = c.version;

-- consume: advance the cursor
UPDATE daybook_event_consumers SET after_id = CAST(:through_id AS BIGINT), updated_at = CAST(:now AS BIGINT)
WHERE name = :name AND after_id = CAST(:after_id AS BIGINT) AND generation = CAST(:generation AS BIGINT)
AND NOT (1 = 0
/* if marks */ OR EXISTS (
	SELECT seen.id FROM (SELECT * FROM (SELECT value ->> 0 AS id, value ->> 1 AS start FROM json_each(:marks)) AS marks ) AS seen
	WHERE seen.start <> (
		SELECT substr(CAST(m.created_at AS TEXT) || ' ' || CAST(m.version AS TEXT) || ' ' || m.asset_id || ' ' || m.event_type || ' ' || substr(m.data, 1, 256), 1, length(seen.start))
		FROM daybook_events AS m WHERE m.id = seen.id))
OR EXISTS (SELECT 1 FROM (SELECT value ->> 0 AS id FROM json_each(:marks)) AS seen WHERE seen.id > (SELECT last_id FROM daybook_event_log)) /* end */)
RETURNING after_id;

-- consume: has the cursor moved
SELECT 'moved' WHERE NOT EXISTS (SELECT 1 FROM daybook_event_consumers WHERE name = :name AND after_id = CAST(:after_id AS BIGINT) AND generation = CAST(:generation AS BIGINT)
AND NOT (1 = 0
/* if marks */ OR EXISTS (
	SELECT seen.id FROM (SELECT * FROM (SELECT value ->> 0 AS id, value ->> 1 AS start FROM json_each(:marks)) AS marks ) AS seen
	WHERE seen.start <> (
		SELECT substr(CAST(m.created_at AS TEXT) || ' ' || CAST(m.version AS TEXT) || ' ' || m.asset_id || ' ' || m.event_type || ' ' || substr(m.data, 1, 256), 1, length(seen.start))
		FROM daybook_events AS m WHERE m.id = seen.id))
OR EXISTS (SELECT 1 FROM (SELECT value ->> 0 AS id FROM json_each(:marks)) AS seen WHERE seen.id > (SELECT last_id FROM daybook_event_log)) /* end */));

-- consume: roll a trial back
SELECT 'tried';

-- consumers: choose the filter
INSERT INTO daybook_event_consumer_filters (name, conditions)
SELECT name, CAST(:conditions AS TEXT) FROM daybook_event_consumers WHERE name = :name
ON CONFLICT (name) DO NOTHING;

-- consumers: create
INSERT INTO daybook_event_consumers (name, after_id, generation, updated_at)
VALUES (:name, CAST(:after_id AS BIGINT), CAST(:generation AS BIGINT), CAST(:now AS BIGINT))
ON CONFLICT (name) DO NOTHING;

-- consumers: delete
DELETE FROM daybook_event_consumers WHERE name = :name RETURNING after_id;

-- consumers: drop a namesake's failure
DELETE FROM daybook_event_consumer_failures WHERE name IN (SELECT name FROM daybook_event_consumers WHERE name = :name AND after_id = CAST(:after_id AS BIGINT) AND generation = CAST(:generation AS BIGINT)
		AND NOT (1 = 0
		/* if marks */ OR EXISTS (
			SELECT seen.id FROM (SELECT * FROM (SELECT value ->> 0 AS id, value ->> 1 AS start FROM json_each(:marks)) AS marks ) AS seen
			WHERE seen.start <> (
				SELECT substr(CAST(m.created_at AS TEXT) || ' ' || CAST(m.version AS TEXT) || ' ' || m.asset_id || ' ' || m.event_type || ' ' || substr(m.data, 1, 256), 1, length(seen.start))
				FROM daybook_events AS m WHERE m.id = seen.id))
		OR EXISTS (SELECT 1 FROM (SELECT value ->> 0 AS id FROM json_each(:marks)) AS seen WHERE seen.id > (SELECT last_id FROM daybook_event_log)) /* end */));

-- consumers: drop a namesake's filter
DELETE FROM daybook_event_consumer_filters WHERE name IN (SELECT name FROM daybook_event_consumers WHERE name = :name AND after_id = CAST(:after_id AS BIGINT) AND generation = CAST(:generation AS BIGINT)
		AND NOT (1 = 0
		/* if marks */ OR EXISTS (
			SELECT seen.id FROM (SELECT * FROM (SELECT value ->> 0 AS id, value ->> 1 AS start FROM json_each(:marks)) AS marks ) AS seen
			WHERE seen.start <> (
				SELECT substr(CAST(m.created_at AS TEXT) || ' ' || CAST(m.version AS TEXT) || ' ' || m.asset_id || ' ' || m.event_type || ' ' || substr(m.data, 1, 256), 1, length(seen.start))
				FROM daybook_events AS m WHERE m.id = seen.id))
		OR EXISTS (SELECT 1 FROM (SELECT value ->> 0 AS id FROM json_each(:marks)) AS seen WHERE seen.id > (SELECT last_id FROM daybook_event_log)) /* end */));

-- consumers: forget the failure
DELETE FROM daybook_event_consumer_failures WHERE name = :name /* if passed_id */ AND last_id <= CAST(:passed_id AS BIGINT) /* end */;

-- consumers: forget the filter
DELETE FROM daybook_event_consumer_filters WHERE name = :name;

-- consumers: lag and parked events
SELECT (SELECT last_id FROM daybook_event_log) - after_id AS behind,
	/* if worker */ (SELECT count(*) FROM daybook_event_backlog WHERE worker = :name AND error IS NOT NULL) /* else */ 0 /* end */ AS parked
FROM daybook_event_consumers WHERE name = :name;

-- consumers: list
SELECT cursors.name, after_id, (SELECT last_id FROM daybook_event_log) - after_id AS behind, updated_at
	/* if failures */ , f.message, f.first_id, f.last_id, f.failed_at /* end */
FROM daybook_event_consumers AS cursors
	/* if failures */ LEFT JOIN daybook_event_consumer_failures AS f ON f.name = cursors.name AND f.last_id > after_id /* end */
ORDER BY cursors.name;

-- consumers: lock the log
UPDATE daybook_event_log SET last_id = last_id;

-- consumers: may the rebuild commit
SELECT CASE
	WHEN NOT EXISTS (SELECT 1 FROM daybook_event_consumers WHERE name = :name AND after_id = CAST(:after_id AS BIGINT) AND generation = CAST(:generation AS BIGINT)
	AND NOT (1 = 0
	/* if marks */ OR EXISTS (
		SELECT seen.id FROM (SELECT * FROM (SELECT value ->> 0 AS id, value ->> 1 AS start FROM json_each(:marks)) AS marks ) AS seen
		WHERE seen.start <> (
			SELECT substr(CAST(m.created_at AS TEXT) || ' ' || CAST(m.version AS TEXT) || ' ' || m.asset_id || ' ' || m.event_type || ' ' || substr(m.data, 1, 256), 1, length(seen.start))
			FROM daybook_events AS m WHERE m.id = seen.id))
	OR EXISTS (SELECT 1 FROM (SELECT value ->> 0 AS id FROM json_each(:marks)) AS seen WHERE seen.id > (SELECT last_id FROM daybook_event_log)) /* end */)) THEN 'misdirected'
	/* if refuse_compacted */
	WHEN (SELECT removed FROM daybook_event_log) > 0 THEN (
		SELECT 'compacted'
		FROM (SELECT asset_id FROM daybook_events GROUP BY asset_id HAVING count(*) < max(version)) AS thinned CROSS JOIN daybook_events AS e
		WHERE e.asset_id = thinned.asset_id AND e.version > 1
			AND (SELECT c.id FROM daybook_events AS c WHERE c.asset_id = e.asset_id AND c.version = e.version - 1) IS NULL
			AND (e.event_type <> :tombstone OR coalesce(e.metadata, :several) <> :several
				AND EXISTS (SELECT 1 FROM daybook_events AS c WHERE c.asset_id = e.asset_id AND c.asset_type <> e.asset_type))
			/* if asset_types */
			AND EXISTS (SELECT 1 FROM daybook_events AS c WHERE c.asset_id = e.asset_id AND (c.asset_type IN (SELECT value ->> 0 AS name FROM json_each(:asset_types))) IS TRUE)
			/* end */
		LIMIT 1)
	/* end */
END;

-- consumers: read a cursor
SELECT after_id, generation FROM daybook_event_consumers WHERE name = :name;

-- consumers: read the state
SELECT coalesce((SELECT conditions FROM daybook_event_consumer_filters WHERE name = :name), '') AS conditions,
	coalesce((SELECT last_id FROM daybook_event_consumer_failures WHERE name = :name), 0) AS failed_to_id;

-- consumers: reset
INSERT INTO daybook_event_consumers (name, after_id, generation, updated_at)
VALUES (:name, CAST(:after_id AS BIGINT), CAST(:generation AS BIGINT), CAST(:now AS BIGINT))
ON CONFLICT (name) DO UPDATE SET after_id = excluded.after_id, generation = excluded.generation, updated_at = excluded.updated_at;

-- consumers: store a failure
INSERT INTO daybook_event_consumer_failures (name, first_id, last_id, failed_at, message)
SELECT name, CAST(:first_id AS BIGINT), CAST(:last_id AS BIGINT), CAST(:now AS BIGINT),
	CASE WHEN (SELECT count(*) FROM (SELECT value ->> 0 AS id FROM json_each(:page)) AS page CROSS JOIN daybook_events AS e WHERE e.id = page.id) = CAST(:events AS BIGINT)
		THEN CAST(:message AS TEXT) ELSE CAST(:erased_message AS TEXT) END
FROM daybook_event_consumers WHERE name = :name AND after_id = CAST(:after_id AS BIGINT) AND generation = CAST(:generation AS BIGINT)
AND NOT (1 = 0
/* if marks */ OR EXISTS (
	SELECT seen.id FROM (SELECT * FROM (SELECT value ->> 0 AS id, value ->> 1 AS start FROM json_each(:marks)) AS marks ) AS seen
	WHERE seen.start <> (
		SELECT substr(CAST(m.created_at AS TEXT) || ' ' || CAST(m.version AS TEXT) || ' ' || m.asset_id || ' ' || m.event_type || ' ' || substr(m.data, 1, 256), 1, length(seen.start))
		FROM daybook_events AS m WHERE m.id = seen.id))
OR EXISTS (SELECT 1 FROM (SELECT value ->> 0 AS id FROM json_each(:marks)) AS seen WHERE seen.id > (SELECT last_id FROM daybook_event_log)) /* end */)
ON CONFLICT (name) DO UPDATE
SET first_id = excluded.first_id, last_id = excluded.last_id, failed_at = excluded.failed_at, message = excluded.message;

-- count the events that exist
SELECT count(*) AS existing FROM (SELECT value ->> 0 AS id FROM json_each(:wanted)) AS wanted CROSS JOIN daybook_events AS e WHERE e.id = wanted.id;

-- edge of a window on an asset
SELECT coalesce((
	SELECT e.id FROM daybook_events AS e WHERE e.asset_id = :filterAssetID
	/* if afterVersion */ AND e.version > CAST(:afterVersion AS BIGINT) /* end */
	/* if afterID */ AND e.version > coalesce(
		(SELECT version FROM daybook_events WHERE id = CAST(:afterID AS BIGINT) AND asset_id || '' = :filterAssetID),
		(SELECT version FROM daybook_events WHERE asset_id = :filterAssetID AND id + 0 <= CAST(:afterID AS BIGINT) ORDER BY version DESC LIMIT 1),
		0) /* end */
	/* if beforeID */ AND e.id + 0 < CAST(:beforeID AS BIGINT) AND e.version < coalesce(
		(SELECT version FROM daybook_events WHERE id = CAST(:beforeID AS BIGINT) AND asset_id || '' = :filterAssetID),
		9223372036854775807) /* end */
	ORDER BY e.version /* if newestFirst */ DESC /* end */ LIMIT 1 OFFSET CAST(:scanRows AS BIGINT)), 0) AS edge;

-- edge of a window on types
WITH RECURSIVE found (id, n) AS (
	SELECT CAST(/* if newestFirst */ :highID /* else */ :afterID /* end */ AS BIGINT), 0
	UNION ALL
	SELECT (
		SELECT /* if newestFirst */ max(id) /* else */ min(id) /* end */ FROM (
			SELECT (
				SELECT c.id + 0 FROM daybook_events AS c WHERE c.event_type = wanted.name
				/* if newestFirst */
					AND c.id + 0 < found.id + 0 AND c.id + 0 > CAST(:afterID AS BIGINT) + 0 ORDER BY c.id + 0 DESC
				/* else */
					AND c.id + 0 > found.id + 0 AND c.id + 0 < CAST(:highID AS BIGINT) + 0 ORDER BY c.id + 0
				/* end */
				LIMIT 1) AS id
			FROM (SELECT value ->> 0 AS name FROM json_each(:indexedTypes)) AS wanted) AS next_of_type
	), n + 1
	FROM found WHERE id IS NOT NULL /* if seeks */ AND n <= CAST(:seeks AS BIGINT) /* end */)
SELECT coalesce(max(id), 0) AS edge FROM found WHERE n > CAST(:seeks AS BIGINT);

-- end of the log
SELECT last_id,
	 0  AS standby,
	(SELECT CAST(m.created_at AS TEXT) || ' ' || CAST(m.version AS TEXT) || ' ' || m.asset_id || ' ' || m.event_type || ' ' FROM daybook_events AS m WHERE m.id = last_id) AS description,
	/* if marks */ coalesce((SELECT min(id) FROM (
		SELECT seen.id FROM (SELECT * FROM (SELECT value ->> 0 AS id, value ->> 1 AS start FROM json_each(:marks)) AS marks ) AS seen
		WHERE seen.start <> (
			SELECT substr(CAST(m.created_at AS TEXT) || ' ' || CAST(m.version AS TEXT) || ' ' || m.asset_id || ' ' || m.event_type || ' ' || substr(m.data, 1, 256), 1, length(seen.start))
			FROM daybook_events AS m WHERE m.id = seen.id)) AS replaced), 0) /* else */ 0 /* end */ AS replaced_id
FROM daybook_event_log;

-- erase 1: count each asset's events
SELECT n, (SELECT count(*) FROM daybook_events AS e WHERE e.asset_id = listed.asset_id AND e.id + 0 <= (SELECT last_id FROM daybook_event_log)
	/* if asset_type */ AND e.asset_type = :asset_type AND e.event_type <> :type /* end */) AS events
FROM (SELECT value ->> 0 AS asset_id, value ->> 1 AS n FROM json_each(:assets)) AS listed;

-- erase 2: store the tombstones
INSERT INTO daybook_events (id, version, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data)
SELECT (SELECT last_id FROM daybook_event_log) + row_number() OVER (ORDER BY n),
	(SELECT e.version + 1 FROM daybook_events AS e WHERE e.asset_id = found.asset_id ORDER BY e.version DESC LIMIT 1),
	CAST(:now AS BIGINT), CAST(:size AS BIGINT) + CASE WHEN several THEN length(CAST(:several AS TEXT)) ELSE 0 END, asset_id, asset_type, CAST(:type AS TEXT),
	CAST(:actor_type AS TEXT), CAST(:actor_name AS TEXT), CASE WHEN several THEN CAST(:several AS TEXT) ELSE CAST(:metadata AS TEXT) END, CAST(:data AS TEXT)
FROM (
	SELECT asset_id, n, (SELECT e.asset_type FROM daybook_events AS e WHERE e.asset_id = listed.asset_id AND e.id + 0 <= (SELECT last_id FROM daybook_event_log)
	/* if asset_type */ AND e.asset_type = :asset_type AND e.event_type <> :type /* end */ ORDER BY e.version DESC LIMIT 1) AS asset_type,
		/* if asset_type */ 1 = 0 /* else */ (
			SELECT min(e.asset_type) <> max(e.asset_type) OR count(CASE WHEN e.event_type = :type AND e.metadata = :several THEN 1 END) > 0
			FROM daybook_events AS e WHERE e.asset_id = listed.asset_id AND e.id + 0 <= (SELECT last_id FROM daybook_event_log)
	/* if asset_type */ AND e.asset_type = :asset_type AND e.event_type <> :type /* end */)
		/* end */ AS several
	FROM (SELECT value ->> 0 AS asset_id, value ->> 1 AS n FROM json_each(:assets)) AS listed
) AS found WHERE asset_type IS NOT NULL
RETURNING id, version, created_at, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data;

-- erase 3: delete the keys of one asset type
DELETE FROM daybook_event_keys AS k
WHERE k.asset_id IN (SELECT asset_id FROM (SELECT value ->> 0 AS asset_id, value ->> 1 AS n FROM json_each(:assets)) AS listed)
	AND (SELECT e.asset_type FROM daybook_events AS e WHERE e.id = k.event_id) = :asset_type;

-- erase 4: count the events as removed
UPDATE daybook_event_log SET removed = removed + (
	SELECT count(*) FROM (SELECT value ->> 0 AS asset_id, value ->> 1 AS n FROM json_each(:assets)) AS listed CROSS JOIN daybook_events AS e WHERE e.asset_id = listed.asset_id AND e.id + 0 <= (SELECT last_id FROM daybook_event_log)
	/* if asset_type */ AND e.asset_type = :asset_type AND e.event_type <> :type /* end */);

-- erase 5: delete the events
DELETE FROM daybook_events WHERE id IN (
	SELECT e.id FROM (SELECT value ->> 0 AS asset_id, value ->> 1 AS n FROM json_each(:assets)) AS listed CROSS JOIN daybook_events AS e WHERE e.asset_id = listed.asset_id AND e.id + 0 <= (SELECT last_id FROM daybook_event_log)
	/* if asset_type */ AND e.asset_type = :asset_type AND e.event_type <> :type /* end */);

-- erase 6: delete their tags
DELETE FROM daybook_event_tags AS t
WHERE t.asset_id IN (SELECT asset_id FROM (SELECT value ->> 0 AS asset_id, value ->> 1 AS n FROM json_each(:assets)) AS listed)
	AND (SELECT e.id FROM daybook_events AS e WHERE e.asset_id = t.asset_id AND e.version = t.version) IS NULL;

-- erase 7: delete the keys of streams that hold only a tombstone
DELETE FROM daybook_event_keys WHERE asset_id IN (
	SELECT asset_id FROM (SELECT value ->> 0 AS asset_id, value ->> 1 AS n FROM json_each(:assets)) AS listed
	WHERE (SELECT e.id FROM daybook_events AS e WHERE e.asset_id = listed.asset_id ORDER BY e.version LIMIT 1) > (SELECT last_id FROM daybook_event_log));

-- erase 8: strip the other keys whose events are gone
UPDATE daybook_event_keys AS k SET digest = :bare_digest, actor_type = :actor_type, actor_name = :actor_name, metadata = NULL
WHERE k.asset_id IN (
	SELECT asset_id FROM (SELECT value ->> 0 AS asset_id, value ->> 1 AS n FROM json_each(:assets)) AS listed
	WHERE (SELECT e.id FROM daybook_events AS e WHERE e.asset_id = listed.asset_id ORDER BY e.version DESC LIMIT 1) > (SELECT last_id FROM daybook_event_log)
) AND (SELECT e.id FROM daybook_events AS e WHERE e.id = k.event_id) IS NULL;

-- erase 9: move the head past the tombstones
UPDATE daybook_event_log SET last_id = (SELECT max(id) FROM daybook_events) WHERE last_id < (SELECT max(id) FROM daybook_events);

-- erase: asset types of a stream
SELECT DISTINCT asset_type FROM daybook_events WHERE asset_id = :asset ORDER BY asset_type;

-- erase: blank the errors that may quote the events
UPDATE daybook_event_consumer_failures AS f SET message = :erased_message
WHERE EXISTS (SELECT 1 FROM (SELECT value ->> 0 AS asset_id, value ->> 1 AS n FROM json_each(:assets)) AS listed CROSS JOIN daybook_events AS e WHERE e.asset_id = listed.asset_id AND e.id + 0 <= (SELECT last_id FROM daybook_event_log)
	/* if asset_type */ AND e.asset_type = :asset_type AND e.event_type <> :type /* end */ AND e.id + 0 BETWEEN f.first_id AND f.last_id)
	OR f.last_id - f.first_id > 10000
	OR (SELECT count(*) FROM daybook_events AS e WHERE e.id BETWEEN f.first_id AND f.last_id) <= f.last_id - f.first_id;

-- get
SELECT e.id, e.version, e.created_at, e.asset_id, e.asset_type, e.event_type, e.actor_type, e.actor_name,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.metadata END AS metadata,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.data END AS data
FROM daybook_events AS e WHERE e.asset_id = :assetID AND e.version = CAST(:version AS BIGINT);

-- guard against a matching event
SELECT CAST(e.id AS TEXT) FROM daybook_events AS e
WHERE e.id > CAST(:afterID AS BIGINT) AND (1 = 1
	/* if filterAssetID */ AND e.asset_id = :filterAssetID /* end */
	/* if filterNarrows */ AND CASE WHEN 1 = 1
	/* if filterAssetPrefix */ AND substr(e.asset_id, 1, CAST(:filterAssetPrefixLength AS INTEGER)) = :filterAssetPrefix /* end */
	/* if filterAssetTypes */ AND (e.asset_type IN (SELECT value ->> 0 AS name FROM json_each(:filterAssetTypes))
		/* if filterTombstone */ OR e.event_type = :filterTombstone AND coalesce(e.metadata, '') = :filterSeveralTypes /* end */) /* end */
	AND (/* if filterTombstone */ e.event_type = :filterTombstone OR /* end */ 1 = 1
		/* if filterTypePrefix */ AND substr(e.event_type, 1, CAST(:filterTypePrefixLength AS INTEGER)) = :filterTypePrefix /* end */
		/* if filterTypes */ AND e.event_type IN (SELECT value ->> 0 AS name FROM json_each(:filterTypes)) /* end */
		/* if filterHasSince */ AND e.created_at >= CAST(:filterSince AS BIGINT) /* end */
		/* if filterHasUntil */ AND e.created_at < CAST(:filterUntil AS BIGINT) /* end */
		/* if filterActorType */ AND e.actor_type = :filterActorType AND e.actor_name = :filterActorName /* end */
		/* if filterMetadata */ AND e.metadata IS NOT NULL AND NOT EXISTS (
			SELECT 1 FROM (SELECT value ->> 0 AS name, value ->> 1 AS content FROM json_each(:filterMetadata)) AS wanted
			WHERE NOT EXISTS (SELECT 1 FROM json_each(e.metadata) AS held WHERE held.key = wanted.name AND held.value = wanted.content)
		) /* end */)
	THEN 1 ELSE 0 END <> 0 /* end */)
ORDER BY e.id LIMIT 1;

-- hook: store what a query yields
INSERT INTO daybook_events (id, version, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data)
SELECT (SELECT last_id FROM daybook_event_log) + row_number() OVER (ORDER BY created_at, asset_id), coalesce((
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = input.asset_id ORDER BY e.version DESC LIMIT 1), 0) + 1,
	created_at,  length(CAST(data AS BLOB)) ,
	asset_id, asset_type, event_type, :actor_type, :source, NULL, data
FROM (the_query_of_another_store) AS input
RETURNING id, version, created_at, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data;

-- keys: purge
DELETE FROM daybook_event_keys WHERE (asset_id, idempotency_key) IN (
	SELECT asset_id, idempotency_key FROM daybook_event_keys WHERE created_at < CAST(:before AS BIGINT) LIMIT CAST(:limit AS BIGINT))
RETURNING event_id;

-- page of an asset
SELECT e.id, e.version, e.created_at, e.asset_id, e.asset_type, e.event_type, e.actor_type, e.actor_name,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.metadata END AS metadata,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.data END AS data
FROM daybook_events AS e
WHERE (1 = 1
		/* if filterAssetID */ AND e.asset_id = :filterAssetID /* end */
		/* if filterNarrows */ AND CASE WHEN 1 = 1
		/* if filterAssetPrefix */ AND substr(e.asset_id, 1, CAST(:filterAssetPrefixLength AS INTEGER)) = :filterAssetPrefix /* end */
		/* if filterAssetTypes */ AND (e.asset_type IN (SELECT value ->> 0 AS name FROM json_each(:filterAssetTypes))
			/* if filterTombstone */ OR e.event_type = :filterTombstone AND coalesce(e.metadata, '') = :filterSeveralTypes /* end */) /* end */
		AND (/* if filterTombstone */ e.event_type = :filterTombstone OR /* end */ 1 = 1
			/* if filterTypePrefix */ AND substr(e.event_type, 1, CAST(:filterTypePrefixLength AS INTEGER)) = :filterTypePrefix /* end */
			/* if filterTypes */ AND e.event_type IN (SELECT value ->> 0 AS name FROM json_each(:filterTypes)) /* end */
			/* if filterHasSince */ AND e.created_at >= CAST(:filterSince AS BIGINT) /* end */
			/* if filterHasUntil */ AND e.created_at < CAST(:filterUntil AS BIGINT) /* end */
			/* if filterActorType */ AND e.actor_type = :filterActorType AND e.actor_name = :filterActorName /* end */
			/* if filterMetadata */ AND e.metadata IS NOT NULL AND NOT EXISTS (
				SELECT 1 FROM (SELECT value ->> 0 AS name, value ->> 1 AS content FROM json_each(:filterMetadata)) AS wanted
				WHERE NOT EXISTS (SELECT 1 FROM json_each(e.metadata) AS held WHERE held.key = wanted.name AND held.value = wanted.content)
			) /* end */)
		THEN 1 ELSE 0 END <> 0 /* end */)
	/* if afterVersion */ AND e.version > CAST(:afterVersion AS BIGINT) /* end */
	/* if afterID */ AND e.version > coalesce(
		(SELECT version FROM daybook_events WHERE id = CAST(:afterID AS BIGINT) AND asset_id || '' = :filterAssetID),
		(SELECT version FROM daybook_events WHERE asset_id = :filterAssetID AND id + 0 <= CAST(:afterID AS BIGINT) ORDER BY version DESC LIMIT 1),
		0) /* end */
	/* if beforeID */ AND e.id + 0 < CAST(:beforeID AS BIGINT) AND e.version < coalesce(
		(SELECT version FROM daybook_events WHERE id = CAST(:beforeID AS BIGINT) AND asset_id || '' = :filterAssetID),
		9223372036854775807) /* end */
	/* if marks */ AND NOT EXISTS (
		SELECT seen.id FROM (SELECT * FROM (SELECT value ->> 0 AS id, value ->> 1 AS start FROM json_each(:marks)) AS marks ) AS seen
		WHERE seen.start <> (
			SELECT substr(CAST(m.created_at AS TEXT) || ' ' || CAST(m.version AS TEXT) || ' ' || m.asset_id || ' ' || m.event_type || ' ' || substr(m.data, 1, 256), 1, length(seen.start))
			FROM daybook_events AS m WHERE m.id = seen.id)) /* end */
ORDER BY e.version /* if newestFirst */ DESC /* end */
LIMIT CAST(:limit AS BIGINT);

-- page of some types
WITH RECURSIVE found (id, n) AS (
	SELECT CAST(/* if newestFirst */ :highID /* else */ :afterID /* end */ AS BIGINT), 0
	UNION ALL
	SELECT (
		SELECT /* if newestFirst */ max(id) /* else */ min(id) /* end */ FROM (
			SELECT (
				SELECT c.id + 0 FROM daybook_events AS c WHERE c.event_type = wanted.name
				/* if newestFirst */
					AND c.id + 0 < found.id + 0 AND c.id + 0 > CAST(:afterID AS BIGINT) + 0 ORDER BY c.id + 0 DESC
				/* else */
					AND c.id + 0 > found.id + 0 AND c.id + 0 < CAST(:highID AS BIGINT) + 0 ORDER BY c.id + 0
				/* end */
				LIMIT 1) AS id
			FROM (SELECT value ->> 0 AS name FROM json_each(:indexedTypes)) AS wanted) AS next_of_type
	), n + 1
	FROM found WHERE id IS NOT NULL /* if seeks */ AND n <= CAST(:seeks AS BIGINT) /* end */)
SELECT e.id, e.version, e.created_at, e.asset_id, e.asset_type, e.event_type, e.actor_type, e.actor_name,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.metadata END AS metadata,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.data END AS data
FROM daybook_events AS e
WHERE  e.id IN (SELECT id FROM found WHERE n > 0)
	AND (1 = 1
		/* if filterAssetID */ AND e.asset_id = :filterAssetID /* end */
		/* if filterNarrows */ AND CASE WHEN 1 = 1
		/* if filterAssetPrefix */ AND substr(e.asset_id, 1, CAST(:filterAssetPrefixLength AS INTEGER)) = :filterAssetPrefix /* end */
		/* if filterAssetTypes */ AND (e.asset_type IN (SELECT value ->> 0 AS name FROM json_each(:filterAssetTypes))
			/* if filterTombstone */ OR e.event_type = :filterTombstone AND coalesce(e.metadata, '') = :filterSeveralTypes /* end */) /* end */
		AND (/* if filterTombstone */ e.event_type = :filterTombstone OR /* end */ 1 = 1
			/* if filterTypePrefix */ AND substr(e.event_type, 1, CAST(:filterTypePrefixLength AS INTEGER)) = :filterTypePrefix /* end */
			/* if filterTypes */ AND e.event_type IN (SELECT value ->> 0 AS name FROM json_each(:filterTypes)) /* end */
			/* if filterHasSince */ AND e.created_at >= CAST(:filterSince AS BIGINT) /* end */
			/* if filterHasUntil */ AND e.created_at < CAST(:filterUntil AS BIGINT) /* end */
			/* if filterActorType */ AND e.actor_type = :filterActorType AND e.actor_name = :filterActorName /* end */
			/* if filterMetadata */ AND e.metadata IS NOT NULL AND NOT EXISTS (
				SELECT 1 FROM (SELECT value ->> 0 AS name, value ->> 1 AS content FROM json_each(:filterMetadata)) AS wanted
				WHERE NOT EXISTS (SELECT 1 FROM json_each(e.metadata) AS held WHERE held.key = wanted.name AND held.value = wanted.content)
			) /* end */)
		THEN 1 ELSE 0 END <> 0 /* end */)
	/* if marks */ AND NOT EXISTS (
		SELECT seen.id FROM (SELECT * FROM (SELECT value ->> 0 AS id, value ->> 1 AS start FROM json_each(:marks)) AS marks ) AS seen
		WHERE seen.start <> (
			SELECT substr(CAST(m.created_at AS TEXT) || ' ' || CAST(m.version AS TEXT) || ' ' || m.asset_id || ' ' || m.event_type || ' ' || substr(m.data, 1, 256), 1, length(seen.start))
			FROM daybook_events AS m WHERE m.id = seen.id)) /* end */
ORDER BY e.id /* if newestFirst */ DESC /* end */
LIMIT CAST(:limit AS BIGINT);

-- page of the log
SELECT e.id, e.version, e.created_at, e.asset_id, e.asset_type, e.event_type, e.actor_type, e.actor_name,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.metadata END AS metadata,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.data END AS data
FROM daybook_events AS e
WHERE e.id > CAST(:afterID AS BIGINT)
	/* if beforeID */ AND e.id < CAST(:beforeID AS BIGINT) /* end */
	AND (1 = 1
		/* if filterAssetID */ AND e.asset_id = :filterAssetID /* end */
		/* if filterNarrows */ AND CASE WHEN 1 = 1
		/* if filterAssetPrefix */ AND substr(e.asset_id, 1, CAST(:filterAssetPrefixLength AS INTEGER)) = :filterAssetPrefix /* end */
		/* if filterAssetTypes */ AND (e.asset_type IN (SELECT value ->> 0 AS name FROM json_each(:filterAssetTypes))
			/* if filterTombstone */ OR e.event_type = :filterTombstone AND coalesce(e.metadata, '') = :filterSeveralTypes /* end */) /* end */
		AND (/* if filterTombstone */ e.event_type = :filterTombstone OR /* end */ 1 = 1
			/* if filterTypePrefix */ AND substr(e.event_type, 1, CAST(:filterTypePrefixLength AS INTEGER)) = :filterTypePrefix /* end */
			/* if filterTypes */ AND e.event_type IN (SELECT value ->> 0 AS name FROM json_each(:filterTypes)) /* end */
			/* if filterHasSince */ AND e.created_at >= CAST(:filterSince AS BIGINT) /* end */
			/* if filterHasUntil */ AND e.created_at < CAST(:filterUntil AS BIGINT) /* end */
			/* if filterActorType */ AND e.actor_type = :filterActorType AND e.actor_name = :filterActorName /* end */
			/* if filterMetadata */ AND e.metadata IS NOT NULL AND NOT EXISTS (
				SELECT 1 FROM (SELECT value ->> 0 AS name, value ->> 1 AS content FROM json_each(:filterMetadata)) AS wanted
				WHERE NOT EXISTS (SELECT 1 FROM json_each(e.metadata) AS held WHERE held.key = wanted.name AND held.value = wanted.content)
			) /* end */)
		THEN 1 ELSE 0 END <> 0 /* end */)
	/* if marks */ AND NOT EXISTS (
		SELECT seen.id FROM (SELECT * FROM (SELECT value ->> 0 AS id, value ->> 1 AS start FROM json_each(:marks)) AS marks ) AS seen
		WHERE seen.start <> (
			SELECT substr(CAST(m.created_at AS TEXT) || ' ' || CAST(m.version AS TEXT) || ' ' || m.asset_id || ' ' || m.event_type || ' ' || substr(m.data, 1, 256), 1, length(seen.start))
			FROM daybook_events AS m WHERE m.id = seen.id)) /* end */
ORDER BY e.id /* if newestFirst */ DESC /* end */
LIMIT CAST(:limit AS BIGINT);

-- probe for news
SELECT CAST(last_id AS TEXT)
	|| coalesce((SELECT ' ' || CAST(m.created_at AS TEXT) || ' ' || CAST(m.version AS TEXT) || ' ' || m.asset_id || ' ' || m.event_type || ' ' FROM daybook_events AS m WHERE m.id = last_id), '')
	/* if consumer */ || (SELECT ' ' || count(*) || ' ' || coalesce(sum(generation % 1000000007), 0) FROM daybook_event_consumers) /* end */
FROM daybook_event_log LIMIT 1;

-- read the head
SELECT last_id, removed FROM daybook_event_log;

-- repair: read the totals
SELECT CAST((SELECT last_id FROM daybook_event_log) AS TEXT) AS last_id,
	CAST((SELECT removed FROM daybook_event_log) AS TEXT) AS removed,
	CAST(coalesce((SELECT max(id) FROM daybook_events), 0) AS TEXT) AS newest,
	CAST(coalesce(sum(events), 0) AS TEXT) AS events,
	CAST(coalesce(sum(CASE WHEN version BETWEEN 1 AND id THEN version END), 0) AS TEXT) AS versions
FROM (SELECT count(*) AS events, max(version) AS version, max(id) AS id FROM daybook_events GROUP BY asset_id) AS streams;

-- repair: set the count
UPDATE daybook_event_log SET removed = CAST(:missing AS BIGINT) WHERE removed = CAST(:counted AS BIGINT) RETURNING removed;

-- span of the log
SELECT coalesce((SELECT id FROM daybook_events WHERE id > CAST(:afterID AS BIGINT) /* if beforeID */ AND id < CAST(:beforeID AS BIGINT) /* end */ ORDER BY id LIMIT 1), 0) AS lowest,
	coalesce((SELECT id FROM daybook_events WHERE id > CAST(:afterID AS BIGINT) /* if beforeID */ AND id < CAST(:beforeID AS BIGINT) /* end */ ORDER BY id DESC LIMIT 1), 0) AS highest;

-- streams
WITH RECURSIVE assets (asset_id, n) AS (
	/* if asset */
	SELECT (SELECT asset_id FROM daybook_events WHERE asset_id = :asset LIMIT 1), 1
	/* else */
	SELECT (SELECT asset_id FROM daybook_events WHERE asset_id > :after_asset ORDER BY asset_id LIMIT 1), 1
	UNION ALL
	SELECT (SELECT e.asset_id FROM daybook_events AS e WHERE e.asset_id > assets.asset_id ORDER BY e.asset_id LIMIT 1), n + 1
	FROM assets WHERE asset_id IS NOT NULL AND n < CAST(:page_size AS BIGINT)
	/* end */
)
SELECT assets.asset_id,
	(SELECT e.version FROM daybook_events AS e WHERE e.asset_id = assets.asset_id ORDER BY e.version LIMIT 1) AS oldest,
	coalesce((
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = assets.asset_id AND e.id + 0 <= CAST(:through_id AS BIGINT)
		ORDER BY e.version DESC LIMIT 1), 0) AS newest,
	coalesce(k.version, 0) AS checkpoint,
	coalesce(k.asset_type, '') AS checkpoint_asset_type,
	/* if find_mixed */
	(
		SELECT e.version FROM daybook_events AS e
		WHERE e.asset_id = k.asset_id AND e.version < k.version AND e.asset_type <> k.asset_type
		ORDER BY e.version LIMIT 1)
	/* else */
	NULL
	/* end */
	AS first_of_another_type
FROM assets LEFT JOIN daybook_events AS k ON k.id = (
	SELECT c.id FROM daybook_events AS c
	WHERE c.asset_id = assets.asset_id AND CASE WHEN c.event_type IN (SELECT name FROM (SELECT value ->> 0 AS name FROM json_each(:types)) AS types)
		/* if asset_type */ AND c.asset_type = :asset_type /* end */
		AND c.id <= CAST(:through_id AS BIGINT)
		THEN 1 ELSE 0 END <> 0
	ORDER BY c.version DESC LIMIT 1)
WHERE assets.asset_id IS NOT NULL ORDER BY n;

-- tags: create
INSERT INTO daybook_event_tags (id, asset_id, name, message, version, actor_type, actor_name, created_at)
SELECT (SELECT coalesce(max(id), 0) + 1 FROM daybook_event_tags), asset_id, CAST(:name AS TEXT), CAST(:message AS TEXT), version,
	CAST(:actor_type AS TEXT), CAST(:actor_name AS TEXT), CAST(:now AS BIGINT)
FROM daybook_events WHERE asset_id = :asset AND version = CAST(:version AS BIGINT)
ON CONFLICT (asset_id, name) DO NOTHING
RETURNING id;

-- tags: delete
DELETE FROM daybook_event_tags WHERE asset_id = :asset AND name = :name RETURNING id;

-- tags: find the event
SELECT id FROM daybook_events WHERE asset_id = :asset AND version = CAST(:version AS BIGINT);

-- tags: get
SELECT asset_id, name, message, version, actor_type, actor_name, created_at FROM daybook_event_tags WHERE asset_id = :asset AND name = :name;

-- tags: list
SELECT id, asset_id, name, message, version, actor_type, actor_name, created_at FROM daybook_event_tags
WHERE /* if asset */ asset_id = :asset AND /* end */ id > CAST(:after_id AS BIGINT)
ORDER BY id LIMIT CAST(:limit AS BIGINT);

-- version
SELECT coalesce((
			SELECT e.version FROM daybook_events AS e WHERE e.asset_id = :assetID ORDER BY e.version DESC LIMIT 1), 0) AS version;

-- workers: a page of parked events
SELECT b.attempts, b.error, e.id, e.version, e.created_at, e.asset_id, e.asset_type, e.event_type, e.actor_type, e.actor_name,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.metadata END AS metadata,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.data END AS data
FROM daybook_event_backlog AS b CROSS JOIN daybook_events AS e
WHERE b.worker = :name AND b.asset_id > :after AND b.error IS NOT NULL AND e.id = b.event_id
ORDER BY b.asset_id LIMIT CAST(:limit AS BIGINT);

-- workers: a page of the backlog
SELECT asset_id, version, event_id, attempts, CASE WHEN error IS NULL THEN 0 ELSE 1 END AS parked
FROM daybook_event_backlog
WHERE worker = :name AND asset_id > :after /* if not with_parked */ AND error IS NULL /* end */
ORDER BY asset_id LIMIT CAST(:limit AS BIGINT);

-- workers: delete entries of the backlog
DELETE FROM daybook_event_backlog WHERE worker = :name AND asset_id IN (SELECT value ->> 0 AS asset_id FROM json_each(:assets));

-- workers: forget the backlog of an earlier cursor
DELETE FROM daybook_event_backlog WHERE worker = :name AND NOT EXISTS (
SELECT 1 FROM daybook_event_workers AS w JOIN daybook_event_consumers AS c ON c.name = w.name AND c.generation = w.generation
WHERE w.name = :name);

-- workers: forget the place of an earlier cursor
DELETE FROM daybook_event_workers WHERE name = :name AND holder = 0 AND NOT EXISTS (
SELECT 1 FROM daybook_event_workers AS w JOIN daybook_event_consumers AS c ON c.name = w.name AND c.generation = w.generation
WHERE w.name = :name);

-- workers: free the lease
UPDATE daybook_event_workers SET holder = 0 WHERE name = :name AND holder = CAST(:holder AS BIGINT);

-- workers: get listed events
SELECT e.id, e.version, e.created_at, e.asset_id, e.asset_type, e.event_type, e.actor_type, e.actor_name,
CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.metadata END AS metadata,
CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.data END AS data FROM (SELECT value ->> 0 AS id FROM json_each(:ids)) AS listed CROSS JOIN daybook_events AS e WHERE e.id = listed.id;

-- workers: is the lease in use
SELECT 'taken' FROM daybook_event_workers
WHERE name = :name AND holder NOT IN (0, CAST(:holder AS BIGINT))
	AND (holder <> CAST(:seen_holder AS BIGINT) OR beat <> CAST(:seen_beat AS BIGINT));

-- workers: is the lease lost
SELECT 'lost' WHERE NOT EXISTS (
	SELECT 1 FROM daybook_event_workers AS w JOIN daybook_event_consumers AS c ON c.name = w.name AND c.generation = w.generation
	WHERE w.name = :name AND w.holder = CAST(:holder AS BIGINT) AND w.beat <= CAST(:beat AS BIGINT))
OR (1 = 0
/* if marks */ OR EXISTS (
	SELECT seen.id FROM (SELECT * FROM (SELECT value ->> 0 AS id, value ->> 1 AS start FROM json_each(:marks)) AS marks ) AS seen
	WHERE seen.start <> (
		SELECT substr(CAST(m.created_at AS TEXT) || ' ' || CAST(m.version AS TEXT) || ' ' || m.asset_id || ' ' || m.event_type || ' ' || substr(m.data, 1, 256), 1, length(seen.start))
		FROM daybook_events AS m WHERE m.id = seen.id))
OR EXISTS (SELECT 1 FROM (SELECT value ->> 0 AS id FROM json_each(:marks)) AS seen WHERE seen.id > (SELECT last_id FROM daybook_event_log)) /* end */);

-- workers: move the cursor
UPDATE daybook_event_consumers SET after_id = CAST(:cursor_id AS BIGINT), updated_at = CAST(:now AS BIGINT)
WHERE name = :name AND after_id < CAST(:cursor_id AS BIGINT);

-- workers: outline the next events of assets
WITH stretches AS MATERIALIZED (
	SELECT asset_id, n, width, (
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = listed.asset_id AND e.version >= listed.version
		ORDER BY e.version LIMIT 1) AS low
	FROM (SELECT value ->> 0 AS asset_id, value ->> 1 AS n, value ->> 2 AS version, value ->> 3 AS width FROM json_each(:assets)) AS listed
)
SELECT stretches.n, e.id, e.version, e.size, CASE WHEN (1 = 1
		/* if filterAssetID */ AND e.asset_id = :filterAssetID /* end */
		/* if filterNarrows */ AND CASE WHEN 1 = 1
		/* if filterAssetPrefix */ AND substr(e.asset_id, 1, CAST(:filterAssetPrefixLength AS INTEGER)) = :filterAssetPrefix /* end */
		/* if filterAssetTypes */ AND (e.asset_type IN (SELECT value ->> 0 AS name FROM json_each(:filterAssetTypes))
			/* if filterTombstone */ OR e.event_type = :filterTombstone AND coalesce(e.metadata, '') = :filterSeveralTypes /* end */) /* end */
		AND (/* if filterTombstone */ e.event_type = :filterTombstone OR /* end */ 1 = 1
			/* if filterTypePrefix */ AND substr(e.event_type, 1, CAST(:filterTypePrefixLength AS INTEGER)) = :filterTypePrefix /* end */
			/* if filterTypes */ AND e.event_type IN (SELECT value ->> 0 AS name FROM json_each(:filterTypes)) /* end */
			/* if filterHasSince */ AND e.created_at >= CAST(:filterSince AS BIGINT) /* end */
			/* if filterHasUntil */ AND e.created_at < CAST(:filterUntil AS BIGINT) /* end */
			/* if filterActorType */ AND e.actor_type = :filterActorType AND e.actor_name = :filterActorName /* end */
			/* if filterMetadata */ AND e.metadata IS NOT NULL AND NOT EXISTS (
				SELECT 1 FROM (SELECT value ->> 0 AS name, value ->> 1 AS content FROM json_each(:filterMetadata)) AS wanted
				WHERE NOT EXISTS (SELECT 1 FROM json_each(e.metadata) AS held WHERE held.key = wanted.name AND held.value = wanted.content)
			) /* end */)
		THEN 1 ELSE 0 END <> 0 /* end */) THEN 1 ELSE 0 END AS selected
FROM stretches CROSS JOIN daybook_events AS e
WHERE e.asset_id = stretches.asset_id AND e.version >= stretches.low AND e.version < stretches.low + stretches.width;

-- workers: raise the format
UPDATE daybook_event_format SET version = 2 WHERE version < 2;

-- workers: renew the lease
UPDATE daybook_event_workers SET beat = CAST(:beat AS BIGINT) /* if through_id */, through_id = CAST(:through_id AS BIGINT) /* end */
WHERE name = :name;

-- workers: status
SELECT coalesce(w.holder, 0) AS holder, coalesce(w.beat, 0) AS beat, coalesce(w.lease_ms, 0) AS lease_ms,
	CASE WHEN w.generation = c.generation AND w.through_id > c.after_id THEN w.through_id ELSE c.after_id END AS through_id,
	c.generation, coalesce(w.revision, 0) AS revision, (SELECT removed FROM daybook_event_log) AS removals
FROM daybook_event_consumers AS c LEFT JOIN daybook_event_workers AS w ON w.name = c.name
WHERE c.name = :name;

-- workers: store entries of the backlog
INSERT INTO daybook_event_backlog (worker, asset_id, version, event_id, attempts, error)
SELECT CAST(:name AS TEXT), asset_id, version, event_id, attempts, error
FROM (SELECT value ->> 0 AS asset_id, value ->> 1 AS version, value ->> 2 AS event_id, value ->> 3 AS attempts, value ->> 4 AS error FROM json_each(:entries)) AS entries WHERE 1 = 1
ON CONFLICT (worker, asset_id) DO UPDATE
SET version = excluded.version, event_id = excluded.event_id, attempts = excluded.attempts, error = excluded.error
WHERE excluded.version >= daybook_event_backlog.version;

-- workers: take the lease
INSERT INTO daybook_event_workers AS w (name, generation, through_id, revision, holder, beat, lease_ms)
SELECT name, generation, after_id, 0, CAST(:holder AS BIGINT), 0, CAST(:lease_ms AS BIGINT)
FROM daybook_event_consumers WHERE name = :name
ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, beat = 0, lease_ms = excluded.lease_ms, generation = excluded.generation,
	through_id = CASE WHEN w.generation = excluded.generation THEN w.through_id ELSE excluded.through_id END;

-- workers: tell the holder of a change
UPDATE daybook_event_workers SET revision = revision + 1 WHERE name = :name;

-- workers: tell the holders of erased events
	UPDATE daybook_event_workers SET revision = revision + 1 WHERE name IN (SELECT b.worker FROM daybook_event_backlog AS b WHERE b.asset_id IN (SELECT value ->> 0 AS asset_id FROM json_each(:assets)) AND b.error IS NOT NULL
AND (SELECT e.id FROM daybook_events AS e WHERE e.id = b.event_id) IS NULL);

-- workers: unpark
UPDATE daybook_event_backlog SET attempts = 0, error = NULL /* if drop */, version = version + 1, event_id = event_id + 1 /* end */
WHERE worker = :name AND error IS NOT NULL
	/* if event_id */
	AND asset_id = (SELECT asset_id FROM daybook_events WHERE id = CAST(:event_id AS BIGINT)) AND event_id = CAST(:event_id AS BIGINT)
	/* end */
RETURNING attempts;

-- workers: unpark erased events
	UPDATE daybook_event_backlog AS b SET attempts = 0, error = NULL WHERE b.asset_id IN (SELECT value ->> 0 AS asset_id FROM json_each(:assets)) AND b.error IS NOT NULL
AND (SELECT e.id FROM daybook_events AS e WHERE e.id = b.event_id) IS NULL;

-- workers: which listed events are gone
SELECT id FROM (SELECT value ->> 0 AS id FROM json_each(:ids)) AS listed WHERE (SELECT e.id FROM daybook_events AS e WHERE e.id = listed.id) IS NULL;
