package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/daybook/daybook/core/events"
)

// event returns a line of input. more is further fields, each with a comma before it.
func event(assetID, eventType, data, more string) string {
	return fmt.Sprintf(`{"assetType":"doc","assetId":%q,"eventType":%q,"eventData":%s,"actor":{"type":"user","id":"u1"}%s}`+"\n", assetID, eventType, data, more)
}

// listed returns what list gives, as "a1 b1 a2": each event's asset and version.
func (c cli) listed(args ...string) string {
	c.t.Helper()
	var words []string
	for _, e := range decodeLines[events.Event](c.t, c.ok(append([]string{"list"}, args...)...)) {
		words = append(words, fmt.Sprint(e.AssetID, e.Version))
	}
	return strings.Join(words, " ")
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (c cli) wantNoDatabase() {
	c.t.Helper()
	if _, err := os.Stat(c.db); !os.IsNotExist(err) {
		c.t.Errorf("a database was created (%v)", err)
	}
}

func TestAppendTakesFilesAsPeopleSaveThem(t *testing.T) {
	const data = `{"z":1.50,"a":[12345678901234567890,"<\u0000é📒"]}`
	clean := event("a", "x", data, "") + event("b", "x", "null", `,"metadata":{"k":"v"}`)
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		return text
	}
	for name, text := range map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "UTF-16 LE": utf16(unicode.LittleEndian), "UTF-16 BE": utf16(unicode.BigEndian),
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "blank lines": "\n" + strings.ReplaceAll(clean, "\n", "\n \t\n"),
		"no final newline": strings.TrimSpace(clean),
	} {
		t.Run(name, func(t *testing.T) {
			c := newCLI(t)
			want(t, "report", c.ok("append", c.file("in", text)), `{"appended":2,"replayed":0,"firstId":1,"lastId":2}`+"\n")
			c.piping(text).ok("append")
			got := decodeLines[events.Event](t, c.ok("list"))
			want(t, "events", fmt.Sprintf("%d %s %s %s %v", len(got), got[0].Data, got[2].Data, got[3].Data, got[3].Metadata), "4 "+data+" "+data+" null map[k:v]")
		})
	}
}

func TestABadLineIsNamedAndAFileStoresNothing(t *testing.T) {
	good := event("a", "x", "1", `,"idempotencyKey":"k"`)
	for bad, cause := range map[string]string{
		`{"assetType":`:                 "cut short",
		`[1]`:                           "not a JSON object",
		event("a", "x", "{oops}", ""):   "invalid JSON at column",
		event("a", "x", "\"\xff\"", ""): "not valid UTF-8",
		event("", "x", "1", ""):         "asset ID",
		event("a", "x", "1", `,"expected_version":1`):                          `did you mean "expectedVersion"?`,
		event("a", "x", "1", `,"assetId":"b"`):                                 "assetId is given twice",
		event("a", "x", "1", `,"metadata":{"k":1}`):                            "metadata.k must be a string",
		event("a", "x", "1", `,"expectedVersion":1.5`):                         "whole number",
		event("a", "x", "1", `,"expectedVersion":0`):                           "version",
		event("a", "x", "2", `,"idempotencyKey":"k"`):                          `key "k"`,
		strings.Replace(good, `"eventData":1,`, "", 1):                         "eventData is missing",
		strings.Replace(good, `"id":`, `"userid":`, 1):                         `unknown field "userid" in actor`,
		event("a", "x", strings.Repeat("[", 501)+strings.Repeat("]", 501), ""): "deep",
	} {
		t.Run(cause, func(t *testing.T) {
			c, text := newCLI(t), good+"\n"+strings.TrimSpace(bad)+"\n"+event("z", "x", "1", "")
			c.run("append", c.file("in", text)).expect(t, exitFailed, "line 3", cause, "nothing was stored")
			c.wantNoDatabase()
			c.piping(text).run("append").expect(t, exitFailed, "line 3", cause, "stored 1 event,")
			want(t, "log", c.listed(), "a1")
		})
	}
}

func TestAFileIsCheckedAgainstTheLog(t *testing.T) {
	c := newCLI(t)
	first := event("a", "x", "1", `,"idempotencyKey":"k","expectedVersion":0`)
	c.ok("append", c.file("in", first))
	filler := strings.Repeat(event("b", "x", "1", ""), batchLines+1)
	for _, last := range []string{event("a", "x", "1", `,"expectedVersion":0`), event("a", "x", "2", `,"idempotencyKey":"k"`)} {
		c.run("append", c.file("in", filler+last)).expect(t, exitFailed, fmt.Sprint("line ", batchLines+2), "nothing was stored")
	}
	mixed := c.file("in", first+event("a", "x", "2", `,"expectedVersion":1`))
	c.ok("append", "--dry-run", mixed)
	want(t, "log", c.listed(), "a1")
	want(t, "report", c.ok("append", mixed), `{"appended":1,"replayed":1,"firstId":2,"lastId":2}`+"\n")
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("x", len(p))), nil }

func TestAnEndlessLineIsRefused(t *testing.T) {
	c := newCLI(t)
	c.stdin = endless{}
	c.run("append").expect(t, exitFailed, "line 1", "longer than the limit")
}

func TestInterruptedAppendSaysWhatItStored(t *testing.T) {
	c := newCLI(t)
	c.piping("").ok("append")
	store, err := events.Open(t.Context(), c.open(), events.Options{})
	must(err)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	in, producer := io.Pipe()
	defer producer.Close()
	go func() {
		defer interrupt()
		_, _ = io.WriteString(producer, event("a", "x", "1", ""))
		for range store.Follow(ctx, events.FollowOptions{}) {
			return
		}
	}()
	c.stdin = in
	c.runContext(ctx, "append").expect(t, exitFailed, "interrupted", "stored 1 event")
}

func TestHistoryComesInWithItsOwnTimes(t *testing.T) {
	c := newCLI(t)
	const rows = "order_no,status,changed_at,clerk,total\n17,placed,2026-01-31 09:00:00.1239+01,ann,42.00\n"
	appendFile := func(text string, more ...string) result {
		return c.run(append([]string{
			"append", c.file("orders.CSV.gz", gzipped(text)), "--keep-times", "--set", "assetType=order", "--map", "assetId=order_no",
			"--map", "eventType=status", "--map", "createdAt=changed_at", "--map", "actor=clerk", "--map", "idempotencyKey=status",
		}, more...)...)
	}
	const zoneless = "17,paid,2026-01-30 12:00:00,,\n"
	appendFile(rows+zoneless).expect(t, exitFailed, "line 3", "--time-zone", "nothing was stored")
	appendFile(rows, "--map", "colour=x").expect(t, exitUsage, `no field "colour"`)
	c.wantNoDatabase()

	appendFile(rows).expect(t, exitDone)
	wantPhrases(t, appendFile(rows+zoneless, "--time-zone", "America/New_York").stdout, `"appended":1,"replayed":1`)
	listed := c.ok("list")
	wantPhrases(t, listed,
		`"eventData":{"total":"42.00"},"actor":{"type":"user","id":"ann"},"createdAt":"2026-01-31T08:00:00.123Z"`,
		`"actor":{"type":"system","source":"daybook append"},"createdAt":"2026-01-30T17:00:00Z"`)

	other := newCLI(t)
	other.piping(listed).ok("append", "--keep-times")
	want(t, "the copy", other.ok("list"), listed)
}
