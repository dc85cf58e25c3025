package ledger

import (
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

var tables = schema.Store{
	FormatTable: "ledger_format",
	Format:      1,
	Tables:      []string{"authorizations", "charges", "charge_transitions", "claims"},
	DDL: []string{
		// unreleased counts the charges whose payment is not released. With it and
		// the totals, judging a new charge reads none of the earlier ones.
		`CREATE TABLE IF NOT EXISTS {authorizations} (
  id                <text> PRIMARY KEY,
  rail              <text> NOT NULL,
  payer             <text> NOT NULL,
  kind              <text> NOT NULL CHECK ` + oneOfSQL("kind", kinds) + `,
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
  payment              <text> NOT NULL CHECK ` + oneOfSQL("payment", paymentStates) + `,
  fulfillment          <text> NOT NULL CHECK ` + oneOfSQL("fulfillment", fulfillmentStates) + `,
  pending              <text> CHECK ` + oneOfSQL("pending", operations) + `,
  flow                 <text> NOT NULL CHECK ` + oneOfSQL("flow", flows) + `,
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
  WHERE ` + notTerminalSQL,

		`CREATE TABLE IF NOT EXISTS {charge_transitions} (
  charge_id     <text> NOT NULL REFERENCES {charges} (id),
  version       <integer> NOT NULL CHECK (version >= 1),
  amount_micros <integer> NOT NULL CHECK (amount_micros >= 0),
  at            <integer> NOT NULL,
  payment       <text> NOT NULL CHECK ` + oneOfSQL("payment", paymentStates) + `,
  fulfillment   <text> NOT NULL CHECK ` + oneOfSQL("fulfillment", fulfillmentStates) + `,
  pending       <text> CHECK ` + oneOfSQL("pending", operations) + `,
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
}

// DDL returns the statements that create the ledger's tables, for a migration
// tool. Running them twice is harmless. An empty prefix is the default.
func DDL(dialect driver.Dialect, tablePrefix string) ([]string, error) {
	prefix, err := sqltext.ParsePrefix(tablePrefix)
	if err != nil {
		return nil, invalid(err)
	}
	return tables.Statements(&dialect, prefix), nil
}
