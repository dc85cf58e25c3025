package trial

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/conformance/fault"
	"github.com/daybook/daybook/conformance/internal/model"
	"github.com/daybook/daybook/driver"
)

const (
	clientsPerDB   = 3 // so that two can share a batch while the third's is in flight
	callsPerClient = 4 // in a round

	// maxDoubts bounds the faults of a round that can leave writes in doubt. Each multiplies the orders to try.
	maxDoubts = 2
)

// Concurrent has several clients of each Conn make calls at once on new tables,
// while requests fail. After each round it delivers the late requests, reads the
// stores, and checks that some order of the calls explains every answer.
//
// The seed decides the calls and the faults, but not how the goroutines
// interleave, so the error holds the history too.
func (t *Tally) Concurrent(ctx context.Context, b Backend, seed uint64, rounds int) error {
	r := &race{tally: t, wire: b.Wire, random: rand.New(rand.NewPCG(seed, 0))}
	defer r.close()
	if err := r.run(ctx, b, rounds); err != nil {
		return fmt.Errorf("seed %d: %w", seed, err)
	}
	return nil
}

type race struct {
	conns []*fault.Conn
	wire  Wire // or nil
	dbs   []*realStores
	clock clock
	ticks atomic.Int64  // orders the starts and ends of calls
	pace  time.Duration // how long a call took in the last round

	meddling bool // in this round; see meddle

	mu      sync.Mutex
	tally   *Tally
	random  *rand.Rand
	kinds   []fault.Kind // that may befall a request now
	doubts  int
	history []record
}

func (r *race) run(ctx context.Context, b Backend, rounds int) error {
	// A compaction must be one step, and Erase must not fail after its own.
	b.Dialect.StepRows, b.Dialect.Reclaim, b.Dialect.Scrub = 1000, nil, nil
	prefix := b.NewPrefix()
	for _, conn := range b.Conns {
		if b.Wire == nil {
			faulty := fault.New(conn, r.choose)
			r.conns = append(r.conns, faulty)
			conn = faulty
		}
		s, err := open(ctx, conn, b.Dialect, prefix, &r.clock)
		if err != nil {
			return err
		}
		s.sessionSQL = b.SessionSQL
		r.dbs = append(r.dbs, s)
	}

	// The states that the stores may be in. There are several while a write in doubt has left no visible trace.
	states := []*model.State{model.New(start)}
	g := generator{racing: true, cast: generate(r.random.Uint64(), generator{}, (*generator).drawCast)}
	var earlier [][]record
	for n := 1; n <= rounds; n++ {
		r.clock.set(r.clock.now().Add(10 * time.Millisecond))
		g.state = states[0].Clone()
		g.state.Now = r.clock.now()
		plans := generate(r.random.Uint64(), g, func(g *generator) [][]call { return g.drawRound(clientsPerDB * len(r.dbs)) })
		r.meddling = len(b.SessionSQL) > 0 && n%2 == 0
		history := r.round(ctx, plans, n == rounds)

		var err error
		if states, err = explain(states, history, n < rounds); err != nil {
			return &roundError{fmt.Errorf("round %d: %w", n, err), earlier}
		}
		r.tally.count(history)
		earlier = append(earlier, history)
	}
	if err := r.dbs[0].verify(ctx); err != nil {
		return &roundError{err, earlier}
	}
	return nil
}

func (r *race) close() {
	for _, s := range r.dbs {
		_ = s.db.Close() // It has nothing to close, and only waits for writes in flight.
	}
}

// drawRound returns each client's calls. Those at the same place in their lists are drawn
// from the same state, so they contend; the later ones assume that the earlier took effect.
func (g *generator) drawRound(clients int) [][]call {
	plans := make([][]call, clients)
	for step := range callsPerClient {
		for i := range plans {
			plans[i] = append(plans[i], g.drawCall())
		}
		for _, plan := range plans {
			plan[step].expect(g.state)
		}
	}
	return plans
}

// round runs the plans and returns what happened. Only the last round cancels
// anything, because nothing bounds how late a cancelled request may take effect.
func (r *race) round(ctx context.Context, plans [][]call, last bool) []record {
	kinds := []fault.Kind{fault.Reject, fault.Delay, fault.LoseRequest, fault.LoseReply, fault.DeliverLate}
	if last {
		kinds = []fault.Kind{fault.Reject, fault.Delay, fault.Cancel}
	}
	r.inject(kinds)
	// The meddlers would draw most of the wire's faults.
	if r.wire != nil && !r.meddling {
		r.wire.Disturb(r.random, maxDoubts)
	}
	stopMeddling := r.meddle(ctx)
	began := time.Now()
	var clients sync.WaitGroup
	for client, plan := range plans {
		clients.Go(func() {
			for _, c := range plan {
				ctx, cancel := r.patience(ctx, last)
				r.perform(ctx, client, c)
				cancel()
			}
		})
	}
	clients.Wait()
	stopMeddling()
	r.pace = time.Since(began) / callsPerClient

	r.inject(nil)
	// On a slow machine a Conn may take a sound wire for a silent one, so any call over a wire can end in doubt.
	if !r.meddling || anyInDoubt(r.history) {
		r.settle(ctx)
	}
	if !last {
		r.markSettled()
	}
	if anyInDoubt(r.inspect(ctx, len(plans))) {
		r.settle(ctx)
	}
	history := r.history
	r.history = nil
	return history
}

