CREATE INDEX IF NOT EXISTS daybook_events_time_idx ON daybook_events ((id / 1024), created_at);

INSERT INTO daybook_event_migrations (number, name) VALUES (5, 'time') ON CONFLICT DO NOTHING;
