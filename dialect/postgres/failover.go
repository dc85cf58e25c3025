package postgres

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook/internal/pgfailover"
)

// How long each host has to accept a connection, unless the URL says. One that is
// frozen or switched off takes all of that time, before the next in the list is tried.
const (
	soleHostTimeout   = 30 * time.Second
	listedHostTimeout = 3 * time.Second
)

// Configure prepares the settings of a pool that will be given to [New], as [Open]
// does for its own. Call it last before pgxpool.NewWithConfig. It matters most on a
// replicated cluster, where it lets Daybook
//
//   - hear that a commit's wait for the standby was cancelled, and report an unknown outcome;
//   - pass over a silent host in a list after 3 seconds, unless a connect timeout is set.
//
// The hooks that config has still run.
func Configure(config *pgxpool.Config) {
	conn := &config.ConnConfig.Config
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, defaultConnectTimeout(conn))
	conn.DialFunc = countingDialer(conn.DialFunc)

	callersHook := conn.OnNotice
	conn.OnNotice = func(c *pgconn.PgConn, notice *pgconn.Notice) {
		// The warning has no code of its own, and its text may be translated.
		if notice.Routine == "SyncRepWaitForLSN" {
			noteCancelledWait(c)
		}
		if callersHook != nil {
			callersHook(c, notice)
		}
	}
}

func defaultConnectTimeout(conn *pgconn.Config) time.Duration {
	// A host is among its own fallbacks if it is tried both with TLS and without.
	isAnother := func(other *pgconn.FallbackConfig) bool { return other.Host != conn.Host || other.Port != conn.Port }
	if slices.ContainsFunc(conn.Fallbacks, isAnother) {
		return listedHostTimeout
	}
	return soleHostTimeout
}

func noteCancelledWait(conn *pgconn.PgConn) {
	if s, ok := conn.CustomData()[sessionKey].(*session); ok {
		s.waitCancelled = true
	}
}

// isReadOnly goes by what the server has last said of itself, and so costs no round trip.
func isReadOnly(conn *pgconn.PgConn) bool {
	return conn.ParameterStatus("in_hot_standby") == "on" || conn.ParameterStatus("default_transaction_read_only") == "on"
}

// onCluster does work on a session, and allows for what replication can make of its result.
func (p *pool) onCluster(ctx context.Context, s *session, mayWrite bool, work func() error) error {
	if s.beganWritable {
		p.wasWritable.Store(true)
	}
	s.waitCancelled = false
	// This is noted first, since a standby may be promoted just after it has refused a write.
	wasReadOnly := isReadOnly(s.conn)
	err := work()
	switch {
	case s.waitCancelled:
		return pgfailover.ErrWaitCancelled
	case pgfailover.MayBeReadOnly(err) && (wasReadOnly || s.confirmReadOnly(ctx)):
		return p.leaveReadOnly(ctx, s, err)
	case err != nil:
		return err
	}
	// Reads, too, should follow the primary if it has moved.
	if s.beganWritable && isReadOnly(s.conn) {
		_ = s.conn.Close(ctx) // The work has succeeded.
	}
	if mayWrite {
		return pgfailover.Doubt(ctx)
	}
	return nil
}

func (b *batch) isLoneRead() bool {
	return len(b.steps) == 1 && len(b.steps[0]) == 1 && b.steps[0][0].ReadOnly
}

// confirmReadOnly asks, since a pooler need not pass on what its server says of itself.
func (s *session) confirmReadOnly(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, undoTimeout)
	defer cancel()
	results, err := s.conn.Exec(ctx, pgfailover.ReadOnlySQL).ReadAll()
	return err == nil && string(results[0].Rows[0][0]) == "on"
}

// leaveReadOnly drops the connection, so that the next write may reach another server.
func (p *pool) leaveReadOnly(ctx context.Context, s *session, refusal error) error {
	_ = s.conn.Close(ctx) // The refusal is the error to report.
	wasWritable := p.wasWritable.Load()
	if wasWritable {
		p.Reset()
	}
	return pgfailover.ReadOnly(refusal, wasWritable)
}
