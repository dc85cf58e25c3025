package conformance

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("contract",
		testCase{"runs a batch in order with a result for each statement", batchRunsInOrder},
		testCase{"returns a write's rows however often it has run", recurringWriteReturnsRows},
		testCase{"rolls a failed batch back and says so", failedBatchRollsBack},
		testCase{"keeps nothing of a lone statement that it says was not written", failedStatementKeepsNothing},
		testCase{"applies a batch once", batchAppliesOnce},
		testCase{"lets one batch at a time hold a lock", lockExcludes},
		testCase{"keeps 64-bit integers exact", integersStayExact},
		testCase{"returns text and NULL unchanged and compares by bytes", textStaysText},
		testCase{"leaves question marks in literals and comments alone", placeholdersSkipLiterals},
		testCase{"refuses statements that would break a batch", refusesTransactionControl},
		testCase{"runs concurrent batches that read before they write", batchesReadThenWrite},
		testCase{"stays one database when concurrent reads are cancelled", cancelledReadsLoseNothing},
		testCase{"writes nothing under a context that has ended", endedContextWritesNothing},
	)
}

func batchRunsInOrder(t *fixture) {
	t.createNotes()
	batch := []driver.Statement{
		t.note(1),
		t.statement("INSERT INTO {p}notes (id, body) SELECT max(id) + 1, CAST(? AS TEXT) FROM {p}notes RETURNING id", "second"),
		t.statement("SELECT id FROM {p}notes WHERE id > CAST(? AS BIGINT)", 2),
		t.statement("SELECT id AS zebra, body AS apple FROM {p}notes ORDER BY id DESC"),
	}
	results, err := t.db.Transact(t.ctx, batch)
	t.ok(err)
	equal(t, "number of results", len(results), len(batch))
	equal(t, "first columns", generate(len(results), func(i int) []int64 { return t.integers(results[i]) }), [][]int64{nil, {2}, nil, {2, 1}})
	equal(t, "columns", results[3].Columns, []string{"zebra", "apple"})
	equal(t, "the caller's arguments afterwards", batch[2].Args, []any{2})

	read := t.statement("SELECT id FROM {p}notes ORDER BY id")
	read.ReadOnly = true
	rows, err := t.otherDB().Execute(t.ctx, read)
	t.ok(err)
	equal(t, "what another connection reads next", t.integers(rows), []int64{1, 2})

	results, err = t.db.Transact(t.ctx, nil)
	t.ok(err)
	equal(t, "results of an empty batch", results, nil)
}

// A Conn may prepare a statement that recurs, and run it in another way from then on.
func recurringWriteReturnsRows(t *fixture) {
	t.createNotes()
	for id := int64(1); id <= 3; id++ {
		results, err := t.db.Transact(t.ctx, []driver.Statement{
			t.note(id),
			t.statement("UPDATE {p}notes SET body = 'seen' WHERE id = CAST(? AS BIGINT)\nreturning id", id),
		})
		t.ok(err)
		equal(t, "first columns", [][]int64{t.integers(results[0]), t.integers(results[1])}, [][]int64{nil, {id}})
	}
	t.wantNotes(1, 2, 3)
}

func failedBatchRollsBack(t *fixture) {
	t.createNotes()
	_, err := t.db.Transact(t.ctx, []driver.Statement{t.note(1), t.note(2), t.note(1), t.note(3)})
	t.wantNotes()
	t.wantDefinite(err)

	_, err = t.db.Transact(t.ctx, []driver.Statement{
		t.note(4),
		t.statement("CREATE TABLE {p}extra (id " + t.Dialect.Types.Integer + ")"),
		t.statement("SELECT id FROM {p}absent"),
	})
	t.wantNaming(err, driver.ErrRolledBack, t.prefix+"absent")
	equal(t, "tables", t.tables(t.ctx, t.db), []string{t.prefix + "notes"})

	_, err = t.db.Execute(t.ctx, t.statement("INSERT INTO {p}notes (id) VALUES (5), (5)"))
	t.wantDefinite(err)
	_, err = t.db.Transact(t.ctx, []driver.Statement{t.note(6)})
	t.ok(err)
	t.wantNotes(6)
}

func batchAppliesOnce(t *fixture) {
	t.createNotes()
	next := t.statement("INSERT INTO {p}notes (id) SELECT count(*) + 1 FROM {p}notes")
	t.ok(errorOf(t.db.Transact(t.ctx, []driver.Statement{next, next})))
	t.ok(errorOf(t.db.Execute(t.ctx, next)))
	t.wantNotes(1, 2, 3)
}

