-- drop a claim
DELETE FROM daybook_claims WHERE scope = :scope AND key = :key;

-- find a settlement
SELECT c.id, c.authorization_id, c.request_id, c.resource, c.payer, c.request_hash, c.result_ref, c.refund_reference,
	c.flow, c.currency, CAST(c.reserved_micros AS TEXT) AS reserved_text, CAST(c.amount_micros AS TEXT) AS amount_text,
	c.payment, c.fulfillment, c.pending, c.settlement_reference, c.settlement_details, c.version, c.created_at, c.updated_at
FROM daybook_charges AS c
WHERE c.authorization_id = :authorization
	AND (c.settlement_reference = :reference OR c.settlement_reference IS NULL AND c.flow = 'upfront' AND c.payment <> 'failed')
ORDER BY c.settlement_reference IS NULL, c.created_at DESC, c.id LIMIT 1;

-- get a claim
SELECT scope, key, expires_at FROM daybook_claims WHERE scope = :scope AND key = :key;

-- list claims
SELECT scope, key, expires_at FROM daybook_claims
WHERE scope = :scope AND key > :after
ORDER BY key LIMIT CAST(:limit AS BIGINT);

-- renew a claim
INSERT INTO daybook_claims (scope, key, expires_at) VALUES (:scope, :key, CAST(:expires_at AS BIGINT))
ON CONFLICT (scope, key) DO UPDATE SET expires_at = excluded.expires_at;
