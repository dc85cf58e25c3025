package events

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// maxListBytes bounds what one statement binds as a list.
func (s *Store) maxListBytes() int {
	const preferred = 1 << 20
	return min(preferred, cmp.Or(s.engine.Dialect().Limits.ValueBytes, preferred))
}

// lists cuts drafts into stretches that each fit one list, or are a single draft.
func (s *Store) lists(drafts []*draft) iter.Seq2[int, []*draft] {
	return func(yield func(int, []*draft) bool) {
		limit := s.maxListBytes()
		for start := 0; start < len(drafts); {
			end, bytes := start+1, drafts[start].listBytes()
			for ; end < len(drafts); end++ {
				if bytes += drafts[end].listBytes(); bytes > limit {
					break
				}
			}
			if !yield(start, drafts[start:end]) {
				return
			}
			start = end
		}
	}
}

func draftsOf(calls ...*call) []*draft {
	drafts := make([]*draft, 0, len(calls))
	for _, c := range calls {
		for i := range c.drafts {
			drafts = append(drafts, &c.drafts[i])
		}
	}
	return drafts
}

// appendMerger plans all of a store's appends in a group together. They are
// concurrent, so any order among them is as good as another.
type appendMerger Store

// Merge implements engine.Merger.
func (m *appendMerger) Merge(w *engine.Write, items []engine.Item) {
	s := (*Store)(m)
	plain := make([]*call, 0, len(items))
	var conditional []*call
	for _, item := range items {
		if c, _ := item.(*call); c.conditional {
			conditional = append(conditional, c)
		} else {
			plain = append(plain, c)
		}
	}
	if len(plain) > 0 {
		w.StartsWithLock()
		s.planAccepted(w, plain)
	}
	for len(conditional) > 0 {
		var run []*call
		run, conditional = s.nextRun(conditional)
		s.planRun(w, run)
	}
}

// plainStatements stores drafts whatever their conditions. Between them, the
// statements return the ID and version of each.
func (s *Store) plainStatements(drafts []*draft) []driver.Statement {
	sql, dialect, total := &s.appendSQL, s.engine.Dialect(), len(drafts)
	count := []any{int64(total)}
	insertOne := func(i int, values []any) driver.Statement {
		values = append(values, int64(total-1-i), drafts[i].event.AssetID)
		return driver.Statement{SQL: sql.insertOne, Args: drafts[i].appendContent(values)}
	}
	width := len(plainColumns)

	if !dialect.SetBasedInserts {
		statements := append(make([]driver.Statement, 0, total+2), driver.Statement{SQL: sql.advanceHead, Args: count})
		values := make([]any, total*width)
		for i := range drafts {
			statements = append(statements, insertOne(i, values[i*width:i*width:(i+1)*width]))
		}
		return append(statements, driver.Statement{SQL: sql.readBack, Args: count})
	}

	statements := append(make([]driver.Statement, 0, 2), driver.Statement{SQL: sql.advanceHead, Args: count})
	for start, stretch := range s.lists(drafts) {
		values := make([]any, 0, width)
		if len(stretch) == 1 {
			statements = append(statements, insertOne(start, values))
			continue
		}
		list, steps := plainColumns.NewList(dialect.Lists), make(map[string]int64, len(stretch))
		for i, d := range stretch {
			steps[d.event.AssetID]++
			values := d.appendContent(append(values, int64(total-1-start-i), steps[d.event.AssetID]))
			if i == 0 {
				list.Expect(len(stretch), values)
			}
			list.Add(values...)
		}
		statements = append(statements, engine.Statement(sql.insertMany, list.Args()...))
	}
	return statements
}

// nextRun picks calls that one statement can judge, because no verdict among
// them depends on another. The rest keep their order.
func (s *Store) nextRun(calls []*call) (run, rest []*call) {
	if len(calls) == 1 {
		return calls, nil
	}
	type key struct{ assetID, key string }
	assets, keys, room := map[string]bool{}, map[key]bool{}, s.maxListBytes()
	dependsOnRun := func(d draft) bool {
		return d.expected != unconditional && assets[d.event.AssetID] || d.key != "" && keys[key{d.event.AssetID, d.key}]
	}
	for _, c := range calls {
		if len(run) > 0 && (c.listBytes > room || slices.ContainsFunc(c.drafts, dependsOnRun)) {
			rest = append(rest, c)
			continue
		}
		run, room = append(run, c), room-c.listBytes
		for i := range c.drafts {
			d := &c.drafts[i]
			assets[d.event.AssetID], keys[key{d.event.AssetID, d.key}] = true, true
		}
	}
	return run, rest
}

