// Package d1http keeps Daybook's stores in Cloudflare D1, through its REST API
// or through the gateway Worker that comes with this package. Importing it
// registers this URL, whose token is read from CLOUDFLARE_API_TOKEN:
//
//	d1://ACCOUNT/DATABASE[?endpoint=URL][&rate=N|off]
//
// A batch is one request. Requests are paced to stay inside the API's quota,
// and writes that wait for a turn share it.
//
// # SQL of your own
//
// Every parameter reaches D1 as text, so write CAST(? AS BIGINT) for an integer,
// and bind bytes as hex for unhex(?).
// Rows come back as JSON objects: give each column a distinct name that is not
// a number, and cast integers beyond 2^53 to text. A result without rows has no
// column names.
package d1http

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/driver"
)

// Dialect returns the dialect of a [Conn]: SQLite within D1's limits.
func Dialect() driver.Dialect {
	d := driver.SQLite()
	d.Name = "d1"
	d.SetBasedInserts = true
	// The API's schema allows only strings as parameters.
	d.BindsNumbers, d.BindsBytes = false, false
	d.Limits = driver.Limits{
		Parameters: 100, SQLBytes: 100_000, ValueBytes: 2_000_000,
		// Cloudflare states no bounds for a batch. These suit a Worker's 128 MB and D1's 30 seconds.
		BatchStatements: 10_000, BatchBytes: 32 << 20,
	}
	// Each step and each poll is a request out of the quota.
	d.StepRows = 5000
	d.PollInterval = 2 * time.Second
	// D1 refuses VACUUM, and frees space by itself.
	d.Reclaim, d.Scrub = nil, nil
	// It allows few pragmas, and its durability is not the user's to set.
	d.Sizes, d.Warnings = driver.Sizes{}, ""
	return d
}

// Conn is a driver.Conn on one D1 database. It is safe for concurrent use.
type Conn struct {
	url           string
	token         *secret
	client        *http.Client
	ownsClient    bool
	maxReplyBytes int64

	quotas     quotas
	savedTurns chan struct{} // taken by AwaitTurn, and not yet used
	reached    atomic.Bool   // the endpoint has answered at least once

	requests, rowsRead, rowsWritten atomic.Int64
}

// New returns a Conn. It checks the options and sends nothing, so a wrong token shows at first use.
func New(opts Options) (*Conn, error) {
	opts, err := opts.checked()
	if err != nil {
		return nil, fmt.Errorf("d1http: %w", err)
	}
	return &Conn{
		url:           opts.queryURL(),
		token:         new(secret(opts.Token)),
		client:        newClient(opts.Client),
		ownsClient:    opts.Client == nil,
		maxReplyBytes: opts.MaxResponseBytes,
		quotas:        sharedQuotas(opts),
		savedTurns:    make(chan struct{}, 1),
	}, nil
}

// Execute implements driver.Executor.
func (c *Conn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	kind := writing
	if s.ReadOnly {
		kind = reading
	}
	results, err := c.run(ctx, []driver.Statement{s}, kind)
	if err != nil {
		return driver.Rows{}, err
	}
	return results[0], nil
}

// Transact implements driver.Transactor.
func (c *Conn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	if len(batch) == 0 {
		return nil, nil
	}
	return c.run(ctx, batch, writing)
}

// AwaitTurn implements driver.Pacer.
func (c *Conn) AwaitTurn(ctx context.Context) error {
	if err := c.takeTurn(ctx, writing); err != nil {
		return err
	}
	select {
	case c.savedTurns <- struct{}{}:
	default:
	}
	return nil
}

func (c *Conn) takeTurn(ctx context.Context, kind requestKind) error {
	if kind == writing {
		select {
		case <-c.savedTurns:
			return c.quotas.each(func(q *quota) error { return q.sitOutThrottle(ctx) })
		default:
		}
	}
	return c.quotas.each(func(q *quota) error { return q.awaitTurn(ctx, kind) })
}

func (c *Conn) run(ctx context.Context, batch []driver.Statement, kind requestKind) ([]driver.Rows, error) {
	body, err := encodeBatch(batch)
	if err != nil {
		return nil, err
	}
	if err := c.takeTurn(ctx, kind); err != nil {
		return nil, err
	}
	return c.send(ctx, body, len(batch))
}

// Usage is what a Conn has used of the API's quota and of what D1 bills for.
type Usage struct {
	// Requests counts every attempt, failed ones too.
	Requests int64

	// RowsRead and RowsWritten are D1's own counts, from the replies that arrived.
	// An index entry counts as a row.
	RowsRead, RowsWritten int64
}

var _ driver.Meter = (*Conn)(nil)

// Metered implements [driver.Meter].
func (c *Conn) Metered() driver.Usage { return driver.Usage(c.Usage()) }

// Usage returns the totals since [New].
func (c *Conn) Usage() Usage {
	return Usage{Requests: c.requests.Load(), RowsRead: c.rowsRead.Load(), RowsWritten: c.rowsWritten.Load()}
}

// Close drops idle connections, unless they belong to the caller's client. It is idempotent.
func (c *Conn) Close() error {
	if c.ownsClient {
		c.client.CloseIdleConnections()
	}
	return nil
}
