package sqltext

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/daybook/daybook/driver"
)

const (
	question = driver.QuestionPlaceholders
	dollar   = driver.DollarPlaceholders
)

var rebindCases = []struct {
	style     driver.Placeholders
	sql, want string
}{
	{dollar, `a = ? AND b=?`, `a = $1 AND b=$2`},
	{dollar, `a ?? ? ??| ???`, `a ? $1 ?| ?$2`},
	{dollar, `'?' 'it''s ?' "?" "a""?" ?`, `'?' 'it''s ?' "?" "a""?" $1`},
	{dollar, `'\' ? E'\'?' e'''?\\' ? type'\' ?`, `'\' $1 E'\'?' e'''?\\' $2 type'\' $3`},
	{dollar, "-- ?\n? -- ?\r?", "-- ?\n$1 -- ?\r$2"},
	{dollar, `/* /* ? */ ? */ ? /*/ ? */ ?`, `/* /* ? */ ? */ $1 /*/ ? */ $2`},
	{dollar, `$$?$$ $a$ $$ ? $a$ ? a$b$ ?`, `$$?$$ $a$ $$ ? $a$ $1 a$b$ $2`},
	{dollar, `a[?] ARRAY[?, ?]`, `a[$1] ARRAY[$2, $3]`},
	{dollar, `? 'unclosed ?`, `$1 'unclosed ?`},
	// PostgreSQL would read LIMIT$1 as a name, and $31 as another parameter.
	{dollar, `LIMIT? OFFSET ?FOR ?1`, `LIMIT $1 OFFSET $2 FOR $3 1`},
	{question, "? ?? '??' [??] `??` \"??\"", "? ? '??' [??] `??` \"??\""},
	{question, "/* /* ?? */ ?? -- \r??\n??", "/* /* ?? */ ? -- \r??\n?"},
	{question, `E'\' ?? $$??$$`, `E'\' ? $$?$$`},
}

func TestRebind(t *testing.T) {
	for _, c := range rebindCases {
		if got := Rebind(c.sql, c.style); got != c.want {
			t.Errorf("Rebind(%q, %d) = %q, want %q", c.sql, c.style, got, c.want)
		}
	}
}

var checkCases = []struct {
	style   driver.Placeholders
	sql     string
	refusal string
}{
	{question, "; SELECT ';' ;; -- done; COMMIT", ""},
	{question, "SELECT CASE WHEN a THEN 1 END AS [a;b]", ""},
	{question, "CREATE TRIGGER t AFTER INSERT ON a BEGIN SELECT CASE WHEN 1 THEN 2 END; DELETE FROM b; END;", ""},
	{dollar, "CREATE FUNCTION f() RETURNS int AS $$ BEGIN RETURN 1; END $$ LANGUAGE plpgsql", ""},
	{dollar, "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END", ""},
	{dollar, "CREATE RULE r AS ON INSERT TO a DO (DELETE FROM b; DELETE FROM c)", ""},
	{dollar, "PREPARE q AS SELECT 1", ""},

	{question, " /* nothing */ ; ", "empty"},
	{question, "SELECT 1\x00; COMMIT", "NUL"},
	{question, "\ufeffcommit", "COMMIT"},
	{question, "/* /* */ Rollback TO a", "ROLLBACK"},
	{question, `SELECT E'\'; COMMIT --'`, "several"},
	{question, "CREATE TRIGGER t AFTER INSERT ON a BEGIN SELECT 1; END; COMMIT", "several"},
	{dollar, "/* /* */ SELECT */ ABORT", "ABORT"},
	{dollar, "-- a\rCOMMIT", "COMMIT"},
	{dollar, "SELECT a[1]; COMMIT --]", "several"},
	{dollar, "prepare /**/ transaction 'a'", "PREPARE TRANSACTION"},
	{dollar, "CREATE FUNCTION f() RETURNS void BEGIN ATOMIC END; COMMIT", "several"},
}

func TestCheckSingle(t *testing.T) {
	for _, c := range checkCases {
		err := CheckSingle(c.sql, c.style)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("CheckSingle(%q, %d) = %v, want the refusal %q", c.sql, c.style, err, c.refusal)
		}
	}
}

func addSeeds(f *testing.F) {
	for _, c := range rebindCases {
		f.Add(c.sql)
	}
	for _, c := range checkCases {
		f.Add(c.sql)
	}
}

func FuzzTokensCoverTheText(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, sql string) {
		for _, style := range []driver.Placeholders{question, dollar} {
			var joined strings.Builder
			for token := range tokens(sql, style) {
				if token == "" {
					t.Fatalf("an empty token after %q", joined.String())
				}
				joined.WriteString(token)
			}
			if joined.String() != sql {
				t.Fatalf("the tokens join into %q", joined.String())
			}
			if got := Rebind(sql, style); !strings.Contains(sql, "?") && got != sql {
				t.Fatalf("text without a question mark became %q", got)
			}
			_ = CheckSingle(sql, style) // It must not panic.
		}
	})
}

// Whatever a literal, a quoted name or a comment holds, it is left alone and hides nothing after it.
func FuzzQuotedTextIsInert(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ReplaceAll(text, "\x00", "")
		without := func(unwanted ...string) string {
			return strings.Map(func(r rune) rune {
				if slices.Contains(unwanted, string(r)) {
					return -1
				}
				return r
			}, text)
		}
		tag := "$t" + strconv.Itoa(len(text)) + strings.Repeat("x", len(text)) + "$"
		everywhere := []string{
			"'" + strings.ReplaceAll(text, "'", "''") + "'", `"` + strings.ReplaceAll(text, `"`, `""`) + `"`,
			"--" + without("\r", "\n") + "\n", "/* " + without("*") + " */",
		}
		for style, own := range map[driver.Placeholders][]string{
			question: {"[" + without("]") + "]", "`" + strings.ReplaceAll(text, "`", "``") + "`"},
			dollar:   {tag + text + tag, "E'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text) + "'"},
		} {
			for _, quoted := range slices.Concat(everywhere, own) {
				sql := "SELECT ?, " + quoted + " ?? ?"
				want := map[driver.Placeholders]string{question: "SELECT ?, " + quoted + " ? ?", dollar: "SELECT $1, " + quoted + " ? $2"}[style]
				if got := Rebind(sql, style); got != want {
					t.Errorf("Rebind(%q, %d) = %q", sql, style, got)
				}
				if err := CheckSingle(sql, style); err != nil {
					t.Errorf("CheckSingle(%q, %d) = %v", sql, style, err)
				}
				if CheckSingle(sql+"; COMMIT", style) == nil {
					t.Errorf("in style %d, %q hid a COMMIT", style, quoted)
				}
			}
		}
	})
}
