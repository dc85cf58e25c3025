-- a payer's authorizations
SELECT id FROM daybook_authorizations WHERE payer = :payer AND id > :after ORDER BY id LIMIT CAST(:limit AS BIGINT);

-- a payer's newest charges
SELECT id, payer, resource, currency, CAST(amount_micros AS TEXT) AS amount, payment, fulfillment, created_at FROM daybook_charges
WHERE payer = :payer
	/* if before_id */ AND created_at <= CAST(:before AS BIGINT) AND (created_at < CAST(:before AS BIGINT) OR id < :before_id) /* end */
ORDER BY created_at DESC, id DESC LIMIT CAST(:limit AS BIGINT);

-- the oldest parked events
SELECT worker, asset_id, error, event_id, attempts FROM daybook_event_backlog WHERE error IS NOT NULL
ORDER BY event_id, worker LIMIT CAST(:limit AS BIGINT);

-- the stored version before another
SELECT coalesce((
	SELECT version FROM daybook_events WHERE asset_id = :asset AND version < CAST(:oldest AS BIGINT) ORDER BY version DESC LIMIT 1), 0) AS version;

-- the tags of some versions
SELECT version, name, substr(message, 1, 200) AS message FROM daybook_event_tags
WHERE asset_id = :asset AND version BETWEEN CAST(:oldest AS BIGINT) AND CAST(:newest AS BIGINT)
ORDER BY version DESC, name LIMIT CAST(:limit AS BIGINT);

-- the times of a sample of events
SELECT created_at FROM (
	SELECT (SELECT e.created_at FROM daybook_events AS e WHERE e.id = sample.id) AS created_at FROM (SELECT value ->> 0 AS id FROM json_each(:sample)) AS sample
) AS times;
