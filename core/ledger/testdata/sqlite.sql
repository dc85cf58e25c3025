-- audit grants
SELECT authorization_id, grant_id, CAST(sum(used) AS TEXT) AS used_text, CAST(sum(drawn) AS TEXT) AS drawn_text
FROM (
	SELECT authorization_id, id AS grant_id, used_micros AS used, 0 AS drawn
	FROM daybook_ledger_grants WHERE authorization_id > :after AND authorization_id <= :last
	UNION ALL
	SELECT c.authorization_id, d.grant_id, 0,
		CASE WHEN c.share > d.to_micros THEN d.to_micros ELSE c.share END - d.from_micros
	FROM (
		SELECT c.id, c.authorization_id, CASE WHEN (c.payment = 'reserved' OR c.payment = 'settling' OR c.payment = 'unknown' AND coalesce(c.pending, '') <> 'refund') THEN c.reserved_micros WHEN (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') THEN c.amount_micros ELSE 0 END AS share
		FROM daybook_ledger_terms AS t CROSS JOIN daybook_charges AS c
		WHERE t.authorization_id > :after AND t.authorization_id <= :last AND c.authorization_id = t.authorization_id
	) AS c CROSS JOIN daybook_ledger_draws AS d
	WHERE d.charge_id = c.id AND c.share > d.from_micros
) AS uses
GROUP BY authorization_id, grant_id HAVING sum(used) <> sum(drawn) ORDER BY authorization_id, grant_id;

-- audit refunds
SELECT authorization_id, id, problem FROM (
	SELECT c.authorization_id, c.id, CASE
		WHEN sum(CASE WHEN r.state = 'succeeded' THEN r.amount_micros END) > c.reserved_micros - c.amount_micros
			THEN 'its amount and the refunds that succeeded add up to more than its hold'
		WHEN sum(CASE WHEN r.state = 'pending' THEN r.amount_micros END) > CASE WHEN c.payment = 'settled' THEN c.amount_micros ELSE 0 END
			THEN 'its pending refunds add up to more than is left of its payment'
	END AS problem
	FROM daybook_charges AS c CROSS JOIN daybook_ledger_refunds AS r
	WHERE c.authorization_id > :after AND c.authorization_id <= :last AND r.charge_id = c.id
	GROUP BY c.authorization_id, c.id, c.payment, c.reserved_micros, c.amount_micros
) AS judged WHERE problem IS NOT NULL ORDER BY authorization_id, id;

-- audit terms
SELECT a.id, CAST(coalesce(t.granted_micros, 0) AS TEXT) AS granted_text,
	CAST(coalesce(sum((g.amount_micros) >> 32), 0) AS TEXT) AS granted_high,
	CAST(coalesce(sum((g.amount_micros) & 4294967295), 0) AS TEXT) AS granted_low,
	CAST(coalesce(t.drawn_micros, 0) AS TEXT) AS drawn_text,
	CAST(coalesce(sum((g.used_micros) >> 32), 0) AS TEXT) AS used_high,
	CAST(coalesce(sum((g.used_micros) & 4294967295), 0) AS TEXT) AS used_low,
	count(CASE WHEN g.currency <> coalesce(a.limit_currency, '') OR g.id IS NOT NULL AND a.kind = 'single' THEN 1 END) AS strays
FROM daybook_authorizations AS a
LEFT JOIN daybook_ledger_terms AS t ON t.authorization_id = a.id
LEFT JOIN daybook_ledger_grants AS g ON g.authorization_id = a.id
WHERE a.id > :after AND a.id <= :last AND (t.authorization_id IS NOT NULL OR g.id IS NOT NULL)
GROUP BY a.id, t.granted_micros, t.drawn_micros;

-- audit totals
SELECT a.id, CAST(a.reserved_micros AS TEXT) AS reserved_text,
	CAST(coalesce(sum((CASE WHEN (c.payment = 'reserved' OR c.payment = 'settling' OR c.payment = 'unknown' AND coalesce(c.pending, '') <> 'refund') THEN c.reserved_micros END) >> 32), 0) AS TEXT) AS reserved_high,
	CAST(coalesce(sum((CASE WHEN (c.payment = 'reserved' OR c.payment = 'settling' OR c.payment = 'unknown' AND coalesce(c.pending, '') <> 'refund') THEN c.reserved_micros END) & 4294967295), 0) AS TEXT) AS reserved_low,
	CAST(a.consumed_micros AS TEXT) AS consumed_text,
	CAST(coalesce(sum((CASE WHEN (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') THEN c.amount_micros END) >> 32), 0) AS TEXT) AS consumed_high,
	CAST(coalesce(sum((CASE WHEN (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') THEN c.amount_micros END) & 4294967295), 0) AS TEXT) AS consumed_low,
	a.unreleased, count(CASE WHEN c.payment <> 'released' THEN 1 END) AS counted,
	count(CASE WHEN (c.payment = 'reserved' OR c.payment = 'settling' OR c.payment = 'unknown' AND coalesce(c.pending, '') <> 'refund') AND c.reserved_micros > 0 AND c.currency <> a.reserved_currency
		OR (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') AND c.amount_micros > 0 AND c.currency <> a.consumed_currency THEN 1 END) AS strays
FROM (
	SELECT id, reserved_micros, reserved_currency, consumed_micros, consumed_currency, unreleased
	FROM daybook_authorizations WHERE id > :after ORDER BY id LIMIT CAST(:limit AS BIGINT)
) AS a LEFT JOIN daybook_charges AS c ON c.authorization_id = a.id
GROUP BY a.id, a.reserved_micros, a.consumed_micros, a.unreleased ORDER BY a.id;

-- available
SELECT a.reserved_currency, CAST(CASE
	WHEN input.at >= a.expires_at OR a.kind = 'single' AND a.unreleased > 0 THEN 0
	/* if terms */ WHEN t.revoked_at IS NOT NULL THEN 0 /* end */
	ELSE (coalesce(a.limit_micros, 9223372036854775807) - a.consumed_micros - a.reserved_micros
	/* if terms */
		+ coalesce(t.drawn_micros, 0)
		+ (SELECT CAST(coalesce(sum(g.amount_micros - g.used_micros), 0) AS BIGINT) FROM daybook_ledger_grants AS g
			WHERE g.authorization_id = a.id AND g.usable_until > input.at)
	/* end */)
END AS TEXT) AS room
FROM (SELECT CAST(:at AS BIGINT) AS at) AS input CROSS JOIN daybook_authorizations AS a
/* if terms */ LEFT JOIN daybook_ledger_terms AS t ON t.authorization_id = a.id /* end */
WHERE a.id = :id;

-- begin a refund: insert
INSERT INTO daybook_ledger_refunds (charge_id, key, amount_micros, state, created_at, updated_at)
SELECT :charge, :key, CAST(:micros AS BIGINT), 'pending', CAST(:at AS BIGINT), CAST(:at AS BIGINT)
FROM (
	SELECT authorization_id FROM daybook_ledger_terms
	WHERE write_token = CAST(:token AS BIGINT)
		AND authorization_id = /* if charge */ (SELECT authorization_id FROM daybook_charges WHERE id = :charge) /* else */ :authorization /* end */) AS amended;

-- begin a refund: judge
SELECT /* if staged */ nullif(verdict, 'repeated') /* else */ verdict /* end */ AS verdict FROM (
	SELECT c.authorization_id, CASE
		WHEN c.id IS NULL THEN 'conflict'
		WHEN c.authorization_id <> :locked THEN 'wrong_lock'
		WHEN c.currency <> :currency THEN 'charge_currency'
		WHEN r.amount_micros = input.micros THEN 'repeated'
		WHEN r.key IS NOT NULL THEN 'other_amount'
		WHEN c.payment <> 'settled' THEN 'conflict'
		WHEN input.micros > c.amount_micros - (
			SELECT coalesce(sum(CASE WHEN p.state = 'pending' THEN p.amount_micros END), 0) FROM daybook_ledger_refunds AS p WHERE p.charge_id = c.id
		) THEN 'above_paid'
	END AS verdict
	FROM (SELECT CAST(:micros AS BIGINT) AS micros) AS input
	LEFT JOIN daybook_charges AS c ON c.id = :charge
	LEFT JOIN daybook_ledger_refunds AS r ON r.charge_id = :charge AND r.key = :key
) AS judged;

-- begin a refund: stamp
INSERT INTO daybook_ledger_terms (authorization_id, write_token)
SELECT authorization_id, CAST(:token AS BIGINT) FROM (
	SELECT c.authorization_id, CASE
		WHEN c.id IS NULL THEN 'conflict'
		WHEN c.authorization_id <> :locked THEN 'wrong_lock'
		WHEN c.currency <> :currency THEN 'charge_currency'
		WHEN r.amount_micros = input.micros THEN 'repeated'
		WHEN r.key IS NOT NULL THEN 'other_amount'
		WHEN c.payment <> 'settled' THEN 'conflict'
		WHEN input.micros > c.amount_micros - (
			SELECT coalesce(sum(CASE WHEN p.state = 'pending' THEN p.amount_micros END), 0) FROM daybook_ledger_refunds AS p WHERE p.charge_id = c.id
		) THEN 'above_paid'
	END AS verdict
	FROM (SELECT CAST(:micros AS BIGINT) AS micros) AS input
	LEFT JOIN daybook_charges AS c ON c.id = :charge
	LEFT JOIN daybook_ledger_refunds AS r ON r.charge_id = :charge AND r.key = :key
) AS judged
WHERE verdict IS NULL
ON CONFLICT (authorization_id) DO UPDATE SET write_token = excluded.write_token
RETURNING authorization_id;

-- charges
SELECT c.id, c.authorization_id, c.request_id, c.resource, c.payer, c.request_hash, c.result_ref, c.refund_reference,
	c.flow, c.currency, CAST(c.reserved_micros AS TEXT) AS reserved_text, CAST(c.amount_micros AS TEXT) AS amount_text,
	c.payment, c.fulfillment, c.pending, c.settlement_reference, c.settlement_details, c.version, c.created_at, c.updated_at
FROM daybook_charges AS c
WHERE (c.created_at, c.id) > (CAST(:at AS BIGINT), :id) AND c.created_at < CAST(:until AS BIGINT)
		/* if authorization */ AND c.authorization_id = :authorization /* end */
		/* if payer */ AND c.payer /* if authorization */ || '' /* end */ = :payer /* end */
		/* if not payer *//* if not authorization */ AND c.id <> '' /* end *//* end */
ORDER BY c.created_at, c.id LIMIT (SELECT CAST(:limit AS BIGINT));

-- claim
INSERT INTO daybook_claims (scope, key, expires_at) VALUES (:scope, :key, CAST(:expires_at AS BIGINT))
ON CONFLICT (scope, key) DO UPDATE SET expires_at = excluded.expires_at WHERE daybook_claims.expires_at <= CAST(:now AS BIGINT)
RETURNING 1 AS claimed;

-- create charges
INSERT INTO daybook_charges (id, authorization_id, request_id, resource, payer, request_hash, flow, fulfillment, currency,
	reserved_micros, amount_micros, created_at, updated_at, payment, version, write_token, reserved_change, unreleased_change)
SELECT id, authorization_id, request_id, resource, payer, request_hash, flow, fulfillment, currency,
	micros, micros, at, at, 'reserved', 1, CAST(:token AS BIGINT), micros, 1
FROM (
	SELECT input.*, (coalesce(a.limit_micros, 9223372036854775807) - a.consumed_micros - a.reserved_micros
	/* if terms */
		+ coalesce(t.drawn_micros, 0)
		+ (SELECT CAST(coalesce(sum(g.amount_micros - g.used_micros), 0) AS BIGINT) FROM daybook_ledger_grants AS g
			WHERE g.authorization_id = a.id AND g.usable_until > input.at)
	/* end */) AS room
		/* if several */
			, a.kind, sum(input.micros) OVER queue AS running_sum, count(*) OVER queue AS place
			/* if terms */ , first_value((coalesce(a.limit_micros, 9223372036854775807) - a.consumed_micros - a.reserved_micros
	/* if terms */
		+ coalesce(t.drawn_micros, 0)
		+ (SELECT CAST(coalesce(sum(g.amount_micros - g.used_micros), 0) AS BIGINT) FROM daybook_ledger_grants AS g
			WHERE g.authorization_id = a.id AND g.usable_until > input.at)
	/* end */)) OVER queue AS first_room /* end */
		/* end */
	FROM (SELECT value ->> 0 AS id, value ->> 1 AS authorization_id, value ->> 2 AS currency, value ->> 3 AS micros, value ->> 4 AS at, value ->> 5 AS request_id, value ->> 6 AS resource, value ->> 7 AS payer, value ->> 8 AS request_hash, value ->> 9 AS flow, value ->> 10 AS fulfillment FROM json_each(:input)) AS input
	LEFT JOIN daybook_charges AS c ON c.id = input.id
	LEFT JOIN daybook_authorizations AS a ON a.id = input.authorization_id
	/* if migrated */ LEFT JOIN daybook_ledger_terms AS t ON t.authorization_id = input.authorization_id /* end */
	WHERE CASE
		WHEN c.id IS NOT NULL THEN 'exists'
		WHEN a.id IS NULL THEN 'missing'
		/* if terms */ WHEN t.revoked_at IS NOT NULL THEN 'revoked'
		/* else *//* if migrated */ WHEN t.authorization_id IS NOT NULL THEN 'has_terms'
		/* else */ WHEN (SELECT version FROM daybook_ledger_format) > 1 THEN 'has_terms'
		/* end *//* end */
		WHEN input.at >= a.expires_at THEN 'expired'
		WHEN input.micros < 0 THEN 'negative'
		WHEN input.currency <> a.reserved_currency
			AND (a.limit_micros IS NOT NULL OR a.reserved_micros > 0 OR a.consumed_micros > 0) THEN 'held_currency'
		WHEN a.kind = 'single' AND a.unreleased > 0 THEN 'busy'
		WHEN input.micros > 9223372036854775807 - a.consumed_micros - a.reserved_micros
			THEN CASE WHEN a.limit_micros IS NULL THEN 'overflow' ELSE 'insufficient' END
	END IS NULL
	/* if several */ WINDOW queue AS (PARTITION BY input.authorization_id ORDER BY input.micros, input.at ROWS UNBOUNDED PRECEDING)
	/* else *//* if terms */  /* end *//* end */
) AS queued
/* if several */
	WHERE running_sum <= room AND (kind <> 'single' OR place = 1)
	/* if terms */ AND room = first_room /* end */
/* else */
	WHERE micros <= room
/* end */;

-- daily totals
SELECT (at + 62135596800000) / 86400000 AS day, currency,
	count(charged) AS charges, CAST(coalesce(sum((charged) >> 32), 0) AS TEXT) AS charged_high,
	CAST(coalesce(sum((charged) & 4294967295), 0) AS TEXT) AS charged_low,
	count(refunded) AS refunds, CAST(coalesce(sum((refunded) >> 32), 0) AS TEXT) AS refunded_high,
	CAST(coalesce(sum((refunded) & 4294967295), 0) AS TEXT) AS refunded_low
FROM (
	SELECT c.created_at AS at, c.currency, c.amount_micros
		/* if migrated */
			+ (SELECT CAST(coalesce(sum(r.amount_micros), 0) AS BIGINT) FROM daybook_ledger_refunds AS r WHERE r.charge_id = c.id AND r.state = 'succeeded')
		/* end */ AS charged, CAST(NULL AS BIGINT) AS refunded
	FROM daybook_charges AS c
	WHERE c.created_at >= CAST(:since AS BIGINT) AND c.created_at < CAST(:until AS BIGINT)
		AND (c.payment = 'refunded' OR (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund'))
		/* if authorization */ AND c.authorization_id = :authorization /* end */
		/* if payer */ AND c.payer /* if authorization */ || '' /* end */ = :payer /* end */
		/* if not payer *//* if not authorization */ AND c.id <> '' /* end *//* end */
	UNION ALL
	SELECT coalesce((
			SELECT h.at FROM daybook_charge_transitions AS h WHERE h.charge_id = c.id AND h.payment = 'refunded' ORDER BY h.version LIMIT 1
		), c.updated_at),
		c.currency, NULL, c.amount_micros
	FROM daybook_charges AS c
	WHERE c.payment = 'refunded' AND c.amount_micros > 0
		/* if authorization */ AND c.authorization_id = :authorization /* end */
		/* if payer */ AND c.payer /* if authorization */ || '' /* end */ = :payer /* end */
		/* if not payer *//* if not authorization */ AND c.id <> '' /* end *//* end */
	/* if migrated */
		UNION ALL
		SELECT r.updated_at, c.currency, NULL, r.amount_micros
		FROM daybook_ledger_refunds AS r CROSS JOIN daybook_charges AS c
		WHERE r.state = 'succeeded' AND r.updated_at >= CAST(:since AS BIGINT) AND r.updated_at < CAST(:until AS BIGINT)
			AND c.id = r.charge_id
		/* if authorization */ AND c.authorization_id = :authorization /* end */
		/* if payer */ AND c.payer /* if authorization */ || '' /* end */ = :payer /* end */
		/* if not payer *//* if not authorization */ AND c.id <> '' /* end *//* end */
	/* end */
) AS entries
WHERE at >= CAST(:since AS BIGINT) AND at < CAST(:until AS BIGINT)
GROUP BY 1, 2 ORDER BY 1, 2;

-- draw on grants
INSERT INTO daybook_ledger_draws (charge_id, grant_id, from_micros, to_micros)
SELECT charge_id, grant_id,
	held + CASE WHEN reach > unused THEN reach - unused ELSE 0 END,
	held + CASE WHEN reach < wanted THEN reach ELSE wanted END
FROM (
	SELECT c.id AS charge_id, g.id AS grant_id, c.held, c.wanted, g.amount_micros - g.used_micros AS unused,
		CAST(sum(g.amount_micros - g.used_micros) OVER (
			PARTITION BY c.id ORDER BY g.usable_until, g.created_at, g.id ROWS UNBOUNDED PRECEDING
		) AS BIGINT) - c.ahead AS reach
	FROM (
		SELECT c.id, c.authorization_id, c.updated_at, c.reserved_change AS wanted, c.reserved_micros - c.reserved_change AS held,
			/* if several */
				CAST(sum(c.reserved_change) OVER (
					PARTITION BY c.authorization_id ORDER BY c.updated_at, c.id ROWS UNBOUNDED PRECEDING
				) AS BIGINT) - c.reserved_change
			/* else */ 0
			/* end */ AS ahead
		FROM (SELECT value ->> 0 AS id, value ->> 1 AS token FROM json_each(:input)) AS input CROSS JOIN daybook_charges AS c
	WHERE c.id = input.id AND c.write_token = input.token AND c.reserved_change > 0
	) AS c CROSS JOIN daybook_ledger_grants AS g
	WHERE g.authorization_id = c.authorization_id AND g.usable_until > c.updated_at AND g.used_micros < g.amount_micros
) AS overlap
WHERE reach > 0 AND reach - unused < wanted;

-- drop a claim
DELETE FROM daybook_claims WHERE scope = :scope AND key = :key;

-- event of a refund
SELECT r.updated_at AS created_at, CAST(:asset_id AS TEXT) AS asset_id, 'ledger.charge' AS asset_type, CAST(:event_type AS TEXT) AS event_type,
	'{"authorizationId":' ||  json_quote(c.authorization_id)
	|| ',"payer":' ||  json_quote(c.payer)
	|| ',"amount":{"currency":' ||  json_quote(c.currency)  || ',"micros":"' || r.amount_micros
	|| '"},"chargeId":' ||  json_quote(c.id)
	|| ',"requestId":' ||  json_quote(c.request_id)
	|| ',"resource":' ||  json_quote(c.resource)
	|| ',"state":{"payment":"' || c.payment || '","fulfillment":"' || c.fulfillment || '"},"version":' || c.version
	|| ',"refundKey":' ||  json_quote(r.key)  || '}' AS data
FROM daybook_ledger_refunds AS r CROSS JOIN daybook_charges AS c
WHERE r.charge_id = :charge AND r.key = :key AND c.id = :charge AND EXISTS (
	SELECT authorization_id FROM daybook_ledger_terms
	WHERE write_token = CAST(:token AS BIGINT)
		AND authorization_id = /* if charge */ (SELECT authorization_id FROM daybook_charges WHERE id = :charge) /* else */ :authorization /* end */);

-- event of an authorization or grant
SELECT CAST(:at AS BIGINT) AS created_at, CAST(:asset_id AS TEXT) AS asset_id, 'ledger.authorization' AS asset_type,
	CAST(:event_type AS TEXT) AS event_type,
	'{"authorizationId":' ||  json_quote(a.id)  || ',"payer":' ||  json_quote(a.payer)  || CAST(:details AS TEXT) AS data
/* if opening */
	FROM (SELECT CAST(:id AS TEXT) AS id, CAST(:payer AS TEXT) AS payer) AS a
	WHERE NOT EXISTS (SELECT 1 FROM daybook_authorizations WHERE id = :id)
/* else *//* if data */
	FROM daybook_authorizations AS a WHERE a.id = :id AND a.data <> :data
/* else */
	FROM daybook_authorizations AS a WHERE a.id = (
	SELECT authorization_id FROM daybook_ledger_terms
	WHERE write_token = CAST(:token AS BIGINT)
		AND authorization_id = /* if charge */ (SELECT authorization_id FROM daybook_charges WHERE id = :charge) /* else */ :authorization /* end */)
/* end *//* end */;

-- events of charges
SELECT c.updated_at AS created_at, input.asset_id, 'ledger.charge' AS asset_type, input.event_type,
	'{"authorizationId":' ||  json_quote(c.authorization_id)
	|| ',"payer":' ||  json_quote(c.payer)
	|| ',"amount":{"currency":' ||  json_quote(c.currency)  || ',"micros":"' || c.amount_micros
	|| '"},"chargeId":' ||  json_quote(c.id)
	|| ',"requestId":' ||  json_quote(c.request_id)
	|| ',"resource":' ||  json_quote(c.resource)
	|| ',"state":{"payment":"' || c.payment || '","fulfillment":"' || c.fulfillment || '"},"version":' || c.version || '}' AS data
FROM (SELECT value ->> 0 AS id, value ->> 1 AS token, value ->> 2 AS asset_id, value ->> 3 AS event_type FROM json_each(:input)) AS input CROSS JOIN daybook_charges AS c
WHERE c.id = input.id AND c.write_token = input.token;

-- find a settlement
SELECT c.id, c.authorization_id, c.request_id, c.resource, c.payer, c.request_hash, c.result_ref, c.refund_reference,
	c.flow, c.currency, CAST(c.reserved_micros AS TEXT) AS reserved_text, CAST(c.amount_micros AS TEXT) AS amount_text,
	c.payment, c.fulfillment, c.pending, c.settlement_reference, c.settlement_details, c.version, c.created_at, c.updated_at
FROM daybook_charges AS c
WHERE c.authorization_id = :authorization
	AND (c.settlement_reference = :reference OR c.settlement_reference IS NULL AND c.payment <> 'failed'
		AND (c.flow = 'upfront' OR c.pending IN ('settle', 'refund') OR c.payment = 'refunded'))
ORDER BY c.settlement_reference IS NULL, c.payment IN ('released', 'refunded'), c.created_at DESC, c.id LIMIT 1;

-- finish a refund: judge
SELECT /* if staged */ nullif(verdict, 'repeated') /* else */ verdict /* end */ AS verdict FROM (
	SELECT c.authorization_id, CASE
		WHEN c.id IS NULL THEN 'not_found'
		WHEN c.authorization_id <> :locked THEN 'wrong_lock'
		WHEN r.key IS NULL THEN 'not_found'
		WHEN r.state <> 'pending' THEN CASE WHEN input.state = r.state OR input.state = 'pending' THEN 'repeated' ELSE 'other_outcome' END
		WHEN input.state = 'pending' AND (input.reference IS NULL OR input.reference = r.reference) THEN 'repeated'
		WHEN input.state = 'succeeded' AND (c.payment <> 'settled' OR c.amount_micros < r.amount_micros) THEN 'conflict'
	END AS verdict
	FROM (SELECT CAST(:state AS TEXT) AS state, CAST(:reference AS TEXT) AS reference) AS input
	LEFT JOIN daybook_charges AS c ON c.id = :charge
	LEFT JOIN daybook_ledger_refunds AS r ON r.charge_id = :charge AND r.key = :key
) AS judged;

-- finish a refund: stamp
INSERT INTO daybook_ledger_terms (authorization_id, write_token)
SELECT authorization_id, CAST(:token AS BIGINT) FROM (
	SELECT c.authorization_id, CASE
		WHEN c.id IS NULL THEN 'not_found'
		WHEN c.authorization_id <> :locked THEN 'wrong_lock'
		WHEN r.key IS NULL THEN 'not_found'
		WHEN r.state <> 'pending' THEN CASE WHEN input.state = r.state OR input.state = 'pending' THEN 'repeated' ELSE 'other_outcome' END
		WHEN input.state = 'pending' AND (input.reference IS NULL OR input.reference = r.reference) THEN 'repeated'
		WHEN input.state = 'succeeded' AND (c.payment <> 'settled' OR c.amount_micros < r.amount_micros) THEN 'conflict'
	END AS verdict
	FROM (SELECT CAST(:state AS TEXT) AS state, CAST(:reference AS TEXT) AS reference) AS input
	LEFT JOIN daybook_charges AS c ON c.id = :charge
	LEFT JOIN daybook_ledger_refunds AS r ON r.charge_id = :charge AND r.key = :key
) AS judged
WHERE verdict IS NULL
ON CONFLICT (authorization_id) DO UPDATE SET write_token = excluded.write_token
RETURNING authorization_id;

-- finish a refund: take it off the charge
UPDATE daybook_charges AS c SET
	write_token = CAST(:token AS BIGINT),
	reserved_change = 0,
	consumed_change = -r.amount_micros,
	unreleased_change = 0,
	version = c.version + 1,
	updated_at = r.updated_at,
	amount_micros = c.amount_micros - r.amount_micros,
	payment = CASE WHEN c.amount_micros = r.amount_micros THEN 'refunded' ELSE c.payment END
FROM daybook_ledger_refunds AS r
WHERE c.id = :charge AND r.charge_id = :charge AND r.key = :key AND EXISTS (
	SELECT authorization_id FROM daybook_ledger_terms
	WHERE write_token = CAST(:token AS BIGINT)
		AND authorization_id = /* if charge */ (SELECT authorization_id FROM daybook_charges WHERE id = :charge) /* else */ :authorization /* end */);

-- finish a refund: update
UPDATE daybook_ledger_refunds SET state = :state, reference = coalesce(:reference, reference), updated_at = CAST(:at AS BIGINT)
	/* if succeeded */ , charge_version = (SELECT version + 1 FROM daybook_charges WHERE id = :charge) /* end */
WHERE charge_id = :charge AND key = :key AND EXISTS (
	SELECT authorization_id FROM daybook_ledger_terms
	WHERE write_token = CAST(:token AS BIGINT)
		AND authorization_id = /* if charge */ (SELECT authorization_id FROM daybook_charges WHERE id = :charge) /* else */ :authorization /* end */);

-- get a charge
SELECT c.id, c.authorization_id, c.request_id, c.resource, c.payer, c.request_hash, c.result_ref, c.refund_reference,
	c.flow, c.currency, CAST(c.reserved_micros AS TEXT) AS reserved_text, CAST(c.amount_micros AS TEXT) AS amount_text,
	c.payment, c.fulfillment, c.pending, c.settlement_reference, c.settlement_details, c.version, c.created_at, c.updated_at
FROM daybook_charges AS c WHERE c.id = :id;

-- get a charge's authorization
SELECT id, rail, payer, quote_id, kind, limit_currency, CAST(limit_micros AS TEXT) AS limit_text,
	reserved_currency, CAST(reserved_micros AS TEXT) AS reserved_text,
	consumed_currency, CAST(consumed_micros AS TEXT) AS consumed_text, data, expires_at, created_at, updated_at
FROM daybook_authorizations WHERE id = (SELECT authorization_id FROM daybook_charges WHERE id = :charge);

-- get a claim
SELECT scope, key, expires_at FROM daybook_claims WHERE scope = :scope AND key = :key;

-- get a grant
SELECT id, authorization_id, currency, CAST(amount_micros AS TEXT) AS amount_text,
	CAST(used_micros AS TEXT) AS used_text, expires_at, created_at
FROM daybook_ledger_grants WHERE id = :id;

-- get an authorization
SELECT id, rail, payer, quote_id, kind, limit_currency, CAST(limit_micros AS TEXT) AS limit_text,
	reserved_currency, CAST(reserved_micros AS TEXT) AS reserved_text,
	consumed_currency, CAST(consumed_micros AS TEXT) AS consumed_text, data, expires_at, created_at, updated_at
FROM daybook_authorizations WHERE id = :id;

-- grant: add to the terms
UPDATE daybook_ledger_terms SET granted_micros = granted_micros + CAST(:micros AS BIGINT)
WHERE authorization_id = :authorization AND write_token = CAST(:token AS BIGINT);

-- grant: insert
INSERT INTO daybook_ledger_grants (id, authorization_id, currency, amount_micros, used_micros, expires_at, created_at, usable_until)
SELECT :id, authorization_id, :currency, CAST(:micros AS BIGINT), 0, CAST(:expires_at AS BIGINT), CAST(:at AS BIGINT),
	CASE WHEN CAST(:micros AS BIGINT) > 0 THEN coalesce(CAST(:expires_at AS BIGINT), 253402300800000) END
FROM (
	SELECT authorization_id FROM daybook_ledger_terms
	WHERE write_token = CAST(:token AS BIGINT)
		AND authorization_id = /* if charge */ (SELECT authorization_id FROM daybook_charges WHERE id = :charge) /* else */ :authorization /* end */) AS amended;

-- grant: judge
SELECT /* if staged */ nullif(verdict, 'repeated') /* else */ verdict /* end */ AS verdict FROM (
	SELECT a.id AS authorization_id, CASE
		WHEN g.authorization_id = input.authorization_id THEN 'repeated'
		WHEN g.id IS NOT NULL THEN 'other_owner'
		WHEN a.id IS NULL THEN 'missing'
		WHEN a.limit_micros IS NULL THEN 'uncapped'
		WHEN a.kind = 'single' THEN 'single_use'
		WHEN a.limit_currency <> :currency THEN 'held_currency'
		WHEN t.revoked_at IS NOT NULL THEN 'revoked'
		WHEN CAST(:at AS BIGINT) >= a.expires_at THEN 'expired'
		WHEN CAST(:micros AS BIGINT) > 9223372036854775807 - a.limit_micros - coalesce(t.granted_micros, 0) THEN 'overflow'
	END AS verdict
	FROM (SELECT CAST(:authorization AS TEXT) AS authorization_id) AS input
	LEFT JOIN daybook_ledger_grants AS g ON g.id = :id
	LEFT JOIN daybook_authorizations AS a ON a.id = input.authorization_id
	LEFT JOIN daybook_ledger_terms AS t ON t.authorization_id = input.authorization_id
) AS judged;

-- grant: stamp
INSERT INTO daybook_ledger_terms (authorization_id, write_token)
SELECT authorization_id, CAST(:token AS BIGINT) FROM (
	SELECT a.id AS authorization_id, CASE
		WHEN g.authorization_id = input.authorization_id THEN 'repeated'
		WHEN g.id IS NOT NULL THEN 'other_owner'
		WHEN a.id IS NULL THEN 'missing'
		WHEN a.limit_micros IS NULL THEN 'uncapped'
		WHEN a.kind = 'single' THEN 'single_use'
		WHEN a.limit_currency <> :currency THEN 'held_currency'
		WHEN t.revoked_at IS NOT NULL THEN 'revoked'
		WHEN CAST(:at AS BIGINT) >= a.expires_at THEN 'expired'
		WHEN CAST(:micros AS BIGINT) > 9223372036854775807 - a.limit_micros - coalesce(t.granted_micros, 0) THEN 'overflow'
	END AS verdict
	FROM (SELECT CAST(:authorization AS TEXT) AS authorization_id) AS input
	LEFT JOIN daybook_ledger_grants AS g ON g.id = :id
	LEFT JOIN daybook_authorizations AS a ON a.id = input.authorization_id
	LEFT JOIN daybook_ledger_terms AS t ON t.authorization_id = input.authorization_id
) AS judged
WHERE verdict IS NULL
ON CONFLICT (authorization_id) DO UPDATE SET write_token = excluded.write_token
RETURNING authorization_id;

-- grants
SELECT id, authorization_id, currency, CAST(amount_micros AS TEXT) AS amount_text,
	CAST(used_micros AS TEXT) AS used_text, expires_at, created_at
FROM daybook_ledger_grants
WHERE authorization_id = :authorization AND (created_at, id) > (CAST(:at AS BIGINT), :id)
ORDER BY created_at, id LIMIT CAST(:limit AS BIGINT);

-- guard a claim
SELECT 'exists' FROM daybook_claims WHERE scope = :scope AND key = :key AND expires_at > CAST(:now AS BIGINT);

-- guard a new charge
SELECT coalesce(CASE
		WHEN c.id IS NOT NULL THEN 'exists'
		WHEN a.id IS NULL THEN 'missing'
		/* if terms */ WHEN t.revoked_at IS NOT NULL THEN 'revoked'
		/* else *//* if migrated */ WHEN t.authorization_id IS NOT NULL THEN 'has_terms'
		/* else */ WHEN (SELECT version FROM daybook_ledger_format) > 1 THEN 'has_terms'
		/* end *//* end */
		WHEN input.at >= a.expires_at THEN 'expired'
		WHEN input.micros < 0 THEN 'negative'
		WHEN input.currency <> a.reserved_currency
			AND (a.limit_micros IS NOT NULL OR a.reserved_micros > 0 OR a.consumed_micros > 0) THEN 'held_currency'
		WHEN a.kind = 'single' AND a.unreleased > 0 THEN 'busy'
		WHEN input.micros > 9223372036854775807 - a.consumed_micros - a.reserved_micros
			THEN CASE WHEN a.limit_micros IS NULL THEN 'overflow' ELSE 'insufficient' END
	END, 'insufficient')
FROM (SELECT value ->> 0 AS id, value ->> 1 AS authorization_id, value ->> 2 AS currency, value ->> 3 AS micros, value ->> 4 AS at FROM json_each(:input)) AS input
	LEFT JOIN daybook_charges AS c ON c.id = input.id
	LEFT JOIN daybook_authorizations AS a ON a.id = input.authorization_id
	/* if migrated */ LEFT JOIN daybook_ledger_terms AS t ON t.authorization_id = input.authorization_id /* end */
WHERE coalesce(c.write_token, 0) <> CAST(:token AS BIGINT);

-- guard a transition
SELECT coalesce(CASE
		WHEN c.id IS NULL THEN 'conflict'
		WHEN c.authorization_id <> input.locked THEN 'wrong_lock'
		WHEN c.payment <> input.from_payment OR c.fulfillment <> input.from_fulfillment OR c.version <> input.if_version THEN 'conflict'
		/* if terms */ WHEN input.pending_refunds > 0 AND c.payment = 'settled'
			AND (input.to_payment <> 'settled' OR input.micros IS NOT NULL) THEN 'refunding'
		/* else */ WHEN input.has_terms = 1 THEN 'has_terms'
		/* end */
		WHEN input.micros < 0 THEN 'negative'
		WHEN input.currency <> c.currency THEN 'charge_currency'
		WHEN input.micros > c.reserved_micros THEN 'above_hold'
		WHEN input.micros > c.amount_micros AND (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') THEN 'above_consumed'
		/* if terms */ WHEN input.micros > c.amount_micros AND input.succeeded_refunds > 0 THEN 'above_consumed' /* end */
		/* if holds_again */
			WHEN (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') AND (input.to_payment = 'reserved' OR input.to_payment = 'settling' OR input.to_payment = 'unknown' AND coalesce(coalesce(input.pending, c.pending), '') <> 'refund') AND c.reserved_micros > 0 THEN (
				SELECT CASE
					WHEN c.currency <> a.reserved_currency AND (a.reserved_micros > 0 OR a.consumed_micros > 0) THEN 'held_currency'
					WHEN c.reserved_micros - c.amount_micros > 9223372036854775807 - a.consumed_micros - a.reserved_micros THEN 'overflow'
				END FROM daybook_authorizations AS a WHERE a.id = c.authorization_id)
		/* end */
	END, 'passed_over')
FROM (
	SELECT input.*,
		/* if terms */
			(SELECT count(CASE WHEN r.state = 'pending' THEN 1 END) FROM daybook_ledger_refunds AS r WHERE r.charge_id = input.id) AS pending_refunds,
			CASE WHEN input.micros IS NOT NULL THEN
				(SELECT count(r.charge_version) FROM daybook_ledger_refunds AS r WHERE r.charge_id = input.id)
			END AS succeeded_refunds
		/* else *//* if migrated */
			(SELECT 1 FROM daybook_ledger_terms AS t WHERE t.authorization_id =
				coalesce(input.locked, (SELECT c.authorization_id FROM daybook_charges AS c WHERE c.id = input.id))) AS has_terms
		/* else */
			(SELECT 1 FROM daybook_ledger_format WHERE version > 1) AS has_terms
		/* end *//* end */
	FROM (SELECT value ->> 0 AS id, value ->> 1 AS locked, value ->> 2 AS from_payment, value ->> 3 AS from_fulfillment, value ->> 4 AS if_version, value ->> 5 AS to_payment, value ->> 6 AS pending, value ->> 7 AS currency, value ->> 8 AS micros FROM json_each(:input)) AS input
) AS input
LEFT JOIN daybook_charges AS c ON c.id = input.id
WHERE coalesce(c.write_token, 0) <> CAST(:token AS BIGINT);

-- history
SELECT t.version, t.payment, t.fulfillment, t.pending, c.currency, CAST(t.amount_micros AS TEXT) AS amount_text, t.at
FROM daybook_charges AS c LEFT JOIN daybook_charge_transitions AS t ON t.charge_id = c.id
WHERE c.id = :id ORDER BY t.version;

-- list claims
SELECT scope, key, expires_at FROM daybook_claims
WHERE scope = :scope AND key > :after
ORDER BY key LIMIT CAST(:limit AS BIGINT);

-- move charges
UPDATE daybook_charges AS c SET
	write_token = CAST(:token AS BIGINT),
	reserved_change = CASE WHEN (input.to_payment = 'reserved' OR input.to_payment = 'settling' OR input.to_payment = 'unknown' AND coalesce(coalesce(input.pending, c.pending), '') <> 'refund') THEN c.reserved_micros ELSE 0 END
		- CASE WHEN (c.payment = 'reserved' OR c.payment = 'settling' OR c.payment = 'unknown' AND coalesce(c.pending, '') <> 'refund') THEN c.reserved_micros ELSE 0 END,
	consumed_change = CASE WHEN (input.to_payment = 'refund_pending' OR input.to_payment = 'settled' OR input.to_payment = 'unknown' AND coalesce(coalesce(input.pending, c.pending), '') = 'refund') THEN coalesce(input.micros, c.amount_micros) ELSE 0 END
		- CASE WHEN (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') THEN c.amount_micros ELSE 0 END,
	unreleased_change = CASE WHEN input.to_payment = 'released' AND c.payment <> 'released' THEN -1 ELSE 0 END,
	version = c.version + 1,
	updated_at = input.at,
	payment = input.to_payment,
	fulfillment = input.to_fulfillment,
	pending = nullif(coalesce(input.pending, c.pending), ''),
	amount_micros = coalesce(input.micros, c.amount_micros),
	settlement_reference = coalesce(input.settlement_reference, c.settlement_reference),
	settlement_details = coalesce(input.settlement_details, c.settlement_details),
	refund_reference = coalesce(input.refund_reference, c.refund_reference),
	result_ref = coalesce(input.result_ref, c.result_ref)
FROM (
	SELECT input.*,
		/* if terms */
			(SELECT count(CASE WHEN r.state = 'pending' THEN 1 END) FROM daybook_ledger_refunds AS r WHERE r.charge_id = input.id) AS pending_refunds,
			CASE WHEN input.micros IS NOT NULL THEN
				(SELECT count(r.charge_version) FROM daybook_ledger_refunds AS r WHERE r.charge_id = input.id)
			END AS succeeded_refunds
		/* else *//* if migrated */
			(SELECT 1 FROM daybook_ledger_terms AS t WHERE t.authorization_id =
				coalesce(input.locked, (SELECT c.authorization_id FROM daybook_charges AS c WHERE c.id = input.id))) AS has_terms
		/* else */
			(SELECT 1 FROM daybook_ledger_format WHERE version > 1) AS has_terms
		/* end *//* end */
	FROM (SELECT value ->> 0 AS id, value ->> 1 AS locked, value ->> 2 AS from_payment, value ->> 3 AS from_fulfillment, value ->> 4 AS if_version, value ->> 5 AS to_payment, value ->> 6 AS pending, value ->> 7 AS currency, value ->> 8 AS micros, value ->> 9 AS to_fulfillment, value ->> 10 AS at, value ->> 11 AS settlement_reference, value ->> 12 AS settlement_details, value ->> 13 AS refund_reference, value ->> 14 AS result_ref FROM json_each(:input)) AS input
) AS input
WHERE c.id = input.id AND CASE
		WHEN c.id IS NULL THEN 'conflict'
		WHEN c.authorization_id <> input.locked THEN 'wrong_lock'
		WHEN c.payment <> input.from_payment OR c.fulfillment <> input.from_fulfillment OR c.version <> input.if_version THEN 'conflict'
		/* if terms */ WHEN input.pending_refunds > 0 AND c.payment = 'settled'
			AND (input.to_payment <> 'settled' OR input.micros IS NOT NULL) THEN 'refunding'
		/* else */ WHEN input.has_terms = 1 THEN 'has_terms'
		/* end */
		WHEN input.micros < 0 THEN 'negative'
		WHEN input.currency <> c.currency THEN 'charge_currency'
		WHEN input.micros > c.reserved_micros THEN 'above_hold'
		WHEN input.micros > c.amount_micros AND (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') THEN 'above_consumed'
		/* if terms */ WHEN input.micros > c.amount_micros AND input.succeeded_refunds > 0 THEN 'above_consumed' /* end */
		/* if holds_again */
			WHEN (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') AND (input.to_payment = 'reserved' OR input.to_payment = 'settling' OR input.to_payment = 'unknown' AND coalesce(coalesce(input.pending, c.pending), '') <> 'refund') AND c.reserved_micros > 0 THEN (
				SELECT CASE
					WHEN c.currency <> a.reserved_currency AND (a.reserved_micros > 0 OR a.consumed_micros > 0) THEN 'held_currency'
					WHEN c.reserved_micros - c.amount_micros > 9223372036854775807 - a.consumed_micros - a.reserved_micros THEN 'overflow'
				END FROM daybook_authorizations AS a WHERE a.id = c.authorization_id)
		/* end */
	END IS NULL;

-- open an authorization
INSERT INTO daybook_authorizations (id, rail, payer, kind, quote_id, data, limit_currency, limit_micros,
	reserved_currency, reserved_micros, consumed_currency, consumed_micros, unreleased, expires_at, created_at, updated_at)
VALUES (:id, :rail, :payer, :kind, :quote, :data, :limit_currency, CAST(:limit AS BIGINT),
	:currency, 0, :currency, 0, 0, CAST(:expires_at AS BIGINT), CAST(:at AS BIGINT), CAST(:at AS BIGINT))
ON CONFLICT (id) DO NOTHING
RETURNING 1 AS created;

-- pending charges
SELECT c.id, c.authorization_id, c.request_id, c.resource, c.payer, c.request_hash, c.result_ref, c.refund_reference,
	c.flow, c.currency, CAST(c.reserved_micros AS TEXT) AS reserved_text, CAST(c.amount_micros AS TEXT) AS amount_text,
	c.payment, c.fulfillment, c.pending, c.settlement_reference, c.settlement_details, c.version, c.created_at, c.updated_at
FROM daybook_charges AS c
WHERE NOT ((payment = 'failed' OR payment = 'refunded' OR payment = 'released') OR payment = 'settled' AND fulfillment = 'completed')
	AND (c.updated_at, c.id) < (CAST(:at AS BIGINT), :id)
ORDER BY c.updated_at DESC, c.id DESC LIMIT CAST(:limit AS BIGINT);

-- pending refunds
SELECT r.charge_id, r.key, c.currency, CAST(r.amount_micros AS TEXT) AS amount_text,
	r.state, r.reference, r.created_at, r.updated_at
FROM daybook_ledger_refunds AS r CROSS JOIN daybook_charges AS c
WHERE r.state = 'pending' AND c.id = r.charge_id
	AND (r.updated_at, r.charge_id, r.key) < (CAST(:at AS BIGINT), :charge, :key)
ORDER BY r.updated_at DESC, r.charge_id DESC, r.key DESC LIMIT CAST(:limit AS BIGINT);

-- purge claims
DELETE FROM daybook_claims
WHERE (scope, key) IN  (SELECT scope, key FROM daybook_claims WHERE expires_at <= CAST(:now AS BIGINT) ORDER BY expires_at LIMIT CAST(:limit AS BIGINT))
	AND expires_at + 0 <= CAST(:now AS BIGINT)
RETURNING 1 AS purged;

-- raise a hold: judge
SELECT /* if staged */ nullif(verdict, 'repeated') /* else */ verdict /* end */ AS verdict FROM (
	SELECT c.authorization_id, CASE
		WHEN c.id IS NULL THEN 'conflict'
		WHEN c.authorization_id <> :locked THEN 'wrong_lock'
		WHEN c.payment <> 'reserved' OR c.version <> nullif(CAST(:if_version AS BIGINT), 0) THEN 'conflict'
		WHEN c.currency <> :currency THEN 'charge_currency'
		WHEN input.micros < c.reserved_micros THEN 'below_hold'
		WHEN input.micros = c.reserved_micros THEN 'repeated'
		WHEN t.revoked_at IS NOT NULL THEN 'revoked'
		WHEN input.at >= a.expires_at THEN 'expired'
		WHEN c.currency <> a.reserved_currency AND (a.reserved_micros > 0 OR a.consumed_micros > 0) THEN 'held_currency'
		WHEN input.micros - c.reserved_micros > 9223372036854775807 - a.consumed_micros - a.reserved_micros
			THEN CASE WHEN a.limit_micros IS NULL THEN 'overflow' ELSE 'insufficient' END
		WHEN input.micros - c.reserved_micros > (coalesce(a.limit_micros, 9223372036854775807) - a.consumed_micros - a.reserved_micros
	/* if terms */
		+ coalesce(t.drawn_micros, 0)
		+ (SELECT CAST(coalesce(sum(g.amount_micros - g.used_micros), 0) AS BIGINT) FROM daybook_ledger_grants AS g
			WHERE g.authorization_id = a.id AND g.usable_until > input.at)
	/* end */) THEN 'insufficient'
	END AS verdict
	FROM (SELECT CAST(:micros AS BIGINT) AS micros, CAST(:at AS BIGINT) AS at) AS input
	LEFT JOIN daybook_charges AS c ON c.id = :charge
	LEFT JOIN daybook_authorizations AS a ON a.id = c.authorization_id
	LEFT JOIN daybook_ledger_terms AS t ON t.authorization_id = c.authorization_id
) AS judged;

-- raise a hold: stamp
INSERT INTO daybook_ledger_terms (authorization_id, write_token)
SELECT authorization_id, CAST(:token AS BIGINT) FROM (
	SELECT c.authorization_id, CASE
		WHEN c.id IS NULL THEN 'conflict'
		WHEN c.authorization_id <> :locked THEN 'wrong_lock'
		WHEN c.payment <> 'reserved' OR c.version <> nullif(CAST(:if_version AS BIGINT), 0) THEN 'conflict'
		WHEN c.currency <> :currency THEN 'charge_currency'
		WHEN input.micros < c.reserved_micros THEN 'below_hold'
		WHEN input.micros = c.reserved_micros THEN 'repeated'
		WHEN t.revoked_at IS NOT NULL THEN 'revoked'
		WHEN input.at >= a.expires_at THEN 'expired'
		WHEN c.currency <> a.reserved_currency AND (a.reserved_micros > 0 OR a.consumed_micros > 0) THEN 'held_currency'
		WHEN input.micros - c.reserved_micros > 9223372036854775807 - a.consumed_micros - a.reserved_micros
			THEN CASE WHEN a.limit_micros IS NULL THEN 'overflow' ELSE 'insufficient' END
		WHEN input.micros - c.reserved_micros > (coalesce(a.limit_micros, 9223372036854775807) - a.consumed_micros - a.reserved_micros
	/* if terms */
		+ coalesce(t.drawn_micros, 0)
		+ (SELECT CAST(coalesce(sum(g.amount_micros - g.used_micros), 0) AS BIGINT) FROM daybook_ledger_grants AS g
			WHERE g.authorization_id = a.id AND g.usable_until > input.at)
	/* end */) THEN 'insufficient'
	END AS verdict
	FROM (SELECT CAST(:micros AS BIGINT) AS micros, CAST(:at AS BIGINT) AS at) AS input
	LEFT JOIN daybook_charges AS c ON c.id = :charge
	LEFT JOIN daybook_authorizations AS a ON a.id = c.authorization_id
	LEFT JOIN daybook_ledger_terms AS t ON t.authorization_id = c.authorization_id
) AS judged
WHERE verdict IS NULL
ON CONFLICT (authorization_id) DO UPDATE SET write_token = excluded.write_token
RETURNING authorization_id;

-- raise a hold: update the charge
UPDATE daybook_charges SET
	write_token = CAST(:token AS BIGINT),
	reserved_change = CAST(:micros AS BIGINT) - reserved_micros,
	consumed_change = 0,
	unreleased_change = 0,
	version = version + 1,
	updated_at = CAST(:at AS BIGINT),
	reserved_micros = CAST(:micros AS BIGINT),
	amount_micros = CAST(:micros AS BIGINT)
WHERE id = :charge AND EXISTS (
	SELECT authorization_id FROM daybook_ledger_terms
	WHERE write_token = CAST(:token AS BIGINT)
		AND authorization_id = /* if charge */ (SELECT authorization_id FROM daybook_charges WHERE id = :charge) /* else */ :authorization /* end */);

-- raise the format
UPDATE daybook_ledger_format SET version = 2
WHERE id = 1 AND version < 2 AND EXISTS (
	SELECT authorization_id FROM daybook_ledger_terms
	WHERE write_token = CAST(:token AS BIGINT)
		AND authorization_id = /* if charge */ (SELECT authorization_id FROM daybook_charges WHERE id = :charge) /* else */ :authorization /* end */);

-- raise the format for a caller
UPDATE daybook_ledger_format SET version = 2 WHERE id = 1 AND version < 2;

-- record history
INSERT INTO daybook_charge_transitions (charge_id, version, payment, fulfillment, pending, amount_micros, at)
SELECT c.id, c.version, c.payment, c.fulfillment, c.pending, c.amount_micros, c.updated_at
FROM (SELECT value ->> 0 AS id, value ->> 1 AS token FROM json_each(:input)) AS input CROSS JOIN daybook_charges AS c
	WHERE c.id = input.id AND c.write_token = input.token;

-- refunds
SELECT r.charge_id, r.key, c.currency, CAST(r.amount_micros AS TEXT) AS amount_text,
	r.state, r.reference, r.created_at, r.updated_at
FROM daybook_ledger_refunds AS r CROSS JOIN daybook_charges AS c
WHERE r.charge_id = :charge AND c.id = r.charge_id /* if key */ AND r.key = :key /* end */
ORDER BY r.created_at, r.key;

-- renew a claim
INSERT INTO daybook_claims (scope, key, expires_at) VALUES (:scope, :key, CAST(:expires_at AS BIGINT))
ON CONFLICT (scope, key) DO UPDATE SET expires_at = excluded.expires_at;

-- replace an authorization's data
UPDATE daybook_authorizations SET data = :data, updated_at = CAST(:at AS BIGINT) WHERE id = :id;

-- replace data if the charge moved
UPDATE daybook_authorizations SET data = :data
WHERE id = (SELECT c.authorization_id FROM (SELECT value ->> 0 AS id, value ->> 1 AS token FROM json_each(:input)) AS input CROSS JOIN daybook_charges AS c
	WHERE c.id = input.id AND c.write_token = input.token);

-- report moved charges
SELECT input.id AS input_id,
	CASE WHEN c.write_token = CAST(:token AS BIGINT) THEN 'written' ELSE coalesce(CASE
		WHEN c.id IS NULL THEN 'conflict'
		WHEN c.authorization_id <> input.locked THEN 'wrong_lock'
		WHEN c.payment <> input.from_payment OR c.fulfillment <> input.from_fulfillment OR c.version <> input.if_version THEN 'conflict'
		/* if terms */ WHEN input.pending_refunds > 0 AND c.payment = 'settled'
			AND (input.to_payment <> 'settled' OR input.micros IS NOT NULL) THEN 'refunding'
		/* else */ WHEN input.has_terms = 1 THEN 'has_terms'
		/* end */
		WHEN input.micros < 0 THEN 'negative'
		WHEN input.currency <> c.currency THEN 'charge_currency'
		WHEN input.micros > c.reserved_micros THEN 'above_hold'
		WHEN input.micros > c.amount_micros AND (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') THEN 'above_consumed'
		/* if terms */ WHEN input.micros > c.amount_micros AND input.succeeded_refunds > 0 THEN 'above_consumed' /* end */
		/* if holds_again */
			WHEN (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') AND (input.to_payment = 'reserved' OR input.to_payment = 'settling' OR input.to_payment = 'unknown' AND coalesce(coalesce(input.pending, c.pending), '') <> 'refund') AND c.reserved_micros > 0 THEN (
				SELECT CASE
					WHEN c.currency <> a.reserved_currency AND (a.reserved_micros > 0 OR a.consumed_micros > 0) THEN 'held_currency'
					WHEN c.reserved_micros - c.amount_micros > 9223372036854775807 - a.consumed_micros - a.reserved_micros THEN 'overflow'
				END FROM daybook_authorizations AS a WHERE a.id = c.authorization_id)
		/* end */
	END, 'passed_over') END AS verdict,
	CAST(c.reserved_change AS TEXT) AS reserved_change, CAST(c.consumed_change AS TEXT) AS consumed_change,
	c.id, c.authorization_id, c.request_id, c.resource, c.payer, c.request_hash, c.result_ref, c.refund_reference,
	c.flow, c.currency, CAST(c.reserved_micros AS TEXT) AS reserved_text, CAST(c.amount_micros AS TEXT) AS amount_text,
	c.payment, c.fulfillment, c.pending, c.settlement_reference, c.settlement_details, c.version, c.created_at, c.updated_at
FROM (
	SELECT input.*,
		/* if terms */
			(SELECT count(CASE WHEN r.state = 'pending' THEN 1 END) FROM daybook_ledger_refunds AS r WHERE r.charge_id = input.id) AS pending_refunds,
			CASE WHEN input.micros IS NOT NULL THEN
				(SELECT count(r.charge_version) FROM daybook_ledger_refunds AS r WHERE r.charge_id = input.id)
			END AS succeeded_refunds
		/* else *//* if migrated */
			(SELECT 1 FROM daybook_ledger_terms AS t WHERE t.authorization_id =
				coalesce(input.locked, (SELECT c.authorization_id FROM daybook_charges AS c WHERE c.id = input.id))) AS has_terms
		/* else */
			(SELECT 1 FROM daybook_ledger_format WHERE version > 1) AS has_terms
		/* end *//* end */
	FROM (SELECT value ->> 0 AS id, value ->> 1 AS locked, value ->> 2 AS from_payment, value ->> 3 AS from_fulfillment, value ->> 4 AS if_version, value ->> 5 AS to_payment, value ->> 6 AS pending, value ->> 7 AS currency, value ->> 8 AS micros FROM json_each(:input)) AS input
) AS input
LEFT JOIN daybook_charges AS c ON c.id = input.id;

-- report refused charges
SELECT input.id AS input_id,
	coalesce(CASE
		WHEN c.id IS NOT NULL THEN 'exists'
		WHEN a.id IS NULL THEN 'missing'
		/* if terms */ WHEN t.revoked_at IS NOT NULL THEN 'revoked'
		/* else *//* if migrated */ WHEN t.authorization_id IS NOT NULL THEN 'has_terms'
		/* else */ WHEN (SELECT version FROM daybook_ledger_format) > 1 THEN 'has_terms'
		/* end *//* end */
		WHEN input.at >= a.expires_at THEN 'expired'
		WHEN input.micros < 0 THEN 'negative'
		WHEN input.currency <> a.reserved_currency
			AND (a.limit_micros IS NOT NULL OR a.reserved_micros > 0 OR a.consumed_micros > 0) THEN 'held_currency'
		WHEN a.kind = 'single' AND a.unreleased > 0 THEN 'busy'
		WHEN input.micros > 9223372036854775807 - a.consumed_micros - a.reserved_micros
			THEN CASE WHEN a.limit_micros IS NULL THEN 'overflow' ELSE 'insufficient' END
	END,
		CASE WHEN input.micros > (coalesce(a.limit_micros, 9223372036854775807) - a.consumed_micros - a.reserved_micros
	/* if terms */
		+ coalesce(t.drawn_micros, 0)
		+ (SELECT CAST(coalesce(sum(g.amount_micros - g.used_micros), 0) AS BIGINT) FROM daybook_ledger_grants AS g
			WHERE g.authorization_id = a.id AND g.usable_until > input.at)
	/* end */) THEN 'insufficient' ELSE 'passed_over' END) AS verdict,
	CAST(c.reserved_change AS TEXT) AS reserved_change, CAST(c.consumed_change AS TEXT) AS consumed_change,
	c.id, c.authorization_id, c.request_id, c.resource, c.payer, c.request_hash, c.result_ref, c.refund_reference,
	c.flow, c.currency, CAST(c.reserved_micros AS TEXT) AS reserved_text, CAST(c.amount_micros AS TEXT) AS amount_text,
	c.payment, c.fulfillment, c.pending, c.settlement_reference, c.settlement_details, c.version, c.created_at, c.updated_at
FROM (SELECT value ->> 0 AS id, value ->> 1 AS authorization_id, value ->> 2 AS currency, value ->> 3 AS micros, value ->> 4 AS at FROM json_each(:input)) AS input
	LEFT JOIN daybook_charges AS c ON c.id = input.id
	LEFT JOIN daybook_authorizations AS a ON a.id = input.authorization_id
	/* if migrated */ LEFT JOIN daybook_ledger_terms AS t ON t.authorization_id = input.authorization_id /* end */
WHERE coalesce(c.write_token, 0) <> CAST(:token AS BIGINT);

-- revoke: judge
SELECT /* if staged */ nullif(verdict, 'repeated') /* else */ verdict /* end */ AS verdict FROM (
	SELECT a.id AS authorization_id, CASE
		WHEN a.id IS NULL THEN 'not_found'
		WHEN t.revoked_at IS NOT NULL THEN 'repeated'
	END AS verdict
	FROM (SELECT CAST(:authorization AS TEXT) AS authorization_id) AS input
	LEFT JOIN daybook_authorizations AS a ON a.id = input.authorization_id
	LEFT JOIN daybook_ledger_terms AS t ON t.authorization_id = input.authorization_id
) AS judged;

-- revoke: mark the terms
UPDATE daybook_ledger_terms SET revoked_at = CAST(:at AS BIGINT)
WHERE authorization_id = :authorization AND write_token = CAST(:token AS BIGINT);

-- revoke: stamp
INSERT INTO daybook_ledger_terms (authorization_id, write_token)
SELECT authorization_id, CAST(:token AS BIGINT) FROM (
	SELECT a.id AS authorization_id, CASE
		WHEN a.id IS NULL THEN 'not_found'
		WHEN t.revoked_at IS NOT NULL THEN 'repeated'
	END AS verdict
	FROM (SELECT CAST(:authorization AS TEXT) AS authorization_id) AS input
	LEFT JOIN daybook_authorizations AS a ON a.id = input.authorization_id
	LEFT JOIN daybook_ledger_terms AS t ON t.authorization_id = input.authorization_id
) AS judged
WHERE verdict IS NULL
ON CONFLICT (authorization_id) DO UPDATE SET write_token = excluded.write_token
RETURNING authorization_id;

-- revoked at
SELECT /* if terms */ (SELECT t.revoked_at FROM daybook_ledger_terms AS t WHERE t.authorization_id = a.id) /* else */ NULL /* end */ AS revoked_at
FROM daybook_authorizations AS a WHERE a.id = :id;

-- spend
SELECT currency, count(*) AS charges,
	CAST(coalesce(sum((amount_micros) >> 32), 0) AS TEXT) AS amount_high,
	CAST(coalesce(sum((amount_micros) & 4294967295), 0) AS TEXT) AS amount_low
FROM daybook_charges
WHERE payer = :payer AND created_at >= CAST(:since AS BIGINT) AND NOT (payment = 'failed' OR payment = 'refunded' OR payment = 'released')
GROUP BY currency ORDER BY currency;

-- touch an amended authorization
UPDATE daybook_authorizations SET updated_at = CAST(:at AS BIGINT)
WHERE id = (
	SELECT authorization_id FROM daybook_ledger_terms
	WHERE write_token = CAST(:token AS BIGINT)
		AND authorization_id = /* if charge */ (SELECT authorization_id FROM daybook_charges WHERE id = :charge) /* else */ :authorization /* end */);

-- update totals
UPDATE daybook_authorizations SET
	reserved_micros = reserved_micros + more_reserved,
	consumed_micros = consumed_micros + more_consumed,
	unreleased = unreleased + more_unreleased,
	reserved_currency = coalesce(new_currency, reserved_currency),
	consumed_currency = coalesce(new_currency, consumed_currency),
	updated_at = latest
FROM (
	SELECT c.authorization_id, max(c.updated_at) AS latest,
		CAST(sum(c.reserved_change) AS BIGINT) AS more_reserved,
		CAST(sum(c.consumed_change) AS BIGINT) AS more_consumed,
		CAST(sum(c.unreleased_change) AS BIGINT) AS more_unreleased,
		max(CASE WHEN c.version = 1 OR c.reserved_change > 0 THEN c.currency END) AS new_currency
	FROM (SELECT value ->> 0 AS id, value ->> 1 AS token FROM json_each(:input)) AS input CROSS JOIN daybook_charges AS c
	WHERE c.id = input.id AND c.write_token = input.token
	GROUP BY c.authorization_id
) AS changes
WHERE id = changes.authorization_id
RETURNING id, rail, payer, quote_id, kind, limit_currency, CAST(limit_micros AS TEXT) AS limit_text,
	reserved_currency, CAST(reserved_micros AS TEXT) AS reserved_text,
	consumed_currency, CAST(consumed_micros AS TEXT) AS consumed_text, data, expires_at, created_at, updated_at,
	/* if terms */ (SELECT count(*) FROM daybook_ledger_terms AS t WHERE t.authorization_id = daybook_authorizations.id)
	/* else */ NULL
	/* end */ AS has_terms;

-- update what is drawn on grants
UPDATE daybook_ledger_terms SET drawn_micros = drawn_micros + changes.micros
FROM (
	SELECT authorization_id AS id, CAST(sum(micros) AS BIGINT) AS micros FROM (
		SELECT c.authorization_id, d.grant_id,
			CASE WHEN share_now > d.to_micros THEN d.to_micros WHEN share_now > d.from_micros THEN share_now ELSE d.from_micros END
			- CASE WHEN share_before > d.to_micros THEN d.to_micros WHEN share_before > d.from_micros THEN share_before ELSE d.from_micros END AS micros
		FROM (
			SELECT c.id, c.authorization_id, CASE WHEN (c.payment = 'reserved' OR c.payment = 'settling' OR c.payment = 'unknown' AND coalesce(c.pending, '') <> 'refund') THEN c.reserved_micros WHEN (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') THEN c.amount_micros ELSE 0 END AS share_now,
				CASE WHEN (c.payment = 'reserved' OR c.payment = 'settling' OR c.payment = 'unknown' AND coalesce(c.pending, '') <> 'refund') THEN c.reserved_micros WHEN (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') THEN c.amount_micros ELSE 0 END - (c.reserved_change + c.consumed_change) AS share_before
			FROM (SELECT value ->> 0 AS id, value ->> 1 AS token FROM json_each(:input)) AS input CROSS JOIN daybook_charges AS c
	WHERE c.id = input.id AND c.write_token = input.token AND c.reserved_change + c.consumed_change <> 0
		) AS c CROSS JOIN daybook_ledger_draws AS d
		WHERE d.charge_id = c.id
	) AS uses GROUP BY authorization_id
) AS changes
WHERE authorization_id = changes.id AND changes.micros <> 0;

-- update what is used of grants
UPDATE daybook_ledger_grants SET
	used_micros = used_micros + changes.micros,
	usable_until = CASE
		WHEN used_micros + changes.micros < amount_micros THEN coalesce(expires_at, 253402300800000)
		WHEN used_micros + changes.micros > amount_micros THEN 253402300800000
	END
FROM (
	SELECT grant_id, CAST(sum(micros) AS BIGINT) AS micros FROM (
		SELECT c.authorization_id, d.grant_id,
			CASE WHEN share_now > d.to_micros THEN d.to_micros WHEN share_now > d.from_micros THEN share_now ELSE d.from_micros END
			- CASE WHEN share_before > d.to_micros THEN d.to_micros WHEN share_before > d.from_micros THEN share_before ELSE d.from_micros END AS micros
		FROM (
			SELECT c.id, c.authorization_id, CASE WHEN (c.payment = 'reserved' OR c.payment = 'settling' OR c.payment = 'unknown' AND coalesce(c.pending, '') <> 'refund') THEN c.reserved_micros WHEN (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') THEN c.amount_micros ELSE 0 END AS share_now,
				CASE WHEN (c.payment = 'reserved' OR c.payment = 'settling' OR c.payment = 'unknown' AND coalesce(c.pending, '') <> 'refund') THEN c.reserved_micros WHEN (c.payment = 'refund_pending' OR c.payment = 'settled' OR c.payment = 'unknown' AND coalesce(c.pending, '') = 'refund') THEN c.amount_micros ELSE 0 END - (c.reserved_change + c.consumed_change) AS share_before
			FROM (SELECT value ->> 0 AS id, value ->> 1 AS token FROM json_each(:input)) AS input CROSS JOIN daybook_charges AS c
	WHERE c.id = input.id AND c.write_token = input.token AND c.reserved_change + c.consumed_change <> 0
		) AS c CROSS JOIN daybook_ledger_draws AS d
		WHERE d.charge_id = c.id
	) AS uses GROUP BY grant_id
) AS changes
WHERE id = changes.grant_id AND changes.micros <> 0;
