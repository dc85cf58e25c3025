// Package billing charges for calls. It holds a price in a [ledger.Ledger],
// runs the paid handler, and moves the money through a payment provider's [Rail].
// Verifying a payment, and the protocol that carries it, are the caller's job.
//
// # One call, from request to settlement
//
// [Biller.Serve] takes a request through these steps. Each state is written as
// payment/fulfillment.
//
//  1. The idempotency key is looked up (keys.go). If an earlier call with it was
//     paid for or is still running, that is the answer, and nothing else happens.
//  2. The requirements run, and the proof's authorization is opened, or found
//     and compared with the payer (admit.go).
//  3. A charge holds the price: reserved/running. The ledger checks the limit in
//     the same statement. The charge's ID is derived from the key, so of two calls
//     with one key, only one can create it.
//  4. The handler runs (serve.go, work.go).
//  5. The charge moves to settling/completed, and only then is the rail asked to
//     settle (payment.go).
//  6. The rail's answer is recorded: settled/completed. Serve returns nil, and the
//     caller may hand over the result.
//
// If the handler fails, the charge is released in place of steps 5 and 6, and the
// rail is told (release.go). The upfront flow settles before step 4, and refunds
// if the handler fails (refund.go). A partial refund is a record of its own, which is
// stored as pending before the rail is asked (refund_part.go).
//
// # Why a call can be cut off anywhere
//
// Each intent is stored before the provider hears of it, and each call to the
// provider has a key that makes it safe to repeat. So the stored state always
// says what may have happened, and [Biller.Reconcile] can ask the provider and go
// on from there (reconcile.go). Every write names the version of the charge that
// it last saw. When a slow request and a reconciler both hold a charge, one of
// them loses, and the loser starts nothing new at the provider.
//
// # What a charge cannot say
//
// Three facts have no place in a charge, and are kept as claims in the ledger,
// each written in the same commit as the change that it belongs to (claims.go):
// that the rail has yet to hear of a release, when a hold runs out, and that a
// payment has been used. The last matters for money that moved during
// verification, which either pays for one charge or is returned, never both
// (prepaid.go).
package billing
