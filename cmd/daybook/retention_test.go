package main

import (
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
