CREATE INDEX IF NOT EXISTS daybook_events_type_idx ON daybook_events (event_type, (id + 0));

INSERT INTO daybook_event_migrations (number, name) VALUES (4, 'type') ON CONFLICT DO NOTHING;
