CREATE TABLE IF NOT EXISTS daybook_ledger_migrations (
  number INTEGER PRIMARY KEY,
  name   TEXT NOT NULL
) STRICT;

INSERT INTO daybook_ledger_migrations (number, name) VALUES (2, 'migrations') ON CONFLICT DO NOTHING;
