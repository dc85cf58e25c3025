package ledger

import (
	"context"
	"fmt"
	"iter"

	"github.com/daybook/daybook/core/internal/schema"
)

// format2Migration adds the tables of every amendment. They stay empty until the first raises the format.
var format2Migration = tables.Add(schema.Migration{
	Number: 6, Name: "grants-and-refunds",
	Tables: []string{"ledger_terms", "ledger_grants", "ledger_draws", "ledger_refunds"},
	DDL: []string{
		// An authorization has terms from its first amendment on. granted_micros is the sum
		// of its grants' amounts, and drawn_micros of what is used of them.
		`CREATE TABLE IF NOT EXISTS {ledger_terms} (
  authorization_id <text> PRIMARY KEY,
  write_token      <integer> NOT NULL DEFAULT 0,
  granted_micros   <integer> NOT NULL DEFAULT 0 CHECK (granted_micros >= 0),
  drawn_micros     <integer> NOT NULL DEFAULT 0 CHECK (drawn_micros >= 0),
  revoked_at       <integer>
) <keyed options>`,

		// usable_until is NULL while the grant is exactly used up.
		`CREATE TABLE IF NOT EXISTS {ledger_grants} (
  id               <text> PRIMARY KEY,
  authorization_id <text> NOT NULL,
  currency         <text> NOT NULL,
  amount_micros    <integer> NOT NULL CHECK (amount_micros >= 0),
  used_micros      <integer> NOT NULL CHECK (used_micros >= 0),
  expires_at       <integer>,
  created_at       <integer> NOT NULL,
  usable_until     <integer>
) <keyed options>`,
		`CREATE INDEX IF NOT EXISTS {ledger_grants_usable_idx} ON {ledger_grants} (authorization_id, usable_until) WHERE usable_until IS NOT NULL`,
		`CREATE INDEX IF NOT EXISTS {ledger_grants_created_idx} ON {ledger_grants} (authorization_id, created_at, id)`,

		`CREATE TABLE IF NOT EXISTS {ledger_draws} (
  charge_id   <text> NOT NULL,
  from_micros <integer> NOT NULL CHECK (from_micros >= 0),
  to_micros   <integer> NOT NULL,
  grant_id    <text> NOT NULL,
  PRIMARY KEY (charge_id, from_micros)
) <keyed options>`,

		// charge_version is the version of the charge that a refund made by succeeding.
		`CREATE TABLE IF NOT EXISTS {ledger_refunds} (
  charge_id      <text> NOT NULL,
  key            <text> NOT NULL,
  amount_micros  <integer> NOT NULL CHECK (amount_micros > 0),
  state          <text> NOT NULL CHECK (state = 'pending' OR state = 'succeeded' OR state = 'rejected'),
  reference      <text>,
  charge_version <integer>,
  created_at     <integer> NOT NULL,
  updated_at     <integer> NOT NULL,
  PRIMARY KEY (charge_id, key)
) <keyed options>`,
		`CREATE INDEX IF NOT EXISTS {ledger_refunds_open_idx} ON {ledger_refunds} (updated_at, charge_id, key) WHERE state = 'pending'`,
		`CREATE INDEX IF NOT EXISTS {ledger_refunds_done_idx} ON {ledger_refunds} (updated_at) WHERE state = 'succeeded'`,
	},
})

// Statements are right without these two indexes, and quick with them.
var (
	_ = tables.Add(schema.Migration{
		Number: 7, Name: "charges-by-authorization",
		Index: &schema.Index{Name: "charges_auth_created_idx", Table: "charges", Columns: "(authorization_id, created_at, id)"},
	})

	// Every charge meets the condition, but only a query that names it can use the
	// index. So no planner walks through all charges in search of one payer's.
	_ = tables.Add(schema.Migration{
		Number: 8, Name: "charges-by-time",
		Index: &schema.Index{Name: "charges_created_idx", Table: "charges", Columns: "(created_at, id) WHERE id <> ''"},
	})
)

// hasFormat2Tables reads nothing, so it may miss a migration by another process.
// A write that is planned without the tables therefore checks the format number.
func (l *Ledger) hasFormat2Tables() bool { return l.migrations.Seen(format2Migration) }

// findFormat2Tables asks the database, unless the tables have been seen.
func (l *Ledger) findFormat2Tables(ctx context.Context) (bool, error) {
	found, err := l.migrations.Has(ctx, l.engine, format2Migration)
	return found, ownError(err)
}

func (l *Ledger) requireFormat2Tables(ctx context.Context, feature string) error {
	if err := l.migrations.Require(ctx, l.engine, format2Migration); err != nil {
		return fmt.Errorf("ledger: storing %s: %w", feature, err)
	}
	return nil
}

// ifMigrated yields records from the tables of format 2, or none if the ledger lacks those.
func ifMigrated[T any](ctx context.Context, l *Ledger, records iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		migrated, err := l.findFormat2Tables(ctx)
		switch {
		case err != nil:
			failed[T](err)(yield)
		case migrated:
			records(yield)
		}
	}
}
