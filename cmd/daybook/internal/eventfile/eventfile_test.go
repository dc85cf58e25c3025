package eventfile

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// read returns a line for each event, and then one for each note.
func read(name string, input io.Reader, opts Options) (lines []string, err error) {
	r, err := NewReader(name, opts)
	if err != nil {
		return nil, err
	}
	for e, err := range r.Events(input) {
		if err != nil {
			return lines, err
		}
		line := fmt.Sprintf("%s %s %s %s %s:%s", e.AssetType, e.AssetID, e.Type, e.Data, e.Actor.Type, e.Actor.ID+e.Actor.Source)
		if !e.At.IsZero() {
			line += " " + e.At.UTC().Format(time.RFC3339Nano)
		}
		if e.ExpectedVersion != nil || e.IdempotencyKey != "" || e.Metadata != nil {
			line += fmt.Sprintf(" %d %s %v", *e.ExpectedVersion, e.IdempotencyKey, e.Metadata)
		}
		lines = append(lines, line)
	}
	return append(lines, r.Notes()...), nil
}

func wantEvents(t *testing.T, name, text string, opts Options, want ...string) {
	t.Helper()
	got, err := read(name, strings.NewReader(text), opts)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%s, %.200q: %v (-want +got):\n%s", name, text, err, diff)
	}
}

func wantRefusal(t *testing.T, name, text string, opts Options, phrases ...string) {
	t.Helper()
	_, err := read(name, strings.NewReader(text), opts)
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%s, %.200q gave %v, want %q", name, text, err, phrase)
		}
	}
}

func gzipped(t *testing.T, text string) string {
	t.Helper()
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, text)
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.String()
}

var orders = Options{Set: []string{"assetType=order"}, Map: []string{"assetId=no", "eventType=status"}}

// with returns the options for orders, and more to map.
func with(more ...string) Options {
	return Options{Set: orders.Set, Map: append(more, orders.Map...)}
}

const bySystem = " system:daybook append"

func TestATableAsPeopleSaveIt(t *testing.T) {
	const clean = "no,status,note,n\n007,placed,\"a \"\"b\"\"\nc\",1.50\n8,paid,,é\n"
	want := []string{`order 007 placed {"note":"a \"b\"\nc","n":"1.50"}` + bySystem, `order 8 paid {"note":"","n":"é"}` + bySystem}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean.csv":      clean,
		"PACKED.CSV.GZ":  gzipped(t, utf16),
		"crlf.csv":       "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"cr.csv":         strings.ReplaceAll(clean, "\n", "\r"),
		"semicolons.csv": strings.ReplaceAll(clean, ",", ";"),
		"tabs.tsv":       strings.ReplaceAll(clean, ",", "\t"),
		"spaced.csv":     strings.ReplaceAll(clean, ",", ", "),
		"case.csv":       strings.Replace(clean, "no,status", "No,STATUS ", 1),
		"padded.csv":     "\n" + strings.NewReplacer("n\n", "n,,\n,,,\n", "é\n", "é,,,\n\n").Replace(clean),
		"joined.csv":     strings.Replace(clean, "8,", "\ufeffno,status,note,n\n8,", 1),
	} {
		wantEvents(t, name, text, orders, want...)
	}
	opts := orders
	opts.Delimiter = "^"
	wantEvents(t, "", strings.ReplaceAll(clean, ",", "^"), opts, want...)
	wantEvents(t, "a.csv", "Orders, 5\" and up\n\n"+clean, orders,
		append(want, "The header is on line 3. What is above it was taken for a title, and not stored.")...)
	wantEvents(t, "a.csv", "no,status,\"two\nlines\",\n1,x,y,z", orders, `order 1 x {"two\nlines":"y","column 4":"z"}`+bySystem)
	wantEvents(t, "a.csv", "", orders)
}

func TestABadTableIsNamed(t *testing.T) {
	for text, phrases := range map[string][]string{
		"no,state\n1,x\n":                  {"line 1", `no column "status"`, `"state"`},
		"no^status\n1^x\n":                 {"--delimiter"},
		"no,status,no\n":                   {"columns 1 and 3"},
		"1,x\nno,status\n":                 {"line 1", "looks like a row"},
		"Title\nno,status\n\"1\n\",x\n2\n": {"line 5", "this row has 1"},
		"no,status\n1,x,y\n":               {"line 2", "needs quotes"},
		"no,status\n1,x\n\"2,x\n3,x\n":     {"line 3", "never closed"},
		"no,status\n,x\n":                  {"line 2", `"no" is empty`},
		"no,status\n1,caf\xe9\n":           {"line 2", "UTF-8"},
	} {
		wantRefusal(t, "a.csv", text, orders, phrases...)
	}
	wantRefusal(t, "a.csv", "a,b\n1,2\n", Options{}, "--map assetType=NAME", "--set assetType=VALUE")
	packed := gzipped(t, "no,status\n1,placed\n")
	wantRefusal(t, "a.csv.gz", packed[:len(packed)-4], orders, "gzip data is cut short")
}

