package conformance

import (
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
)

// store opens the case's event log.
func (t *fixture) store() *events.Store {
	t.Helper()
	return t.storeOn(t.db, events.Options{})
}

// storeOn opens the case's event log through db, under the case's prefix unless opts has one.
func (t *fixture) storeOn(db *core.DB, opts events.Options) *events.Store {
	t.Helper()
	if opts.TablePrefix == "" {
		opts.TablePrefix = t.prefix
	}
	s, err := events.Open(t.ctx, db, opts)
	t.ok(err)
	t.Cleanup(func() { t.ok(s.Close()) })
	return s
}

// input returns a valid event to append.
func input(assetID, eventType string) events.Input {
	return events.Input{AssetType: "thing", AssetID: assetID, Type: eventType, Data: map[string]int{"n": 1}, Actor: events.User("u1")}
}

func expecting(version int64, in events.Input) events.Input {
	in.ExpectedVersion = &version
	return in
}

func keyed(key string, in events.Input) events.Input {
	in.IdempotencyKey = key
	return in
}

// add appends inputs that must be accepted.
func (t *fixture) add(s *events.Store, in ...events.Input) []events.Event {
	t.Helper()
	stored, err := s.AppendAll(t.ctx, in)
	t.ok(err)
	return stored
}

func (t *fixture) listAll(s *events.Store, opts events.ListOptions) []events.Event {
	t.Helper()
	all, err := s.ListAll(t.ctx, opts)
	t.ok(err)
	return all
}

func ids(all []events.Event) []int64 {
	out := make([]int64, len(all))
	for i, e := range all {
		out[i] = e.ID
	}
	return out
}

func versions(all []events.Event) []int64 {
	out := make([]int64, len(all))
	for i, e := range all {
		out[i] = e.Version
	}
	return out
}
