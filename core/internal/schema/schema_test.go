package schema_test

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var notes = schema.New(schema.Definition{
	FormatTable: "format", MigrationsTable: "migrations", Format: 2, Tables: []string{"notes"},
	DDL: []string{"CREATE TABLE IF NOT EXISTS {notes} (id <integer> PRIMARY KEY, body <text> <json body>) <options>"},
})

func TestStatementsSpeakTheDialectAndRecordTheFormatLast(t *testing.T) {
	for want, dialect := range map[string]driver.Dialect{
		"(id INTEGER PRIMARY KEY, body TEXT CHECK (body IS NULL OR json_valid(body))) STRICT": driver.SQLite(),
		`(id bigint PRIMARY KEY, body text COLLATE "C")`:                                      driver.Postgres(),
	} {
		got := notes.Statements(&dialect, "p_")
		if got[0] != "CREATE TABLE IF NOT EXISTS p_notes "+want || !strings.HasPrefix(got[2], "INSERT INTO p_format") {
			t.Errorf("%s: %q", dialect.Name, got)
		}
	}
}

func TestOpenJudgesWhatItFinds(t *testing.T) {
	for _, c := range []struct {
		change string
		create bool
		want   error
		words  string // "" if it succeeds
	}{
		{"SELECT 1", false, nil, ""},
		{"DROP TABLE p_format", true, nil, ""},
		{"DROP TABLE p_notes", false, schema.ErrNoSchema, "missing p_notes"},
		{"UPDATE p_format SET version = 3", true, schema.ErrNewerFormat, "format 3"},
		{"UPDATE p_format SET version = 0", true, nil, "format 0"},
		{"UPDATE p_format SET importing = 1", true, schema.ErrImportIncomplete, "import"},
		{"DELETE FROM p_format", true, nil, "p_format"},
	} {
		conn, err := sqlite.Open(t.Context(), "", sqlite.Options{})
		if err != nil {
			t.Fatal(err)
		}
		e := engine.New(conn, sqlite.Dialect(), engine.Options{Closer: conn})
		_, created := notes.Open(t.Context(), e, "p_", true)
		_, changed := e.Execute(t.Context(), engine.Statement(c.change))
		_, got := notes.Open(t.Context(), e, "p_", c.create)
		if err := errors.Join(created, changed, e.Close()); err != nil {
			t.Fatal(err)
		}
		if (got == nil) != (c.words == "") || got != nil && !strings.Contains(got.Error(), c.words) || c.want != nil && !errors.Is(got, c.want) {
			t.Errorf("after %s: got %v, want %q", c.change, got, c.words)
		}
	}
}