func TestEveryFieldCanComeFromAColumn(t *testing.T) {
	wantEvents(t, "a.csv", "no,status,who,at,v,key,ip,body,x\n1,x,ann,2026-01-31 09:00:00+01,0,k,::1,\"{\"\"a\"\":1.0}\",y\n",
		with("actor=who", "createdAt=at", "expectedVersion=v", "idempotencyKey=key", "metadata.ip=ip", "eventData=body"),
		`order 1 x {"a":1.0} user:ann 2026-01-31T08:00:00Z 0 k map[ip:::1]`,
		`Since a flag gives eventData, what is not mapped was left out, such as "x".`)
	wantEvents(t, "a.csv", "assetType,assetId,eventType,actor.source,createdAt\nt,a,e,cron,then\nt,a,e,,\n", Options{},
		`t a e {"createdAt":"then"} system:cron`, `t a e {"createdAt":""}`+bySystem)
	wantEvents(t, "a.csv", "no,status\n1 ,x\n", orders, `order 1  x {}`+bySystem, `Some names start or end with space, which was kept, such as "1 ".`)
	wantRefusal(t, "a.csv", "no,status,body\n1,x,hello\n", with("eventData=body"), "line 2", "must be JSON")
}

const ownEvent = `{"assetType":"t","assetId":"a","eventType":"e","eventData":[1.0],"actor":{"type":"user","id":"u"}}`

func TestJSONInEachLayout(t *testing.T) {
	indented := strings.ReplaceAll(ownEvent, `,"`, ",\n  \"")
	for name, text := range map[string]string{
		"lines.json":   ownEvent + "\n\ufeff" + ownEvent,
		"packed":       gzipped(t, ownEvent+"\n") + gzipped(t, ownEvent+"\n"),
		"array":        "\n [" + ownEvent + "," + ownEvent + "]",
		"indented":     indented + "\n" + indented + "\n",
		"A.JSON":       ownEvent + ownEvent,
		"arrays.jsonl": "[\n" + indented + "\n]\n[]\n[" + ownEvent + "]",
	} {
		wantEvents(t, name, text, Options{}, "t a e [1.0] user:u", "t a e [1.0] user:u")
	}
	many := strings.Repeat(indented+",\n", 300) // of six lines each
	wantRefusal(t, "", "[\n"+many+"{}]", Options{}, "item 301 (line 1802)", "assetType is missing")
	wantRefusal(t, "", "[\n"+many+"{\n\n oops}]", Options{}, "line 1802", "invalid on line 1804")
	wantRefusal(t, "", "[\n"+many+"7]", Options{}, "item 301", "not a JSON object")
	wantRefusal(t, "", "["+ownEvent, Options{}, "cut short")
	wantRefusal(t, "", indented, Options{Format: JSONLines}, "line 1", "--input json")
}

func TestPathsAreTakenOutOfThePayload(t *testing.T) {
	opts := Options{Set: []string{"assetType=repo"}, Map: []string{"assetId=repo.id", "eventType=a.b", "actor=who.login"}}
	wantEvents(t, "", `{"repo":{"id":12345678901234567890,"size":1.50},"a.b":"push","who":{"login":"ann"},"s":"\ud800"}
		{"repo":{"id":"r"},"a":{"b":true},"actor":{"id":7},"metadata":{"n":1}}`, opts,
		`repo 12345678901234567890 push {"repo":{"size":1.50},"s":"\ud800"} user:ann`,
		`repo r true {"actor":{"id":7},"metadata":{"n":1}}`+bySystem)
	wantEvents(t, "", `{"no":1,"status":"x","actor":{"id":7}}
		{"no":1,"status":"x","actor":{"type":"user","id":"u"}}`, orders, `order 1 x {"actor":{"id":7}}`+bySystem, `order 1 x {} user:u`)
	wantEvents(t, "", ownEvent, Options{Set: []string{"assetType=other", "actor.source=old"}}, "other a e [1.0] system:old")

	for text, phrase := range map[string]string{
		`{"status":"x"}`:                            `no field "no"`,
		`{"no":null,"status":"x"}`:                  "is empty",
		`{"no":{},"status":"x"}`:                    "assetId must be a string",
		`{"no":"\ud800","status":"x"}`:              "surrogate",
		`{"no":1,"no":2,"status":"x"}`:              "given twice",
		`{"no":1,"status":"x"} 1`:                   "follows the event",
		`{"no":1,"status":"x","eventData":1,"y":2}`: `no place for "y"`,
	} {
		wantRefusal(t, "", text, orders, "line 1", phrase)
	}
	wantRefusal(t, "", `{"no":1,"status":"x"}`, with("actor=whoo"), `no record has "whoo"`)
}