func anyInDoubt(history []record) bool {
	return slices.ContainsFunc(history, func(r record) bool { return r.inDoubt() })
}

// settle returns once no request that a fault has struck can still take effect.
func (r *race) settle(ctx context.Context) {
	for _, conn := range r.conns {
		conn.Flush(ctx)
	}
	if r.wire != nil {
		r.tally.Faults += int64(r.wire.Settle())
	}
}

func (r *race) markSettled() {
	r.history = append(r.history, record{settles: true, began: r.ticks.Add(1), ended: r.ticks.Add(1)})
}

// inspect looks at the stores, and at what each write in doubt may have changed. It returns the calls that it added to the history.
func (r *race) inspect(ctx context.Context, clients int) []record {
	calls := survey()
	for _, past := range r.history {
		if past.inDoubt() {
			calls = append(calls, past.call.probes...)
		}
	}
	before := len(r.history)
	for i, c := range calls {
		c.now = r.clock.now()
		r.perform(ctx, i%clients, c)
	}
	return r.history[before:]
}

// meddle keeps commits coming that write nothing and change their session. They
// lock the log, so they share transactions with its appends.
func (r *race) meddle(ctx context.Context) (stop func()) {
	if !r.meddling {
		return func() {}
	}
	var meddlers sync.WaitGroup
	var stopped atomic.Bool
	for _, s := range slices.Concat(r.dbs, r.dbs) {
		meddlers.Go(func() {
			for !stopped.Load() && ctx.Err() == nil {
				// Only what it does to the calls matters.
				_, _ = s.Commit(ctx, []model.Part{{Expect: &model.Expectation{AssetID: "an asset that no call names"}}})
			}
		})
	}
	return func() {
		stopped.Store(true)
		meddlers.Wait()
	}
}

func (r *race) perform(ctx context.Context, client int, c call) {
	began := r.ticks.Add(1)
	got := c.on(ctx, r.dbs[client%len(r.dbs)])
	done := record{client: client, call: c, answer: got, began: began, ended: r.ticks.Add(1)}
	done.provoked = errors.Is(got.Failure, fault.ErrInjected) || errors.Is(context.Cause(ctx), errGaveUp)
	r.mu.Lock()
	defer r.mu.Unlock()
	// A write that was repeated after a fault, and then refused, is in doubt without naming the fault.
	done.provoked = done.provoked || done.inDoubt() && r.doubts > 0
	done.mayBeResent = r.doubts > 0 || r.wire != nil
	// A fault on the wire cannot be traced to its call, but it can only make the database unavailable.
	if r.wire != nil && got.Failure != nil {
		done.provoked = done.provoked || done.inDoubt() || errors.Is(got.Failure, driver.ErrUnavailable) || r.wire.MadeUp(got.Failure)
	}
	r.history = append(r.history, done)
}

var errGaveUp = errors.New("the caller gave up")

// patience returns a call's context. Where callers may give up, some do so about when the answer is due.
func (r *race) patience(ctx context.Context, mayGiveUp bool) (context.Context, context.CancelFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !mayGiveUp || r.doubts >= 2*maxDoubts || r.random.IntN(6) > 0 {
		return ctx, func() {}
	}
	r.doubts++
	r.tally.Faults++
	return context.WithTimeoutCause(ctx, time.Duration(r.random.Int64N(int64(r.pace)+1)), errGaveUp)
}

func (r *race) inject(kinds []fault.Kind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kinds, r.doubts = kinds, 0
}

func (r *race) choose(request []driver.Statement) fault.Kind {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.kinds) == 0 || r.random.IntN(3) > 0 {
		return fault.None
	}
	kind := r.kinds[r.random.IntN(len(r.kinds))]
	writes := slices.ContainsFunc(request, func(s driver.Statement) bool { return !s.ReadOnly })
	if writes && kind != fault.Reject && kind != fault.Delay {
		if r.doubts >= maxDoubts {
			return fault.None
		}
		r.doubts++
	}
	r.tally.Faults++
	return kind
}

func (t *Tally) count(history []record) {
	for _, past := range history {
		switch {
		case past.inDoubt():
			t.Unknown++
		case !past.settles && past.answer.Failure == nil:
			t.Checked++
		}
	}
}
