package sqltext

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/daybook/daybook/driver"
)

var pairColumns = Columns{IntColumn("n"), TextColumn("name")}

func TestListEncodings(t *testing.T) {
	values := []any{int64(math.MinInt64), "a,\"\\\n}", nil, "null", int64(0), "", int64(1), nil}
	for _, c := range []struct {
		style  driver.Lists
		values []any
		want   []any
	}{
		{driver.JSONLists, nil, []any{"[]"}},
		{driver.ArrayLists, nil, []any{"{}", "{}"}},
		{driver.JSONLists, values, []any{`[[-9223372036854775808,"a,\"\\\u000a}"],[null,"null"],[0,""],[1,null]]`}},
		{driver.ArrayLists, values, []any{"{-9223372036854775808,null,0,1}", `{"a,\"\\` + "\n" + `}","null","",null}`}},
	} {
		list := pairColumns.NewList(c.style)
		list.Add(c.values...)
		if got := list.Args(); !reflect.DeepEqual(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
		if got := strings.Count(pairColumns.Select(c.style), "?"); got != len(c.want) {
			t.Errorf("the query has %d parameters for %d arguments", got, len(c.want))
		}
	}
}

func FuzzJSONListKeepsText(f *testing.F) {
	f.Add("\"],[\\u0041\x01\u2028")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		list := Columns{TextColumn("a")}.NewList(driver.JSONLists)
		list.Add(text, text)
		encoded, _ := list.Args()[0].(string)
		var got [][]string
		if err := json.Unmarshal([]byte(encoded), &got); err != nil || !reflect.DeepEqual(got, [][]string{{text}, {text}}) {
			t.Errorf("%s decodes as %q, %v", encoded, got, err)
		}
		if list.Bytes() < len(encoded) {
			t.Errorf("Bytes gives %d for a list of %d", list.Bytes(), len(encoded))
		}
	})
}
