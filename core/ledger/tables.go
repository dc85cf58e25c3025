package ledger

import (
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// tables starts as format 1, which is frozen. Each later migration adds itself, in a file of its own.
var tables = schema.New(schema.Definition{
	MigrationsTable: "ledger_migrations",
	GrantsLike:      "charges",
	FormatTable:     "ledger_format",
	Format:          2,
	Tables:          []string{"authorizations", "charges", "charge_transitions", "claims"},
	DDL: []string{
		// unreleased counts the charges whose payment is not released. With it and
		// the totals, judging a new charge reads none of the earlier ones.
		`CREATE TABLE IF NOT EXISTS {authorizations} (
  id                <text> PRIMARY KEY,
  rail              <text> NOT NULL,
  payer             <text> NOT NULL,
  kind              <text> NOT NULL CHECK (kind = 'single' OR kind = 'reusable'),
  limit_currency    <text>,
  limit_micros      <integer> CHECK (limit_micros >= 0),
  reserved_currency <text> NOT NULL,
  reserved_micros   <integer> NOT NULL CHECK (reserved_micros >= 0),
  consumed_currency <text> NOT NULL,
  consumed_micros   <integer> NOT NULL CHECK (consumed_micros >= 0),
  unreleased        <integer> NOT NULL CHECK (unreleased >= 0),
  quote_id          <text>,
  expires_at        <integer>,
  created_at        <integer> NOT NULL,
  updated_at        <integer> NOT NULL,
  data              <text> NOT NULL <json data>,
  CHECK ((limit_currency IS NULL) = (limit_micros IS NULL))
) <keyed options>`,

		// write_token and the three changes are how the statement that decides a
		// write tells the later ones of its batch what to do. After the commit they mean nothing.
		`CREATE TABLE IF NOT EXISTS {charges} (
  id                   <text> PRIMARY KEY,
  authorization_id     <text> NOT NULL REFERENCES {authorizations} (id),
  write_token          <integer> NOT NULL DEFAULT 0,
  reserved_change      <integer> NOT NULL DEFAULT 0,
  consumed_change      <integer> NOT NULL DEFAULT 0,
  unreleased_change    <integer> NOT NULL DEFAULT 0,
  version              <integer> NOT NULL CHECK (version >= 1),
  reserved_micros      <integer> NOT NULL CHECK (reserved_micros >= 0),
  amount_micros        <integer> NOT NULL CHECK (amount_micros >= 0),
  created_at           <integer> NOT NULL,
  updated_at           <integer> NOT NULL,
  currency             <text> NOT NULL,
  payment              <text> NOT NULL CHECK (payment = 'failed' OR payment = 'refund_pending' OR payment = 'refunded' OR payment = 'released' OR payment = 'reserved' OR payment = 'settled' OR payment = 'settling' OR payment = 'unknown'),
  fulfillment          <text> NOT NULL CHECK (fulfillment = 'completed' OR fulfillment = 'failed' OR fulfillment = 'pending' OR fulfillment = 'running'),
  pending              <text> CHECK (pending = 'settle' OR pending = 'refund'),
  flow                 <text> NOT NULL CHECK (flow = 'authorization' OR flow = 'upfront' OR flow = 'escrow'),
  payer                <text> NOT NULL,
  request_id           <text> NOT NULL,
  resource             <text> NOT NULL,
  request_hash         <text>,
  result_ref           <text>,
  refund_reference     <text>,
  settlement_reference <text>,
  settlement_details   <text> <json settlement_details>,
  CHECK ((settlement_reference IS NULL) = (settlement_details IS NULL))
) <keyed options>`,
		`CREATE INDEX IF NOT EXISTS {charges_authorization_idx} ON {charges} (authorization_id)`,
		`CREATE INDEX IF NOT EXISTS {charges_payer_created_idx} ON {charges} (payer, created_at)`,
		`CREATE INDEX IF NOT EXISTS {charges_pending_idx} ON {charges} (updated_at, id)
  WHERE NOT ((payment = 'failed' OR payment = 'refunded' OR payment = 'released') OR payment = 'settled' AND fulfillment = 'completed')`,

		`CREATE TABLE IF NOT EXISTS {charge_transitions} (
  charge_id     <text> NOT NULL REFERENCES {charges} (id),
  version       <integer> NOT NULL CHECK (version >= 1),
  amount_micros <integer> NOT NULL CHECK (amount_micros >= 0),
  at            <integer> NOT NULL,
  payment       <text> NOT NULL CHECK (payment = 'failed' OR payment = 'refund_pending' OR payment = 'refunded' OR payment = 'released' OR payment = 'reserved' OR payment = 'settled' OR payment = 'settling' OR payment = 'unknown'),
  fulfillment   <text> NOT NULL CHECK (fulfillment = 'completed' OR fulfillment = 'failed' OR fulfillment = 'pending' OR fulfillment = 'running'),
  pending       <text> CHECK (pending = 'settle' OR pending = 'refund'),
  PRIMARY KEY (charge_id, version)
) <keyed options>`,

		`CREATE TABLE IF NOT EXISTS {claims} (
  scope      <text> NOT NULL,
  key        <text> NOT NULL,
  expires_at <integer> NOT NULL,
  PRIMARY KEY (scope, key)
) <keyed options>`,
		`CREATE INDEX IF NOT EXISTS {claims_expires_idx} ON {claims} (expires_at)`,
	},
})

// DDL returns the statements that create the ledger's tables, for a migration
// tool. Running them twice is harmless. An empty prefix is the default.
// [core.Tables.Migrations] gives the same statements step by step.
func DDL(dialect driver.Dialect, tablePrefix string) ([]string, error) {
	prefix, err := sqltext.ParsePrefix(tablePrefix)
	if err != nil {
		return nil, invalid(err)
	}
	return tables.Statements(&dialect, prefix), nil
}
