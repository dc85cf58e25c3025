package events

import (
	"slices"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// planConditional stores each call unless the rule in append_rule.go refuses it.
// A refusal raises no error: it comes back as a row, and the other calls commit.
//
// There is one plan for each kind of backend. They differ only in how the verdict
// reaches the statements that write.
func (s *Store) planConditional(w *engine.Write, calls []*call) {
	dialect := s.engine.Dialect()
	if dialect.Changes && !dialect.SetBasedInserts {
		s.planCallByCall(w, calls)
		return
	}
	for _, round := range splitIntoRounds(calls, s.maxListBytes()) {
		if dialect.WritableCTEs {
			s.planRoundAsOneStatement(w, round)
		} else {
			s.planRoundInSteps(w, round)
		}
	}
}

// withAccepted defines the tables judged and accepted, from the arguments of inputList. The
// second has the rows whose call has no refused row, with their versions, and IDs that follow on from lastID.
// Of an event's content, only the given columns are bound.
//
// The first branch is right for any list. The second spares the usual list a sort and a search.
func withAccepted(lastID, content string) string {
	return `
		WITH judged AS (` + judge(conditionColumns+`, call_no BIGINT, digest TEXT, `+content) + `
		), accepted AS (
			{if related}
			SELECT judged.*,
				` + lastID + ` + row_number() OVER (ORDER BY n) AS id,
				actual + row_number() OVER (PARTITION BY asset_id ORDER BY n) AS version
			FROM judged WHERE call_no NOT IN (SELECT call_no FROM judged WHERE ` + isRefused + `)
			{else}
			SELECT judged.*,
				` + lastID + ` + {if several} row_number() OVER (ORDER BY n) {else} 1 {end} AS id,
				actual + 1 AS version
			FROM judged WHERE NOT ` + isRefused + `
			{end}
		)`
}

// inputList is conditionList with all that it takes to store the drafts too. They are
// related if two are of one call, or for one asset.
func inputList(drafts []*draft) sqltext.Args {
	list := sqltext.NewList(inputColumnNames...)
	list.Grow(len(drafts))
	values := make([]any, 0, len(inputColumnNames))
	assets := make(map[string]bool, len(drafts))
	keyed, related := false, false
	for n, d := range drafts {
		firstOfCall := n - d.input
		values = d.appendConditions(values[:0], n)
		values = append(values, firstOfCall, d.digest)
		list.Add(d.appendContent(values)...)

		keyed = keyed || d.hasKey()
		related = related || d.input > 0 || assets[d.event.AssetID]
		assets[d.event.AssetID] = true
	}
	return sqltext.Args{"input": list, "count": len(drafts), "keyed": keyed, "several": len(drafts) > 1, "related": related}
}

var inputColumnNames = slices.Concat(conditionColumnNames, []string{"call_no", "digest"}, contentColumnNames)

const (
	storeAcceptedEvents = `
			INSERT INTO {events} (id, version, ` + contentNames + `)
			SELECT id, version, ` + contentNames + ` FROM accepted
			RETURNING id, version`
	storeAcceptedKeys = `
			` + insertIntoKeys + `
			SELECT idempotency_key, digest, ` + keyValues + ` FROM accepted WHERE idempotency_key IS NOT NULL`
)

// PostgreSQL: the head moves past the whole round, which takes the lock. One more
// statement then judges, stores, and gives back the IDs of what it refused.
// Its rows are refusals, and positions that start with two NULLs.
var judgeAndStoreSQL = catalog.Add("append: judge and store", withAccepted(headID+` - CAST(:count AS BIGINT)`, contentColumnsAfterAsset)+`,
		stored AS (`+storeAcceptedEvents+`),
		{if keyed}stored_keys AS (`+storeAcceptedKeys+`),{end}
		unused_ids AS (
			UPDATE {event_log} SET last_id = last_id - unused
			FROM (SELECT CAST(:count AS BIGINT) - count(*) AS unused FROM stored) AS counted WHERE unused > 0)`+
	selectRefusals+`
		UNION ALL
		SELECT NULL, NULL, id, version, NULL, NULL, NULL, NULL, NULL FROM stored`).Only("WritableCTEs")

func (s *Store) planRoundAsOneStatement(w *engine.Write, calls []*call) {
	decode := func(results []driver.Rows) error {
		var refused, stored driver.Rows
		for _, values := range results[1].Values {
			if len(values) > 2 && values[0] == nil {
				stored.Values = append(stored.Values, values[2:])
			} else {
				refused.Values = append(refused.Values, values)
			}
		}
		return s.decodeRound(calls, []driver.Rows{refused, stored})
	}
	args := inputList(draftsOf(calls))
	w.StartsWithLock()
	w.Add(decode, s.bind(advanceHeadSQL, args), s.bind(judgeAndStoreSQL, args))
}

// D1, where each statement is dear and can write only one table: each applies the
// rule again. Keys go before events, since storing an event changes its asset's version.
var (
	storeAcceptedKeysSQL = catalog.Add("append: store accepted keys",
		withAccepted(headID, keyContentColumns)+storeAcceptedKeys).Only("not WritableCTEs")

	storeAcceptedEventsSQL = catalog.Add("append: store accepted events",
		withAccepted(headID, contentColumnsAfterAsset)+storeAcceptedEvents).Only("not WritableCTEs")

	catchUpHeadSQL = catalog.Add("append: catch the head up", `
		UPDATE {event_log} SET last_id = (SELECT max(id) FROM {events})
		WHERE last_id < (SELECT max(id) FROM {events})`)
)

func (s *Store) planRoundInSteps(w *engine.Write, calls []*call) {
	args := inputList(draftsOf(calls))
	statements := []driver.Statement{s.bind(refusalsSQL, args)}
	if args["keyed"] == true {
		statements = append(statements, s.bind(storeAcceptedKeysSQL, args))
	}
	statements = append(statements, s.bind(storeAcceptedEventsSQL, args), s.bind(catchUpHeadSQL, nil))
	w.Add(func(results []driver.Rows) error { return s.decodeRound(calls, results) }, statements...)
}

// decodeRound reads refusals from the first result, and positions from the others.
func (s *Store) decodeRound(calls []*call, results []driver.Rows) error {
	refusals, err := row.All(results[0].Values, readRefusal)
	if err != nil {
		return err
	}
	positions, err := readPositions(results[1:])
	if err != nil {
		return err
	}
	return s.settleRound(calls, refusals, positions)
}

// Embedded SQLite, where statements are cheap and lists are not: each call is
// judged in its turn. The head moves only if the call is accepted, and changes()
// hands that verdict down from each statement to the next.
var (
	advanceHeadUnlessRefusedSQL = catalog.Add("append: advance the head unless refused", `
		UPDATE {event_log} SET last_id = last_id + CAST(:count AS BIGINT)
		WHERE id = 1 AND NOT EXISTS (SELECT 1 FROM (`+judge(conditionColumns)+`) AS judged WHERE `+isRefused+`)`).Only("Changes", "not SetBasedInserts")

	// A limit of 0 ends the statement before it looks anything up, and -1 is no limit.
	refusalsUnlessChangedSQL = catalog.Add("append: refusals, unless the head moved", `
		WITH judged AS (`+judge(conditionColumns)+`)`+selectRefusals+`
		LIMIT changes() - 1`).Only("Changes", "not SetBasedInserts")

	// An accepted input's expected version spares a read of {events}, for which SQLite would set up a temporary table.
	storeRowIfChangedSQL = catalog.Add("append: store a row if accepted", `
		INSERT INTO {events} (id, version, `+contentNames+`)
		SELECT last_id - CAST(:back AS BIGINT),
			{if version} CAST(:version AS BIGINT),
			{else} 1 + `+newestVersion(assetParameter)+`,
			{end}
			`+contentParameters+`
		FROM {event_log} WHERE changes() = 1`).Only("Changes", "not SetBasedInserts")

	storeKeyIfChangedSQL = catalog.Add("append: store a key if accepted", `
		`+insertIntoKeys+`
		SELECT :key, :digest, `+keyValues+`
		FROM {events} WHERE changes() = 1 AND id = `+headID+` - CAST(:back AS BIGINT)`).Only("Changes", "not SetBasedInserts")
)

func (s *Store) planCallByCall(w *engine.Write, calls []*call) {
	count := countDrafts(calls)
	statements := make([]driver.Statement, 0, 2*len(calls)+2*count+1)
	refusalsAt := make([]int, len(calls))
	rowArgs := sqltext.Args{}
	for i, c := range calls {
		args := conditionList(c.drafts)
		statements = append(statements, s.bind(advanceHeadUnlessRefusedSQL, args), s.bind(refusalsUnlessChangedSQL, args))
		refusalsAt[i] = len(statements) - 1
		for _, d := range c.drafts {
			d.setRowArgs(rowArgs, len(c.drafts)-1-d.input)
			rowArgs["version"] = d.expected + 1 // 0 for noVersion
			statements = append(statements, s.bind(storeRowIfChangedSQL, rowArgs))
			if d.hasKey() {
				rowArgs["key"], rowArgs["digest"] = d.key, d.digest
				statements = append(statements, s.bind(storeKeyIfChangedSQL, rowArgs))
			}
		}
	}
	statements = append(statements, s.bind(readBackSQL, sqltext.Args{"count": count}))
	w.Add(func(results []driver.Rows) error { return s.decodeCallByCall(calls, refusalsAt, results) }, statements...)
}

func (s *Store) decodeCallByCall(calls []*call, refusalsAt []int, results []driver.Rows) error {
	var refusals []refusal
	start, accepted := 0, 0
	for i, c := range calls {
		ofCall, err := row.All(results[refusalsAt[i]].Values, readRefusal)
		if err != nil {
			return err
		}
		for _, r := range ofCall {
			r.input += start
			refusals = append(refusals, r)
		}
		start += len(c.drafts)
		if len(ofCall) == 0 {
			accepted += len(c.drafts)
		}
	}
	// For each input that was refused, an older event may have been read back.
	positions, err := readPositions(results[len(results)-1:])
	if err != nil {
		return err
	}
	older := max(len(positions)-accepted, 0)
	return s.settleRound(calls, refusals, positions[older:])
}
