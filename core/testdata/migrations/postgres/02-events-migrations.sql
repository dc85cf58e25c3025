CREATE TABLE IF NOT EXISTS daybook_event_migrations (
  number bigint PRIMARY KEY,
  name   text COLLATE "C" NOT NULL
);

INSERT INTO daybook_event_migrations (number, name) VALUES (2, 'migrations') ON CONFLICT DO NOTHING;
