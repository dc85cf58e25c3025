package conformance_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/daybook/daybook/conformance/internal/paytrial"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/core/worker"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/driver/sqldb"
	"github.com/daybook/daybook/internal/testrig/clustertest"
)

const (
	// trialPatience is how long anything may take, on however busy a machine.
	trialPatience = 4 * time.Minute
	// firstDeadline is how long a hasty caller waits at first.
	firstDeadline = time.Second

	writerPause = 100 * time.Millisecond
	billerPause = time.Second

	busyPrefix, quietPrefix, billingPrefix = "busy_", "quiet_", "billing_"
	trialAccount                           = "account"
)

// service is a process of the application, with its own way to the cluster.
type service struct {
	stores
	name          string // also its sessions' application_name
	prefix        string
	conn          driver.Conn
	hearsWarnings bool // its driver shows it that a commit's wait was cancelled

	confirmedAt []time.Time // of its patient appends; guarded by failoverTrial.mu
}

// confirmation is an answer that said "this is stored".
type confirmation struct {
	prefix string
	event  events.Event
}

type failoverTrial struct {
	t       *testing.T
	cluster *clustertest.Cluster
	world   *paytrial.World

	services      []*service // they share the busy log
	quiet         *service   // its log is written only where a commit is meant to be lost
	followers     []*follower
	quietFollower *follower

	stopWriters, stopReaders func() // each waits for them
	keys                     atomic.Int64
	outages                  outages

	mu            sync.Mutex
	confirmations []confirmation
	handled       map[string]bool // by the worker: the events' fingerprints
}

func startFailoverTrial(t *testing.T, cluster *clustertest.Cluster, measured outages) *failoverTrial {
	seed := uint64(rand.Uint32()) // The timing of the faults is beyond any seed.
	f := &failoverTrial{
		t: t, cluster: cluster, world: paytrial.NewWorld(seed),
		outages: measured, handled: map[string]bool{},
	}
	f.services = []*service{
		newService(t, "multi-host", busyPrefix, cluster.URL, onOwnPool),
		newService(t, "haproxy", busyPrefix, cluster.ProxyURL, onOwnPool),
		newService(t, "pgxpool", busyPrefix, cluster.URL, onCallersPool),
		newService(t, "database-sql", busyPrefix, cluster.URL+"&connect_timeout=3", onDatabaseSQL),
	}
	f.quiet = newService(t, "quiet", quietPrefix, cluster.URL, onOwnPool)
	f.prepareTables()

	var writers, readers []func(context.Context)
	for i, s := range f.services {
		biller, err := paytrial.NewProcess(t.Context(), s.billingDatabase(), f.world.Handle, seed<<8+uint64(i))
		ok(t, err)
		t.Cleanup(func() { ok(t, biller.Close()) })
		writers = append(writers,
			repeat(writerPause, func() { f.appendPatiently(s) }),
			repeat(writerPause, func() { f.check("a keyed commit of "+s.name, f.commitUntilKnown(s)) }),
			repeat(writerPause, func() { f.writeHastily(s) }),
			repeat(billerPause, func() { biller.Work(t.Context(), 1) }))
	}
	for _, s := range f.services[:2] {
		readers = append(readers, f.newFollower(s).run, f.consumer(s), f.worker(s))
	}
	readers = append(readers, f.newFollower(f.onStandbys()).run)
	f.quietFollower = f.newFollower(f.quiet)
	readers = append(readers, f.quietFollower.run)

	f.stopReaders = runAll(t, readers)
	f.stopWriters = runAll(t, writers)
	// Billing finishes its steps whatever its caller does, so it could wait for ever in a trial that ends during a fault.
	t.Cleanup(func() { ok(t, cluster.Heal(context.Background())) })
	f.heal()
	return f
}

func onOwnPool(t *testing.T, url string) driver.Conn {
	conn, _ := connect(t, url)
	return conn
}

func onCallersPool(t *testing.T, url string) driver.Conn {
	config, err := pgxpool.ParseConfig(url)
	ok(t, err)
	postgres.Configure(config)
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	ok(t, err)
	t.Cleanup(pool.Close)
	conn := postgres.New(pool)
	t.Cleanup(func() { ok(t, conn.Close()) })
	return conn
}

