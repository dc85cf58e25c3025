// Package fault makes a sound driver.Conn fail as networks and servers do. The
// conformance suite runs every backend behind it, and it can stand between any
// program and its database in a test.
package fault

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/driver"
)

// Kind is what befalls one request: a call of Execute or Transact.
type Kind int

// The kinds of fault. After LoseRequest, LoseReply and DeliverLate the caller
// gets the same error, and cannot tell whether the request took effect.
const (
	None        Kind = iota // the request is passed on
	Reject                  // it fails before it runs, with driver.ErrRolledBack and driver.ErrRetryable
	LoseRequest             // it never runs
	LoseReply               // it runs, and its result is dropped
	DeliverLate             // it runs after its caller has had an error, once another request has overtaken it
	Delay                   // it waits, for up to twice as long as the last request took
	Cancel                  // its context ends while it runs
)

// ErrInjected matches every error that a fault caused.
var ErrInjected = errors.New("injected fault")

var (
	errRejected = driver.Mark(fmt.Errorf("%w: the database is busy", ErrInjected), driver.ErrRolledBack, driver.ErrRetryable)
	errNoReply  = fmt.Errorf("%w: no reply", ErrInjected)
)

// Conn is a driver.Conn that injects faults. It starts no goroutine, and hides
// the optional interfaces of the Conn that it wraps.
type Conn struct {
	inner   driver.Conn
	choose  func([]driver.Statement) Kind
	latency atomic.Int64 // of the last request that was passed on

	mu       sync.Mutex
	requests int
	late     []lateRequest // oldest first
}

type lateRequest struct {
	due  int // the number of the request that it runs before
	send func(context.Context)
}

// New wraps conn. choose is given each request's statements, on the goroutine
// that makes the request, and picks its fault.
func New(conn driver.Conn, choose func(request []driver.Statement) Kind) *Conn {
	return &Conn{inner: conn, choose: choose}
}

// Execute implements driver.Executor.
func (c *Conn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	return inject(ctx, c, []driver.Statement{s}, func(ctx context.Context, request []driver.Statement) (driver.Rows, error) {
		return c.inner.Execute(ctx, request[0])
	})
}

// Transact implements driver.Transactor.
func (c *Conn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	return inject(ctx, c, batch, c.inner.Transact)
}

// Flush runs the late requests that are still held.
func (c *Conn) Flush(ctx context.Context) {
	c.mu.Lock()
	held := c.late
	c.late = nil
	c.mu.Unlock()
	for _, r := range held {
		r.send(ctx)
	}
}

func inject[T any](ctx context.Context, c *Conn, request []driver.Statement, send func(context.Context, []driver.Statement) (T, error)) (T, error) {
	for _, r := range c.admit() {
		r.send(context.WithoutCancel(ctx))
	}
	var none T
	switch kind := c.choose(request); kind {
	case None:
		defer func(start time.Time) { c.latency.Store(int64(time.Since(start))) }(time.Now())
		return send(ctx, request)
	case Reject:
		return none, errRejected
	case LoseRequest:
		return none, errNoReply
	case LoseReply:
		_, _ = send(ctx, request)
		return none, errNoReply
	case DeliverLate:
		request = slices.Clone(request)
		for i := range request {
			request[i].Args = slices.Clone(request[i].Args)
		}
		c.hold(func(ctx context.Context) { _, _ = send(ctx, request) })
		return none, errNoReply
	case Delay:
		select {
		case <-time.After(2 * c.partOfLatency()):
			return send(ctx, request)
		case <-ctx.Done():
			return none, driver.Mark(ctx.Err(), driver.ErrRolledBack)
		}
	case Cancel:
		ctx, cancel := context.WithTimeout(ctx, c.partOfLatency())
		defer cancel()
		result, err := send(ctx, request)
		return result, driver.Mark(err, ErrInjected)
	default:
		panic(fmt.Sprintf("fault: unknown Kind %d", kind))
	}
}

// admit counts a request, and returns the late ones that must run before it.
func (c *Conn) admit() (due []lateRequest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests++
	for len(c.late) > 0 && c.late[0].due <= c.requests {
		due, c.late = append(due, c.late[0]), c.late[1:]
	}
	return due
}

func (c *Conn) hold(send func(context.Context)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.late = append(c.late, lateRequest{c.requests + 2, send})
}

// partOfLatency scales a pause to the backend, so that it ends somewhere inside a request.
func (c *Conn) partOfLatency() time.Duration { return rand.N(time.Duration(c.latency.Load()) + 1) }
