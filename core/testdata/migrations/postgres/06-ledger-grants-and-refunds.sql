CREATE TABLE IF NOT EXISTS daybook_ledger_terms (
  authorization_id text COLLATE "C" PRIMARY KEY,
  write_token      bigint NOT NULL DEFAULT 0,
  granted_micros   bigint NOT NULL DEFAULT 0 CHECK (granted_micros >= 0),
  drawn_micros     bigint NOT NULL DEFAULT 0 CHECK (drawn_micros >= 0),
  revoked_at       bigint
);

CREATE TABLE IF NOT EXISTS daybook_ledger_grants (
  id               text COLLATE "C" PRIMARY KEY,
  authorization_id text COLLATE "C" NOT NULL,
  currency         text COLLATE "C" NOT NULL,
  amount_micros    bigint NOT NULL CHECK (amount_micros >= 0),
  used_micros      bigint NOT NULL CHECK (used_micros >= 0),
  expires_at       bigint,
  created_at       bigint NOT NULL,
  usable_until     bigint
);

CREATE INDEX IF NOT EXISTS daybook_ledger_grants_usable_idx ON daybook_ledger_grants (authorization_id, usable_until) WHERE usable_until IS NOT NULL;

CREATE INDEX IF NOT EXISTS daybook_ledger_grants_created_idx ON daybook_ledger_grants (authorization_id, created_at, id);

CREATE TABLE IF NOT EXISTS daybook_ledger_draws (
  charge_id   text COLLATE "C" NOT NULL,
  from_micros bigint NOT NULL CHECK (from_micros >= 0),
  to_micros   bigint NOT NULL,
  grant_id    text COLLATE "C" NOT NULL,
  PRIMARY KEY (charge_id, from_micros)
);

CREATE TABLE IF NOT EXISTS daybook_ledger_refunds (
  charge_id      text COLLATE "C" NOT NULL,
  key            text COLLATE "C" NOT NULL,
  amount_micros  bigint NOT NULL CHECK (amount_micros > 0),
  state          text COLLATE "C" NOT NULL CHECK (state = 'pending' OR state = 'succeeded' OR state = 'rejected'),
  reference      text COLLATE "C",
  charge_version bigint,
  created_at     bigint NOT NULL,
  updated_at     bigint NOT NULL,
  PRIMARY KEY (charge_id, key)
);

CREATE INDEX IF NOT EXISTS daybook_ledger_refunds_open_idx ON daybook_ledger_refunds (updated_at, charge_id, key) WHERE state = 'pending';

CREATE INDEX IF NOT EXISTS daybook_ledger_refunds_done_idx ON daybook_ledger_refunds (updated_at) WHERE state = 'succeeded';

INSERT INTO daybook_ledger_migrations (number, name) VALUES (6, 'grants-and-refunds') ON CONFLICT DO NOTHING;