func onDatabaseSQL(t *testing.T, url string) driver.Conn {
	pool, err := sql.Open("pgx", url)
	ok(t, err)
	conn := sqldb.New(pool)
	t.Cleanup(func() { ok(t, errors.Join(conn.Close(), pool.Close())) })
	return conn
}

func newService(t *testing.T, name, prefix, url string, open func(*testing.T, string) driver.Conn) *service {
	s := &service{name: name, prefix: prefix, conn: open(t, url+"&application_name="+name)}
	_, s.hearsWarnings = s.conn.(*postgres.Conn)
	db := core.New(s.conn, postgres.Dialect(), core.Options{RetryTimeout: trialPatience})
	t.Cleanup(func() { ok(t, db.Close()) })
	var err error
	s.stores, err = openStores(t.Context(), db, prefix)
	ok(t, err)
	return s
}

func (s *service) billingDatabase() paytrial.Database {
	return paytrial.Database{Conn: s.conn, Dialect: postgres.Dialect(), Prefix: billingPrefix}
}

// prepareTables makes the application's own. They have no key, so a row that is written twice shows.
func (f *failoverTrial) prepareTables() {
	ctx := f.t.Context()
	ok(f.t, errorOf(f.quiet.db.Transact(ctx, []driver.Statement{
		{SQL: "CREATE TABLE committed (key text)"},
		{SQL: "CREATE TABLE consumed (fingerprint text)"},
	})))
	for _, s := range []*service{f.services[0], f.quiet} {
		_, _, err := s.ledger.OpenAuthorization(ctx, ledger.AuthorizationInput{
			ID: trialAccount, Rail: "card", Payer: "p", Kind: ledger.KindReusable, Limit: &ledger.Money{Currency: "USD", Micros: 1e12},
		})
		ok(f.t, err)
	}
}

// onStandbys returns a service that only reads, through HAProxy's port for the standbys.
func (f *failoverTrial) onStandbys() *service {
	for _, n := range f.cluster.Nodes {
		awaitTable(f.t, n.URL, "consumed")
	}
	return newService(f.t, "standbys", busyPrefix, f.cluster.StandbysURL, onOwnPool)
}

// runAll runs each job until stop is called, or the test ends.
func runAll(t *testing.T, jobs []func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, job := range jobs {
		running.Go(func() { job(ctx) })
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// repeat returns a job that is stopped only between its steps.
func repeat(pause time.Duration, step func()) func(context.Context) {
	return func(ctx context.Context) {
		for ctx.Err() == nil {
			step()
			time.Sleep(pause)
		}
	}
}

// check fails the trial for an error, unless it is over already.
func (f *failoverTrial) check(what string, err error) {
	if err != nil && f.t.Context().Err() == nil {
		f.t.Errorf("%s failed: %v", what, err)
	}
}

func (f *failoverTrial) newKey() int64 { return f.keys.Add(1) }

// keyedInput has its key in its data too, where the verdict finds it.
func keyedInput(key int64, eventType string) events.Input {
	in := input(fmt.Sprint("asset-", key%50), eventType, key)
	in.IdempotencyKey = fmt.Sprint(key)
	return in
}

func (f *failoverTrial) confirm(c confirmation) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.confirmations = append(f.confirmations, c)
}

func (f *failoverTrial) append(ctx context.Context, s *service, key int64) error {
	event, err := s.log.Append(ctx, keyedInput(key, "appended"))
	if err == nil {
		f.confirm(confirmation{prefix: s.prefix, event: event})
	}
	return err
}

// commit writes an event, a charge and a row of the application's together.
func (f *failoverTrial) commit(ctx context.Context, s *service, key int64) error {
	in := keyedInput(key, "committed")
	event := s.log.StageAppend(in)
	charge := s.ledger.StageCreateCharge(ledger.ChargeInput{
		ID: in.IdempotencyKey, AuthorizationID: trialAccount, RequestID: in.IdempotencyKey, Resource: "/", Payer: "p",
		Flow: ledger.FlowAuthorization, Fulfillment: ledger.FulfillmentRunning, Amount: ledger.Money{Currency: "USD", Micros: 1},
	})
	row := core.StageSQL(driver.Statement{SQL: "INSERT INTO committed VALUES (?)", Args: []any{in.IdempotencyKey}})
	_, err := s.db.Commit(ctx, event, charge, row)
	if err == nil {
		f.confirm(confirmation{prefix: s.prefix, event: event.Result()})
	}
	return err
}

// commitUntilKnown repeats a commit whose outcome is unknown. That happens if it was
// stored and its reply was lost, since a replay has no results for the charge and the row.
func (f *failoverTrial) commitUntilKnown(s *service) error {
	ctx, key := f.t.Context(), f.newKey()
	for {
		err := f.commit(ctx, s, key)
		if !errors.Is(err, core.ErrOutcomeUnknown) || ctx.Err() != nil {
			return err
		}
	}
}

// appendPatiently has no deadline, and so must see no error.
func (f *failoverTrial) appendPatiently(s *service) {
	err := f.append(f.t.Context(), s, f.newKey())
	f.check("a keyed append of "+s.name, err)
	if err == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		s.confirmedAt = append(s.confirmedAt, time.Now())
	}
}

