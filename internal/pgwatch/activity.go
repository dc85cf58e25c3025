package pgwatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/driver"
)

// The states of a session.
const (
	working = "working" // it runs a statement, or waits for anything but its client
	stalled = "stalled" // it is Daybook's, holds locks, and waits for its client
	waiting = "waiting" // it waits for its client, and harms nobody
)

const (
	waitsForClientSQL = `wait_event IN ('ClientRead', 'ClientWrite')`
	sinceSQL          = `CAST(extract(epoch FROM state_change) * 1000000 AS bigint)`

	// activitySQL lists this role's sessions, which it may both see and terminate.
	activitySQL = `SELECT pid, coalesce(` + sinceSQL + `, 0),
		coalesce(CAST(extract(epoch FROM clock_timestamp() - least(xact_start, query_start)) * 1000 AS bigint), 0),
		CASE
			WHEN (` + waitsForClientSQL + `) IS NOT TRUE THEN '` + working + `'
			WHEN starts_with(query, '` + Tag + `') AND state <> 'idle'
				AND pid IN (SELECT pid FROM pg_catalog.pg_locks WHERE locktype IN ('advisory', 'transactionid')) THEN '` + stalled + `'
			ELSE '` + waiting + `'
		END,
		CASE WHEN state <> 'idle' THEN query ELSE '' END,
		pg_backend_pid(), CAST(pg_is_in_recovery() AS integer)
	FROM pg_catalog.pg_stat_activity WHERE usename = session_user AND datname = current_database()`
)

// activity is what a server is doing.
type activity struct {
	sessions []session
	truePIDs bool // no pooler stands between, so a call knows its session
	standby  bool
	interval time.Duration
}

type session struct {
	stall
	age          time.Duration // of its transaction
	state, query string
}

// stall is one session at one point of its work.
type stall struct{ pid, since int64 }

// terminateSQL spares a session that has moved on meanwhile.
func (s stall) terminateSQL() string {
	return fmt.Sprintf("SELECT CAST(pg_terminate_backend(pid) AS integer) FROM pg_catalog.pg_stat_activity WHERE pid = %d AND %s = %d AND %s",
		s.pid, sinceSQL, s.since, waitsForClientSQL)
}

func readActivity(ctx context.Context, ask Ask, interval time.Duration) (*activity, error) {
	rows, toldPID, err := ask(ctx, activitySQL)
	if err != nil {
		return nil, err
	}
	a := &activity{interval: interval}
	seesItself := false
	for _, row := range rows.Values {
		s, ownPID, standby, err := parseSession(row)
		if err != nil {
			return nil, err
		}
		if s.pid != ownPID {
			a.sessions = append(a.sessions, s)
			continue
		}
		seesItself = s.query != "" && strings.HasPrefix(activitySQL, s.query)
		a.truePIDs, a.standby = ownPID == int64(toldPID), standby
	}
	if !seesItself {
		return nil, errors.New("pg_stat_activity is hidden from this role, or track_activities is off")
	}
	return a, nil
}

func parseSession(row []any) (s session, ownPID int64, standby bool, err error) {
	if len(row) != 7 {
		return s, 0, false, fmt.Errorf("got %d columns, want 7", len(row))
	}
	integer := func(column int) int64 {
		n, columnErr := driver.Int64(row[column])
		err = errors.Join(err, columnErr)
		return n
	}
	text := func(column int) string {
		value, columnErr := driver.Text(row[column])
		err = errors.Join(err, columnErr)
		return value
	}
	s = session{stall: stall{pid: integer(0), since: integer(1)}, age: time.Duration(integer(2)) * time.Millisecond, state: text(3), query: text(4)}
	ownPID, standby = integer(5), integer(6) != 0
	return s, ownPID, standby, err
}

// verdict is what the server's activity says of a quiet call.
type verdict int

const (
	unclear verdict = iota
	served
	abandoned
)

func (a *activity) verdictOn(c *Call) verdict {
	found := false
	for _, s := range a.sessions {
		if !a.mayServe(s, c) {
			continue
		}
		if s.state == working {
			return served
		}
		found = true
	}
	// Standbys are often several behind one address, and the call may be on another.
	if !found && a.standby {
		return unclear
	}
	return abandoned
}

// mayServe reports whether s may be the session of a call that has lasted for an interval.
func (a *activity) mayServe(s session, c *Call) bool {
	if a.truePIDs {
		return s.pid == int64(c.PID)
	}
	// The server keeps only the start of a long statement.
	query := strings.TrimPrefix(s.query, Tag)
	if query == "" || s.age < a.interval/2 {
		return false
	}
	upper := strings.ToUpper(query)
	if strings.HasPrefix(upper, "COMMIT") || strings.HasPrefix(upper, "SET CONSTRAINTS") {
		return true
	}
	return slices.ContainsFunc(c.Steps, func(step []driver.Statement) bool {
		return slices.ContainsFunc(step, func(sent driver.Statement) bool { return strings.HasPrefix(sent.SQL, query) })
	})
}
