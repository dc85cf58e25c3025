-- the busiest streams
SELECT asset_id || '' AS asset, count(*) AS stored FROM daybook_events
WHERE id > CAST(:after_id AS BIGINT) AND id <= CAST(:last_id AS BIGINT)
GROUP BY 1 ORDER BY stored DESC, asset LIMIT CAST(:limit AS BIGINT);

-- the ledger's totals
SELECT (SELECT count(*) FROM daybook_authorizations) AS authorizations, count(*) AS charges,
	count(CASE WHEN created_at > CAST(:hour_ago AS BIGINT) AND created_at <= CAST(:now AS BIGINT) THEN 1 END) AS of_the_hour
FROM daybook_charges;

-- the log's head
SELECT last_id, removed, (SELECT created_at FROM daybook_events WHERE id = last_id) AS newest_at FROM daybook_event_log;

-- the longest streams
SELECT asset_id, count(*) AS stored FROM daybook_events GROUP BY asset_id ORDER BY stored DESC, asset_id LIMIT CAST(:limit AS BIGINT);

-- the parked events of each worker
SELECT worker, count(*) AS parked FROM daybook_event_backlog WHERE error IS NOT NULL GROUP BY worker;

-- the recent events' times
SELECT count(*) AS recent,
	count(CASE WHEN created_at > CAST(:since AS BIGINT) AND created_at <= CAST(:now AS BIGINT) THEN 1 END) AS of_the_hour,
	coalesce(min(created_at), 0) AS earliest
FROM daybook_events WHERE id > CAST(:after_id AS BIGINT) AND id <= CAST(:last_id AS BIGINT);

-- unfinished charges by age
SELECT count(CASE WHEN updated_at > CAST(:minute_ago AS BIGINT) THEN 1 END) AS within_minute,
	count(CASE WHEN updated_at > CAST(:hour_ago AS BIGINT) THEN 1 END) AS within_hour,
	count(CASE WHEN updated_at > CAST(:day_ago AS BIGINT) THEN 1 END) AS within_day,
	count(*) AS unfinished, min(updated_at) AS oldest_at
FROM daybook_charges
WHERE NOT ((payment = 'failed' OR payment = 'refunded' OR payment = 'released') OR payment = 'settled' AND fulfillment = 'completed');
