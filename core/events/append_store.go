package events

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// This file stores events that nothing can refuse: they have no conditions, or
// guards have already checked them.
//
// The head of the log moves first, past all the new IDs. That takes the log's
// lock, so the statements after it see every earlier commit. Each event then
// finds its ID by counting back from the head.

// headID is the log's newest ID.
const headID = `(SELECT last_id FROM {event_log})`

// assetParameter is :asset_id where it is compared with a column. Without the cast, SQLite 3.54 plans
// the statement anew whenever its bindings are cleared, which mattn/go-sqlite3 does before each run.
const assetParameter = `CAST(:asset_id AS TEXT)`

// The columns of an event, apart from its ID and version. draft.appendContent gives their values.
const (
	contentNames             = `created_at, size, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data`
	contentColumns           = `asset_id TEXT, ` + contentColumnsAfterAsset
	contentColumnsAfterAsset = `created_at BIGINT, size BIGINT, asset_type TEXT, event_type TEXT,
		actor_type TEXT, actor_name TEXT, metadata TEXT, data TEXT`
	contentParameters = `CAST(:created_at AS BIGINT), CAST(:size AS BIGINT), :asset_id, :asset_type, :event_type,
			:actor_type, :actor_name, :metadata, :data`
)

var contentColumnNames = []string{"created_at", "size", "asset_id", "asset_type", "event_type", "actor_type", "actor_name", "metadata", "data"}

// A key holds a copy of what a repeated input does not say about its event.
const (
	insertIntoKeys = `INSERT INTO {event_keys} (idempotency_key, digest, asset_id, event_id, version, created_at, actor_type, actor_name, metadata)`
	keyValues      = `asset_id, id, version, created_at, actor_type, actor_name, metadata`

	keyContentColumns = `created_at BIGINT, actor_type TEXT, actor_name TEXT, metadata TEXT`
)

var (
	// Knowing that only one row can match, SQLite keeps no journal for the statement.
	advanceHeadSQL = catalog.Add("append: advance the head", `
		UPDATE {event_log} SET last_id = last_id + CAST(:count AS BIGINT) {if not Locks} WHERE id = 1 {end}`)

	// step is a row's number among the list's rows for its asset.
	storeListSQL = catalog.Add("append: store a list", `
		INSERT INTO {events} (id, version, `+contentNames+`)
		SELECT `+headID+` - back, `+newestVersion("input.asset_id")+` + step, `+contentNames+`
		FROM :input(back BIGINT, step BIGINT, `+contentColumns+`) AS input
		RETURNING id, version`).Only("SetBasedInserts")

	// On the embedded engine, VALUES costs a fraction of INSERT … SELECT, and readBackSQL less than RETURNING.
	storeRowSQL = catalog.Add("append: store a row", `
		INSERT INTO {events} (id, version, `+contentNames+`)
		VALUES (
			`+headID+` - CAST(:back AS BIGINT),
			1 + `+newestVersion(assetParameter)+`,
			`+contentParameters+`)`).Only("not SetBasedInserts")

	readBackSQL = catalog.Add("append: read back", `
		SELECT id, version FROM {events} WHERE id > `+headID+` - CAST(:count AS BIGINT)`).Only("not SetBasedInserts")

	// A key conflicts only if a guard has refused the batch, which then rolls back.
	// Doing nothing keeps that refusal from being an error in the server's log.
	storeKeysSQL = catalog.Add("append: store keys", `
		`+insertIntoKeys+`
		SELECT idempotency_key, digest, `+keyValues+`
		FROM :input(back BIGINT, idempotency_key TEXT, digest TEXT) AS input CROSS JOIN {events}
		WHERE id = `+headID+` - back
		ON CONFLICT DO NOTHING`)
)

// storeStatements stores drafts in order, and their keys, whatever their
// conditions. Between them, the statements return the ID and version of each.
func (s *Store) storeStatements(drafts []*draft) []driver.Statement {
	count := sqltext.Args{"count": len(drafts)}
	statements := []driver.Statement{s.bind(advanceHeadSQL, count)}
	if s.engine.Dialect().SetBasedInserts {
		for start, part := range s.lists(drafts) {
			statements = append(statements, s.storeList(part, len(drafts)-start))
		}
	} else {
		readBack := s.bind(readBackSQL, count)
		statements = slices.Concat(statements, s.storeRows(drafts), []driver.Statement{readBack})
	}
	return append(statements, s.storeKeys(drafts)...)
}

