CREATE TABLE daybook_authorizations (
    id text NOT NULL COLLATE pg_catalog."C",
    rail text NOT NULL COLLATE pg_catalog."C",
    payer text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    limit_currency text COLLATE pg_catalog."C",
    limit_micros bigint,
    reserved_currency text NOT NULL COLLATE pg_catalog."C",
    reserved_micros bigint NOT NULL,
    consumed_currency text NOT NULL COLLATE pg_catalog."C",
    consumed_micros bigint NOT NULL,
    unreleased bigint NOT NULL,
    quote_id text COLLATE pg_catalog."C",
    expires_at bigint,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    data text NOT NULL COLLATE pg_catalog."C",
    CONSTRAINT daybook_authorizations_check CHECK (((limit_currency IS NULL) = (limit_micros IS NULL))),
    CONSTRAINT daybook_authorizations_consumed_micros_check CHECK ((consumed_micros >= 0)),
    CONSTRAINT daybook_authorizations_kind_check CHECK (((kind = 'single'::text) OR (kind = 'reusable'::text))),
    CONSTRAINT daybook_authorizations_limit_micros_check CHECK ((limit_micros >= 0)),
    CONSTRAINT daybook_authorizations_reserved_micros_check CHECK ((reserved_micros >= 0)),
    CONSTRAINT daybook_authorizations_unreleased_check CHECK ((unreleased >= 0))
);
CREATE TABLE daybook_charge_transitions (
    charge_id text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    amount_micros bigint NOT NULL,
    at bigint NOT NULL,
    payment text NOT NULL COLLATE pg_catalog."C",
    fulfillment text NOT NULL COLLATE pg_catalog."C",
    pending text COLLATE pg_catalog."C",
    CONSTRAINT daybook_charge_transitions_amount_micros_check CHECK ((amount_micros >= 0)),
    CONSTRAINT daybook_charge_transitions_fulfillment_check CHECK (((fulfillment = 'completed'::text) OR (fulfillment = 'failed'::text) OR (fulfillment = 'pending'::text) OR (fulfillment = 'running'::text))),
    CONSTRAINT daybook_charge_transitions_payment_check CHECK (((payment = 'failed'::text) OR (payment = 'refund_pending'::text) OR (payment = 'refunded'::text) OR (payment = 'released'::text) OR (payment = 'reserved'::text) OR (payment = 'settled'::text) OR (payment = 'settling'::text) OR (payment = 'unknown'::text))),
    CONSTRAINT daybook_charge_transitions_pending_check CHECK (((pending = 'settle'::text) OR (pending = 'refund'::text))),
    CONSTRAINT daybook_charge_transitions_version_check CHECK ((version >= 1))
);
CREATE TABLE daybook_charges (
    id text NOT NULL COLLATE pg_catalog."C",
    authorization_id text NOT NULL COLLATE pg_catalog."C",
    write_token bigint DEFAULT 0 NOT NULL,
    reserved_change bigint DEFAULT 0 NOT NULL,
    consumed_change bigint DEFAULT 0 NOT NULL,
    unreleased_change bigint DEFAULT 0 NOT NULL,
    version bigint NOT NULL,
    reserved_micros bigint NOT NULL,
    amount_micros bigint NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    currency text NOT NULL COLLATE pg_catalog."C",
    payment text NOT NULL COLLATE pg_catalog."C",
    fulfillment text NOT NULL COLLATE pg_catalog."C",
    pending text COLLATE pg_catalog."C",
    flow text NOT NULL COLLATE pg_catalog."C",
    payer text NOT NULL COLLATE pg_catalog."C",
    request_id text NOT NULL COLLATE pg_catalog."C",
    resource text NOT NULL COLLATE pg_catalog."C",
    request_hash text COLLATE pg_catalog."C",
    result_ref text COLLATE pg_catalog."C",
    refund_reference text COLLATE pg_catalog."C",
    settlement_reference text COLLATE pg_catalog."C",
    settlement_details text COLLATE pg_catalog."C",
    CONSTRAINT daybook_charges_amount_micros_check CHECK ((amount_micros >= 0)),
    CONSTRAINT daybook_charges_check CHECK (((settlement_reference IS NULL) = (settlement_details IS NULL))),
    CONSTRAINT daybook_charges_flow_check CHECK (((flow = 'authorization'::text) OR (flow = 'upfront'::text) OR (flow = 'escrow'::text))),
    CONSTRAINT daybook_charges_fulfillment_check CHECK (((fulfillment = 'completed'::text) OR (fulfillment = 'failed'::text) OR (fulfillment = 'pending'::text) OR (fulfillment = 'running'::text))),
    CONSTRAINT daybook_charges_payment_check CHECK (((payment = 'failed'::text) OR (payment = 'refund_pending'::text) OR (payment = 'refunded'::text) OR (payment = 'released'::text) OR (payment = 'reserved'::text) OR (payment = 'settled'::text) OR (payment = 'settling'::text) OR (payment = 'unknown'::text))),
    CONSTRAINT daybook_charges_pending_check CHECK (((pending = 'settle'::text) OR (pending = 'refund'::text))),
    CONSTRAINT daybook_charges_reserved_micros_check CHECK ((reserved_micros >= 0)),
    CONSTRAINT daybook_charges_version_check CHECK ((version >= 1))
);
CREATE TABLE daybook_claims (
    scope text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    expires_at bigint NOT NULL
);
CREATE TABLE daybook_event_consumers (
    name text NOT NULL COLLATE pg_catalog."C",
    after_id bigint NOT NULL,
    generation bigint NOT NULL,
    updated_at bigint NOT NULL
);
CREATE TABLE daybook_event_format (
    id bigint NOT NULL,
    version bigint NOT NULL,
    importing bigint NOT NULL,
    CONSTRAINT daybook_event_format_id_check CHECK ((id = 1))
);
CREATE TABLE daybook_event_keys (
    asset_id text NOT NULL COLLATE pg_catalog."C",
    idempotency_key text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    event_id bigint NOT NULL,
    version bigint NOT NULL,
    created_at bigint NOT NULL,
    actor_type text NOT NULL COLLATE pg_catalog."C",
    actor_name text NOT NULL COLLATE pg_catalog."C",
    metadata text COLLATE pg_catalog."C"
);
CREATE TABLE daybook_event_log (
    id bigint NOT NULL,
    last_id bigint NOT NULL,
    removed bigint NOT NULL,
    CONSTRAINT daybook_event_log_id_check CHECK ((id = 1))
);
CREATE TABLE daybook_event_tags (
    id bigint NOT NULL,
    asset_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    created_at bigint NOT NULL,
    actor_type text NOT NULL COLLATE pg_catalog."C",
    actor_name text NOT NULL COLLATE pg_catalog."C",
    message text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE daybook_events (
    id bigint NOT NULL,
    version bigint NOT NULL,
    created_at bigint NOT NULL,
    size bigint NOT NULL,
    asset_id text NOT NULL COLLATE pg_catalog."C",
    asset_type text NOT NULL COLLATE pg_catalog."C",
    event_type text NOT NULL COLLATE pg_catalog."C",
    actor_type text NOT NULL COLLATE pg_catalog."C",
    actor_name text NOT NULL COLLATE pg_catalog."C",
    metadata text COLLATE pg_catalog."C",
    data text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE daybook_ledger_format (
    id bigint NOT NULL,
    version bigint NOT NULL,
    importing bigint NOT NULL,
    CONSTRAINT daybook_ledger_format_id_check CHECK ((id = 1))
);
INSERT INTO daybook_authorizations (id, rail, payer, kind, limit_currency, limit_micros, reserved_currency, reserved_micros, consumed_currency, consumed_micros, unreleased, quote_id, expires_at, created_at, updated_at, data) VALUES ('all', 'card', 'p1', 'single', 'EUR', 9223372036854775807, 'EUR', 0, 'EUR', 9223372036854775807, 1, 'q', 1767326654006, 1767323055006, 1767323059006, '[1]');
INSERT INTO daybook_authorizations (id, rail, payer, kind, limit_currency, limit_micros, reserved_currency, reserved_micros, consumed_currency, consumed_micros, unreleased, quote_id, expires_at, created_at, updated_at, data) VALUES ('open', 'card', 'p1', 'reusable', NULL, NULL, 'USD', 7, 'USD', 0, 2, NULL, NULL, 1767323056006, 1767323064006, 'null');
INSERT INTO daybook_charge_transitions (charge_id, version, amount_micros, at, payment, fulfillment, pending) VALUES ('big', 1, 9223372036854775807, 1767323057006, 'reserved', 'running', NULL);
INSERT INTO daybook_charge_transitions (charge_id, version, amount_micros, at, payment, fulfillment, pending) VALUES ('big', 2, 9223372036854775807, 1767323058006, 'settling', 'completed', 'settle');
INSERT INTO daybook_charge_transitions (charge_id, version, amount_micros, at, payment, fulfillment, pending) VALUES ('big', 3, 9223372036854775807, 1767323059006, 'settled', 'completed', NULL);
INSERT INTO daybook_charge_transitions (charge_id, version, amount_micros, at, payment, fulfillment, pending) VALUES ('back', 1, 9, 1767323060006, 'reserved', 'running', NULL);
INSERT INTO daybook_charge_transitions (charge_id, version, amount_micros, at, payment, fulfillment, pending) VALUES ('back', 2, 5, 1767323061006, 'settling', 'completed', 'settle');
INSERT INTO daybook_charge_transitions (charge_id, version, amount_micros, at, payment, fulfillment, pending) VALUES ('back', 3, 5, 1767323062006, 'unknown', 'completed', 'settle');
INSERT INTO daybook_charge_transitions (charge_id, version, amount_micros, at, payment, fulfillment, pending) VALUES ('back', 4, 5, 1767323063006, 'refunded', 'completed', NULL);
INSERT INTO daybook_charge_transitions (charge_id, version, amount_micros, at, payment, fulfillment, pending) VALUES ('small', 1, 7, 1767323064006, 'reserved', 'running', NULL);
INSERT INTO daybook_charges (id, authorization_id, write_token, reserved_change, consumed_change, unreleased_change, version, reserved_micros, amount_micros, created_at, updated_at, currency, payment, fulfillment, pending, flow, payer, request_id, resource, request_hash, result_ref, refund_reference, settlement_reference, settlement_details) VALUES ('big', 'all', 161745190778273692, -9223372036854775807, 9223372036854775807, 0, 3, 9223372036854775807, 9223372036854775807, 1767323057006, 1767323059006, 'EUR', 'settled', 'completed', NULL, 'authorization', 'p1', 'r', '/work', 'h', 'out/1', NULL, 'tx1', '{"fee":1}');
INSERT INTO daybook_charges (id, authorization_id, write_token, reserved_change, consumed_change, unreleased_change, version, reserved_micros, amount_micros, created_at, updated_at, currency, payment, fulfillment, pending, flow, payer, request_id, resource, request_hash, result_ref, refund_reference, settlement_reference, settlement_details) VALUES ('back', 'open', 5506111042785627596, -9, 0, 0, 4, 9, 5, 1767323060006, 1767323063006, 'USD', 'refunded', 'completed', NULL, 'authorization', 'p1', 'r', '/work', 'h', NULL, 'rf1', NULL, NULL);
INSERT INTO daybook_charges (id, authorization_id, write_token, reserved_change, consumed_change, unreleased_change, version, reserved_micros, amount_micros, created_at, updated_at, currency, payment, fulfillment, pending, flow, payer, request_id, resource, request_hash, result_ref, refund_reference, settlement_reference, settlement_details) VALUES ('small', 'open', 9109392391319714965, 7, 0, 1, 1, 7, 7, 1767323064006, 1767323064006, 'USD', 'reserved', 'running', NULL, 'authorization', 'p1', 'r', '/work', 'h', NULL, NULL, NULL, NULL);
INSERT INTO daybook_claims (scope, key, expires_at) VALUES ('nonce', 'n1', 1767326664006);
INSERT INTO daybook_event_consumers (name, after_id, generation, updated_at) VALUES ('mailer', 3, 538014814674493, 1767323054006);
INSERT INTO daybook_event_format (id, version, importing) VALUES (1, 1, 0);
INSERT INTO daybook_event_keys (asset_id, idempotency_key, digest, event_id, version, created_at, actor_type, actor_name, metadata) VALUES ('a', 'gone', '8395600f58623b1486c6377931f93e6d2a530a9b54ccb961bd9215948b7d0b29', 1, 1, 1767323046006, 'user', 'u1', NULL);
INSERT INTO daybook_event_keys (asset_id, idempotency_key, digest, event_id, version, created_at, actor_type, actor_name, metadata) VALUES ('a', 'kept', '1d9460aa16a9c8707311e5be52b1947539dbf14d6fc5ca49ef87ffc309896814', 4, 4, 1767323049006, 'system', 'cron', '{"trace":"t1"}');
INSERT INTO daybook_event_log (id, last_id, removed) VALUES (1, 7, 2);
INSERT INTO daybook_event_tags (id, asset_id, name, version, created_at, actor_type, actor_name, message) VALUES (1, 'a', 'draft', 2, 1767323052006, 'user', 'u2', 'two
lines');
INSERT INTO daybook_events (id, version, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data) VALUES (7, 2, 1767323053006, 2, 'c', 'thing', 'daybook.erased', 'user', 'u2', NULL, '{}');
INSERT INTO daybook_events (id, version, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data) VALUES (2, 2, 1767323047006, 1, 'a', 'thing', 'edited', 'user', 'u1', NULL, '2');
INSERT INTO daybook_events (id, version, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data) VALUES (3, 3, 1767323048006, 1, 'a', 'thing', 'saved', 'user', 'u1', NULL, '3');
INSERT INTO daybook_events (id, version, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data) VALUES (4, 4, 1767323049006, 63, 'a', 'thing', 'edited', 'system', 'cron', '{"trace":"t1"}', '{"z":1.50,"a":[12345678901234567890,"<\u0000é"]}');
INSERT INTO daybook_events (id, version, created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data) VALUES (5, 1, 1767323050006, 4, 'b', 'thing', 'edited', 'user', 'u1', NULL, 'null');
INSERT INTO daybook_ledger_format (id, version, importing) VALUES (1, 1, 0);
ALTER TABLE ONLY daybook_authorizations
    ADD CONSTRAINT daybook_authorizations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY daybook_charge_transitions
    ADD CONSTRAINT daybook_charge_transitions_pkey PRIMARY KEY (charge_id, version);
ALTER TABLE ONLY daybook_charges
    ADD CONSTRAINT daybook_charges_pkey PRIMARY KEY (id);
ALTER TABLE ONLY daybook_claims
    ADD CONSTRAINT daybook_claims_pkey PRIMARY KEY (scope, key);
ALTER TABLE ONLY daybook_event_consumers
    ADD CONSTRAINT daybook_event_consumers_pkey PRIMARY KEY (name);
ALTER TABLE ONLY daybook_event_format
    ADD CONSTRAINT daybook_event_format_pkey PRIMARY KEY (id);
ALTER TABLE ONLY daybook_event_keys
    ADD CONSTRAINT daybook_event_keys_pkey PRIMARY KEY (asset_id, idempotency_key);
ALTER TABLE ONLY daybook_event_log
    ADD CONSTRAINT daybook_event_log_pkey PRIMARY KEY (id);
ALTER TABLE ONLY daybook_event_tags
    ADD CONSTRAINT daybook_event_tags_pkey PRIMARY KEY (id);
ALTER TABLE ONLY daybook_events
    ADD CONSTRAINT daybook_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY daybook_ledger_format
    ADD CONSTRAINT daybook_ledger_format_pkey PRIMARY KEY (id);
CREATE INDEX daybook_charges_authorization_idx ON daybook_charges USING btree (authorization_id);
CREATE INDEX daybook_charges_payer_created_idx ON daybook_charges USING btree (payer, created_at);
CREATE INDEX daybook_charges_pending_idx ON daybook_charges USING btree (updated_at, id) WHERE (NOT ((payment = 'failed'::text) OR (payment = 'refunded'::text) OR (payment = 'released'::text) OR ((payment = 'settled'::text) AND (fulfillment = 'completed'::text))));
CREATE INDEX daybook_claims_expires_idx ON daybook_claims USING btree (expires_at);
CREATE INDEX daybook_event_keys_created_idx ON daybook_event_keys USING btree (created_at);
CREATE UNIQUE INDEX daybook_event_tags_name_idx ON daybook_event_tags USING btree (asset_id, name);
CREATE INDEX daybook_event_tags_version_idx ON daybook_event_tags USING btree (asset_id, version);
CREATE UNIQUE INDEX daybook_events_asset_idx ON daybook_events USING btree (asset_id, version);
ALTER TABLE ONLY daybook_charge_transitions
    ADD CONSTRAINT daybook_charge_transitions_charge_id_fkey FOREIGN KEY (charge_id) REFERENCES daybook_charges(id);
ALTER TABLE ONLY daybook_charges
    ADD CONSTRAINT daybook_charges_authorization_id_fkey FOREIGN KEY (authorization_id) REFERENCES daybook_authorizations(id);
