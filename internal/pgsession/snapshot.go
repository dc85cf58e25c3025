package pgsession

// StayOpenSQL lets a read-only transaction wait for a slow reader, whatever the
// server's or the pool's settings say. pg_dump lifts the same limit.
const StayOpenSQL = "SET LOCAL idle_in_transaction_session_timeout = 0"
