CREATE TABLE IF NOT EXISTS daybook_event_consumer_filters (
  name       text COLLATE "C" PRIMARY KEY,
  conditions text COLLATE "C" NOT NULL
);

CREATE TABLE IF NOT EXISTS daybook_event_consumer_failures (
  name      text COLLATE "C" PRIMARY KEY,
  first_id  bigint NOT NULL,
  last_id   bigint NOT NULL,
  failed_at bigint NOT NULL,
  message   text COLLATE "C" NOT NULL
);

INSERT INTO daybook_event_migrations (number, name) VALUES (3, 'consumer-state') ON CONFLICT DO NOTHING;
