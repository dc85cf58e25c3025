-- append: advance the head
UPDATE daybook_event_log SET last_id = last_id + CAST(:count AS BIGINT);

-- append: catch the head up
UPDATE daybook_event_log SET last_id = (SELECT max(id) FROM daybook_events)
WHERE last_id < (SELECT max(id) FROM daybook_events);

-- append: guard against a refusal
SELECT CAST(n AS TEXT) || ':' || CAST(actual AS TEXT) FROM (
	SELECT input.*, coalesce((
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = input.asset_id ORDER BY e.version DESC LIMIT 1), 0) AS actual, /* if keyed */(
		SELECT k.event_id FROM daybook_event_keys AS k
		WHERE k.asset_id = input.asset_id AND k.idempotency_key = input.idempotency_key
			AND k.event_id <= (SELECT last_id FROM daybook_event_log))/* else */CAST(NULL AS BIGINT)/* end */ AS original_id
	FROM (SELECT value ->> 0 AS n, value ->> 1 AS expected, value ->> 2 AS idempotency_key, value ->> 3 AS asset_id FROM json_each(:input)) AS input) AS judged
WHERE (expected IS NOT NULL AND expected <> actual OR original_id IS NOT NULL) ORDER BY n LIMIT 1;

-- append: guard against a stored key
SELECT 'seen' FROM (
	SELECT input.*, coalesce((
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = input.asset_id ORDER BY e.version DESC LIMIT 1), 0) AS actual, /* if keyed */(
		SELECT k.event_id FROM daybook_event_keys AS k
		WHERE k.asset_id = input.asset_id AND k.idempotency_key = input.idempotency_key
			AND k.event_id <= (SELECT last_id FROM daybook_event_log))/* else */CAST(NULL AS BIGINT)/* end */ AS original_id
	FROM (SELECT value ->> 0 AS n, value ->> 1 AS expected, value ->> 2 AS idempotency_key, value ->> 3 AS asset_id FROM json_each(:input)) AS input) AS judged
WHERE original_id IS NOT NULL LIMIT 1;

-- append: refusals
WITH judged AS (
	SELECT input.*, coalesce((
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = input.asset_id ORDER BY e.version DESC LIMIT 1), 0) AS actual, /* if keyed */(
		SELECT k.event_id FROM daybook_event_keys AS k
		WHERE k.asset_id = input.asset_id AND k.idempotency_key = input.idempotency_key
			AND k.event_id <= (SELECT last_id FROM daybook_event_log))/* else */CAST(NULL AS BIGINT)/* end */ AS original_id
	FROM (SELECT value ->> 0 AS n, value ->> 1 AS expected, value ->> 2 AS idempotency_key, value ->> 3 AS asset_id FROM json_each(:input)) AS input)
SELECT judged.n, judged.actual, k.event_id, k.version, k.digest, k.created_at, k.actor_type, k.actor_name, k.metadata
FROM judged
LEFT JOIN daybook_event_keys AS k ON k.asset_id = judged.asset_id AND k.idempotency_key = judged.idempotency_key
WHERE (expected IS NOT NULL AND expected <> actual OR original_id IS NOT NULL);

-- append: store a list
INSERT INTO daybook_events (id, version, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data)
SELECT (SELECT last_id FROM daybook_event_log) - back, coalesce((
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = input.asset_id ORDER BY e.version DESC LIMIT 1), 0) + step, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data
FROM (SELECT value ->> 0 AS back, value ->> 1 AS step, value ->> 2 AS created_at, value ->> 3 AS size, value ->> 4 AS asset_id, value ->> 5 AS asset_type, value ->> 6 AS event_type, value ->> 7 AS actor_type, value ->> 8 AS actor_name, value ->> 9 AS metadata, value ->> 10 AS data FROM json_each(:input)) AS input
RETURNING id, version;

