package conformance_test

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// These tell a child process which backend to break, and how.
const (
	flawVariable = "DAYBOOK_TEST_FLAW"
	urlVariable  = "DAYBOOK_TEST_VICTIM_URL"
)

type transactFunc func(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error)

// altered is a Conn with another Transact.
type altered struct {
	driver.Executor
	transact transactFunc
}

func (c altered) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	return c.transact(ctx, batch)
}

var flaws = map[string]struct {
	onPostgres bool
	spoil      func(db *conformance.Database)
	caughtBy   []string // cases, of which the first names the fault
}{
	"no rollback": {false, func(db *conformance.Database) {
		conn := db.Conn
		db.Conn = altered{conn, func(ctx context.Context, batch []driver.Statement) (results []driver.Rows, _ error) {
			for _, s := range batch {
				rows, err := conn.Execute(ctx, s)
				if err != nil {
					return nil, err
				}
				results = append(results, rows)
			}
			return results, nil
		}}
	}, []string{"contract/rolls a failed batch back and says so", "model/answers random calls as the model does"}},

	"no lock": {true, func(db *conformance.Database) {
		db.Dialect.Lock = "SELECT CAST(? AS text)"
	}, []string{"contract/lets one batch at a time hold a lock"}},

	"integers through float64": {false, func(db *conformance.Database) {
		conn := db.Conn
		db.Conn = altered{conn, func(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
			batch = slices.Clone(batch)
			for i := range batch {
				batch[i].Args = slices.Clone(batch[i].Args)
				for j, arg := range batch[i].Args {
					if n, is := arg.(int64); is && n < 1<<62 {
						batch[i].Args[j] = int64(float64(n))
					}
				}
			}
			return conn.Transact(ctx, batch)
		}}
	}, []string{"contract/keeps 64-bit integers exact", "charges/neither wraps nor rounds near 2^63"}},

	"a batch applied twice": {false, func(db *conformance.Database) {
		conn := db.Conn
		db.Conn = altered{conn, func(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
			defer conn.Transact(ctx, batch) //nolint:errcheck // The caller hears only of the first.
			return conn.Transact(ctx, batch)
		}}
	}, []string{"contract/applies a batch once", "model/stays linearizable while requests fail"}},

	"case-insensitive keys": {false, func(db *conformance.Database) {
		db.Dialect.Types.Text += " COLLATE NOCASE"
	}, []string{"contract/returns text and NULL unchanged and compares by bytes", "authorizations/keeps awkward IDs apart"}},
}

// TestSuiteCatchesBrokenBackends runs itself in a child process, where failing does no harm.
func TestSuiteCatchesBrokenBackends(t *testing.T) {
	if flaw, isChild := flaws[os.Getenv(flawVariable)]; isChild {
		conformance.Run(t, func(t *testing.T) conformance.Database {
			db := factoryFor(os.Getenv(urlVariable))(t)
			flaw.spoil(&db)
			return db
		})
		return
	}
	self, err := os.Executable()
	ok(t, err)
	for name, flaw := range flaws {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := "memory:"
			if flaw.onPostgres {
				url = pgtest.URL(t)
			}
			for _, catcher := range flaw.caughtBy {
				path := "TestSuiteCatchesBrokenBackends/" + strings.ReplaceAll(catcher, " ", "_")
				child := exec.CommandContext(t.Context(), self, "-test.run", strings.ReplaceAll(path, "^", `\^`))
				child.Env = append(os.Environ(), flawVariable+"="+name, urlVariable+"="+url, "TMPDIR="+t.TempDir())
				output, err := child.CombinedOutput()
				if err == nil || !strings.Contains(string(output), "--- FAIL: "+path+" (") {
					t.Errorf("%q did not catch it:\n%.2000s", catcher, output)
				}
				if strings.HasPrefix(catcher, "model/") {
					wantFailureKept(t, string(output))
				}
			}
		})
	}
}

// wantFailureKept checks that a trial's output has its seed, and names a file that has it too.
func wantFailureKept(t *testing.T, output string) {
	t.Helper()
	_, rest, _ := strings.Cut(output, "the whole failure is kept in ")
	path, _, _ := strings.Cut(rest, "\n")
	kept, err := os.ReadFile(path)
	if err != nil || !strings.Contains(string(kept), "seed 1: ") || !strings.Contains(output, "seed 1: ") {
		t.Errorf("the seed was not both printed and kept (%v):\n%.2000s", err, output)
	}
}
