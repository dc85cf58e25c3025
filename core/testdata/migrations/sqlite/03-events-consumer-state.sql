CREATE TABLE IF NOT EXISTS daybook_event_consumer_filters (
  name       TEXT PRIMARY KEY,
  conditions TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS daybook_event_consumer_failures (
  name      TEXT PRIMARY KEY,
  first_id  INTEGER NOT NULL,
  last_id   INTEGER NOT NULL,
  failed_at INTEGER NOT NULL,
  message   TEXT NOT NULL
) STRICT, WITHOUT ROWID;

INSERT INTO daybook_event_migrations (number, name) VALUES (3, 'consumer-state') ON CONFLICT DO NOTHING;
