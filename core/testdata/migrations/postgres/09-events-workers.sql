CREATE TABLE IF NOT EXISTS daybook_event_workers (
  name       text COLLATE "C" PRIMARY KEY,
  generation bigint NOT NULL,
  through_id bigint NOT NULL,
  revision   bigint NOT NULL,
  holder     bigint NOT NULL,
  beat       bigint NOT NULL,
  lease_ms   bigint NOT NULL
);

CREATE TABLE IF NOT EXISTS daybook_event_backlog (
  worker   text COLLATE "C" NOT NULL,
  asset_id text COLLATE "C" NOT NULL,
  version  bigint NOT NULL,
  event_id bigint NOT NULL,
  attempts bigint NOT NULL,
  error    text COLLATE "C",
  PRIMARY KEY (worker, asset_id)
);

CREATE INDEX IF NOT EXISTS daybook_event_backlog_asset_idx ON daybook_event_backlog (asset_id);

INSERT INTO daybook_event_migrations (number, name) VALUES (9, 'workers') ON CONFLICT DO NOTHING;
