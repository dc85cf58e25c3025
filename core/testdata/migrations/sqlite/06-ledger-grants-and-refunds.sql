CREATE TABLE IF NOT EXISTS daybook_ledger_terms (
  authorization_id TEXT PRIMARY KEY,
  write_token      INTEGER NOT NULL DEFAULT 0,
  granted_micros   INTEGER NOT NULL DEFAULT 0 CHECK (granted_micros >= 0),
  drawn_micros     INTEGER NOT NULL DEFAULT 0 CHECK (drawn_micros >= 0),
  revoked_at       INTEGER
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS daybook_ledger_grants (
  id               TEXT PRIMARY KEY,
  authorization_id TEXT NOT NULL,
  currency         TEXT NOT NULL,
  amount_micros    INTEGER NOT NULL CHECK (amount_micros >= 0),
  used_micros      INTEGER NOT NULL CHECK (used_micros >= 0),
  expires_at       INTEGER,
  created_at       INTEGER NOT NULL,
  usable_until     INTEGER
) STRICT, WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS daybook_ledger_grants_usable_idx ON daybook_ledger_grants (authorization_id, usable_until) WHERE usable_until IS NOT NULL;

CREATE INDEX IF NOT EXISTS daybook_ledger_grants_created_idx ON daybook_ledger_grants (authorization_id, created_at, id);

CREATE TABLE IF NOT EXISTS daybook_ledger_draws (
  charge_id   TEXT NOT NULL,
  from_micros INTEGER NOT NULL CHECK (from_micros >= 0),
  to_micros   INTEGER NOT NULL,
  grant_id    TEXT NOT NULL,
  PRIMARY KEY (charge_id, from_micros)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS daybook_ledger_refunds (
  charge_id      TEXT NOT NULL,
  key            TEXT NOT NULL,
  amount_micros  INTEGER NOT NULL CHECK (amount_micros > 0),
  state          TEXT NOT NULL CHECK (state = 'pending' OR state = 'succeeded' OR state = 'rejected'),
  reference      TEXT,
  charge_version INTEGER,
  created_at     INTEGER NOT NULL,
  updated_at     INTEGER NOT NULL,
  PRIMARY KEY (charge_id, key)
) STRICT, WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS daybook_ledger_refunds_open_idx ON daybook_ledger_refunds (updated_at, charge_id, key) WHERE state = 'pending';

CREATE INDEX IF NOT EXISTS daybook_ledger_refunds_done_idx ON daybook_ledger_refunds (updated_at) WHERE state = 'succeeded';

INSERT INTO daybook_ledger_migrations (number, name) VALUES (6, 'grants-and-refunds') ON CONFLICT DO NOTHING;
