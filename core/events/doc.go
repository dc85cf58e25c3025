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
//  2. The engine queues the call behind the commit under way. All the calls that
//     wait meanwhile form a group, and share the next transaction.
//  3. The group's SQL is chosen and bound (append_group.go). Calls without conditions
//     are simply stored (append_store.go). A call with an expected version or an
//     idempotency key is first judged by the rule in append_rule.go. Each kind of
//     backend has its own statements for that, called a plan (append_plans.go).
//  4. The transaction locks the log by updating its head, the one row that holds
//     the newest ID. The SQL then judges the calls, and gives IDs and versions to
//     those it accepts. Nothing is decided in Go, so other processes cannot get in between.
//  5. After the commit, each accepted call gets its events, and listeners and followers
//     are told. A refused call gets its refusals, which its caller turns into an
//     error or a replay (refusal.go).
//
// # When two appends collide
//
// Say that A and B are in one group, for the same asset and with the same key.
// B's verdict depends on what becomes of A, so B is judged after A has been
// stored, later in the same transaction. B finds the key, and stores nothing.
// If B has A's asset type, event type and data, its caller gets A's event, and
// otherwise [ErrKeyReused]. (A call with several inputs needs all its keys to be found.)
// Had A been refused for its version, B would have found no key, and been judged
// on its own version. The same goes for two appends that expect one version: the
// second sees the first's event, and gets a [*VersionConflictError].
//
// A refusal is a row in the reply, not an error, so the rest of the group commits.
// Only within a [core.DB.Commit] does it abort the batch, since other parts must be
// undone. There the rule runs as a guard: a query that ends the transaction if it
// returns a row (append_staged.go, expect.go).
//
// The SQL that each backend runs is in testdata/*.sql.
package events
