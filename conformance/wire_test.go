package conformance_test

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/daybook/daybook/conformance/internal/trial"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/driver/sqldb"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

const (
	wireRounds  = 12
	wireSilence = 400 * time.Millisecond
)

func TestLinearizableWhileTheWireFailsAndCallersChangeSessions(t *testing.T) {
	seed, err := strconv.ParseUint(os.Getenv("DAYBOOK_TEST_SEED"), 10, 64)
	if err != nil {
		seed = 1
	}
	done := disturbWire(t, seed, 2)
	t.Logf("%+v", done)
	if done.Faults == 0 {
		t.Error("no fault struck")
	}
}

func TestLinearizableWhileCallersChangeSQLitesSession(t *testing.T) {
	prefix := newPrefix()
	conn, dialect := connect(t, backends["sqlite"](t))
	passed(t, new(trial.Tally).Concurrent(t.Context(), trial.Backend{
		Conns: []driver.Conn{conn, conn}, Dialect: dialect, NewPrefix: func() string { return prefix },
		SessionSQL: []string{"PRAGMA reverse_unordered_selects = 1", "CREATE TEMP TABLE " + prefix + "events AS SELECT * FROM " + prefix + "events"},
	}, 1, 5))
}

// disturbWire runs the concurrent trial on PostgreSQL behind a failing proxy, with so many seeds for each kind of Conn.
func disturbWire(t *testing.T, firstSeed, seeds uint64) (done trial.Tally) {
	t.Helper()
	// Settling ends every session, so the server is the trial's own.
	server := pgtest.Local(t, pgtest.Options{})
	ok(t, pgtest.Exec(t.Context(), server.URL, "CREATE SCHEMA decoy"))
	for name, open := range map[string]func(*testing.T, string) driver.Conn{"pgx": openWithPgx, "sqldb": openWithSQLDB} {
		for seed := firstSeed; seed < firstSeed+seeds; seed++ {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
				defer cancel()
				// A write that strays into the other schema succeeds there.
				prefix := newPrefix()
				ok(t, errorOf(openStores(ctx, openDB(t, server.URL+"&search_path=decoy"), prefix)))

				wire := &failingWire{t: t, serverURL: server.URL, proxy: pgtest.NewProxy(t, server.URL)}
				defer wire.proxy.HangUp()
				passed(t, done.Concurrent(ctx, trial.Backend{
					Conns: []driver.Conn{open(t, wire.proxy.URL), open(t, wire.proxy.URL)}, Dialect: driver.Postgres(),
					NewPrefix: func() string { return prefix }, SessionSQL: sessionSQL(prefix, seed), Wire: wire,
				}, seed, wireRounds))
			})
		}
	}
	return done
}

func openWithPgx(t *testing.T, url string) driver.Conn {
	conn, _ := connect(t, url+"&silence_timeout="+wireSilence.String())
	return conn
}

func openWithSQLDB(t *testing.T, url string) driver.Conn {
	pool, err := sql.Open("pgx", url)
	ok(t, err)
	conn := sqldb.New(pool)
	conn.SetSilenceTimeout(wireSilence)
	t.Cleanup(func() {
		ok(t, conn.Close())
		_ = pool.Close() // It reports the connections that the proxy has cut.
	})
	return conn
}

func sessionSQL(prefix string, seed uint64) []string {
	statements := []string{
		"SET LOCAL search_path = decoy",
		"DO $$ BEGIN PERFORM set_config('search_path', 'decoy', false); END $$",
		"SET ROLE pg_monitor",
		"SET default_transaction_read_only = on",
	}
	// This one keeps users' SQL out of groups for a while, so half the trials go without.
	if seed%2 == 0 {
		statements = append(statements, "CREATE TEMP TABLE "+prefix+"events (LIKE "+prefix+"events)")
	}
	return statements
}

// failingWire is a trial.Wire.
type failingWire struct {
	t         *testing.T
	serverURL string
	proxy     *pgtest.Proxy
	injected  int
}

func (w *failingWire) Disturb(random *rand.Rand, faults int) {
	kinds := []pgtest.FaultKind{pgtest.Answer, pgtest.Answer, pgtest.Answer, pgtest.Answer, pgtest.Cut, pgtest.Orphan, pgtest.Silence, pgtest.SilenceReply}
	codes := []string{"XX000", "58000", "57P01", "08P01", "40001", "53300"}
	w.injected = faults
	for range faults {
		// Many an append has this type of actor among its arguments. Other faults strike any message.
		marker, skip := "system", random.IntN(2)
		if random.IntN(3) == 0 {
			marker, skip = "", random.IntN(250)
		}
		w.proxy.Inject(pgtest.Fault{
			Kind: kinds[random.IntN(len(kinds))], Marker: marker, Skip: skip,
			Severity: []string{"FATAL", "ERROR"}[random.IntN(2)], Code: codes[random.IntN(len(codes))], Withheld: random.IntN(2) * random.IntN(12),
		})
	}
}

func (w *failingWire) MadeUp(err error) bool {
	return strings.Contains(err.Error(), pgtest.AnswerMessage)
}

func (w *failingWire) Settle() int {
	struck := w.injected - w.proxy.Withdraw()
	w.injected = 0
	w.proxy.HangUp()
	// A session whose client has gone may still be on its way to a commit that it has received.
	const others = "FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
	err := pgtest.Exec(w.t.Context(), w.serverURL, `DO $$ BEGIN
		WHILE (SELECT count(pg_terminate_backend(pid)) `+others+`) > 0 LOOP
			PERFORM pg_sleep(0.002), pg_stat_clear_snapshot();
		END LOOP; END $$`)
	ok(w.t, err)
	return struck
}
