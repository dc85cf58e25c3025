package postgres

import (
	"context"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgsession"
)

// learnSettings finds the names of the custom settings that a session may start with; see pgsession.Saver.
func (p *pool) learnSettings(ctx context.Context) error {
	if p.saver.Learned() {
		return nil
	}
	definitions, err := only(p.run(ctx, batch{frame: autocommit, steps: [][]driver.Statement{{{SQL: pgsession.DefinitionsSQL}}}}))
	if err != nil {
		return err
	}
	p.saver.Keep(p.traceAfterConnect(ctx))
	if err := ctx.Err(); err != nil {
		return err
	}
	p.saver.Learn(definitions)
	return nil
}

// traceAfterConnect returns what the pool's hooks send on a new connection, or as much as it can get.
func (p *pool) traceAfterConnect(ctx context.Context) string {
	config := p.Config()
	firstHook := config.ConnConfig.AfterConnect
	if firstHook == nil && config.AfterConnect == nil {
		return ""
	}
	var trace lockedBuffer
	config.ConnConfig.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		conn.Frontend().Trace(&trace, pgproto3.TracerOptions{SuppressTimestamps: true})
		if firstHook == nil {
			return nil
		}
		return firstHook(ctx, conn)
	}

	ctx, cancel := p.withSilenceTimeout(ctx)
	defer cancel()
	conn, err := connectBeside(ctx, config)
	if err != nil {
		return trace.String()
	}
	defer conn.Close(ctx)
	if config.AfterConnect != nil {
		_ = config.AfterConnect(ctx, conn) // The pool's own connections report its failures.
	}
	if config.BeforeClose != nil {
		config.BeforeClose(conn)
	}
	return trace.String()
}

// lockedBuffer is needed because pgx closes a failed connection on a goroutine of its own.
type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
