package events

import (
	"cmp"
	"slices"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// This file is the one statement of the rule by which an append is refused:
//
//	An input is refused if its asset is not at the expected version, or if its
//	idempotency key is stored. A call with a refused input stores nothing.
//
// Every plan builds its SQL from judge and isRefused, and so does a Commit's firstRefusalSQL.
// In that SQL, :input(…) is the inputs bound as a table, and {if x} keeps a branch
// if the argument x is set; package sqltext has the details.
//
// A new kind of condition on an input takes these steps:
//
//  1. Add it to Input and its JSON. Check it in newDraft, count its bytes in draft.nameBytes,
//     and make draft.hasExpectation true of it (draft.go). Its zero value must mean "none".
//  2. Bind it: add it to conditionColumns, conditionColumnNames and draft.appendConditions.
//  3. Look up the facts that it needs in judge, and compare them in isRefused. Coalesce
//     a fact that an empty stream lacks. The rule sees the log as it was before the call, so
//     allow for the call's own earlier inputs (call.prepare, in append.go, does for versions).
//  4. Return the facts before k.event_id in selectRefusals, and read them in readRefusal. Keep
//     the last SELECT of judgeAndStoreSQL and its decoder in step (append_plans.go).
//     Turn them into an error in Store.resolve (refusal.go).
//  5. For a Commit, put them in the text that firstRefusalSQL gives and guardVersions
//     parses (append_staged.go). It may hold only a-z, 0-9, _, : and -, and NULL refuses nothing.
//  6. Run go test -update, and review the changes in testdata.
//
// If it looks beyond its own asset, also say which earlier calls of a group can
// change its verdict (round.affects, in append_group.go).
//
// A condition that belongs to no input is simpler: it is a guard, as in expect.go.

// conditionColumns are what the rule reads of an input. draft.appendConditions gives their values.
const conditionColumns = `n BIGINT, expected BIGINT, idempotency_key TEXT, asset_id TEXT`

var conditionColumnNames = []string{"n", "expected", "idempotency_key", "asset_id"}

// newestVersion returns the SQL for an asset's version, which is 0 for an empty stream.
func newestVersion(assetID string) string {
	return `coalesce((
				SELECT e.version FROM {events} AS e WHERE e.asset_id = ` + assetID + ` ORDER BY e.version DESC LIMIT 1), 0)`
}

// judge returns a query for the given columns of :input, beside the facts that isRefused needs.
//
// D1's plan, for dialects without WritableCTEs, writes keys before their events. So there
// a key whose event ID is beyond the log's newest does not count: it has just been stored for this very input.
func judge(columns string) string {
	return `
			SELECT input.*, ` + newestVersion("input.asset_id") + ` AS actual, {if keyed}(
				SELECT k.event_id FROM {event_keys} AS k
				WHERE k.asset_id = input.asset_id AND k.idempotency_key = input.idempotency_key
					{if not WritableCTEs} AND k.event_id <= ` + headID + ` {end}){else}CAST(NULL AS BIGINT){end} AS original_id
			FROM :input(` + columns + `) AS input`
}

// isRefused is a condition on a row of judge. It must never be NULL: some plans would take that for acceptance.
const isRefused = `(expected IS NOT NULL AND expected <> actual OR original_id IS NOT NULL)`

// selectRefusals gives a row for readRefusal for each refused row of a table called judged.
const selectRefusals = `
		SELECT judged.n, judged.actual, k.event_id, k.version, k.digest, k.created_at, k.actor_type, k.actor_name, k.metadata
		FROM judged
		LEFT JOIN {event_keys} AS k ON k.asset_id = judged.asset_id AND k.idempotency_key = judged.idempotency_key
		WHERE ` + isRefused

// refusalsSQL applies the rule, and changes nothing.
var refusalsSQL = catalog.Add("append: refusals", `
		WITH judged AS (`+judge(conditionColumns)+`)`+selectRefusals)

// refusal is why an input stopped its call from being stored.
type refusal struct {
	input  int   // the input's place in the bound list, until settleRound makes that its place in its call
	actual int64 // the asset's version before the call

	// If the input's key is stored: the event that the key stands for, without
	// its types and data, and the digest of those.
	original *Event
	digest   string
}

func byInput(a, b refusal) int { return cmp.Compare(a.input, b.input) }

func readRefusal(r *row.Reader) refusal {
	refused := refusal{input: int(r.Int()), actual: r.Int()}
	if r.Null() {
		return refused
	}
	refused.original = &Event{ID: r.Int(), Version: r.Int()}
	refused.digest = r.Text()
	refused.original.CreatedAt = r.Time()
	refused.original.Actor = readActor(r)
	refused.original.Metadata = readMetadata(r)
	return refused
}

// conditionList returns the arguments with which a statement judges drafts.
func conditionList(drafts []*draft) sqltext.Args {
	list := sqltext.NewList(conditionColumnNames...)
	list.Grow(len(drafts))
	var room [4]any
	for n, d := range drafts {
		list.Add(d.appendConditions(room[:0], n)...)
	}
	return sqltext.Args{"input": list, "count": len(drafts), "keyed": slices.ContainsFunc(drafts, (*draft).hasKey)}
}

// appendConditions appends the values of conditionColumns. n is the draft's place in its list.
//
// The rule sees the log as it was before any of the list. So a draft that
// expects version 5, after two others of its call on that asset, is bound as expecting 3.
func (d *draft) appendConditions(values []any, n int) []any {
	var expected any
	if d.expected != noVersion {
		expected = d.expected - d.earlier
	}
	return append(values, n, expected, row.NullIfEmpty(d.key), d.event.AssetID)
}
