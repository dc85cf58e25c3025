package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

// withSharedID returns a log in which a customer and an invoice have the ID 7, and a customer the ID 8.
func withSharedID(t *testing.T) cli {
	c := newCLI(t)
	store, err := events.Open(t.Context(), c.open(), events.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, asset := range [][2]string{{"customer", "7"}, {"invoice", "7"}, {"customer", "8"}} {
		_, err := store.Append(t.Context(), events.Input{AssetType: asset[0], AssetID: asset[1], Type: "created", Data: 1, Actor: events.User("u1")})
		if err != nil {
			t.Fatal(err)
		}
	}
	return c
}

func TestSharedAssetIDsAreNamed(t *testing.T) {
	c := withSharedID(t)
	c.run("verify").expect(t, exitDone, `Warning: asset "7" has events of several asset types ("customer", "invoice")`)
	c.onTerminal("n\n").run("erase", "7").expect(t, exitFailed, "several asset types (customer, invoice)", "nothing was changed")
}

func TestEraseTakesSeveralAssets(t *testing.T) {
	c := withSharedID(t)
	c.run("erase", "--yes").expect(t, exitUsage, "ASSET")
	c.run("erase", "7", "9", "--yes").expect(t, exitFailed, `"9" has no events`)
	c.run("erase", "7", "8", "--asset-type", "invoice", "--yes").expect(t, exitFailed, "only of customer")
	want(t, "log", c.listed(), "71 72 81")

	r := c.onTerminal("y\n").run("erase", "7", "8", "--asset-type", "customer")
	r.expect(t, exitDone, `asset type "customer" of these 2 assets`)
	want(t, "reports", strings.Count(r.stdout, "Erased 1 event"), 2)
	want(t, "log", c.listed(), "72 73 82")
}

func TestVerifyRepairsTheCount(t *testing.T) {
	c := withSharedID(t)
	c.ok("erase", "7", "--yes")
	c.run("verify", "--repair-count").expect(t, exitDone, "is right")
	if _, err := c.open().Execute(t.Context(), driver.Statement{SQL: "UPDATE daybook_event_log SET removed = 1"}); err != nil {
		t.Fatal(err)
	}
	c.run("verify").expect(t, exitFailed, "--repair-count")
	c.run("verify", "--repair-count").expect(t, exitUsage, "--yes")
	c.onTerminal("n\n").run("verify", "--repair-count").expect(t, exitFailed, "lacks 2 events, but counts 1")
	c.onTerminal("y\n").run("verify", "--repair-count").expect(t, exitDone, "from 1 to 2")
	c.ok("export")
}

func TestConsumersShowFailuresAndAreRebuilt(t *testing.T) {
	c := withLog(t)
	db := c.open()
	store, err := events.Open(t.Context(), db, events.Options{})
	if err != nil {
		t.Fatal(err)
	}
	_, err = store.CatchUp(t.Context(), "stock", func(_ context.Context, page []events.Event) ([]driver.Statement, error) {
		if page[0].ID == 3 {
			return nil, errors.New("no such \x1b[31mitem")
		}
		return []driver.Statement{{SQL: "CREATE TABLE IF NOT EXISTS stock AS SELECT 1 AS level"}}, nil
	}, events.ConsumeOptions{PageSize: 1})
	if err == nil {
		t.Fatal("the consumer did not fail")
	}
	wantPhrases(t, c.ok("consumers"), `"failedFromId":3`, `"lastError":"no such `)
	table := c.onTerminal("").ok("consumers")
	wantPhrases(t, table, "FAILED ON", "no such")
	want(t, "an escape reached the terminal", strings.Contains(table, "\x1b[31m"), false)
	want(t, "waited for", c.ok("consumers", "wait", "stock", "--id", "2"), `{"name":"stock","afterId":2}`+"\n")

	rebuild := []string{"consumers", "rebuild", "stock", "--sql", "DELETE FROM stock"}
	c.run(rebuild...).expect(t, exitUsage, "--yes")
	c.run("consumers", "rebuild", "stock", "--sql", "DELETE FROM typo", "--yes").expect(t, exitFailed, "typo")
	c.ok(append(rebuild, "--refuse-compacted", "--yes")...)
	rows, err := db.Execute(t.Context(), driver.Statement{SQL: "SELECT level FROM stock"})
	if err != nil || len(rows.Values) > 0 {
		t.Errorf("got the rows %v and the error %v, want neither", rows.Values, err)
	}
	listed := decodeLines[events.Consumer](t, c.ok("consumers"))[0]
	want(t, "cursor", listed.AfterID, 0)
	want(t, "error", listed.LastError, "")
}
