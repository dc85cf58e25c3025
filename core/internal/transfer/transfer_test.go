package transfer

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/driver"
)

var (
	noteRecords = &Table{
		Record: "note", From: "{notes}", KeyWidth: 1,
		Columns: []Column{
			Count("id", "id", 1), JSON("body", "body").Optional(), Money("price", "price"),
			Local("place", func(_ Row, ordinal int64) int64 { return ordinal }),
		},
	}
	labelRecords = &Table{Record: "label", From: "{labels}", KeyWidth: 1, Columns: []Column{Name("name", "name")}}

	notesLayout = func() *Layout {
		tables := schema.New(schema.Definition{FormatTable: "format", MigrationsTable: "migrations", Format: 2})
		l := &Layout{Name: "notes", Title: "notebook", Schema: tables, Tables: []*Table{noteRecords}}
		l.Add(Addition{Migration: tables.Add(schema.Migration{Number: 3, Name: "labels"}), Tables: []*Table{labelRecords}})
		return l
	}()
)

func note(id int64, body any) Row { return Row{noteRecords, []any{id, body, int64(1<<63 - 1), id}} }
func label(name string) Row       { return Row{labelRecords, []any{name}} }

func encode(t *testing.T, h header, rows ...Row) string {
	t.Helper()
	var file strings.Builder
	w := newWriter(&file)
	h.Stores, h.Records = []string{"notes"}, int64(len(rows))
	err := w.writeHeader(h)
	for _, r := range rows {
		err = errors.Join(err, w.writeRecord(r))
	}
	if err := errors.Join(err, w.writeClosing(h.Records)); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func decode(file string) (values [][]any, err error) {
	r, err := newReader(strings.NewReader(file), []*Layout{notesLayout}, new(driver.SQLite()))
	if err != nil {
		return nil, err
	}
	for {
		record, more, err := r.next()
		if !more {
			return values, err
		}
		values = append(values, record.values)
	}
}

func TestRecordsSurviveTheFile(t *testing.T) {
	rows := []Row{note(1, `{"z":1.50,"a":"<é"}`), note(2, nil), label("a\"\n\u2028")}
	got, err := decode(encode(t, header{Migrations: []int64{3}}, rows...))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([][]any{rows[0].values, rows[1].values, rows[2].values}, got); diff != "" {
		t.Errorf("(-written +read):\n%s", diff)
	}
}

func TestTheVersionIsTheLowestThatServes(t *testing.T) {
	for _, c := range []struct {
		header header
		want   string
	}{
		{header{}, `"version":1,"stores":["notes"],"records":0}`},
		{header{Migrations: []int64{3}}, `"version":2,"stores":["notes"],"records":0,"migrations":[3]}`},
		{header{Formats: map[string]int64{"notes": 2}}, `"version":2,"stores":["notes"],"records":0,"formats":{"notes":2}}`},
	} {
		if got := encode(t, c.header); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestTheReaderNamesWhatIsWrong(t *testing.T) {
	whole := encode(t, header{}, note(1, "7"))
	altered := func(from, to string) string { return strings.Replace(whole, from, to, 1) }
	for _, c := range []struct {
		file  string
		class error
		words string
	}{
		{"", ErrInvalidExport, "empty"},
		{strings.Join(strings.SplitAfter(whole, "\n")[:2], ""), ErrInvalidExport, "cut short"},
		{whole + "{}", ErrInvalidExport, "line 4: something follows"},
		{altered(`"body":7`, `"body":8`), ErrInvalidExport, "checksum"},
		{altered(`"id":1`, `"id":"1"`), ErrInvalidExport, "line 2: id is not a 64-bit integer"},
		{altered(`"id":1,`, ``), ErrInvalidExport, "id is missing"},
		{altered(`"body"`, `"place"`), ErrInvalidExport, `no field "place"`},
		{altered(`807"`, `808"`), ErrInvalidExport, "price is not"},
		{encode(t, header{}, note(2, nil), note(1, nil)), ErrInvalidExport, "note 1 is repeated, or out of order"},
		{encode(t, header{}, label("unannounced")), ErrInvalidExport, `"label" is unknown`},
		{encode(t, header{Migrations: []int64{3}}, label("a"), note(1, nil)), ErrInvalidExport, `"note" is unknown, or out of order`},
		{altered(`"version":1`, `"version":2`), schema.ErrNewerFormat, "format 2"},
		{altered(`"version":1`, `"version":3`), schema.ErrNewerFormat, "format 3"},
		{encode(t, header{Migrations: []int64{4}}), schema.ErrNewerFormat, "migration 4"},
		{encode(t, header{Formats: map[string]int64{"notes": 3}}), schema.ErrNewerFormat, "notebook has format 3"},
	} {
		_, err := decode(c.file)
		if !errors.Is(err, c.class) || !strings.Contains(err.Error(), c.words) {
			t.Errorf("got %v, want %q, for:\n%s", err, c.words, c.file)
		}
	}
}

func TestBatchesKeepWithinTheLimits(t *testing.T) {
	for _, dialect := range []driver.Dialect{driver.SQLite(), driver.Postgres()} {
		dialect.Limits = driver.Limits{ValueBytes: 2000, BatchBytes: 10_000, BatchStatements: 10}
		store := Store{Layout: notesLayout, engine: engine.New(nil, dialect, engine.Options{}), prefix: "p_"}
		b := newBatch(&dialect)
		var bound strings.Builder
		flush := func() {
			statements, total := b.take(), 0
			for _, s := range statements {
				for _, arg := range s.Args {
					text := fmt.Sprint(arg)
					if len(text) > dialect.Limits.ValueBytes {
						t.Errorf("%s: a value has %d bytes", dialect.Name, len(text))
					}
					total += len(text)
					bound.WriteString(text)
				}
			}
			if total > dialect.Limits.BatchBytes || len(statements) > dialect.Limits.BatchStatements {
				t.Errorf("%s: a batch has %d bytes in %d statements", dialect.Name, total, len(statements))
			}
		}

		const rows = 300
		for i := range rows {
			// A control character takes six bytes in a list.
			r := label("#" + strings.Repeat("\x01", i*3))
			if !b.hasRoomFor(r) {
				flush()
			}
			b.add(store, r)
		}
		flush()
		if got := strings.Count(bound.String(), "#"); got != rows {
			t.Errorf("%s: %d rows were bound, want %d", dialect.Name, got, rows)
		}
	}
}
