package conformance

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/daybook/daybook/conformance/internal/model"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/worker"
)

func init() {
	topic("workers", testCase{"agree with the model beside compaction and erasing", workersAgreeWithModel})
}

// modelledWorker makes each call on a log and on the model.
type modelledWorker struct {
	*fixture
	log    *events.Store
	state  *model.State
	random *rand.Rand
}

func workersAgreeWithModel(t *fixture) { compareWorkers(t, t.seed(1)) }

func compareWorkers(t *fixture, seed uint64) {
	m := modelledWorker{t, t.workerStore(t.Conn, events.Options{}), model.New(time.Now()), rand.New(rand.NewPCG(seed, 2))}
	upkeep := []func(){m.unpark, m.unpark, m.unpark, m.compact, m.compact, m.erase, m.reset}
	for range 6 {
		m.append()
		m.work()
		m.append()
		for _, i := range m.random.Perm(len(upkeep))[:5] {
			upkeep[i]()
		}
		t.wantParked(m.log, m.state.Parked(workerName)...)
	}
	m.work()
	t.ok(m.log.Verify(t.ctx))
}

func (m modelledWorker) asset() string { return fmt.Sprint(m.random.IntN(4)) }

func (m modelledWorker) append() {
	in := generate(8, func(int) events.Input {
		return input(m.asset(), []string{"x", "x", "other", "saved"}[m.random.IntN(4)])
	})
	m.add(m.log, in...)
	m.ok(errorOf(m.state.AppendAll(m.ctx, in)))
}

func (m modelledWorker) work() {
	lastID, err := m.state.LastID(m.ctx)
	m.ok(err)
	r := newReceiver(generate(int(lastID/4), func(int) int64 { return 1 + m.random.Int64N(lastID) })...)
	filter := &events.Filter{Types: []string{"x", "saved"}}
	w := m.startWorker(m.log, r, worker.Options{Filter: filter, Concurrency: 3})
	m.awaitWorker(m.log)
	m.await("the backlog", func() bool { return m.queryInt("SELECT count(*) FROM {p}event_backlog WHERE error IS NULL") == 0 })
	w.stop()
	got, _ := r.deliveries()
	equal(m.fixture, "deliveries", got, m.state.Work(workerName, filter, func(id int64) bool { return r.failing[id] }))
}

func (m modelledWorker) unpark() {
	parked := m.state.Parked(workerName)
	if len(parked) == 0 {
		return
	}
	id, drop := parked[m.random.IntN(len(parked))], m.random.IntN(2) == 0
	unpark := worker.Retry
	if drop {
		unpark = worker.Drop
	}
	m.ok(unpark(m.ctx, m.log, workerName, id))
	m.ok(m.state.Unpark(workerName, id, drop))
}

func (m modelledWorker) compact() {
	opts := events.CompactOptions{AllAssets: true, CheckpointTypes: []string{"saved"}, IgnoreConsumers: m.random.IntN(3) == 0, SkipReclaim: true}
	got, err := m.log.Compact(m.ctx, opts)
	m.ok(err)
	want, err := m.state.Compact(m.ctx, opts)
	m.ok(err)
	equal(m.fixture, "the compaction", got, want)
}

func (m modelledWorker) erase() {
	assetID, actor := m.asset(), events.System("privacy")
	got, err := m.log.EraseAll(m.ctx, events.EraseOptions{AssetIDs: []string{assetID}, Actor: actor, SkipScrub: true})
	m.ok(err)
	want, err := m.state.Erase(m.ctx, assetID, actor)
	// To EraseAll, an asset without events is no error.
	if !errors.Is(err, events.ErrNotFound) {
		m.ok(err)
	}
	equal(m.fixture, "erased events", got[0].Removed, want.Removed)
}

// reset goes back a little, one time in three.
func (m modelledWorker) reset() {
	if m.random.IntN(3) > 0 {
		return
	}
	lastID, err := m.state.LastID(m.ctx)
	m.ok(err)
	m.ok(m.log.ResetConsumer(m.ctx, workerName, lastID-12))
	m.ok(m.state.ResetConsumer(m.ctx, workerName, lastID-12))
}
