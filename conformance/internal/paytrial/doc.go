// Package paytrial puts billing on trial: clients make overlapping paid calls, hang
// up and retry, while the database and the payment provider fail and the clock
// jumps. They also make grants, revoke, and refund in whole and in part. Once everything
// has been reconciled, the ledger and the provider must agree about the money, and
// nothing may have been overspent.
//
// There are three parties. The [World] is all that outlives a process: the provider's
// books, the clock, and what each client was told. It shares no code with billing. A
// [Process] is a Biller with its clients, and reaches the World only through messages,
// so it can be a program of its own that gets killed. [World.Judge] gives the verdict.
package paytrial
