package indexeddb_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall/js"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/indexeddb"
	"github.com/daybook/daybook/driver"
)

// TestMain makes the test binary double as a small program, for the tests in conformance/matrix
// that need a page to be reloaded, doubled or killed. Linking a second one would be slow.
func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "probe" {
		// The runtime parks the goroutine that JavaScript last called in on.
		goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("runtime.handleEvent"))
	} else if err := probe(context.Background(), os.Args[2], os.Args[3:]); err != nil {
		fmt.Println(describe(err))
		os.Exit(1)
	}
}

func describe(err error) string {
	switch {
	case errors.Is(err, core.ErrOutcomeUnknown):
		return "ErrOutcomeUnknown: " + err.Error()
	case errors.Is(err, indexeddb.ErrInUse):
		return "ErrInUse: " + err.Error()
	case errors.Is(err, indexeddb.ErrQuotaExceeded):
		return "ErrQuotaExceeded"
	}
	return err.Error()
}

// probe opens the event log at url and follows the steps. It closes nothing, as a page does not.
//
//	append=N  append an event with N random characters, and print its version or the error
//	list      print the size of each event
//	reload    reload the page, without waiting
//	pause     set globalThis.paused, and wait until it is false
//	destroy   close the database and destroy it
//	flood     append for ever, keeping the newest acknowledged version in globalThis.acknowledged
//	verify    print the engine's integrity check, the number of events and the newest ID
func probe(ctx context.Context, url string, steps []string) error {
	db, err := core.Open(ctx, url, core.Options{})
	if err != nil {
		return err
	}
	store, err := events.Open(ctx, db, events.Options{})
	if err != nil {
		return err
	}
	for _, step := range steps {
		switch verb, argument, _ := strings.Cut(step, "="); verb {
		case "append":
			size, err := strconv.Atoi(argument)
			if err != nil {
				return err
			}
			if e, err := store.Append(ctx, note("a", randomText(size))); err != nil {
				fmt.Println(describe(err))
			} else {
				fmt.Printf("appended v%d\n", e.Version)
			}
		case "list":
			all, err := store.ListAll(ctx, events.ListOptions{})
			if err != nil {
				return err
			}
			for _, e := range all {
				fmt.Printf("v%d holds %d\n", e.Version, len(e.Data)-len(`""`))
			}
		case "reload":
			js.Global().Get("location").Call("reload")
		case "pause":
			for js.Global().Set("paused", true); js.Global().Get("paused").Bool(); {
				time.Sleep(20 * time.Millisecond)
			}
		case "destroy":
			if err := errors.Join(db.Close(), indexeddb.Destroy(ctx, strings.TrimPrefix(url, "indexeddb:"))); err != nil {
				return err
			}
			fmt.Println("destroyed")
		case "flood":
			for {
				e, err := store.Append(ctx, note("a", randomText(10_000)))
				if err != nil {
					return err
				}
				js.Global().Set("acknowledged", e.Version)
			}
		case "verify":
			rows, err := db.Execute(ctx, driver.Statement{SQL: `
				SELECT (SELECT group_concat(integrity_check) FROM pragma_integrity_check), count(*), max(id) FROM daybook_events`})
			if err != nil {
				return err
			}
			fmt.Println(rows.Values[0]...)
		default:
			return fmt.Errorf("unknown step %q", step)
		}
	}
	return nil
}

// randomText resists the compression that a browser may apply to what it stores.
func randomText(size int) string {
	random := make([]byte, size)
	rand.Read(random)
	return base64.StdEncoding.EncodeToString(random)[:size]
}