// planRun stores each call of a run unless one of its conditions refuses it.
func (s *Store) planRun(w *engine.Write, run []*call) {
	groups := make([][]*draft, len(run))
	for i, c := range run {
		groups[i] = draftsOf(c)
	}
	rows := s.bindConditional(groups...)
	if !s.engine.Dialect().SetBasedInserts && w.Assume(engine.Statement(rows.sql.anyRefused, rows.conditions...)) {
		s.planAccepted(w, run)
		return
	}
	w.Add(func(results []driver.Rows) error {
		reasons, err := row.All(results[0].Values, readReason)
		if err != nil {
			return err
		}
		// Reasons come in the order of the rows, and so of the calls.
		var accepted []*call
		first := 0
		for _, c := range run {
			for ; len(reasons) > 0 && reasons[0].input < first+len(c.drafts); reasons = reasons[1:] {
				reasons[0].input -= first
				c.reasons = append(c.reasons, reasons[0])
			}
			if first += len(c.drafts); c.reasons == nil {
				accepted = append(accepted, c)
			} else {
				s.announceOwnReplay(c, c.reasons)
			}
		}
		return s.accept(accepted, results[1:])
	}, append([]driver.Statement{engine.Statement(rows.sql.judge, rows.conditions...)}, s.storeStatements(rows)...)...)
}

// planAccepted stores calls that nothing refuses, and their keys.
func (s *Store) planAccepted(w *engine.Write, calls []*call) {
	drafts := draftsOf(calls...)
	statements := s.plainStatements(drafts)
	for i, d := range drafts {
		if d.key != "" {
			statements = append(statements, engine.Statement(s.appendSQL.insertKey, d.key, d.digest, int64(len(drafts)-1-i)))
		}
	}
	w.Add(func(results []driver.Rows) error { return s.accept(calls, results) }, statements...)
}

// conditionalRows is groups of drafts, each accepted or refused whole, for the statements of a conditionalSQL.
type conditionalRows struct {
	sql              *conditionalSQL
	groups           [][]*draft
	conditions       []any
	keyed, expecting bool
}

func (s *Store) bindConditional(groups ...[]*draft) conditionalRows {
	rows := conditionalRows{sql: &s.appendSQL.one, groups: groups}
	if len(groups) > 1 || len(groups[0]) > 1 {
		rows.sql = &s.appendSQL.many
	}
	rows.conditions = s.bindRows(rows, conditionColumns, func(values []any, _ int, d *draft) []any {
		rows.keyed, rows.expecting = rows.keyed || d.key != "", rows.expecting || d.expected != unconditional
		return append(values, d.event.AssetID)
	})
	return rows
}

// bindRows binds each draft's number, expected version and key, and what rest appends to them.
func (s *Store) bindRows(rows conditionalRows, columns sqltext.Columns, rest func(values []any, callNo int, d *draft) []any) []any {
	list, values := columns.NewList(s.engine.Dialect().Lists), make([]any, 0, len(columns))
	var n int64
	earlier := map[string]int64{}
	for callNo, group := range rows.groups {
		for _, d := range group {
			var expected any
			if d.expected != unconditional {
				expected = d.expected - earlier[d.event.AssetID]
			}
			values = rest(append(values[:0], n, expected, row.NullIfEmpty(d.key)), callNo, d)
			if rows.sql == &s.appendSQL.one {
				return values
			}
			list.Add(values...)
			earlier[d.event.AssetID]++
			n++
		}
	}
	return list.Args()
}

// storeStatements stores the groups that no condition refuses. Between them,
// the statements return the ID and version of each event.
func (s *Store) storeStatements(rows conditionalRows) []driver.Statement {
	full := s.bindRows(rows, fullColumns, func(values []any, callNo int, d *draft) []any {
		return d.appendContent(append(values, int64(callNo), d.digest))
	})
	statements := []driver.Statement{
		engine.Statement(rows.sql.storeKeys, full...),
		engine.Statement(rows.sql.storeEvents, full...),
		engine.Statement(s.appendSQL.catchUpHead),
	}
	if !rows.keyed {
		return statements[1:]
	}
	return statements
}

// accept gives calls the IDs and versions in results, and announces their events.
func (s *Store) accept(calls []*call, results []driver.Rows) error {
	type place struct{ id, version int64 }
	want := 0
	for _, c := range calls {
		want += len(c.drafts)
	}
	places := make([]place, 0, want)
	for _, result := range results {
		for _, values := range result.Values {
			r := row.Read(values)
			if places = append(places, place{r.Int(), r.Int()}); r.Err() != nil {
				return r.Err()
			}
		}
	}
	if len(places) != want {
		return fmt.Errorf("%d events were stored for %d inputs", len(places), want)
	}
	// RETURNING promises no order.
	slices.SortFunc(places, func(a, b place) int { return cmp.Compare(a.id, b.id) })

	for _, c := range calls {
		c.stored = make([]Event, len(c.drafts))
		for i := range c.stored {
			c.stored[i] = c.drafts[i].event
			c.stored[i].ID, c.stored[i].Version = places[0].id, places[0].version
			places = places[1:]
		}
		s.enqueue(c.write, c.stored)
	}
	if want > 0 {
		s.wakeFollowers()
	}
	return nil
}
