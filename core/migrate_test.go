package core_test

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

var freeze = flag.Bool("freeze", false, "write the golden files of new migrations; those that exist are never changed")

func migrationsByStore(t *testing.T, dialect driver.Dialect) map[string][]core.Migration {
	t.Helper()
	ofLog, logErr := events.Tables(events.Options{}).Migrations(dialect)
	ofLedger, ledgerErr := ledger.Tables(ledger.Options{}).Migrations(dialect)
	if err := errors.Join(logErr, ledgerErr); err != nil {
		t.Fatal(err)
	}
	return map[string][]core.Migration{"events": ofLog, "ledger": ofLedger}
}

// The files of migration 1 are what the first release's daybook schema printed.
func TestMigrationsAreFrozen(t *testing.T) {
	for _, dialect := range []driver.Dialect{driver.SQLite(), driver.Postgres()} {
		folder := filepath.Join("testdata", "migrations", dialect.Name)
		unclaimed, _ := filepath.Glob(filepath.Join(folder, "*.sql"))
		for store, migrations := range migrationsByStore(t, dialect) {
			for _, m := range migrations {
				path := filepath.Join(folder, fmt.Sprintf("%02d-%s-%s.sql", m.Number, store, m.Name))
				wantFrozen(t, path, strings.Join(m.Statements, ";\n\n")+";\n")
				unclaimed = slices.DeleteFunc(unclaimed, func(other string) bool { return other == path })
			}
		}
		if len(unclaimed) > 0 {
			t.Errorf("the migrations of %q are gone", unclaimed)
		}
	}
}

func wantFrozen(t *testing.T, path, got string) {
	t.Helper()
	want, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && *freeze {
		want = []byte(got)
		err = os.WriteFile(path, want, 0o600)
	}
	if err != nil {
		t.Errorf("%v; for a new migration, run this test with -freeze", err)
		return
	}
	if diff := cmp.Diff(strings.ReplaceAll(string(want), "\r\n", "\n"), got); diff != "" {
		t.Errorf("%s has changed; add a migration instead (-frozen +got):\n%s", path, diff)
	}
}

func TestLaterMigrationsOnlyAdd(t *testing.T) {
	adds := regexp.MustCompile(`^(CREATE (TABLE|(UNIQUE )?INDEX) IF NOT EXISTS (\w+)|INSERT INTO \w+ )`)
	format1 := regexp.MustCompile(`REFERENCES daybook_(events|event_(log|keys|tags|consumers)|authorizations|charges|charge_transitions|claims)\b`)
	names := map[int64]string{}
	for _, migrations := range migrationsByStore(t, driver.Postgres()) {
		for _, m := range migrations[2:] {
			if other, taken := names[m.Number]; taken {
				t.Errorf("%s and %s share the number %d", other, m.Name, m.Number)
			}
			names[m.Number] = m.Name
			for _, sql := range m.Statements {
				match := adds.FindStringSubmatch(sql)
				switch {
				case match == nil:
					t.Errorf("%s does more than add: %s", m.Name, sql)
				case format1.MatchString(sql):
					t.Errorf("%s has a foreign key, which would lock a table that is in use: %s", m.Name, sql)
				case len(match[4])-len("daybook_") > 25:
					t.Errorf("with the longest prefix, %s is too long for PostgreSQL", match[4])
				}
			}
		}
	}
}
