CREATE TABLE IF NOT EXISTS daybook_event_log (
  id      INTEGER PRIMARY KEY CHECK (id = 1),
  last_id INTEGER NOT NULL,
  removed INTEGER NOT NULL
) STRICT;

INSERT INTO daybook_event_log (id, last_id, removed) VALUES (1, 0, 0) ON CONFLICT DO NOTHING;

CREATE TABLE IF NOT EXISTS daybook_events (
  id         INTEGER PRIMARY KEY,
  version    INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  size       INTEGER NOT NULL,
  asset_id   TEXT NOT NULL,
  asset_type TEXT NOT NULL,
  event_type TEXT NOT NULL,
  actor_type TEXT NOT NULL,
  actor_name TEXT NOT NULL,
  metadata   TEXT,
  data       TEXT NOT NULL
) STRICT;

CREATE UNIQUE INDEX IF NOT EXISTS daybook_events_asset_idx ON daybook_events (asset_id, version);

CREATE TABLE IF NOT EXISTS daybook_event_keys (
  asset_id        TEXT NOT NULL,
  idempotency_key TEXT NOT NULL,
  digest          TEXT NOT NULL,
  event_id        INTEGER NOT NULL,
  version         INTEGER NOT NULL,
  created_at      INTEGER NOT NULL,
  actor_type      TEXT NOT NULL,
  actor_name      TEXT NOT NULL,
  metadata        TEXT,
  PRIMARY KEY (asset_id, idempotency_key)
) STRICT, WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS daybook_event_keys_created_idx ON daybook_event_keys (created_at);

CREATE TABLE IF NOT EXISTS daybook_event_tags (
  id         INTEGER PRIMARY KEY,
  asset_id   TEXT NOT NULL,
  name       TEXT NOT NULL,
  version    INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  actor_type TEXT NOT NULL,
  actor_name TEXT NOT NULL,
  message    TEXT NOT NULL
) STRICT;

CREATE UNIQUE INDEX IF NOT EXISTS daybook_event_tags_name_idx ON daybook_event_tags (asset_id, name);

CREATE INDEX IF NOT EXISTS daybook_event_tags_version_idx ON daybook_event_tags (asset_id, version);

CREATE TABLE IF NOT EXISTS daybook_event_consumers (
  name       TEXT PRIMARY KEY,
  after_id   INTEGER NOT NULL,
  generation INTEGER NOT NULL,
  updated_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS daybook_event_format (
  id        INTEGER PRIMARY KEY CHECK (id = 1),
  version   INTEGER NOT NULL,
  importing INTEGER NOT NULL
) STRICT;

INSERT INTO daybook_event_format (id, version, importing) VALUES (1, 1, 0) ON CONFLICT DO NOTHING;
