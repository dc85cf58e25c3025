package postgres

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var (
	errPooled  = errors.New("the connection goes through a pooler")
	errStandby = errors.New("a standby refuses LISTEN")
)

// listener hears notifications. It has a goroutine and a connection only while it has watchers.
type listener struct {
	pool *pool

	mu       sync.Mutex
	watchers map[*watcher]bool
	stop     func() // ends the goroutine and waits for it; nil if there is none
	closed   bool
}

type watcher struct {
	topic string
	wake  func()
}

func newListener(pool *pool) *listener {
	return &listener{pool: pool, watchers: map[*watcher]bool{}}
}

func (l *listener) add(topic string, wake func()) (remove func()) {
	w := &watcher{topic, wake}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchers[w] = true
	if l.stop == nil && !l.closed {
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() { l.keepListening(ctx) })
		l.stop = func() {
			cancel()
			running.Wait()
		}
	}
	return func() { l.update(func() { delete(l.watchers, w) }) }
}

func (l *listener) close() { l.update(func() { l.closed = true }) }

// update makes a change, and ends the goroutine if it is no longer needed.
func (l *listener) update(change func()) {
	var stop func()
	l.mu.Lock()
	change()
	if l.closed || len(l.watchers) == 0 {
		stop, l.stop = l.stop, nil
	}
	l.mu.Unlock()
	if stop != nil {
		stop()
	}
}

func (l *listener) keepListening(ctx context.Context) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 50*time.Millisecond, 5*time.Second
	for !errors.Is(l.listen(ctx, pauses.Reset), errPooled) {
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return
		}
	}
}

// listen wakes watchers until its connection or ctx ends.
func (l *listener) listen(ctx context.Context, connected func()) error {
	pooled, err := l.pool.acquire(ctx)
	if err != nil {
		return err
	}
	setup, cancel := l.pool.withSilenceTimeout(ctx)
	defer cancel()
	if err := checkCanListen(setup, pooled.Conn()); err != nil {
		pooled.Release()
		return err
	}
	// Taken out of the pool, it leaves room for another, however small the pool is.
	conn := pooled.Hijack()
	defer sessionOf(conn).abort() // After a timeout, pgx would go on reading from it.
	defer conn.Close(ctx)
	if err := conn.PgConn().Exec(setup, "LISTEN "+channel).Close(); err != nil {
		return err
	}
	connected()
	// The first round wakes everyone, for what happened while nobody was listening.
	l.wake(nil)
	for {
		if err := l.hearNext(ctx, conn); err != nil {
			return err
		}
	}
}

// hearNext waits for a notification. If none comes for long, it makes sure that the connection has not gone silent.
func (l *listener) hearNext(ctx context.Context, conn *pgx.Conn) error {
	waiting, cancel := l.pool.withSilenceTimeout(ctx)
	defer cancel()
	heard, err := conn.WaitForNotification(waiting)
	if err == nil {
		l.wake(heard)
		return nil
	}
	if waiting.Err() == nil || ctx.Err() != nil {
		return err
	}
	pinging, cancel := l.pool.withSilenceTimeout(ctx)
	defer cancel()
	// Unlike a ping, this leaves the session showing what it is for.
	return conn.PgConn().Exec(pinging, "LISTEN "+channel).Close()
}

// checkCanListen fails behind a pooler, which gives its clients process IDs of its
// own. There LISTEN would leave a shared session to notify other clients. It also
// fails on a standby, which is worth asking again, since it may be promoted.
func checkCanListen(ctx context.Context, conn *pgx.Conn) error {
	var pid string
	var standby bool
	const query = "SELECT CAST(pg_backend_pid() AS text), pg_is_in_recovery()"
	if err := conn.QueryRow(ctx, query, pgx.QueryExecModeExec).Scan(&pid, &standby); err != nil {
		return err
	}
	if pid != strconv.FormatUint(uint64(conn.PgConn().PID()), 10) {
		return errPooled
	}
	if standby {
		return errStandby
	}
	return nil
}

// wake wakes the watchers of a notification's topic, or all of them for nil.
// That is also what pgx gives when the caller's pool has its own OnNotification.
func (l *listener) wake(heard *pgconn.Notification) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for w := range l.watchers {
		if heard == nil || heard.Payload == w.topic {
			w.wake()
		}
	}
}