-- append: store accepted events
WITH judged AS (
	SELECT input.*, coalesce((
		SELECT e.version FROM daybook_events AS e WHERE e.asset_id = input.asset_id ORDER BY e.version DESC LIMIT 1), 0) AS actual, /* if keyed */(
		SELECT k.event_id FROM daybook_event_keys AS k
		WHERE k.asset_id = input.asset_id AND k.idempotency_key = input.idempotency_key
			AND k.event_id <= (SELECT last_id FROM daybook_event_log))/* else */CAST(NULL AS BIGINT)/* end */ AS original_id
	FROM (SELECT value ->> 0 AS n, value ->> 1 AS expected, value ->> 2 AS idempotency_key, value ->> 3 AS call_no, value ->> 4 AS digest, value ->> 5 AS created_at, value ->> 6 AS size, value ->> 7 AS asset_id, value ->> 8 AS asset_type, value ->> 9 AS event_type, value ->> 10 AS actor_type, value ->> 11 AS actor_name, value ->> 12 AS metadata, value ->> 13 AS data FROM json_each(:input)) AS input
), accepted AS (
	/* if several */
	SELECT judged.*,
		(SELECT last_id FROM daybook_event_log) + row_number() OVER (ORDER BY n) AS id,
		actual + row_number() OVER (PARTITION BY asset_id ORDER BY n) AS version
	FROM judged WHERE call_no NOT IN (SELECT call_no FROM judged WHERE (expected IS NOT NULL AND expected <> actual OR original_id IS NOT NULL))
	/* else */
	SELECT judged.*, (SELECT last_id FROM daybook_event_log) + 1 AS id, actual + 1 AS version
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
			AND k.event_id <= (SELECT last_id FROM daybook_event_log))/* else */CAST(NULL AS BIGINT)/* end */ AS original_id
	FROM (SELECT value ->> 0 AS n, value ->> 1 AS expected, value ->> 2 AS idempotency_key, value ->> 3 AS call_no, value ->> 4 AS digest, value ->> 5 AS created_at, value ->> 6 AS size, value ->> 7 AS asset_id, value ->> 8 AS asset_type, value ->> 9 AS event_type, value ->> 10 AS actor_type, value ->> 11 AS actor_name, value ->> 12 AS metadata, value ->> 13 AS data FROM json_each(:input)) AS input
), accepted AS (
	/* if several */
	SELECT judged.*,
		(SELECT last_id FROM daybook_event_log) + row_number() OVER (ORDER BY n) AS id,
		actual + row_number() OVER (PARTITION BY asset_id ORDER BY n) AS version
	FROM judged WHERE call_no NOT IN (SELECT call_no FROM judged WHERE (expected IS NOT NULL AND expected <> actual OR original_id IS NOT NULL))
	/* else */
	SELECT judged.*, (SELECT last_id FROM daybook_event_log) + 1 AS id, actual + 1 AS version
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
SELECT last_id,  0  AS standby FROM daybook_event_log;

-- epoch of an asset
SELECT (SELECT last_id FROM daybook_event_log) AS last_id, coalesce(max(version), 0) - count(*) AS removed
FROM daybook_events WHERE asset_id = :assetID;

-- events of spans
SELECT e.id, e.version, e.created_at, e.asset_id, e.asset_type, e.event_type, e.actor_type, e.actor_name,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.metadata END AS metadata,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.data END AS data
FROM (SELECT value ->> 0 AS asset_id, value ->> 1 AS low, value ->> 2 AS high FROM json_each(:spans)) AS spans CROSS JOIN daybook_events AS e
WHERE e.asset_id = spans.asset_id AND e.version BETWEEN spans.low AND spans.high AND (1 = 1
		/* if filterAssetID */ AND e.asset_id = :filterAssetID /* end */
		/* if filterAssetPrefix */ AND substr(e.asset_id, 1, CAST(:filterAssetPrefixLength AS INTEGER)) = :filterAssetPrefix /* end */
		/* if filterAssetTypes */ AND (e.asset_type IN (SELECT value ->> 0 AS name FROM json_each(:filterAssetTypes))) IS TRUE /* end */
		AND (/* if filterTombstone */ e.event_type = :filterTombstone OR /* end */ 1 = 1
			/* if filterTypePrefix */ AND substr(e.event_type, 1, CAST(:filterTypePrefixLength AS INTEGER)) = :filterTypePrefix /* end */
			/* if filterTypes */ AND (e.event_type IN (SELECT value ->> 0 AS name FROM json_each(:filterTypes))) IS TRUE /* end */
			/* if filterHasSince */ AND e.created_at >= CAST(:filterSince AS BIGINT) /* end */
			/* if filterHasUntil */ AND e.created_at < CAST(:filterUntil AS BIGINT) /* end */
			/* if filterActorType */ AND e.actor_type = :filterActorType AND e.actor_name = :filterActorName /* end */
			/* if filterMetadata */ AND e.metadata IS NOT NULL AND (NOT EXISTS (
				SELECT 1 FROM (SELECT value ->> 0 AS name, value ->> 1 AS content FROM json_each(:filterMetadata)) AS wanted
				WHERE NOT EXISTS (SELECT 1 FROM json_each(e.metadata) AS held WHERE held.key = wanted.name AND held.value = wanted.content)
			)) IS TRUE /* end */));

-- get
SELECT e.id, e.version, e.created_at, e.asset_id, e.asset_type, e.event_type, e.actor_type, e.actor_name,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.metadata END AS metadata,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.data END AS data
FROM daybook_events AS e WHERE e.asset_id = :assetID AND e.version = CAST(:version AS BIGINT);

-- guard against a matching event
SELECT CAST(e.id AS TEXT) FROM daybook_events AS e
WHERE e.id > CAST(:afterID AS BIGINT) AND (1 = 1
	/* if filterAssetID */ AND e.asset_id = :filterAssetID /* end */
	/* if filterAssetPrefix */ AND substr(e.asset_id, 1, CAST(:filterAssetPrefixLength AS INTEGER)) = :filterAssetPrefix /* end */
	/* if filterAssetTypes */ AND (e.asset_type IN (SELECT value ->> 0 AS name FROM json_each(:filterAssetTypes))) IS TRUE /* end */
	AND (/* if filterTombstone */ e.event_type = :filterTombstone OR /* end */ 1 = 1
		/* if filterTypePrefix */ AND substr(e.event_type, 1, CAST(:filterTypePrefixLength AS INTEGER)) = :filterTypePrefix /* end */
		/* if filterTypes */ AND (e.event_type IN (SELECT value ->> 0 AS name FROM json_each(:filterTypes))) IS TRUE /* end */
		/* if filterHasSince */ AND e.created_at >= CAST(:filterSince AS BIGINT) /* end */
		/* if filterHasUntil */ AND e.created_at < CAST(:filterUntil AS BIGINT) /* end */
		/* if filterActorType */ AND e.actor_type = :filterActorType AND e.actor_name = :filterActorName /* end */
		/* if filterMetadata */ AND e.metadata IS NOT NULL AND (NOT EXISTS (
			SELECT 1 FROM (SELECT value ->> 0 AS name, value ->> 1 AS content FROM json_each(:filterMetadata)) AS wanted
			WHERE NOT EXISTS (SELECT 1 FROM json_each(e.metadata) AS held WHERE held.key = wanted.name AND held.value = wanted.content)
		)) IS TRUE /* end */))
ORDER BY e.id LIMIT 1;

-- one asset from its checkpoint
SELECT e.id, e.version, e.created_at, e.asset_id, e.asset_type, e.event_type, e.actor_type, e.actor_name,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.metadata END AS metadata,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.data END AS data
FROM daybook_events AS e
WHERE (1 = 1
		/* if filterAssetID */ AND e.asset_id = :filterAssetID /* end */
		/* if filterAssetPrefix */ AND substr(e.asset_id, 1, CAST(:filterAssetPrefixLength AS INTEGER)) = :filterAssetPrefix /* end */
		/* if filterAssetTypes */ AND (e.asset_type IN (SELECT value ->> 0 AS name FROM json_each(:filterAssetTypes))) IS TRUE /* end */
		AND (/* if filterTombstone */ e.event_type = :filterTombstone OR /* end */ 1 = 1
			/* if filterTypePrefix */ AND substr(e.event_type, 1, CAST(:filterTypePrefixLength AS INTEGER)) = :filterTypePrefix /* end */
			/* if filterTypes */ AND (e.event_type IN (SELECT value ->> 0 AS name FROM json_each(:filterTypes))) IS TRUE /* end */
			/* if filterHasSince */ AND e.created_at >= CAST(:filterSince AS BIGINT) /* end */
			/* if filterHasUntil */ AND e.created_at < CAST(:filterUntil AS BIGINT) /* end */
			/* if filterActorType */ AND e.actor_type = :filterActorType AND e.actor_name = :filterActorName /* end */
			/* if filterMetadata */ AND e.metadata IS NOT NULL AND (NOT EXISTS (
				SELECT 1 FROM (SELECT value ->> 0 AS name, value ->> 1 AS content FROM json_each(:filterMetadata)) AS wanted
				WHERE NOT EXISTS (SELECT 1 FROM json_each(e.metadata) AS held WHERE held.key = wanted.name AND held.value = wanted.content)
			)) IS TRUE /* end */)) AND e.version >= coalesce((
	SELECT c.version FROM daybook_events AS c WHERE c.asset_id = :filterAssetID AND (c.event_type IN (SELECT value ->> 0 AS name FROM json_each(:types))) IS TRUE
	ORDER BY c.version DESC LIMIT 1), 0)
ORDER BY e.version LIMIT CAST(:limit AS BIGINT);

-- page of an asset
SELECT e.id, e.version, e.created_at, e.asset_id, e.asset_type, e.event_type, e.actor_type, e.actor_name,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.metadata END AS metadata,
	CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.data END AS data
FROM daybook_events AS e
WHERE (1 = 1
		/* if filterAssetID */ AND e.asset_id = :filterAssetID /* end */
		/* if filterAssetPrefix */ AND substr(e.asset_id, 1, CAST(:filterAssetPrefixLength AS INTEGER)) = :filterAssetPrefix /* end */
		/* if filterAssetTypes */ AND (e.asset_type IN (SELECT value ->> 0 AS name FROM json_each(:filterAssetTypes))) IS TRUE /* end */
		AND (/* if filterTombstone */ e.event_type = :filterTombstone OR /* end */ 1 = 1
			/* if filterTypePrefix */ AND substr(e.event_type, 1, CAST(:filterTypePrefixLength AS INTEGER)) = :filterTypePrefix /* end */
			/* if filterTypes */ AND (e.event_type IN (SELECT value ->> 0 AS name FROM json_each(:filterTypes))) IS TRUE /* end */
			/* if filterHasSince */ AND e.created_at >= CAST(:filterSince AS BIGINT) /* end */
			/* if filterHasUntil */ AND e.created_at < CAST(:filterUntil AS BIGINT) /* end */
			/* if filterActorType */ AND e.actor_type = :filterActorType AND e.actor_name = :filterActorName /* end */
			/* if filterMetadata */ AND e.metadata IS NOT NULL AND (NOT EXISTS (
				SELECT 1 FROM (SELECT value ->> 0 AS name, value ->> 1 AS content FROM json_each(:filterMetadata)) AS wanted
				WHERE NOT EXISTS (SELECT 1 FROM json_each(e.metadata) AS held WHERE held.key = wanted.name AND held.value = wanted.content)
			)) IS TRUE /* end */))
	/* if afterVersion */ AND e.version > CAST(:afterVersion AS BIGINT) /* end */
	/* if afterID */ AND e.version > coalesce(
		(SELECT version FROM daybook_events WHERE id = CAST(:afterID AS BIGINT) AND asset_id || '' = :filterAssetID),
		(SELECT version FROM daybook_events WHERE asset_id = :filterAssetID AND id + 0 <= CAST(:afterID AS BIGINT) ORDER BY version DESC LIMIT 1),
		0) /* end */
	/* if beforeID */ AND e.id + 0 < CAST(:beforeID AS BIGINT) AND e.version < coalesce(
		(SELECT version FROM daybook_events WHERE id = CAST(:beforeID AS BIGINT) AND asset_id || '' = :filterAssetID),
		9223372036854775807) /* end */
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
		/* if filterAssetPrefix */ AND substr(e.asset_id, 1, CAST(:filterAssetPrefixLength AS INTEGER)) = :filterAssetPrefix /* end */
		/* if filterAssetTypes */ AND (e.asset_type IN (SELECT value ->> 0 AS name FROM json_each(:filterAssetTypes))) IS TRUE /* end */
		AND (/* if filterTombstone */ e.event_type = :filterTombstone OR /* end */ 1 = 1
			/* if filterTypePrefix */ AND substr(e.event_type, 1, CAST(:filterTypePrefixLength AS INTEGER)) = :filterTypePrefix /* end */
			/* if filterTypes */ AND (e.event_type IN (SELECT value ->> 0 AS name FROM json_each(:filterTypes))) IS TRUE /* end */
			/* if filterHasSince */ AND e.created_at >= CAST(:filterSince AS BIGINT) /* end */
			/* if filterHasUntil */ AND e.created_at < CAST(:filterUntil AS BIGINT) /* end */
			/* if filterActorType */ AND e.actor_type = :filterActorType AND e.actor_name = :filterActorName /* end */
			/* if filterMetadata */ AND e.metadata IS NOT NULL AND (NOT EXISTS (
				SELECT 1 FROM (SELECT value ->> 0 AS name, value ->> 1 AS content FROM json_each(:filterMetadata)) AS wanted
				WHERE NOT EXISTS (SELECT 1 FROM json_each(e.metadata) AS held WHERE held.key = wanted.name AND held.value = wanted.content)
			)) IS TRUE /* end */))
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
		/* if filterAssetPrefix */ AND substr(e.asset_id, 1, CAST(:filterAssetPrefixLength AS INTEGER)) = :filterAssetPrefix /* end */
		/* if filterAssetTypes */ AND (e.asset_type IN (SELECT value ->> 0 AS name FROM json_each(:filterAssetTypes))) IS TRUE /* end */
		AND (/* if filterTombstone */ e.event_type = :filterTombstone OR /* end */ 1 = 1
			/* if filterTypePrefix */ AND substr(e.event_type, 1, CAST(:filterTypePrefixLength AS INTEGER)) = :filterTypePrefix /* end */
			/* if filterTypes */ AND (e.event_type IN (SELECT value ->> 0 AS name FROM json_each(:filterTypes))) IS TRUE /* end */
			/* if filterHasSince */ AND e.created_at >= CAST(:filterSince AS BIGINT) /* end */
			/* if filterHasUntil */ AND e.created_at < CAST(:filterUntil AS BIGINT) /* end */
			/* if filterActorType */ AND e.actor_type = :filterActorType AND e.actor_name = :filterActorName /* end */
			/* if filterMetadata */ AND e.metadata IS NOT NULL AND (NOT EXISTS (
				SELECT 1 FROM (SELECT value ->> 0 AS name, value ->> 1 AS content FROM json_each(:filterMetadata)) AS wanted
				WHERE NOT EXISTS (SELECT 1 FROM json_each(e.metadata) AS held WHERE held.key = wanted.name AND held.value = wanted.content)
			)) IS TRUE /* end */))
ORDER BY e.id /* if newestFirst */ DESC /* end */
LIMIT CAST(:limit AS BIGINT);

-- probe for news
SELECT CAST(last_id AS TEXT)
	/* if consumer */ || (SELECT ' ' || count(*) || ' ' || coalesce(sum(generation % 1000000007), 0) FROM daybook_event_consumers) /* end */
FROM daybook_event_log;

-- read the head
SELECT last_id, removed FROM daybook_event_log;

-- span of the log
SELECT coalesce((SELECT id FROM daybook_events WHERE id > CAST(:afterID AS BIGINT) /* if beforeID */ AND id < CAST(:beforeID AS BIGINT) /* end */ ORDER BY id LIMIT 1), 0) AS lowest,
	coalesce((SELECT id FROM daybook_events WHERE id > CAST(:afterID AS BIGINT) /* if beforeID */ AND id < CAST(:beforeID AS BIGINT) /* end */ ORDER BY id DESC LIMIT 1), 0) AS highest;

-- version
SELECT coalesce((SELECT version FROM daybook_events WHERE asset_id = :assetID ORDER BY version DESC LIMIT 1), 0) AS version;
