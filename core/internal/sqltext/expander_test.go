package sqltext

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/daybook/daybook/driver"
)

func bind(dialect driver.Dialect, sql string, args Args) driver.Statement {
	var catalog Catalog
	return NewExpander(&dialect, "t_").Bind(catalog.Add("test", sql), args)
}

func wantStatement(t *testing.T, got driver.Statement, sql string, args ...any) {
	t.Helper()
	if got.SQL != sql || !reflect.DeepEqual(got.Args, append([]any{}, args...)) {
		t.Errorf("got  %s %#v\nwant %s %#v", got.SQL, got.Args, sql, args)
	}
}

func TestParametersAreBoundByName(t *testing.T) {
	got := bind(driver.SQLite(), `
		-- A comment may speak of :x, {y} and what's ?
		SELECT ':a {b}', :b, :a, :b, :yes
			FROM {events} -- and so may this one
		WHERE x IS :none`,
		Args{"a": "text", "b": 7, "yes": true, "none": nil, "unused": 1})
	wantStatement(t, got, "SELECT ':a {b}', ?, ?, ?, ?\n\tFROM t_events\nWHERE x IS ?", int64(7), "text", int64(7), int64(1), nil)
}

func TestEachRowOfAListGetsAStatement(t *testing.T) {
	var catalog Catalog
	dialect := driver.SQLite()
	rows := NewList("a", "unused", "b")
	rows.Add("x", 0, 1)
	rows.Add(nil, 0, 2)
	got := NewExpander(&dialect, "").BindEach(catalog.Add("test", ":b, :a, :b"), rows)
	if len(got) != 2 {
		t.Fatalf("got %d statements for 2 rows", len(got))
	}
	wantStatement(t, got[0], "?, ?, ?", int64(1), "x", int64(1))
	wantStatement(t, got[1], "?, ?, ?", int64(2), nil, int64(2))
}

func TestConditionsKeepOneBranch(t *testing.T) {
	var catalog Catalog
	template := catalog.Add("test", `{if a}a=:a{if not b} alone{end}{else}none{end} {if Locks}locks{else}serial{end}`)
	dialect := driver.Postgres()
	x := NewExpander(&dialect, "")
	wantStatement(t, x.Bind(template, Args{"a": "x"}), "a=? alone locks", "x")
	wantStatement(t, x.Bind(template, Args{"a": -1, "b": ListOf("n", []int64{0})}), "a=? locks", int64(-1))
	for _, unset := range []any{nil, false, 0, int64(0), "", NewList("n"), (*List)(nil)} {
		wantStatement(t, x.Bind(template, Args{"a": unset}), "none locks")
	}
}

func TestListsBindTheColumnsThatAreNamed(t *testing.T) {
	const sql = `:input(n BIGINT, name TEXT)`
	empty, one, many := NewList("name", "n"), NewList("name", "other", "n"), NewList("name", "other", "n")
	one.Add("\"", "unused", 5)
	many.Add("a,\"\\\n}", "unused", int64(math.MinInt64))
	many.Add("null", "unused", 0)
	many.Add(nil, "unused", 1)

	const fromJSON = "(SELECT value ->> 0 AS n, value ->> 1 AS name FROM json_each(?))"
	wantStatement(t, bind(driver.SQLite(), sql, Args{"input": empty}), fromJSON, "[]")
	wantStatement(t, bind(driver.SQLite(), sql, Args{"input": many}), fromJSON, `[[-9223372036854775808,"a,\"\\\u000a}"],[0,"null"],[1,null]]`)
	wantStatement(t, bind(driver.SQLite(), sql, Args{"input": one}), "(SELECT CAST(? AS BIGINT) AS n, CAST(? AS TEXT) AS name)", int64(5), "\"")

	const fromArrays = "(SELECT * FROM (SELECT unnest(CAST(? AS BIGINT[])) AS n, unnest(CAST(? AS TEXT[])) AS name) AS bound WHERE n + 0 = n)"
	wantStatement(t, bind(driver.Postgres(), sql, Args{"input": empty}), fromArrays, "{}", "{}")
	wantStatement(t, bind(driver.Postgres(), sql, Args{"input": many}), fromArrays, "{-9223372036854775808,0,1}", `{"a,\"\\`+"\n"+`}","null",null}`)
	wantStatement(t, bind(driver.Postgres(), sql, Args{"input": one}), "(SELECT CAST(? AS BIGINT) AS n, CAST(? AS TEXT) AS name LIMIT 1)", int64(5), "\"")
}

func TestMistakesAreNamed(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT ?":             "needs a name",
		"SELECT :missing":      "no argument for :missing",
		"SELECT :float":        "cannot bind a float64",
		"{if a} x":             "has no {end}",
		"x {end}":              "has no {if}",
		"{if Wings} x {end}":   "no capability Wings",
		"{Events}":             "cannot read",
		"FROM :list(n INT)":    "TEXT or BIGINT",
		"FROM :list(m BIGINT)": "no column m",
		"FROM :a(n BIGINT)":    "needs a list",
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("%s: got %s, want %q", sql, got, want)
				}
			}()
			bind(driver.SQLite(), sql, Args{"a": 1, "float": 1.5, "list": NewList("n")})
		}()
	}
}

func TestReviewShowsWhatADialectRuns(t *testing.T) {
	var catalog Catalog
	catalog.Add("second", `SELECT :a {if not b}, 1{else}, 2{end}{if Locks} FOR UPDATE{end}`)
	catalog.Add("first", `DELETE FROM {tags}`)
	catalog.Add("other", `SELECT 3`).Only("Locks")
	dialect := driver.SQLite()
	want := "-- first\nDELETE FROM daybook_tags;\n\n-- second\nSELECT :a /* if not b */, 1/* else */, 2/* end */;\n"
	if got := catalog.Review(&dialect); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func FuzzJSONListKeepsText(f *testing.F) {
	f.Add("\"],[\\u0041\x01\u2028")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		encoded := ListOf("a", []string{text, text}).Encoded(driver.JSONLists)
		var got [][]string
		if err := json.Unmarshal([]byte(encoded), &got); err != nil || !reflect.DeepEqual(got, [][]string{{text}, {text}}) {
			t.Errorf("%s decodes as %q, %v", encoded, got, err)
		}
	})
}
