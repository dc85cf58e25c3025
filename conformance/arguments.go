package conformance

import (
	"database/sql"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("arguments",
		testCase{"binds a bool as 1 or 0", bindsBool},
		testCase{"binds a float exactly", bindsFloat},
		testCase{"binds a time as UTC text that sorts", bindsTime},
		testCase{"binds bytes unchanged or refuses them", bindsBytes},
		testCase{"sees through pointers and Valuers", bindsIndirectly},
		testCase{"refuses a value that has no meaning and names it", refusesMeaninglessArguments},
	)
}

// storeEach creates the table {p}bound, and stores each value in its column v, under its position as id.
func storeEach[T any](t *fixture, columnType string, values ...T) {
	t.Helper()
	t.exec("CREATE TABLE {p}bound (id " + t.Dialect.Types.Integer + ", v " + columnType + ")")
	t.ok(errorOf(t.db.Commit(t.ctx, core.StageSQL(generate(len(values), func(i int) driver.Statement {
		return t.statement("INSERT INTO {p}bound (id, v) VALUES (CAST(? AS BIGINT), ?)", i, values[i])
	})...))))
}

func (t *fixture) boundWhere(condition string, args ...any) []int64 {
	t.Helper()
	return t.integers(t.exec("SELECT id FROM {p}bound WHERE "+condition+" ORDER BY id", args...))
}

func bindsBool(t *fixture) {
	storeEach(t, "BOOLEAN", false, true)
	equal(t, "rows that are true", t.boundWhere("v"), []int64{1})
	equal(t, "rows equal to false", t.boundWhere("v = ?", false), []int64{0})
	equal(t, "rows whose integer is true", t.boundWhere("id = ?", true), []int64{1})
	equal(t, "rows where false", t.boundWhere("?", false), nil)
	equal(t, "rows where true", t.boundWhere("?", true), []int64{0, 1})
}

func bindsFloat(t *fixture) {
	floats := []float64{-2.5, 1e-7, 0.3, math.Nextafter(0.3, 1), math.Pi, 1e22}
	storeEach(t, "DOUBLE PRECISION", floats...)
	equal(t, "rows above 0.3", t.boundWhere("v > ?", 0.3), []int64{3, 4, 5})
	equal(t, "a product", t.queryInt("SELECT CAST(CAST(? AS DOUBLE PRECISION) * 4 AS BIGINT) AS n", float32(1.5)), 6)

	// Drivers differ in the Go type of a number, and agree on its JSON.
	text, err := json.Marshal(slices.Concat(t.exec("SELECT v FROM {p}bound ORDER BY v").Values...))
	t.ok(err)
	var got []float64
	t.ok(json.Unmarshal(text, &got))
	equal(t, "floats read back", got, floats)
}

func bindsTime(t *fixture) {
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	times := []time.Time{{}, noon.In(time.FixedZone("", 13*3600)), noon.Add(500*time.Millisecond + 1999*time.Nanosecond)}
	storeEach(t, t.Dialect.Types.Text, times...)
	equal(t, "times in the order of their text", t.texts(slices.Concat(t.exec("SELECT v FROM {p}bound ORDER BY v").Values...)),
		[]string{"0001-01-01T00:00:00.000000Z", "2026-03-01T12:00:00.000000Z", "2026-03-01T12:00:00.500001Z"})

	t.exec("DROP TABLE {p}bound")
	storeEach(t, "TIMESTAMPTZ", times...)
	equal(t, "rows at noon", t.boundWhere("v = ?", noon), []int64{1})
	equal(t, "rows after noon", t.boundWhere("v > ?", noon), []int64{2})
	seconds := "unixepoch(v)"
	if t.Dialect.Placeholders == driver.DollarPlaceholders {
		seconds = "CAST(extract(epoch FROM v) AS BIGINT)"
	}
	equal(t, "noon, as the database reads it", t.queryInt("SELECT "+seconds+" AS n FROM {p}bound WHERE id = 1"), noon.Unix())
}

func bindsBytes(t *fixture) {
	every := generate(256, func(i int) byte { return byte(i) })
	if !t.Dialect.BindsBytes {
		t.wantNaming(errorOf(t.db.Execute(t.ctx, t.statement("SELECT ?", every))), core.ErrInvalidStatement, "bind it as hex")
		return
	}
	blobs := [][]byte{every, []byte(`\x41`), {}, nil}
	storeEach(t, "BYTEA", blobs...)
	equal(t, "rows that are NULL", t.boundWhere("v IS NULL"), []int64{3})
	equal(t, "rows with every byte", t.boundWhere("v = ? AND length(v) = 256", every), []int64{0})
	equal(t, "rows with no byte", t.boundWhere("length(v) = 0"), []int64{2})
	for i, values := range t.exec("SELECT v FROM {p}bound WHERE length(v) > 0 ORDER BY id").Values {
		got, err := driver.Bytes(values[0])
		t.ok(err)
		equal(t, "bytes read back", got, blobs[i])
	}
}

func bindsIndirectly(t *fixture) {
	storeEach[any](t, t.Dialect.Types.Text,
		new("a"), sql.NullString{String: "b", Valid: true}, json.RawMessage(`{"c":1}`), (*string)(nil), sql.NullTime{})
	equal(t, "texts", t.texts(slices.Concat(t.exec("SELECT v FROM {p}bound WHERE v IS NOT NULL ORDER BY id").Values...)),
		[]string{"a", "b", `{"c":1}`})
	equal(t, "rows equal to an unsigned integer", t.boundWhere("id = CAST(? AS BIGINT)", uint8(4)), []int64{4})
}

func refusesMeaninglessArguments(t *fixture) {
	conn := &spy{conn: t.Conn}
	db := t.dbOn(conn)
	for _, arg := range []any{math.NaN(), math.Inf(-1), time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC), uint64(1 << 63), []int{1}, struct{}{}} {
		t.wantNaming(errorOf(db.Execute(t.ctx, t.statement("SELECT ?, ?", 1, arg))), core.ErrInvalidStatement, "argument 2")
	}
	equal(t, "requests", conn.reads.take()+conn.batches.take(), 0)
}
