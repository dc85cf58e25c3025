CREATE TABLE IF NOT EXISTS daybook_event_log (
  id      bigint PRIMARY KEY CHECK (id = 1),
  last_id bigint NOT NULL,
  removed bigint NOT NULL
);

INSERT INTO daybook_event_log (id, last_id, removed) VALUES (1, 0, 0) ON CONFLICT DO NOTHING;

CREATE TABLE IF NOT EXISTS daybook_events (
  id         bigint PRIMARY KEY,
  version    bigint NOT NULL,
  created_at bigint NOT NULL,
  size       bigint NOT NULL,
  asset_id   text COLLATE "C" NOT NULL,
  asset_type text COLLATE "C" NOT NULL,
  event_type text COLLATE "C" NOT NULL,
  actor_type text COLLATE "C" NOT NULL,
  actor_name text COLLATE "C" NOT NULL,
  metadata   text COLLATE "C",
  data       text COLLATE "C" NOT NULL
);

CREATE UNIQUE INDEX IF NOT EXISTS daybook_events_asset_idx ON daybook_events (asset_id, version);

CREATE TABLE IF NOT EXISTS daybook_event_keys (
  asset_id        text COLLATE "C" NOT NULL,
  idempotency_key text COLLATE "C" NOT NULL,
  digest          text COLLATE "C" NOT NULL,
  event_id        bigint NOT NULL,
  version         bigint NOT NULL,
  created_at      bigint NOT NULL,
  actor_type      text COLLATE "C" NOT NULL,
  actor_name      text COLLATE "C" NOT NULL,
  metadata        text COLLATE "C",
  PRIMARY KEY (asset_id, idempotency_key)
);

CREATE INDEX IF NOT EXISTS daybook_event_keys_created_idx ON daybook_event_keys (created_at);

CREATE TABLE IF NOT EXISTS daybook_event_tags (
  id         bigint PRIMARY KEY,
  asset_id   text COLLATE "C" NOT NULL,
  name       text COLLATE "C" NOT NULL,
  version    bigint NOT NULL,
  created_at bigint NOT NULL,
  actor_type text COLLATE "C" NOT NULL,
  actor_name text COLLATE "C" NOT NULL,
  message    text COLLATE "C" NOT NULL
);

CREATE UNIQUE INDEX IF NOT EXISTS daybook_event_tags_name_idx ON daybook_event_tags (asset_id, name);

CREATE INDEX IF NOT EXISTS daybook_event_tags_version_idx ON daybook_event_tags (asset_id, version);

CREATE TABLE IF NOT EXISTS daybook_event_consumers (
  name       text COLLATE "C" PRIMARY KEY,
  after_id   bigint NOT NULL,
  generation bigint NOT NULL,
  updated_at bigint NOT NULL
);

CREATE TABLE IF NOT EXISTS daybook_event_format (
  id        bigint PRIMARY KEY CHECK (id = 1),
  version   bigint NOT NULL,
  importing bigint NOT NULL
);

INSERT INTO daybook_event_format (id, version, importing) VALUES (1, 1, 0) ON CONFLICT DO NOTHING;
