package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/worker"
)

// withParked returns a log of one event for each of the assets a, b and c, all parked by the worker "hooks".
func withParked(t *testing.T) cli {
	c := newCLI(t)
	c.piping(event("a", "x", "1", "") + event("b", "x", "2", "") + event("c", "x", "3", "")).ok("append")
	store, err := events.Open(t.Context(), c.open(), events.Options{})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	err = worker.Run(ctx, store, "hooks", func(_ context.Context, e events.Event) error {
		if e.ID == 3 {
			stop()
		}
		return errors.New("refused\x1b[2J")
	}, worker.Options{MaxAttempts: 1})
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	return c
}

func TestParkedEventsAreListedRetriedAndDropped(t *testing.T) {
	c := withParked(t)
	lines := decodeLines[parkedLine](t, c.ok("parked"))
	if len(lines) != 3 || lines[1].Worker != "hooks" || string(lines[1].Event.Data) != "2" || lines[1].Attempts != 1 {
		t.Fatalf("got %+v", lines)
	}
	table := c.onTerminal("").ok("parked", "list", "hooks")
	if !strings.Contains(table, "refused") || strings.Contains(table, "\x1b[2J") {
		t.Errorf("the error is missing or not escaped: %q", table)
	}

	c.run("parked", "list", "hocks").expect(t, exitFailed, `"hocks"`)
	c.run("parked", "retry", "hooks").expect(t, exitUsage, "--all")
	c.run("parked", "retry", "hooks", "first").expect(t, exitUsage, `"first"`)
	c.run("parked", "drop", "hooks", "1").expect(t, exitUsage, "--yes")
	wantPhrases(t, c.ok("parked", "drop", "hooks", "1", "--yes"), `"dropped":1`)
	c.run("parked", "retry", "hooks", "1").expect(t, exitFailed, "no parked event 1")
	wantPhrases(t, c.ok("parked", "retry", "hooks", "2"), `"retried":1`)
	wantPhrases(t, c.ok("parked", "retry", "hooks", "--all"), `"retried":1`)
	want(t, "parked events", c.ok("parked"), "")
}
