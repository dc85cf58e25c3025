// Package golden keeps a package's SQL, as each dialect runs it, in files that
// a reviewer can read. To accept a change, run the package's tests with -update.
package golden

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

var update = flag.Bool("update", false, "rewrite the golden files of SQL")

// Check compares the catalog's SQL with testdata/sqlite.sql, postgres.sql and d1.sql.
func Check(t *testing.T, catalog *sqltext.Catalog) {
	t.Helper()
	// D1 is SQLite at the end of a network, where each statement costs more.
	d1 := driver.SQLite()
	d1.Name = "d1"
	d1.SetBasedInserts = true

	for _, dialect := range []driver.Dialect{driver.SQLite(), driver.Postgres(), d1} {
		File(t, filepath.Join("testdata", dialect.Name+".sql"), catalog.Review(&dialect))
	}
}

// File compares statements, which blank lines separate, with the file at path.
func File(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		write(t, path, got)
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("%v; run go test -update to create it", err)
	}
	if got != string(want) {
		t.Errorf("%s is out of date, from %q on; run go test -update and review the change", path, firstChange(got, string(want)))
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// firstChange returns the heading of the first statement in got that want lacks.
func firstChange(got, want string) string {
	for statement := range strings.SplitSeq(got, "\n\n") {
		if !strings.Contains(want, statement) {
			heading, _, _ := strings.Cut(statement, "\n")
			return heading
		}
	}
	return "a statement that is gone"
}
