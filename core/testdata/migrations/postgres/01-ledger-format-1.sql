CREATE TABLE IF NOT EXISTS daybook_authorizations (
  id                text COLLATE "C" PRIMARY KEY,
  rail              text COLLATE "C" NOT NULL,
  payer             text COLLATE "C" NOT NULL,
  kind              text COLLATE "C" NOT NULL CHECK (kind = 'single' OR kind = 'reusable'),
  limit_currency    text COLLATE "C",
  limit_micros      bigint CHECK (limit_micros >= 0),
  reserved_currency text COLLATE "C" NOT NULL,
  reserved_micros   bigint NOT NULL CHECK (reserved_micros >= 0),
  consumed_currency text COLLATE "C" NOT NULL,
  consumed_micros   bigint NOT NULL CHECK (consumed_micros >= 0),
  unreleased        bigint NOT NULL CHECK (unreleased >= 0),
  quote_id          text COLLATE "C",
  expires_at        bigint,
  created_at        bigint NOT NULL,
  updated_at        bigint NOT NULL,
  data              text COLLATE "C" NOT NULL,
  CHECK ((limit_currency IS NULL) = (limit_micros IS NULL))
);

CREATE TABLE IF NOT EXISTS daybook_charges (
  id                   text COLLATE "C" PRIMARY KEY,
  authorization_id     text COLLATE "C" NOT NULL REFERENCES daybook_authorizations (id),
  write_token          bigint NOT NULL DEFAULT 0,
  reserved_change      bigint NOT NULL DEFAULT 0,
  consumed_change      bigint NOT NULL DEFAULT 0,
  unreleased_change    bigint NOT NULL DEFAULT 0,
  version              bigint NOT NULL CHECK (version >= 1),
  reserved_micros      bigint NOT NULL CHECK (reserved_micros >= 0),
  amount_micros        bigint NOT NULL CHECK (amount_micros >= 0),
  created_at           bigint NOT NULL,
  updated_at           bigint NOT NULL,
  currency             text COLLATE "C" NOT NULL,
  payment              text COLLATE "C" NOT NULL CHECK (payment = 'failed' OR payment = 'refund_pending' OR payment = 'refunded' OR payment = 'released' OR payment = 'reserved' OR payment = 'settled' OR payment = 'settling' OR payment = 'unknown'),
  fulfillment          text COLLATE "C" NOT NULL CHECK (fulfillment = 'completed' OR fulfillment = 'failed' OR fulfillment = 'pending' OR fulfillment = 'running'),
  pending              text COLLATE "C" CHECK (pending = 'settle' OR pending = 'refund'),
  flow                 text COLLATE "C" NOT NULL CHECK (flow = 'authorization' OR flow = 'upfront' OR flow = 'escrow'),
  payer                text COLLATE "C" NOT NULL,
  request_id           text COLLATE "C" NOT NULL,
  resource             text COLLATE "C" NOT NULL,
  request_hash         text COLLATE "C",
  result_ref           text COLLATE "C",
  refund_reference     text COLLATE "C",
  settlement_reference text COLLATE "C",
  settlement_details   text COLLATE "C",
  CHECK ((settlement_reference IS NULL) = (settlement_details IS NULL))
);

CREATE INDEX IF NOT EXISTS daybook_charges_authorization_idx ON daybook_charges (authorization_id);

CREATE INDEX IF NOT EXISTS daybook_charges_payer_created_idx ON daybook_charges (payer, created_at);

CREATE INDEX IF NOT EXISTS daybook_charges_pending_idx ON daybook_charges (updated_at, id)
  WHERE NOT ((payment = 'failed' OR payment = 'refunded' OR payment = 'released') OR payment = 'settled' AND fulfillment = 'completed');

CREATE TABLE IF NOT EXISTS daybook_charge_transitions (
  charge_id     text COLLATE "C" NOT NULL REFERENCES daybook_charges (id),
  version       bigint NOT NULL CHECK (version >= 1),
  amount_micros bigint NOT NULL CHECK (amount_micros >= 0),
  at            bigint NOT NULL,
  payment       text COLLATE "C" NOT NULL CHECK (payment = 'failed' OR payment = 'refund_pending' OR payment = 'refunded' OR payment = 'released' OR payment = 'reserved' OR payment = 'settled' OR payment = 'settling' OR payment = 'unknown'),
  fulfillment   text COLLATE "C" NOT NULL CHECK (fulfillment = 'completed' OR fulfillment = 'failed' OR fulfillment = 'pending' OR fulfillment = 'running'),
  pending       text COLLATE "C" CHECK (pending = 'settle' OR pending = 'refund'),
  PRIMARY KEY (charge_id, version)
);

CREATE TABLE IF NOT EXISTS daybook_claims (
  scope      text COLLATE "C" NOT NULL,
  key        text COLLATE "C" NOT NULL,
  expires_at bigint NOT NULL,
  PRIMARY KEY (scope, key)
);

CREATE INDEX IF NOT EXISTS daybook_claims_expires_idx ON daybook_claims (expires_at);

CREATE TABLE IF NOT EXISTS daybook_ledger_format (
  id        bigint PRIMARY KEY CHECK (id = 1),
  version   bigint NOT NULL,
  importing bigint NOT NULL
);

INSERT INTO daybook_ledger_format (id, version, importing) VALUES (1, 1, 0) ON CONFLICT DO NOTHING;
