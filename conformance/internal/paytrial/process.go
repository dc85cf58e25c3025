package paytrial

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/daybook/daybook/conformance/fault"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

const clientsPerProcess = 3

// Database is where a trial keeps its ledger.
type Database struct {
	Conn    driver.Conn
	Dialect driver.Dialect
	Prefix  string
}

// Process is a Biller on a DB of its own, with a clock that lags the World's until its next message.
type Process struct {
	world  func(Message) Reply
	conn   *fault.Conn
	db     *core.DB
	ledger *ledger.Ledger
	biller *billing.Biller

	mu      sync.Mutex
	random  *rand.Rand
	now     time.Time
	stormy  bool                 // requests to the database may fail, and clients hang up
	hangUps []context.CancelFunc // of the latest calls
	paid    []string             // the charges that were served
	faults  int64
}

// NewProcess opens the ledger. world carries a message to [World.Handle]. The caller closes the Process.
func NewProcess(ctx context.Context, database Database, world func(Message) Reply, seed uint64) (*Process, error) {
	p := &Process{world: world, random: rand.New(rand.NewPCG(seed, 2)), now: start}
	p.conn = fault.New(database.Conn, p.chooseFault)
	p.db = core.New(p.conn, database.Dialect, core.Options{})
	var err error
	p.ledger, err = ledger.Open(ctx, p.db, ledger.Options{TablePrefix: database.Prefix, Clock: p.clock})
	if err == nil {
		// No step is given up for being slow, since the machine may be.
		p.biller, err = billing.New(p.ledger, billing.Options{Rails: map[string]billing.Rail{railName: rail{p.send}}, Timeout: time.Hour})
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// Close waits for the writes in flight.
func (p *Process) Close() error { return p.db.Close() }

// Work has each client take so many turns while things fail, or fewer if ctx ends.
func (p *Process) Work(ctx context.Context, turns int) {
	p.setStormy(true)
	var clients sync.WaitGroup
	for range clientsPerProcess {
		clients.Go(func() {
			for turn := 0; turn < turns && ctx.Err() == nil; turn++ {
				p.takeTurn(ctx)
			}
		})
	}
	clients.Wait()
	p.setStormy(false)
	p.conn.Flush(ctx)
}

func (p *Process) setStormy(stormy bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stormy = stormy
}

func (p *Process) clock() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.now
}

func (p *Process) send(m Message) Reply {
	reply := p.world(m)
	p.mu.Lock()
	defer p.mu.Unlock()
	if reply.Now.After(p.now) {
		p.now = reply.Now
	}
	return reply
}

// intN returns a random number from 0 to n-1.
func (p *Process) intN(n int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.random.IntN(n)
}

func (p *Process) oneIn(n int) bool { return p.intN(n) == 0 }

var databaseFaults = []fault.Kind{fault.Reject, fault.Delay, fault.LoseRequest, fault.LoseReply, fault.DeliverLate}

// chooseFault also has clients hang up, so that they do it while a request is on its way to the database.
func (p *Process) chooseFault([]driver.Statement) fault.Kind {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stormy {
		return fault.None
	}
	if len(p.hangUps) > 0 && p.random.IntN(8) == 0 {
		p.hangUps[p.random.IntN(len(p.hangUps))]()
	}
	if p.random.IntN(20) > 0 {
		return fault.None
	}
	p.faults++
	return databaseFaults[p.random.IntN(len(databaseFaults))]
}

// mayHangUp returns a context that a fault may end.
func (p *Process) mayHangUp(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hangUps = append(p.hangUps, cancel)
	if len(p.hangUps) > clientsPerProcess {
		p.hangUps = p.hangUps[1:]
	}
	return ctx, cancel
}

// Run is a whole trial within this program: a process for each database works, and the World judges.
func Run(ctx context.Context, databases []Database, seed uint64, turns int) (Tally, error) {
	world := NewWorld(seed)
	var processes []*Process
	for i, database := range databases {
		p, err := NewProcess(ctx, database, world.Handle, seed<<8+uint64(i))
		if err != nil {
			return Tally{}, err
		}
		defer p.Close()
		processes = append(processes, p)
	}
	var working sync.WaitGroup
	for _, p := range processes {
		working.Go(func() { p.Work(ctx, turns) })
	}
	working.Wait()

	tally, err := world.Judge(ctx, databases[0])
	for _, p := range processes {
		tally.Faults += p.faults
	}
	if err != nil {
		return tally, fmt.Errorf("seed %d: %w", seed, err)
	}
	return tally, nil
}
