package postgres

import (
	"context"
	"sync"
	"time"

	"github.com/daybook/daybook/driver"
)

const (
	// channel carries every topic, as a payload. Releases hear each other by it.
	channel = "daybook"

	// A commit that notifies holds a lock that the whole server shares. So writes
	// never notify; it is done after them, and at most this often.
	announcePause   = 10 * time.Millisecond
	announceTimeout = 2 * time.Second
)

type runFunc func(context.Context, batch) ([]driver.Rows, error)

// announcer sends notifications. It has a goroutine only while they keep coming.
type announcer struct {
	run     runFunc
	closing chan struct{}
	sending sync.WaitGroup

	mu           sync.Mutex
	due          map[string]bool
	busy, closed bool
}

func newAnnouncer(run runFunc) *announcer {
	return &announcer{run: run, closing: make(chan struct{}), due: map[string]bool{}}
}

func (a *announcer) announce(topic string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return
	}
	a.due[topic] = true
	if !a.busy {
		a.busy = true
		a.sending.Go(a.sendAll)
	}
}

func (a *announcer) sendAll() {
	for due := a.take(); len(due) > 0; due = a.take() {
		ctx, cancel := context.WithTimeout(context.Background(), announceTimeout)
		// With no frame, the statements still commit together. If they fail, followers poll.
		_, _ = a.run(ctx, batch{frame: autocommit, steps: [][]driver.Statement{due}})
		cancel()
		select {
		case <-time.After(announcePause):
		case <-a.closing:
		}
	}
}

// take returns a statement for each topic that is due. With none, the announcer is idle.
func (a *announcer) take() []driver.Statement {
	a.mu.Lock()
	defer a.mu.Unlock()
	var statements []driver.Statement
	for topic := range a.due {
		statements = append(statements, driver.Statement{SQL: "SELECT pg_notify('" + channel + "', $1)", Args: []any{topic}})
	}
	clear(a.due)
	a.busy = len(statements) > 0
	return statements
}

// close sends what is due, so that a short-lived program's last write is announced too.
func (a *announcer) close() {
	a.mu.Lock()
	if !a.closed {
		a.closed = true
		close(a.closing)
	}
	a.mu.Unlock()
	a.sending.Wait()
}
