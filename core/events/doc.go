// Package events is an append-only event log with one stream for each asset.
//
// Every event has a log-wide ID and a version within its asset. Both count from
// 1 without holes and are never reused, and once ID n is visible no lower one
// can appear, so a single integer is a cursor that never skips an event.
//
// After a failed write nothing was stored, unless the error matches
// [core.ErrOutcomeUnknown].
//
// # One append, from call to commit
//
// The rest of this overview is for those who change the package.
//
//  1. [Store.Append] checks and copies its input, on the caller's goroutine. The
//     result is a call, with a draft for each input (append.go, draft.go).
//  2. Package engine, which runs every store's writes, queues the call behind the commit
//     under way. All the calls that wait meanwhile form a group, and share the next transaction.
//  3. The group's SQL is chosen and bound (append_group.go). Calls without conditions
//     are simply stored (append_store.go). A call with an expected version or an
//     idempotency key is first accepted or refused by the rule in append_rule.go.
//     PostgreSQL, D1 and SQLite each have their own statements for that, called a plan (append_plans.go).
//  4. The SQL judges the calls, and gives IDs and versions to those it accepts, while no
//     other writer can touch the log. On PostgreSQL the lock is on the log's head, the
//     one row that holds the newest ID. Go has no say in what is stored.
//  5. After the commit, each accepted call gets its events, and listeners and followers
//     are told. For a refused call, Append returns an error, or a replay: the
//     events that an earlier call stored under the same keys (refusal.go).
//
// # When two appends collide
//
// Say that A and B are in one group, for the same asset and with the same key.
// Whether B is accepted depends on what becomes of A, so B is judged after A has been
// stored, later in the same transaction. B finds the key, and stores nothing.
// If B has A's asset type, event type and data, its caller gets A's event, whatever
// version B expects. Otherwise it gets [ErrKeyReused], as does a call that finds only some of its keys.
//
// Had A been refused for its version, B would have found no key, and been judged
// on its own version. The same goes for two appends that expect one version: the
// second sees the first's event, and gets a [*VersionConflictError].
//
// A refusal is a row in the reply, not an error, so the rest of the group commits.
// It aborts the batch only where other writes must be undone: in a [core.DB.Commit], and
// in a call too large for one statement. There the rule runs as a guard: a query
// that ends the transaction if it returns a reason (append_staged.go, expect.go).
//
// The SQL that each backend runs is in testdata/*.sql.
package events