// writeHastily gives up on a write that is slow, and sends it again.
func (f *failoverTrial) writeHastily(s *service) {
	key, write := f.newKey(), f.append
	if key%2 == 0 {
		write = f.commit
	}
	f.hurry(s, key, write)
}

func (f *failoverTrial) hurry(s *service, key int64, write func(context.Context, *service, int64) error) {
	for deadline := firstDeadline; f.t.Context().Err() == nil; deadline += firstDeadline {
		ctx, cancel := context.WithTimeout(f.t.Context(), deadline)
		err := write(ctx, s, key)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, core.ErrOutcomeUnknown) {
			f.check("a hasty write of "+s.name, err)
			return
		}
	}
}

// untilStopped fails the trial if a reader ends by itself.
func (f *failoverTrial) untilStopped(ctx context.Context, what string, err error) {
	if ctx.Err() == nil {
		f.t.Errorf("%s ended: %v", what, err)
	}
}

func (f *failoverTrial) consumer(s *service) func(context.Context) {
	record := func(_ context.Context, page []events.Event) ([]driver.Statement, error) {
		var fingerprints []string
		for _, e := range page {
			fingerprints = append(fingerprints, e.Fingerprint())
		}
		return []driver.Statement{{SQL: "INSERT INTO consumed SELECT string_to_table(?, ' ')", Args: []any{strings.Join(fingerprints, " ")}}}, nil
	}
	return func(ctx context.Context) {
		f.untilStopped(ctx, "the consumer of "+s.name, s.log.Consume(ctx, "consumer", record, events.ConsumeOptions{}))
	}
}

func (f *failoverTrial) worker(s *service) func(context.Context) {
	record := func(_ context.Context, e events.Event) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.handled[e.Fingerprint()] = true
		return nil
	}
	return func(ctx context.Context) {
		f.untilStopped(ctx, "the worker of "+s.name, worker.Run(ctx, s.log, "worker", record, worker.Options{Concurrency: 4}))
	}
}

// follower keeps a copy of a log, and starts it again when told that the log was rewound.
type follower struct {
	trial   *failoverTrial
	service *service
	rewinds atomic.Int64

	holdAt  atomic.Int64 // an ID at which it waits, once
	release chan struct{}

	mu   sync.Mutex
	seen []string // the fingerprint of each ID
}

func (f *failoverTrial) newFollower(s *service) *follower {
	added := &follower{trial: f, service: s, release: make(chan struct{}, 1)}
	f.followers = append(f.followers, added)
	return added
}

func (f *follower) run(ctx context.Context) {
	for {
		err := f.copyLog(ctx)
		if !errors.Is(err, events.ErrRewound) {
			f.trial.untilStopped(ctx, "the follower of "+f.service.name, err)
			return
		}
		f.rewinds.Add(1)
		f.mu.Lock()
		f.seen = nil
		f.mu.Unlock()
	}
}

func (f *follower) copyLog(ctx context.Context) error {
	for e, err := range f.service.log.Follow(ctx, events.FollowOptions{}) {
		if err != nil {
			return err
		}
		if e.ID != f.lastID()+1 {
			return fmt.Errorf("ID %d came after ID %d", e.ID, f.lastID())
		}
		f.mu.Lock()
		f.seen = append(f.seen, e.Fingerprint())
		f.mu.Unlock()
		if f.holdAt.CompareAndSwap(e.ID, 0) {
			select {
			case <-f.release:
			case <-ctx.Done():
			}
		}
	}
	return errors.New("it stopped with no error")
}

func (f *follower) lastID() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return int64(len(f.seen))
}
