// Package worker handles events for their effects outside the database, such as
// webhooks and mail. Start [Run] on any number of replicas: one works at a time.
//
// Each event is delivered at least once, and exactly once if nothing fails. Assets
// are handled in parallel, and each asset's events in order. An event that keeps
// failing is parked, and holds back only its own asset until [Retry] or [Drop].
//
// A worker's name is that of a consumer of the log, so the store's Consumers shows
// its lag, and ResetConsumer and DeleteConsumer apply to it.
//
// # The lease (lease.go)
//
// The worker's row names a holder, and has a counter that the holder raises three
// times in each lease. No time is stored. A replica takes over when it has seen
// the counter stand still for a whole lease, by its own clock. The holder's lease
// runs from before it sent its last renewal, by its own clock, so it ends first.
// Every save names its holder, and the database refuses one that has been replaced.
//
// # The schedule (schedule.go)
//
// The holder reads the log once, and keeps a queue for each asset. When an event
// fails, its asset joins the backlog: a stored list of assets, each with the place
// where it is to go on. Its queue is dropped, and the reading of the log passes it
// by, so it takes no room from the others. When its next attempt is due, its events
// are read from its own stream. Once it has caught up, it leaves the backlog.
//
// So one ID and the backlog say what is left to do, however long an event stays parked.
//
// # The tenure (tenure.go, save.go)
//
// One goroutine owns the schedule for as long as the lease is held. Handlers, reads
// and saves each run on a goroutine of their own, and send it their results.
package worker