func TestTimes(t *testing.T) {
	parse := func(text, zone, format string) (string, error) {
		p, err := newTimeParser(zone, format)
		if err != nil {
			return "", err
		}
		at, twice, err := p.parseJSON(quote(text))
		return fmt.Sprint(at.UTC().Format(time.RFC3339Nano), " ", twice), err
	}
	for _, c := range [][3]string{
		{"2026-02-01T13:00:00Z"}, {"2026-02-01t14:00:00+01:00", "Asia/Tokyo"}, {"2026-02-01 14:00:00.000000+01"},
		{"2026-02-01 08:00:00 -0500"}, {"2026-02-01 18:30:00 +05:30"}, {" 2026-02-01 13:00:00 UTC"},
		{"2026-02-01 14:00:00 +0100 CET"}, {"Sun, 01 Feb 2026 13:00:00 GMT"}, {"Feb 1, 2026, 1:00 PM", "utc"},
		{"2026/2/1 14:00", "Europe/Amsterdam"}, {"2026-02-01", "-13:00"},
		{"01.02.2026 13:00:00", "UTC", "dmy"}, {"2/1/2026 1:00:00 pm", "UTC", "mdy"},
		{"1769950800", "", "unix"}, {"1769950800000", "", "unixms"},
	} {
		if got, err := parse(c[0], c[1], c[2]); got != "2026-02-01T13:00:00Z false" || err != nil {
			t.Errorf("%q gave %s, %v", c, got, err)
		}
	}
	if got, err := parse("2026-10-25 02:30:00.25", "Europe/Amsterdam", ""); got != "2026-10-25T00:30:00.25Z true" || err != nil {
		t.Errorf("a time that occurred twice gave %s, %v", got, err)
	}
	for c, want := range map[[3]string]string{
		{"2026-02-01 13:00:00"}:                   "--time-zone",
		{"2026-02-01 13:00:00 CST", "UTC"}:        `"CST"`,
		{"01/02/2026 13:00 UTC"}:                  "--time-format dmy",
		{"25/01/2026", "UTC", "mdy"}:              "no date under",
		{"1/2/26", "UTC", "dmy"}:                  "two digits",
		{"1769950800"}:                            "--time-format unix",
		{"1769950800000", "", "unix"}:             "centuries",
		{"2026-02-30T00:00:00Z"}:                  "is not a time",
		{"2026-02-01 25:00:00Z"}:                  "is not a time",
		{"0001-01-01T00:00:00Z"}:                  "no time at all",
		{"2026-03-29 02:30", "Europe/Amsterdam"}:  "never occurred",
		{"2026-02-01T13:00:00Z", "Europe/Narnia"}: "is no zone",
	} {
		if _, err := parse(c[0], c[1], c[2]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", c, err, want)
		}
	}
	wantRefusal(t, "", ownEvent, Options{KeepTimes: true}, "createdAt is missing")
}

func TestBadOptions(t *testing.T) {
	for want, opts := range map[string]Options{
		"equals sign":       {Map: []string{"assetId"}},
		`no field "id"`:     {Map: []string{"id=no"}},
		"assetId is given":  {Map: []string{"assetId=no"}, Set: []string{"assetId=1"}},
		"actor.id is given": {Map: []string{"actor=a", "actor.id=b"}},
		"one character":     {Delimiter: ";;"},
		"is for CSV":        {Delimiter: ";", Format: JSON},
		"need --keep-times": {TimeZone: "UTC"},
	} {
		wantRefusal(t, "", "", opts, want)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("x", len(p))), nil }

func TestAnEndlessRecordIsRefused(t *testing.T) {
	for name, start := range map[string]string{"a.json": `["`, "header.csv": "", "row.csv": "no,status\n\""} {
		_, err := read(name, io.MultiReader(strings.NewReader(start), endless{}), orders)
		if !errors.Is(err, errTooLong) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
