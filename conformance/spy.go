package conformance

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

// spy is a Conn that counts requests, and lets a case step in on them. It hides
// the optional interfaces of the Conn that it wraps.
type spy struct {
	conn           driver.Conn
	reads, batches spyRequests
}

// hook stands in for one request. It may call send, and returns the error to report.
type hook func(ctx context.Context, send func() error) error

// spyRequests is the requests of one kind.
type spyRequests struct {
	count atomic.Int64

	mu    sync.Mutex
	hooks []hook
}

// next gives each of the coming requests a hook. A nil one lets its request pass.
func (l *spyRequests) next(hooks ...hook) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hooks = append(l.hooks, hooks...)
}

// take returns the number of requests since it was last called.
func (l *spyRequests) take() int64 { return l.count.Swap(0) }

func (l *spyRequests) pass(ctx context.Context, send func() error) error {
	l.count.Add(1)
	var h hook
	l.mu.Lock()
	if len(l.hooks) > 0 {
		h, l.hooks = l.hooks[0], l.hooks[1:]
	}
	l.mu.Unlock()
	if h == nil {
		return send()
	}
	return h(ctx, send)
}

func (c *spy) Execute(ctx context.Context, s driver.Statement) (rows driver.Rows, err error) {
	err = c.reads.pass(ctx, func() (err error) {
		rows, err = c.conn.Execute(ctx, s)
		return err
	})
	return rows, err
}

func (c *spy) Transact(ctx context.Context, batch []driver.Statement) (results []driver.Rows, err error) {
	err = c.batches.pass(ctx, func() (err error) {
		results, err = c.conn.Transact(ctx, batch)
		return err
	})
	return results, err
}

// failing reports err, and sends nothing.
func failing(err error) hook {
	return func(context.Context, func() error) error { return err }
}

// followedBy sends the request, and then reports the error of then in place of its reply.
func followedBy(then func() error) hook {
	return func(_ context.Context, send func() error) error {
		if err := send(); err != nil {
			return err
		}
		return then()
	}
}

// losingReply reports err for a request that took effect.
func losingReply(err error) hook { return followedBy(func() error { return err }) }

// spied is a log whose requests go through a spy.
type spied struct {
	*events.Store
	*spy
	db *core.DB
}

// spiedStore opens the case's log through a spy whose counts start at zero.
func (t *fixture) spiedStore() spied {
	t.Helper()
	conn := &spy{conn: t.Conn}
	db := t.dbOn(conn)
	s := spied{t.storeOn(db, events.Options{}), conn, db}
	conn.reads.take()
	conn.batches.take()
	return s
}

// holdBatch starts a write and stops its batch on the way to the database, so
// that later writes queue behind it. release lets it go, and returns its error.
func (t *fixture) holdBatch(conn *spy, write func() error) (release func() error) {
	t.Helper()
	arrived, open := make(chan struct{}), make(chan struct{})
	conn.batches.next(func(_ context.Context, send func() error) error {
		close(arrived)
		select {
		case <-open:
		case <-t.ctx.Done():
		}
		return send()
	})
	wait := t.background(write)
	receive(t, "the batch to hold", arrived)
	return func() error {
		close(open)
		return wait()
	}
}

// queue starts a write behind a held batch, and returns once it is waiting for its turn.
func (t *fixture) queue(ctx context.Context, write func(context.Context) error) (wait func() error) {
	t.Helper()
	waiting := make(chan struct{})
	watched := watchedContext{ctx, sync.OnceFunc(func() { close(waiting) })}
	wait = t.background(func() error {
		defer watched.onWait()
		return write(watched)
	})
	receive(t, "the write to queue", waiting)
	return wait
}

// watchedContext tells when a call starts to wait, which it cannot do without asking for Done.
type watchedContext struct {
	context.Context //nolint:containedctx // It is a context.
	onWait          func()
}

func (c watchedContext) Done() <-chan struct{} {
	c.onWait()
	return c.Context.Done()
}
