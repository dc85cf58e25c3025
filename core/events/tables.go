package events

import (
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// tables starts as format 1, which is frozen. Each later migration adds itself, in a file of its own.
//
// There is no table of stream heads. Neither compaction nor Erase removes an
// asset's newest event, so its version is one index lookup away, and an append
// writes only a row, an index entry and the log's head.
var tables = schema.New(schema.Definition{
	MigrationsTable: "event_migrations",
	GrantsLike:      "event_consumers",
	FormatTable:     "event_format",
	Format:          2,
	Tables:          []string{"event_log", "events", "event_keys", "event_tags", "event_consumers"},
	DDL: []string{
		// The head of the log. removed counts the events that compaction and
		// Erase have taken, and so also serves as the epoch of paged reads.
		`CREATE TABLE IF NOT EXISTS {event_log} (
  id      <integer> PRIMARY KEY CHECK (id = 1),
  last_id <integer> NOT NULL,
  removed <integer> NOT NULL
) <options>`,
		`INSERT INTO {event_log} (id, last_id, removed) VALUES (1, 0, 0) ON CONFLICT DO NOTHING`,

		// size is the bytes of metadata and data, so that a page can be bounded without reading them.
		`CREATE TABLE IF NOT EXISTS {events} (
  id         <integer> PRIMARY KEY,
  version    <integer> NOT NULL,
  created_at <integer> NOT NULL,
  size       <integer> NOT NULL,
  asset_id   <text> NOT NULL,
  asset_type <text> NOT NULL,
  event_type <text> NOT NULL,
  actor_type <text> NOT NULL,
  actor_name <text> NOT NULL,
  metadata   <text>,
  data       <text> NOT NULL
) <options>`,
		`CREATE UNIQUE INDEX IF NOT EXISTS {events_asset_idx} ON {events} (asset_id, version)`,

		// A key holds what a repeated input does not, so it can give back an event that was compacted.
		`CREATE TABLE IF NOT EXISTS {event_keys} (
  asset_id        <text> NOT NULL,
  idempotency_key <text> NOT NULL,
  digest          <text> NOT NULL,
  event_id        <integer> NOT NULL,
  version         <integer> NOT NULL,
  created_at      <integer> NOT NULL,
  actor_type      <text> NOT NULL,
  actor_name      <text> NOT NULL,
  metadata        <text>,
  PRIMARY KEY (asset_id, idempotency_key)
) <keyed options>`,
		`CREATE INDEX IF NOT EXISTS {event_keys_created_idx} ON {event_keys} (created_at)`,

		// id orders the tags that exist; a deleted tag's may be used again.
		`CREATE TABLE IF NOT EXISTS {event_tags} (
  id         <integer> PRIMARY KEY,
  asset_id   <text> NOT NULL,
  name       <text> NOT NULL,
  version    <integer> NOT NULL,
  created_at <integer> NOT NULL,
  actor_type <text> NOT NULL,
  actor_name <text> NOT NULL,
  message    <text> NOT NULL
) <options>`,
		`CREATE UNIQUE INDEX IF NOT EXISTS {event_tags_name_idx} ON {event_tags} (asset_id, name)`,
		`CREATE INDEX IF NOT EXISTS {event_tags_version_idx} ON {event_tags} (asset_id, version)`,

		// generation is random, and changes when a consumer is reset or created anew.
		`CREATE TABLE IF NOT EXISTS {event_consumers} (
  name       <text> PRIMARY KEY,
  after_id   <integer> NOT NULL,
  generation <integer> NOT NULL,
  updated_at <integer> NOT NULL
) <keyed options>`,
	},
})

// DDL returns the statements that create the log's tables, for a migration
// tool. Running them twice is harmless. An empty prefix is the default.
// [core.Tables.Migrations] gives the same statements step by step.
func DDL(dialect driver.Dialect, tablePrefix string) ([]string, error) {
	prefix, err := sqltext.ParsePrefix(tablePrefix)
	if err != nil {
		return nil, invalid(err)
	}
	return tables.Statements(&dialect, prefix), nil
}
