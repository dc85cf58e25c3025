CREATE INDEX IF NOT EXISTS daybook_charges_auth_created_idx ON daybook_charges (authorization_id, created_at, id);

INSERT INTO daybook_ledger_migrations (number, name) VALUES (7, 'charges-by-authorization') ON CONFLICT DO NOTHING;