// lockExcludes has batches take the next number and then dawdle. Two that overlap take the same.
func lockExcludes(t *fixture) {
	t.createNotes()
	batch := []driver.Statement{
		t.statement("INSERT INTO {p}notes (id) SELECT count(*) + 1 FROM {p}notes"),
		{SQL: "WITH RECURSIVE slow (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM slow WHERE n < 5000) SELECT count(*) AS n FROM slow"},
	}
	if t.Dialect.Lock != "" {
		list := map[driver.Lists]string{driver.JSONLists: "[[7]]", driver.ArrayLists: "{7}"}[t.Dialect.Lists]
		batch = slices.Insert(batch, 0, driver.Statement{SQL: t.Dialect.Lock, Args: []any{list}})
	}
	dbs := []*core.DB{t.db, t.otherDB()}
	if err := errors.Join(atOnce(24, func(i int) error { return errorOf(dbs[i%2].Transact(t.ctx, batch)) })...); err != nil {
		t.Fatalf("write transactions overlap, and Dialect.Lock does not keep them apart: %.500v", err)
	}
	t.wantNotes(idRange(1, 24)...)
}

func integersStayExact(t *fixture) {
	t.createNotes()
	want := []int64{math.MinInt64, -(1<<53 + 1), -1, 0, 1 << 31, 1<<53 - 1, 1<<53 + 1, math.MaxInt64}
	batch := generate(len(want), func(i int) driver.Statement { return t.note(want[i]) })
	results, err := t.db.Transact(t.ctx, append(batch,
		t.statement("SELECT CAST(id AS TEXT) AS digits, id FROM {p}notes ORDER BY id"),
		t.statement("SELECT CAST(CAST(? AS BIGINT) - 1 AS TEXT) AS digits", strconv.FormatInt(math.MaxInt64, 10))))
	t.ok(err)
	stored := results[len(want)]
	equal(t, "integers read as text", t.integers(stored), want)
	equal(t, "arithmetic on decimal text", t.integers(results[len(want)+1]), []int64{math.MaxInt64 - 1})

	// Read as a number, a large integer may be refused, but never rounded.
	for i, values := range stored.Values {
		got, err := driver.Int64(values[1])
		if small := -1<<53 < want[i] && want[i] < 1<<53; err != nil && small {
			t.Errorf("reading %d: %v", want[i], err)
		} else if err == nil && got != want[i] {
			t.Errorf("the integer %d was read as %d", want[i], got)
		}
	}
}

func textStaysText(t *fixture) {
	t.createNotes()
	texts := append([]string{"", strings.Repeat("\u00e9", 20_000)}, awkwardTexts...)
	batch := generate(len(texts), func(i int) driver.Statement {
		return t.statement("INSERT INTO {p}notes (id, body) VALUES (CAST(? AS BIGINT), ?)", i, texts[i])
	})
	results, err := t.db.Transact(t.ctx, append(batch,
		t.statement("INSERT INTO {p}notes (id, body) VALUES (-1, ?) RETURNING body", nil),
		t.statement("SELECT body FROM {p}notes WHERE body IS NOT NULL ORDER BY body"),
		t.statement("SELECT count(*) AS matches FROM {p}notes WHERE body = ?", "a")))
	t.ok(err)
	null, sorted, matches := results[len(texts)], results[len(texts)+1], results[len(texts)+2]
	equal(t, "NULL", null.Values, [][]any{{nil}})
	equal(t, "texts in order", t.texts(slices.Concat(sorted.Values...)), slices.Sorted(slices.Values(texts)))
	equal(t, `texts equal to "a"`, t.integers(matches), []int64{1})
}

func (t *fixture) texts(values []any) []string {
	t.Helper()
	return generate(len(values), func(i int) string {
		text, err := driver.Text(values[i])
		t.ok(err)
		return text
	})
}

func placeholdersSkipLiterals(t *fixture) {
	rows := t.exec(`SELECT 'why?' AS a, CAST(? AS TEXT) AS "b?", /* ? ' */ 'it''s ??; $1' AS c, -- ? "
		CAST(? AS TEXT) AS d`, "first?", "second")
	equal(t, "columns", rows.Columns, []string{"a", "b?", "c", "d"})
	equal(t, "values", t.texts(slices.Concat(rows.Values...)), []string{"why?", "first?", "it's ??; $1", "second"})

	// Only some databases have an operator with a question mark, so this statement is not sent.
	var got string
	_, err := t.dbOn(sqlSpy{t.Conn, &got}).Execute(t.ctx, driver.Statement{SQL: "SELECT a ?? ?", Args: []any{"k"}})
	t.ok(err)
	want := map[driver.Placeholders]string{driver.QuestionPlaceholders: "SELECT a ? ?", driver.DollarPlaceholders: "SELECT a ? $1"}
	equal(t, "what the Conn receives for ??", got, want[t.Dialect.Placeholders])
}

