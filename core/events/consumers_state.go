package events

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// Beside its cursor, a consumer has the filter that it runs with, and perhaps a
// failure. On a store without these tables, consumers run as well, and keep neither.
//
// Older code moves and deletes cursors without a look at these tables. So a row
// counts only while its consumer exists, and a failure only until it is passed.
var consumerStateMigration = tables.Add(schema.Migration{
	Number: 3, Name: "consumer-state", Tables: []string{"event_consumer_filters", "event_consumer_failures"},
	DDL: []string{
		`CREATE TABLE IF NOT EXISTS {event_consumer_filters} (
  name       <text> PRIMARY KEY,
  conditions <text> NOT NULL
) <keyed options>`,
		`CREATE TABLE IF NOT EXISTS {event_consumer_failures} (
  name      <text> PRIMARY KEY,
  first_id  <integer> NOT NULL,
  last_id   <integer> NOT NULL,
  failed_at <integer> NOT NULL,
  message   <text> NOT NULL
) <keyed options>`,
	},
})

// ErrFilterChanged matches a consumer that is run with other conditions than before,
// where either run has a Filter. Its cursor has passed events that the new ones may
// select. [Store.RebuildConsumer] and [Store.ResetConsumer] let the next run choose anew.
//
// Without a Filter, a change of AssetID or TypePrefix is only logged as a warning.
var ErrFilterChanged = errors.New("events: the consumer's filter has changed")

func (s *Store) hasConsumerState(ctx context.Context) (bool, error) {
	has, err := s.migrations.Has(ctx, s.engine, consumerStateMigration)
	if err != nil {
		return false, fmt.Errorf("events: %w", err)
	}
	return has, nil
}

var (
	forgetFilterSQL  = catalog.Add("consumers: forget the filter", `DELETE FROM {event_consumer_filters} WHERE name = :name`)
	forgetFailureSQL = catalog.Add("consumers: forget the failure", `
		DELETE FROM {event_consumer_failures} WHERE name = :name {if passed_id} AND last_id <= CAST(:passed_id AS BIGINT) {end}`)
)

// forgetState returns the statements that follow a reset or deletion of a cursor. They
// drop its filter, its failure, and what a worker of that name has stored, as far as the
// store has tables for those. Whatever a worker that is just starting leaves, the next holder of its lease removes.
func (s *Store) forgetState(ctx context.Context, name string) ([]driver.Statement, error) {
	hasState, err := s.hasConsumerState(ctx)
	if err != nil {
		return nil, err
	}
	hasWorkers, err := s.migrations.Has(ctx, s.engine, workersMigration)
	if err != nil {
		return nil, fmt.Errorf("events: %w", err)
	}
	var statements []driver.Statement
	if hasState {
		args := sqltext.Args{"name": name}
		statements = append(statements, s.bind(forgetFilterSQL, args), s.bind(forgetFailureSQL, args))
	}
	if hasWorkers {
		statements = append(statements, s.forgetWorker(name)...)
	}
	return statements, nil
}

// maxStoredText bounds a stored filter or message.
const maxStoredText = 4096

// clip returns the start of any string, as text that every backend stores.
func clip(text string, size int) string {
	text = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\ufffd"), "\ufffd")
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}

// describe returns the same text for two filters only if they have the same conditions.
// It is stored, so its form must never change.
func (f *filter) describe() string {
	conditions := struct {
		AssetID     string            `json:"assetId,omitempty"`
		TypePrefix  string            `json:"typePrefix,omitempty"`
		AssetTypes  []string          `json:"assetTypes,omitempty"`
		Types       []string          `json:"types,omitempty"`
		AssetPrefix string            `json:"assetPrefix,omitempty"`
		Since       *int64            `json:"since,omitempty"`
		Until       *int64            `json:"until,omitempty"`
		Actor       []string          `json:"actor,omitempty"`
		Metadata    map[string]string `json:"metadata,omitempty"`
	}{
		AssetID: f.assetID, TypePrefix: f.typePrefix, AssetTypes: f.AssetTypes, Types: f.Types, AssetPrefix: f.AssetPrefix, Metadata: f.Metadata,
	}
	if !f.Since.IsZero() {
		conditions.Since = new(toMillis(f.Since))
	}
	if !f.Until.IsZero() {
		conditions.Until = new(toMillis(f.Until))
	}
	if f.Actor != nil {
		conditions.Actor = []string{f.Actor.Type, f.Actor.name()}
	}
	text, _ := json.Marshal(conditions) //nolint:errchkjson // Strings and integers always encode.
	if len(text) > maxStoredText {
		return fmt.Sprintf("%s (SHA-256 %x)", clip(string(text), maxStoredText/4), sha256.Sum256(text))
	}
	return string(text)
}

// hasNoFilter reports whether a text from describe names at most an asset and a type prefix.
func hasNoFilter(conditions string) bool {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(conditions), &fields) != nil {
		return false
	}
	delete(fields, "assetId")
	delete(fields, "typePrefix")
	return len(fields) == 0
}

// consumerState is what a running copy needs to know besides its cursor.
type consumerState struct {
	conditions string // of the filter; empty if no run has chosen one
	failedToID int64  // the last event of a page that failed; 0 if there is none
}

var (
	readStateSQL = catalog.Add("consumers: read the state", `
		SELECT coalesce((SELECT conditions FROM {event_consumer_filters} WHERE name = :name), '') AS conditions,
			coalesce((SELECT last_id FROM {event_consumer_failures} WHERE name = :name), 0) AS failed_to_id`)

	chooseFilterSQL = catalog.Add("consumers: choose the filter", `
		INSERT INTO {event_consumer_filters} (name, conditions)
		SELECT name, CAST(:conditions AS TEXT) FROM {event_consumers} WHERE name = :name
		ON CONFLICT (name) DO NOTHING`)
)

