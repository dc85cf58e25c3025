CREATE TABLE IF NOT EXISTS daybook_event_workers (
  name       TEXT PRIMARY KEY,
  generation INTEGER NOT NULL,
  through_id INTEGER NOT NULL,
  revision   INTEGER NOT NULL,
  holder     INTEGER NOT NULL,
  beat       INTEGER NOT NULL,
  lease_ms   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS daybook_event_backlog (
  worker   TEXT NOT NULL,
  asset_id TEXT NOT NULL,
  version  INTEGER NOT NULL,
  event_id INTEGER NOT NULL,
  attempts INTEGER NOT NULL,
  error    TEXT,
  PRIMARY KEY (worker, asset_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS daybook_event_backlog_asset_idx ON daybook_event_backlog (asset_id);

INSERT INTO daybook_event_migrations (number, name) VALUES (9, 'workers') ON CONFLICT DO NOTHING;
