package conformance_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/conformance/internal/trial"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	_ "github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/d1test"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

func TestMain(m *testing.M) {
	if job := os.Getenv(jobVariable); job != "" {
		fmt.Fprintln(os.Stderr, "the victim ended by itself:", beVictim(job))
		os.Exit(1)
	}
	if name := os.Getenv(replicaVariable); name != "" {
		os.Exit(beReplica(name))
	}
	// Fuzzing leaves a goroutine of package testing that waits for Ctrl-C.
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("os/signal.NotifyContext.func1"))
}

// backends each start a database that other processes can reach, and return its URL.
var backends = map[string]func(t *testing.T) string{
	"sqlite":   func(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "daybook.db") },
	"postgres": func(t *testing.T) string { return pgtest.URL(t) },
	"d1": func(t *testing.T) string {
		front := d1test.Start(t).REST
		// Only one D1 runs at a time, and t.Setenv is not for parallel tests.
		ok(t, os.Setenv("CLOUDFLARE_API_TOKEN", front.Token))
		return front.URL()
	},
}

func connect(t *testing.T, url string) (driver.Conn, driver.Dialect) {
	t.Helper()
	conn, dialect, err := driver.Open(t.Context(), url)
	ok(t, err)
	if closer, is := conn.(io.Closer); is {
		t.Cleanup(func() { ok(t, closer.Close()) })
	}
	return conn, dialect
}

func factoryFor(url string) conformance.Factory {
	return func(t *testing.T) conformance.Database {
		conn, dialect := connect(t, url)
		db := conformance.Database{Conn: conn, Dialect: dialect}
		if url != "memory:" {
			db.Connect = func(t *testing.T) driver.Conn {
				other, _ := connect(t, url)
				return other
			}
		}
		return db
	}
}

// stores is a log and a ledger with one prefix.
type stores struct {
	db     *core.DB
	log    *events.Store
	ledger *ledger.Ledger
}

func openStores(ctx context.Context, db *core.DB, prefix string) (s stores, err error) {
	s.db = db
	if s.log, err = events.Open(ctx, db, events.Options{TablePrefix: prefix}); err == nil {
		s.ledger, err = ledger.Open(ctx, db, ledger.Options{TablePrefix: prefix})
	}
	return s, err
}

func tables(prefix string) []core.Tables {
	return []core.Tables{events.Tables(events.Options{TablePrefix: prefix}), ledger.Tables(ledger.Options{TablePrefix: prefix})}
}

func openDB(t testing.TB, url string) *core.DB {
	t.Helper()
	db, err := core.Open(t.Context(), url, core.Options{})
	ok(t, err)
	t.Cleanup(func() { ok(t, db.Close()) })
	return db
}

func export(t testing.TB, db *core.DB, prefix string) string {
	t.Helper()
	var file strings.Builder
	ok(t, errorOf(db.Export(t.Context(), &file, core.TransferOptions{}, tables(prefix)...)))
	return file.String()
}

func newPrefix() string { return "t_" + strings.ToLower(rand.Text()[:10]) + "_" }

func input(assetID, eventType string, data any) events.Input {
	return events.Input{AssetType: "thing", AssetID: assetID, Type: eventType, Data: data, Actor: events.User("u1")}
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// passed is ok for a trial, whose failure is also kept in a file.
func passed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(trial.Keep(t.Name(), err))
	}
}

func errorOf[T any](_ T, err error) error { return err }
