package postgres_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

const quickSilence = 400 * time.Millisecond

// The watchdog ends the stalled sessions of every process, so these tests keep to a server of their own.
func TestSilence(t *testing.T) {
	server := pgtest.Local(t, pgtest.Options{Settings: []string{"max_connections=200"}})
	for name, test := range map[string]func(*testing.T, silenceRig){
		"writers and followers recover":        writersAndFollowersRecover,
		"a lost reply is no reason to resend":  lostReplyIsNotResent,
		"an orphan's lock is freed":            orphansLockIsFreed,
		"impatient writers free it too":        impatientWritersFreeTheLock,
		"lock waits and long queries are left": longWaitsSucceed,
	} {
		for _, r := range routes {
			t.Run(name+"/"+r.name, func(t *testing.T) {
				t.Parallel()
				test(t, newSilenceRig(t, server, r))
			})
		}
	}
}

// silenceRig is a log behind a proxy, in a database of its own.
type silenceRig struct {
	route
	url   string // of the server itself
	proxy *pgtest.Proxy
	db    *core.DB
	store *events.Store
}

func newSilenceRig(t *testing.T, server *pgtest.Server, r route) silenceRig {
	name := "db_" + strings.ToLower(rand.Text())
	ok(t, pgtest.Exec(t.Context(), server.URL, "CREATE DATABASE "+name))
	rig := silenceRig{route: r, url: server.URL + "&dbname=" + name}
	rig.proxy = pgtest.NewProxy(t, r.reach(t, rig.url))
	c := r.connect(t, rig.proxy.URL, 4)
	c.SetSilenceTimeout(quickSilence)
	rig.db, rig.store = logOn(t, c)
	t.Cleanup(rig.proxy.HangUp) // Closing a pool waits for its silent connections.
	return rig
}

// large returns an append of 100 KB that holds a marker.
func large(marker, key string) events.Input {
	in := input("a")
	in.Data, in.IdempotencyKey = marker+strings.Repeat("x", 100<<10), key
	return in
}

func writersAndFollowersRecover(t *testing.T, rig silenceRig) {
	seen := follow(t, rig.store, 10*time.Millisecond)
	for id := range int64(2) {
		in := input("a")
		in.IdempotencyKey = fmt.Sprint(id)
		ok(t, receive(t, start(func() error { return errorOf(rig.store.Append(context.Background(), in)) })))
		want(t, "followed", receive(t, seen), id+1)
		rig.proxy.SilenceOpen()
	}
}

func lostReplyIsNotResent(t *testing.T, rig silenceRig) {
	rig.proxy.Inject(pgtest.Fault{Kind: pgtest.SilenceReply, Marker: "unanswered"})
	err := receive(t, start(func() error { return errorOf(rig.store.Append(context.Background(), input("unanswered"))) }))
	if !errors.Is(err, core.ErrOutcomeUnknown) || errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "gone silent") {
		t.Fatalf("got %v, want an unknown outcome that names the silence", err)
	}
	want(t, "the next ID", appendOne(t, rig.store), int64(2))
}

func orphansLockIsFreed(t *testing.T, rig silenceRig) {
	for i, kind := range []pgtest.FaultKind{pgtest.Silence, pgtest.Orphan} {
		marker := fmt.Sprint("halfway", i)
		rig.proxy.Inject(pgtest.Fault{Kind: kind, Marker: marker})
		ok(t, receive(t, start(func() error { return errorOf(rig.store.Append(context.Background(), large(marker, marker))) })))
		want(t, "faults left", rig.proxy.Withdraw(), 0)
	}
	want(t, "the next ID", appendOne(t, rig.store), int64(3))
}

// The orphan's process has gone, and no call of the other process lasts long enough to be looked into.
func impatientWritersFreeTheLock(t *testing.T, rig silenceRig) {
	gone := open(t, rig.proxy.URL+"&silence_timeout=1h")
	rig.proxy.Inject(pgtest.Fault{Kind: pgtest.Orphan, Marker: "halfway"})
	_, err := gone.Transact(t.Context(), []driver.Statement{
		{SQL: "UPDATE daybook_event_log SET last_id = last_id"},
		{SQL: "SELECT CAST($1 AS text)", Args: []any{"halfway" + strings.Repeat("x", 100<<10)}},
	})
	want(t, "failed", err != nil, true)
	const orphans = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'ClientRead' AND backend_xid IS NOT NULL"
	admin := open(t, rig.url+"&silence_timeout=-1s")
	await(t, admin, "SELECT ("+orphans+") > 0")

	for deadline := time.Now().Add(patience); value(t, admin, orphans) != int64(0); {
		want(t, "out of patience", time.Now().After(deadline), false)
		ctx, cancel := context.WithTimeout(t.Context(), quickSilence/8)
		_, _ = rig.store.Append(ctx, input("a"))
		cancel()
	}
	appendOne(t, rig.store)
}

func longWaitsSucceed(t *testing.T, rig silenceRig) {
	tx, err := newPool(t, rig.url).Begin(t.Context())
	ok(t, err)
	defer tx.Rollback(t.Context()) //nolint:errcheck // It fails once the transaction has committed.
	appendOne(t, rig.store.WithTx(postgres.Tx(tx)))
	waiter := start(func() error { return errorOf(rig.store.Append(context.Background(), input("a"))) })

	sleep := driver.Statement{SQL: fmt.Sprintf("SELECT CAST(pg_sleep(%g) AS text)", (4 * quickSilence).Seconds())}
	ok(t, errorOf(rig.db.Execute(context.Background(), sleep)))
	// The caller's own transaction has held the log all this while, waiting for its client.
	ok(t, tx.Commit(t.Context()))
	ok(t, receive(t, waiter))
	want(t, "the next ID", appendOne(t, rig.store), int64(3))
}

// Each look at a server that does not answer takes five seconds.
func TestFrozenServerIsLeft(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, newSchema(t))
	c := open(t, proxy.URL+"&silence_timeout=4s")
	defer proxy.HangUp()
	proxy.Freeze()
	err := receive(t, start(func() error { return errorOf(c.Execute(context.Background(), driver.Statement{SQL: "SELECT 1"})) }))
	want(t, "may be tried again", errors.Is(err, driver.ErrRetryable) && errors.Is(err, driver.ErrUnavailable), true)
}

func TestSilenceTimeoutInURL(t *testing.T) {
	_, err := postgres.Open(t.Context(), newSchema(t)+"&silence_timeout=20")
	if err == nil || !strings.Contains(err.Error(), "silence_timeout must be a duration") {
		t.Fatalf("got %v, want an error that names the parameter", err)
	}
}