// storeRows stores drafts under the newest IDs, with a statement for each.
func (s *Store) storeRows(drafts []*draft) []driver.Statement {
	rows := sqltext.NewList(storeRowColumnNames...)
	rows.Grow(len(drafts))
	values := make([]any, 0, len(storeRowColumnNames))
	for i, d := range drafts {
		values = append(values[:0], len(drafts)-1-i)
		rows.Add(d.appendContent(values)...)
	}
	return s.expander.BindEach(storeRowSQL, rows)
}

var storeRowColumnNames = append([]string{"back"}, contentColumnNames...)

// storeList stores drafts under the first of the last so many IDs.
func (s *Store) storeList(drafts []*draft, lastIDs int) driver.Statement {
	list := sqltext.NewList(storeListColumnNames...)
	list.Grow(len(drafts))
	steps := make(map[string]int, len(drafts))
	values := make([]any, 0, len(storeListColumnNames))
	for i, d := range drafts {
		steps[d.event.AssetID]++
		values = append(values[:0], lastIDs-1-i, steps[d.event.AssetID])
		list.Add(d.appendContent(values)...)
	}
	return s.bind(storeListSQL, sqltext.Args{"input": list})
}

var storeListColumnNames = append([]string{"back", "step"}, contentColumnNames...)

// storeKeys stores the keys of drafts that are the log's newest events.
func (s *Store) storeKeys(drafts []*draft) []driver.Statement {
	if !slices.ContainsFunc(drafts, (*draft).hasKey) {
		return nil
	}
	var statements []driver.Statement
	for start, part := range s.lists(drafts) {
		list := sqltext.NewList("back", "idempotency_key", "digest")
		for i, d := range part {
			if d.hasKey() {
				list.Add(len(drafts)-1-start-i, d.key, d.digest)
			}
		}
		if list.Len() > 0 {
			statements = append(statements, s.bind(storeKeysSQL, sqltext.Args{"input": list}))
		}
	}
	return statements
}

// maxListBytes bounds what one statement binds as a list.
func (s *Store) maxListBytes() int {
	const preferred = 1 << 20
	return min(preferred, cmp.Or(s.engine.Dialect().Limits.ValueBytes, preferred))
}

// listBytes returns how much of a list a draft takes up. Where escaping a large
// payload costs more than a statement of its own, that is all of it: a list of one is bound as it is.
func (s *Store) listBytes(d *draft) int {
	if d.isLarge() && s.engine.Dialect().Lists == driver.ArrayLists {
		return s.maxListBytes()
	}
	return d.escapedBytes()
}

// lists cuts drafts into parts that each fit one list, or are a single draft. It yields each with its start.
func (s *Store) lists(drafts []*draft) iter.Seq2[int, []*draft] {
	return func(yield func(int, []*draft) bool) {
		start, bytes := 0, 0
		for i, d := range drafts {
			size := s.listBytes(d)
			if i > start && bytes+size > s.maxListBytes() {
				if !yield(start, drafts[start:i]) {
					return
				}
				start, bytes = i, 0
			}
			bytes += size
		}
		if start < len(drafts) {
			yield(start, drafts[start:])
		}
	}
}

// position is where an event was stored.
type position struct{ id, version int64 }

// readPositions returns the IDs and versions in results, in the order of the log. RETURNING promises none.
func readPositions(results []driver.Rows) ([]position, error) {
	var positions []position
	for _, result := range results {
		more, err := row.All(result.Values, func(r *row.Reader) position { return position{r.Int(), r.Int()} })
		if err != nil {
			return nil, err
		}
		positions = append(positions, more...)
	}
	slices.SortFunc(positions, func(a, b position) int { return cmp.Compare(a.id, b.id) })
	return positions, nil
}

// acceptAll is the decoder of storeStatements.
func (s *Store) acceptAll(calls []*call, results []driver.Rows) error {
	positions, err := readPositions(results)
	if err != nil {
		return err
	}
	return s.accept(calls, positions)
}

// accept gives calls the positions at which they were stored, and announces their events.
func (s *Store) accept(calls []*call, positions []position) error {
	count := countDrafts(calls)
	if len(positions) != count {
		return fmt.Errorf("%d events were stored for %d inputs", len(positions), count)
	}
	for _, c := range calls {
		c.stored = make([]Event, len(c.drafts))
		for i, d := range c.drafts {
			c.stored[i] = d.event
			c.stored[i].ID, c.stored[i].Version = positions[i].id, positions[i].version
		}
		positions = positions[len(c.drafts):]
		s.enqueue(c.write, c.stored)
	}
	if count > 0 {
		s.wakeFollowers()
	}
	return nil
}
