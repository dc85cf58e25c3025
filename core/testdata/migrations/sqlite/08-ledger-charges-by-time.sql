CREATE INDEX IF NOT EXISTS daybook_charges_created_idx ON daybook_charges (created_at, id) WHERE id <> '';

INSERT INTO daybook_ledger_migrations (number, name) VALUES (8, 'charges-by-time') ON CONFLICT DO NOTHING;
