CREATE TABLE IF NOT EXISTS daybook_authorizations (
  id                TEXT PRIMARY KEY,
  rail              TEXT NOT NULL,
  payer             TEXT NOT NULL,
  kind              TEXT NOT NULL CHECK (kind = 'single' OR kind = 'reusable'),
  limit_currency    TEXT,
  limit_micros      INTEGER CHECK (limit_micros >= 0),
  reserved_currency TEXT NOT NULL,
  reserved_micros   INTEGER NOT NULL CHECK (reserved_micros >= 0),
  consumed_currency TEXT NOT NULL,
  consumed_micros   INTEGER NOT NULL CHECK (consumed_micros >= 0),
  unreleased        INTEGER NOT NULL CHECK (unreleased >= 0),
  quote_id          TEXT,
  expires_at        INTEGER,
  created_at        INTEGER NOT NULL,
  updated_at        INTEGER NOT NULL,
  data              TEXT NOT NULL CHECK (data IS NULL OR json_valid(data)),
  CHECK ((limit_currency IS NULL) = (limit_micros IS NULL))
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS daybook_charges (
  id                   TEXT PRIMARY KEY,
  authorization_id     TEXT NOT NULL REFERENCES daybook_authorizations (id),
  write_token          INTEGER NOT NULL DEFAULT 0,
  reserved_change      INTEGER NOT NULL DEFAULT 0,
  consumed_change      INTEGER NOT NULL DEFAULT 0,
  unreleased_change    INTEGER NOT NULL DEFAULT 0,
  version              INTEGER NOT NULL CHECK (version >= 1),
  reserved_micros      INTEGER NOT NULL CHECK (reserved_micros >= 0),
  amount_micros        INTEGER NOT NULL CHECK (amount_micros >= 0),
  created_at           INTEGER NOT NULL,
  updated_at           INTEGER NOT NULL,
  currency             TEXT NOT NULL,
  payment              TEXT NOT NULL CHECK (payment = 'failed' OR payment = 'refund_pending' OR payment = 'refunded' OR payment = 'released' OR payment = 'reserved' OR payment = 'settled' OR payment = 'settling' OR payment = 'unknown'),
  fulfillment          TEXT NOT NULL CHECK (fulfillment = 'completed' OR fulfillment = 'failed' OR fulfillment = 'pending' OR fulfillment = 'running'),
  pending              TEXT CHECK (pending = 'settle' OR pending = 'refund'),
  flow                 TEXT NOT NULL CHECK (flow = 'authorization' OR flow = 'upfront' OR flow = 'escrow'),
  payer                TEXT NOT NULL,
  request_id           TEXT NOT NULL,
  resource             TEXT NOT NULL,
  request_hash         TEXT,
  result_ref           TEXT,
  refund_reference     TEXT,
  settlement_reference TEXT,
  settlement_details   TEXT CHECK (settlement_details IS NULL OR json_valid(settlement_details)),
  CHECK ((settlement_reference IS NULL) = (settlement_details IS NULL))
) STRICT, WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS daybook_charges_authorization_idx ON daybook_charges (authorization_id);

CREATE INDEX IF NOT EXISTS daybook_charges_payer_created_idx ON daybook_charges (payer, created_at);

CREATE INDEX IF NOT EXISTS daybook_charges_pending_idx ON daybook_charges (updated_at, id)
  WHERE NOT ((payment = 'failed' OR payment = 'refunded' OR payment = 'released') OR payment = 'settled' AND fulfillment = 'completed');

CREATE TABLE IF NOT EXISTS daybook_charge_transitions (
  charge_id     TEXT NOT NULL REFERENCES daybook_charges (id),
  version       INTEGER NOT NULL CHECK (version >= 1),
  amount_micros INTEGER NOT NULL CHECK (amount_micros >= 0),
  at            INTEGER NOT NULL,
  payment       TEXT NOT NULL CHECK (payment = 'failed' OR payment = 'refund_pending' OR payment = 'refunded' OR payment = 'released' OR payment = 'reserved' OR payment = 'settled' OR payment = 'settling' OR payment = 'unknown'),
  fulfillment   TEXT NOT NULL CHECK (fulfillment = 'completed' OR fulfillment = 'failed' OR fulfillment = 'pending' OR fulfillment = 'running'),
  pending       TEXT CHECK (pending = 'settle' OR pending = 'refund'),
  PRIMARY KEY (charge_id, version)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS daybook_claims (
  scope      TEXT NOT NULL,
  key        TEXT NOT NULL,
  expires_at INTEGER NOT NULL,
  PRIMARY KEY (scope, key)
) STRICT, WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS daybook_claims_expires_idx ON daybook_claims (expires_at);

CREATE TABLE IF NOT EXISTS daybook_ledger_format (
  id        INTEGER PRIMARY KEY CHECK (id = 1),
  version   INTEGER NOT NULL,
  importing INTEGER NOT NULL
) STRICT;

INSERT INTO daybook_ledger_format (id, version, importing) VALUES (1, 1, 0) ON CONFLICT DO NOTHING;
