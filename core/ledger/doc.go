// Package ledger records what payers authorized and what was charged against it.
//
// A charge holds money on an authorization, and then moves along two axes:
// payment and fulfillment. Each write changes the charge, its history and its
// authorization's totals together, and concurrent writes from any number of
// processes act as if run one by one, so a limit is never overspent. Grants add
// to what an authorization may spend, and refunds return part of a charge.
//
// After a failed write nothing was stored, unless the error matches
// [core.ErrOutcomeUnknown]. Package billing drives charges through a provider.
//
// # One charge, from call to commit
//
// The rest of this page is for those who change the package. No write reads,
// decides in Go and then writes, since D1 cannot hold a transaction open. Every
// decision is in SQL, and testdata/*.sql shows what each dialect runs.
//
// [Ledger.CreateCharge] checks its input and makes a step of it (create.go). It
// names its locks, the authorization and the charge's ID, and waits in the
// engine's queue (write.go). All the steps that have gathered there are planned
// together, in lists that one statement can decide (step.go). The batch takes
// the locks first, so on PostgreSQL its later statements see all that the last
// holder committed, and nobody else changes what they judge. Then, for each list:
//
//  1. One statement decides. It inserts the charges that are accepted, and
//     stamps each with a random token and with what it changes in the totals.
//  2. The next ones carry out the effects, on stamped charges only (effects.go):
//     the history, the draws on grants, and the authorization's totals. A refused
//     step thus does nothing, even beside an equal one that succeeded.
//  3. The last reports the verdict: a word that says why a charge has no stamp.
//     A refusal is a row like any other, so it leaves the rest of the batch alone.
//
// After the commit each caller gets its own result, or the error for its verdict
// (verdicts.go). In a [core.DB.Commit], a refusal has to undo the other parts, so a
// guard after the first statement raises the verdict as an error.
//
// A transition is a step too (transition.go). Grants, revocation, partial refunds
// and raised holds are rarer, and have statements of their own (amend.go).
//
// With [Options.Events], one more effect appends an event for each stamp (events.go).
// The write then locks the log too, and waits in the log's queue.
//
// # What others can commit meanwhile
//
// On PostgreSQL each statement has a snapshot of its own. All that a verdict reads
// belongs to one authorization, whose lock the batch holds, except for three things.
// The ID of a new charge or grant has a lock of its own. A stored charge may appear
// after its authorization was looked up, so its verdict first checks which lock is
// held. The format number may rise, and then the write is planned again.
// In every case only the deciding statement decides; the rest follow its stamp.
//
// # Guesses
//
// A plan rests on two things that the process remembers (hints.go): which
// authorization a charge belongs to, and whether that has terms, meaning a row
// that says what was granted to it and whether it is revoked. Most have none, and
// their statements leave the grants' tables alone. The SQL checks both guesses.
// If one is wrong nothing is written, and the write is planned again without them.
package ledger