// sqlSpy keeps the SQL of a statement in place of running it.
type sqlSpy struct {
	driver.Transactor
	sql *string
}

func (s sqlSpy) Execute(_ context.Context, statement driver.Statement) (driver.Rows, error) {
	*s.sql = statement.SQL
	return driver.Rows{}, nil
}

func refusesTransactionControl(t *fixture) {
	conn := &spy{conn: t.Conn}
	db := t.dbOn(conn)
	refused := []driver.Statement{{SQL: "SELECT ?", Args: []any{1i}}}
	for _, sql := range []string{
		"BEGIN", "begin immediate", "START TRANSACTION", "COMMIT", " /* done */ commit;", "-- done\nEND", "ROLLBACK",
		"SAVEPOINT a", "RELEASE a", "SELECT 1; COMMIT", "SELECT 1; SELECT 2", "", " ; ",
	} {
		refused = append(refused, driver.Statement{SQL: sql})
	}
	for _, s := range refused {
		for _, err := range []error{
			errorOf(db.Execute(t.ctx, s)),
			errorOf(db.Transact(t.ctx, []driver.Statement{{SQL: "SELECT 1"}, s})),
			errorOf(db.Commit(t.ctx, core.StageSQL(s))),
		} {
			if !errors.Is(err, core.ErrInvalidStatement) {
				t.Errorf("%q with %v gave %v, want ErrInvalidStatement", s.SQL, s.Args, err)
			}
		}
	}
	equal(t, "requests", conn.reads.take()+conn.batches.take(), 0)
	equal(t, "a statement that only looks like two", t.queryInt("SELECT length('; COMMIT') AS n;"), 8)
}

func failedStatementKeepsNothing(t *fixture) {
	t.createNotes()
	insert := "INSERT"
	if t.Dialect.Placeholders == driver.QuestionPlaceholders {
		insert = "INSERT OR FAIL" // Left to itself, SQLite keeps the rows before the one that fails.
	}
	_, err := t.db.Execute(t.ctx, t.statement(insert+" INTO {p}notes (id) VALUES (1), (2), (1)"))
	if !errors.Is(err, core.ErrOutcomeUnknown) {
		t.wantDefinite(err)
		t.wantNotes()
	}
}

func endedContextWritesNothing(t *fixture) {
	t.createNotes()
	ctx, cancel := context.WithCancel(t.ctx)
	cancel()
	for _, err := range []error{
		errorOf(t.db.Execute(ctx, t.note(1))),
		errorOf(t.db.Transact(ctx, []driver.Statement{t.note(2)})),
		errorOf(t.db.Commit(ctx, core.StageSQL(t.note(3)))),
	} {
		t.wantErr(err, context.Canceled)
		t.wantDefinite(err)
	}
	if _, err := t.Conn.Transact(ctx, []driver.Statement{t.statement("INSERT INTO {p}notes (id) VALUES (4)")}); err == nil {
		t.Error("the Conn ran a batch whose context had ended")
	}
	t.wantNotes()
}

func batchesReadThenWrite(t *fixture) {
	t.createNotes()
	dbs := []*core.DB{t.db, t.otherDB()}
	t.ok(errors.Join(atOnce(8, func(i int) error {
		return errorOf(dbs[i%2].Transact(t.ctx, []driver.Statement{t.statement("SELECT count(*) AS notes FROM {p}notes"), t.note(int64(i))}))
	})...))
	t.wantNotes(idRange(0, 7)...)
}

func cancelledReadsLoseNothing(t *fixture) {
	t.createNotes()
	t.ok(errorOf(t.db.Execute(t.ctx, t.note(1))))
	read := t.statement("SELECT id FROM {p}notes")
	read.ReadOnly = true
	results := make([]driver.Rows, 20)
	for i, err := range atOnce(len(results), func(i int) (err error) {
		ctx, cancel := context.WithCancel(t.ctx)
		defer cancel()
		if i%5 == 0 {
			go cancel()
		}
		results[i], err = t.db.Execute(ctx, read)
		return err
	}) {
		if i%5 != 0 || !errors.Is(err, context.Canceled) {
			t.ok(err)
			equal(t, "what a reader saw", t.integers(results[i]), []int64{1})
		}
	}
	t.wantNotes(1)
}
