package check_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/daybook/daybook/core/internal/check"
)

func wantProblem(t *testing.T, err error, problem string) {
	t.Helper()
	if (err == nil) != (problem == "") || err != nil && (!strings.HasPrefix(err.Error(), "field ") || !strings.Contains(err.Error(), problem)) {
		t.Errorf("got %.200v, want the problem %q", err, problem)
	}
}

func TestName(t *testing.T) {
	longest := strings.Repeat("\u00e9", check.MaxNameBytes/2)
	for name, problem := range map[string]string{
		" ": "", "\ufffd": "", longest: "",
		"": "empty", longest + "x": "1025 bytes", "a\x00": "NUL", "\xed\xa0\x80": "UTF-8",
	} {
		wantProblem(t, check.Name("field", name), problem)
	}
	wantProblem(t, check.OptionalName("field", ""), "")
}

func TestJSONLimits(t *testing.T) {
	nested := func(depth int, inner string) json.RawMessage {
		return json.RawMessage(strings.Repeat(`{"a":[`, depth/2) + inner + strings.Repeat("]}", depth/2))
	}
	for _, c := range []struct {
		value   any
		problem string
	}{
		{nested(check.MaxJSONDepth, `"[\"[{"`), ""},
		{nested(check.MaxJSONDepth, `"\\",[]`), "nested"},
		{[]any{nested(check.MaxJSONDepth, "1")}, "nested"},
		{json.RawMessage("[" + strings.Repeat("[],", 1000) + "[]]"), ""},
		{strings.Repeat("x", check.MaxJSONBytes-2), ""},
		{strings.Repeat("x", check.MaxJSONBytes-1), "16777217 bytes"},
		{[]byte("{}"), "json.RawMessage"},
		{[]any{json.RawMessage("\"\xff\"")}, "UTF-8"},
	} {
		_, err := check.JSON("field", c.value)
		wantProblem(t, err, c.problem)
	}
}

func TestJSONChangesOnlySpace(t *testing.T) {
	const want = "{\"b\":1e400,\"a\":\"< \\u0000\u2028\"}"
	raw := json.RawMessage(" " + strings.ReplaceAll(want, ",", " ,\n"))
	for _, value := range []any{raw, &raw} {
		if got, err := check.JSON("field", value); string(got) != want || err != nil {
			t.Errorf("a %T gave %s, %v", value, got, err)
		}
	}
}

// FuzzRawJSON holds the verdict on raw JSON, and what is left of it, to the standard library's.
func FuzzRawJSON(f *testing.F) {
	for _, text := range []string{"", " 1 ", "1 2", `{ "a" : 1.50, "a" : [ -0, 1E+400 ] }`, `"\ud800 <\/\u00e9` + "\u2028\"", "\"\xff\"", "\"\n\"", "\ufeff1", "01"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		if raw == nil || len(raw) > 2*check.MaxJSONDepth {
			t.Skip()
		}
		var want bytes.Buffer
		valid := json.Compact(&want, raw) == nil && utf8.Valid(raw)
		if got, err := check.JSON("data", json.RawMessage(raw)); (err == nil) != valid || valid && !bytes.Equal(got, want.Bytes()) {
			t.Errorf("%q gave %q and error %v; want %q if valid, which is %v", raw, got, err, &want, valid)
		}
	})
}
