package embedded

import (
	"context"
	"errors"
	"sync"

	"github.com/daybook/daybook/driver"
)

// ErrClosed is what a closed Pool answers.
var ErrClosed = driver.Mark(errors.New("the database is closed"), driver.ErrRolledBack, driver.ErrUnavailable)

// Pool is a driver.Conn that lends each of its connections to one call at a
// time, first come first served. It opens them as they are needed.
type Pool struct {
	open      func(context.Context) (*Connection, error)
	turns     chan struct{} // holds one value for each call under way
	singleUse bool

	mu     sync.Mutex
	idle   []*Connection
	closed bool
	closer sync.Once
}

// NewPool returns a pool of at most size connections, starting with those given.
func NewPool(size int, open func(context.Context) (*Connection, error), opened ...*Connection) *Pool {
	return &Pool{open: open, turns: make(chan struct{}, size), idle: opened}
}

// NewSingleUsePool returns a pool that opens a connection for each call, and closes it afterwards.
func NewSingleUsePool(size int, open func(context.Context) (*Connection, error)) *Pool {
	return &Pool{open: open, turns: make(chan struct{}, size), singleUse: true}
}

// Use calls work with a connection to itself.
func Use[T any](ctx context.Context, p *Pool, work func(*Connection) (T, error)) (T, error) {
	c, err := p.acquire(ctx)
	if err != nil {
		var none T
		return none, err
	}
	defer p.release(c)
	return work(c)
}

// Execute implements driver.Executor.
func (p *Pool) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	return Use(ctx, p, func(c *Connection) (driver.Rows, error) { return c.Execute(ctx, s) })
}

// Transact implements driver.Transactor.
func (p *Pool) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	return Use(ctx, p, func(c *Connection) ([]driver.Rows, error) { return c.Transact(ctx, batch) })
}

func (p *Pool) acquire(ctx context.Context) (*Connection, error) {
	select {
	case p.turns <- struct{}{}:
	case <-ctx.Done():
		return nil, driver.Mark(ctx.Err(), driver.ErrRolledBack)
	}
	c, err := p.takeIdle()
	if c == nil && err == nil {
		c, err = p.open(ctx)
		err = classify(ctx, err, true)
	}
	if err != nil {
		<-p.turns
	}
	return c, err
}

// takeIdle returns the connection used last, whose caches are warmest, or nil.
func (p *Pool) takeIdle() (c *Connection, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, ErrClosed
	}
	last := len(p.idle) - 1
	if last >= 0 {
		c, p.idle = p.idle[last], p.idle[:last]
	}
	return c, nil
}

func (p *Pool) release(c *Connection) {
	if p.singleUse {
		_ = c.Close() // The call's outcome is settled, and nothing is left to write.
	} else {
		p.mu.Lock()
		p.idle = append(p.idle, c)
		p.mu.Unlock()
	}
	<-p.turns
}

// Close waits for the calls under way, and closes the connections. It is idempotent.
func (p *Pool) Close() (err error) {
	p.closer.Do(func() {
		p.mu.Lock()
		p.closed = true
		p.mu.Unlock()
		for range cap(p.turns) {
			p.turns <- struct{}{}
		}
		for _, c := range p.idle {
			err = errors.Join(err, c.Close())
		}
		p.idle = nil
		for range cap(p.turns) {
			<-p.turns
		}
	})
	return err
}