func readState(r *row.Reader) consumerState { return consumerState{r.Text(), r.Int()} }

// claimFilter stores f as the consumer's filter if it has none, and fails if it has
// another. The answer holds for a cursor that was read before the call, until its generation changes.
func (s *Store) claimFilter(ctx context.Context, name string, f *filter) (consumerState, error) {
	has, err := s.hasConsumerState(ctx)
	if !has {
		return consumerState{}, err
	}
	conditions := f.describe()
	args := sqltext.Args{"name": name, "conditions": conditions}
	state, err := selectOne(ctx, s, readStateSQL, args, readState)
	if err != nil {
		return consumerState{}, err
	}
	// Programs that know no Filter have always been free to change the rest.
	replaces := state.conditions != conditions && f.isZero() && hasNoFilter(state.conditions)
	if replaces {
		s.engine.Logger().WarnContext(ctx, "daybook: the consumer's conditions have changed, and it will not see the events that it has passed",
			"consumer", name, "before", state.conditions, "now", conditions)
	}
	if state.conditions == "" || replaces {
		w := s.newConsumerWrite(name)
		w.Repeatable = true
		if replaces {
			w.Add(nil, s.bind(forgetFilterSQL, args))
		}
		w.Add(func(results []driver.Rows) error {
			r := row.Only(results[1].Values)
			state = readState(&r)
			return r.Err()
		}, s.bind(chooseFilterSQL, args), s.bind(readStateSQL, args))
		if err := s.run(ctx, w); err != nil {
			return consumerState{}, err
		}
	}
	// There is still none if the consumer has been deleted, which its next page finds out.
	if state.conditions != "" && state.conditions != conditions {
		return consumerState{}, fmt.Errorf("%w: %q has run with %s, and now has %s; rebuild it, or reset it to where it should go on",
			ErrFilterChanged, name, state.conditions, conditions)
	}
	return state, nil
}

// erasedMessage takes the place of an error that may quote an erased event.
const erasedMessage = "(the error was erased with its events)"

// Both run under the log's lock, so an erasure comes either before the failure is stored or after.
var (
	storeFailureSQL = catalog.Add("consumers: store a failure", `
		INSERT INTO {event_consumer_failures} (name, first_id, last_id, failed_at, message)
		SELECT name, CAST(:first_id AS BIGINT), CAST(:last_id AS BIGINT), CAST(:now AS BIGINT),
			CASE WHEN (SELECT count(*) FROM :page(id BIGINT) AS page CROSS JOIN {events} AS e WHERE e.id = page.id) = CAST(:events AS BIGINT)
				THEN CAST(:message AS TEXT) ELSE CAST(:erased_message AS TEXT) END
		FROM {event_consumers} WHERE `+cursorIsUnmoved+`
		ON CONFLICT (name) DO UPDATE
		SET first_id = excluded.first_id, last_id = excluded.last_id, failed_at = excluded.failed_at, message = excluded.message`)

	// If some of a failure's events have been compacted, nobody can tell whose they were, so its message goes too.
	// So does that of a failure that spans too many IDs to count under the log's lock.
	eraseFailuresSQL = catalog.Add("erase: blank the errors that may quote the events", `
		UPDATE {event_consumer_failures} AS f SET message = :erased_message
		WHERE EXISTS (SELECT 1 FROM `+listedAssets+` CROSS JOIN {events} AS e WHERE `+isErased+` AND e.id + 0 BETWEEN f.first_id AND f.last_id)
			OR f.last_id - f.first_id > 10000
			OR (SELECT count(*) FROM {events} AS e WHERE e.id BETWEEN f.first_id AND f.last_id) <= f.last_id - f.first_id`)
)

// storeFailure notes why a page failed. If that fails too, it is only logged: the caller gets the first failure.
func (c *consumption) storeFailure(ctx context.Context, page []Event, message string) {
	s := c.store
	if !s.migrations.Seen(consumerStateMigration) {
		return
	}
	ids := sqltext.NewList("id")
	for i := range page {
		ids.Add(page[i].ID)
	}
	args := c.cursorArgs()
	args["page"], args["events"], args["first_id"], args["last_id"] = ids, len(page), page[0].ID, page[len(page)-1].ID
	args["message"], args["erased_message"] = clip(message, maxStoredText), erasedMessage

	ctx, cancel := context.WithTimeout(ctx, diagnosisTimeout)
	defer cancel()
	w := s.newConsumerWrite(c.name)
	w.Repeatable = true
	s.lockLogLast(w)
	w.Add(nil, s.bind(storeFailureSQL, args))
	if err := s.run(ctx, w); err != nil {
		s.engine.Logger().WarnContext(ctx, "daybook: storing a consumer's failure failed", "consumer", c.name, "error", err)
	}
}

// forgetPassedFailure is no part of a page's commit. There it would keep the row
// locked while the handler's SQL runs, and an erasure would wait for it with the log locked.
func (c *consumption) forgetPassedFailure(ctx context.Context) error {
	if c.failedToID == 0 || c.cursor.afterID < c.failedToID {
		return nil
	}
	s := c.store
	w := s.newConsumerWrite(c.name)
	w.Repeatable = true
	w.Add(nil, s.bind(forgetFailureSQL, sqltext.Args{"name": c.name, "passed_id": c.cursor.afterID}))
	if err := s.run(ctx, w); err != nil {
		return err
	}
	c.failedToID = 0
	return nil
}
