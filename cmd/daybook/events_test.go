package main

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

// withLog returns a cli whose log is a1 b1 a2 a3 b2, of which a2 is a "save".
func withLog(t *testing.T) cli {
	c := newCLI(t)
	c.piping(event("a", "edit.x", "1", `,"idempotencyKey":"k"`) + event("b", "edit.y", "2", "") + event("a", "save", "3", "") +
		event("a", "edit.x", "4", "") + event("b", "Edit", "5", "")).ok("append")
	return c
}

func TestListFilters(t *testing.T) {
	c := withLog(t)
	for flags, listed := range map[string]string{
		"": "a1 b1 a2 a3 b2", "--asset b": "b1 b2", "--asset c": "", "--after 1 --before 4": "b1 a2", "--prefix edit.": "a1 b1 a3",
		"--newest-first --limit 2": "b2 a3", "--checkpoint save": "b1 a2 a3 b2", "--checkpoint save --checkpoint Edit --newest-first --limit 2": "b2 a3",
	} {
		want(t, "list "+flags, c.listed(strings.Fields(flags)...), listed)
	}
	c.piping(c.ok("list")).run("append").expect(t, exitDone, "assigned afresh")
	want(t, "the log appended to itself", c.listed("--after", "5"), "a4 b3 a5 a6 b4")
}

func TestATerminalGetsNoControlCharacters(t *testing.T) {
	c := newCLI(t)
	c.piping(`{"assetType":"t","assetId":"a\u001b[2J\nb","eventType":"\u009b","eventData":"` + "\u202e" + `","actor":{"type":"system","source":"s"}}`).ok("append")
	for _, args := range [][]string{{"list"}, {"list", "--format", "json"}, {"export"}} {
		out := c.onTerminal("").ok(args...)
		wantPhrases(t, out, `a\u001b[2J\nb`, `\u009b`, `\u202e`)
		want(t, "raw characters in the output", strings.ContainsAny(out, "\x1b\u009b\u202e"), false)
	}
	wantPhrases(t, c.onTerminal("").ok("list"), "ID  CREATED", "system:s")
}

func TestFollowPrintsOldAndNewUntilInterrupted(t *testing.T) {
	c := withLog(t)
	out, w := io.Pipe()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	follower, ended := c, make(chan result)
	follower.stdout = w
	go func() {
		r := follower.runContext(ctx, "follow", "--after", "2", "--prefix", "edit")
		w.Close()
		ended <- r
	}()
	lines := bufio.NewScanner(out)
	for _, id := range []string{`"eventId":4`, `"eventId":7`} {
		lines.Scan()
		wantPhrases(t, lines.Text(), id)
		c.piping(event("c", "save", "1", "") + event("c", "edit", "1", "")).ok("append")
	}
	interrupt()
	_, _ = io.Copy(io.Discard, out)
	(<-ended).expect(t, exitDone)
}

// hookedWriter calls a function in place of each write.
type hookedWriter func()

func (w hookedWriter) Write(p []byte) (int, error) {
	w()
	return len(p), nil
}

func TestFollowNoticesARewindWhileItPrintsOldEvents(t *testing.T) {
	c := withLog(t)
	db := c.open()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	c.stdout = hookedWriter(func() {
		_, err := db.Execute(ctx, driver.Statement{SQL: "UPDATE daybook_events SET created_at = created_at + 1"})
		if err != nil {
			t.Error(err)
		}
	})
	c.runContext(ctx, "follow").expect(t, exitFailed, "rewound")
}

func TestTagsAndConsumersHoldCompactionBack(t *testing.T) {
	c := withLog(t)
	compact := []string{"compact", "--all", "--checkpoint", "save"}
	c.run("tag", "add", "a", "first", "9").expect(t, exitFailed, "9")
	c.ok("tag", "add", "a", "first", "1", "-m", "note", "--user", "u2")
	c.run("tag", "add", "a", "first", "2").expect(t, exitFailed, `"first"`)
	wantPhrases(t, c.onTerminal("").ok("tag", "list"), "first", "user:u2", "note")
	want(t, "with a tag", c.ok(append(compact, "--yes")...), `{"removed":0,"assets":1}`+"\n")
	c.ok("tag", "rm", "a", "first")
	c.run("tag", "rm", "a", "first").expect(t, exitFailed, "no tag")

	c.run("consumers", "reset", "mailer").expect(t, exitFailed, "--create")
	c.ok("consumers", "reset", "mailer", "--create")
	want(t, "lag", c.ok("consumers", "lag"), "5\n")
	c.run(append(compact, "--yes")...).expect(t, exitDone, "mailer")
	c.run("consumers", "reset", "mailer", "--after", "2").expect(t, exitUsage, "--yes")
	c.ok("consumers", "reset", "mailer", "--after", "2", "--yes")
	want(t, "cursor", decodeLines[events.Consumer](t, c.ok("consumers"))[0].AfterID, 2)
	c.ok("consumers", "delete", "mailer", "--yes")
	want(t, "consumers", c.ok("consumers"), "")

	c.run(compact...).expect(t, exitUsage, "--yes")
	want(t, "dry run", c.ok(append(compact, "--dry-run")...), `{"removed":1,"assets":1,"dryRun":true}`+"\n")
	c.onTerminal("\n").run(compact...).expect(t, exitFailed, "Remove 1 event", "nothing was changed")
	want(t, "log before", c.listed(), "a1 b1 a2 a3 b2")
	wantPhrases(t, c.onTerminal("y\n").ok(compact...), "Removed 1 event from 1 asset")
	want(t, "log after", c.listed(), "b1 a2 a3 b2")
}

func TestEraseAndPurgeKeysAskFirst(t *testing.T) {
	c := withLog(t)
	c.run("erase", "b").expect(t, exitUsage, "--yes")
	c.onTerminal("no\n").run("erase", "b").expect(t, exitFailed, "nothing was changed")
	c.run("erase", "c", "--yes").expect(t, exitFailed, "no events")
	wantPhrases(t, c.ok("erase", "b", "--yes"), `"removed":2`, events.TombstoneType)
	want(t, "log", c.listed(), "a1 a2 a3 b3")
	c.ok("scrub")

	c.run("purge-keys", "--before", "0s").expect(t, exitUsage, "--yes")
	want(t, "young keys", c.ok("purge-keys", "--before", "30d", "--yes"), `{"purged":0}`+"\n")
	want(t, "all keys", c.ok("purge-keys", "--before", "2999-01-01", "--yes"), `{"purged":1}`+"\n")
}
