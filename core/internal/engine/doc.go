// Package engine runs the stores' reads and writes on a driver.Conn: group
// commit, locks, limits, retries, and what an error means. It knows no table.
//
// # What it guarantees
//
//   - A write is acknowledged only after its transaction has committed.
//   - Writes that share a transaction get the answers that they would have got
//     one by one. One that fails, gives up, or changes its session leaves the
//     others alone.
//   - An error matches [ErrOutcomeUnknown], or nothing was written. A write is
//     sent again only after a proven rollback, or if a second run can do no harm.
//   - Where transactions can overlap, as on PostgreSQL, a write waits only for
//     writes that need one of its locks.
//
// # The words
//
// A [Write] is a value: its locks, its statements, and functions that decode their
// rows. D1 cannot hold a transaction open, so no write reads, decides in Go and
// writes again; every decision is in the SQL. A queue holds pending writes. A group
// is the writes that leave a queue together, and a batch is their statements as
// one transaction. An attempt is one sending of a batch.
//
// # One write, from call to commit
//
// Say that A calls [Engine.Run], and B and C do so a moment later, on the same log.
//
//  1. Each write goes to the queue for its locks (queues.go). A finds no such
//     queue, so it starts one and commits on its own goroutine. B and C wait in it.
//  2. When A is done, a new goroutine takes B and C as a group (queue.go). It
//     serves the queue until that is empty. Nothing waits for a timer: a group is
//     whatever arrived during the commit before it.
//  3. The group becomes a batch (batch.go). The locks of all its writes come first,
//     in one fixed order (locks.go), so each later statement sees all that was
//     committed under those locks. Writes with the same [Merger], such as appends,
//     are planned together, and share their statements.
//  4. The batch commits. Each write's decoders run, and then its caller is woken.
//
// An ordinary refusal, such as a version conflict, is no failure of the batch. The
// SQL skips the refused write and reports it in a row, and its neighbours commit.
//
// # When a batch fails
//
// queue.commit in group.go decides, by what the Conn could prove:
//
//   - The outcome is unknown: repeatable writes are sent again, and are from then
//     on in doubt. The callers of the others get ErrOutcomeUnknown.
//   - It was rolled back, and trying again may help: the group is sent again after
//     a pause (retry.go).
//   - It gave up on a lock that is held for long: the writes that need that lock
//     wait for it in a queue of their own, and the rest are sent again at once.
//   - It was rolled back for another reason: some write is at fault. The group is
//     halved until that write is alone, and only its caller gets the error.
//
// # Writes that must succeed together
//
// [Engine.Commit] joins several parts into one write (commit.go). There a refusal
// has to undo the earlier parts, so each part adds a guard: a query whose verdict
// aborts the batch (guard.go).
//
// # Users' own SQL
//
// A user's statement can change its session, and with it the meaning of every later
// statement. A write that holds one gets a transaction to itself, unless the Conn is
// a driver.Isolator, and the Conn is asked to restore the session after it.
package engine
