package conformance_test

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/core/ui"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/clustertest"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

var serverComplaint = regexp.MustCompile(`\] (ERROR|WARNING|FATAL): .*`)

func useStandby(t *testing.T, cluster *clustertest.Cluster) {
	standbys, err := cluster.Standbys(t.Context())
	ok(t, err)
	node := standbys[0]
	for name, open := range map[string]func(*testing.T, string) driver.Conn{"pgx": onOwnPool, "database-sql": onDatabaseSQL} {
		t.Run(name, func(t *testing.T) {
			prefix := newPrefix()
			primary := newService(t, "primary", prefix, cluster.URL, onOwnPool)
			ok(t, charge(t.Context(), primary.stores, "c"))
			ok(t, errorOf(primary.db.Execute(t.Context(), driver.Statement{SQL: "CREATE TABLE " + prefix + "last ()"})))
			awaitTable(t, node.URL, prefix+"last")

			before, err := node.Log()
			ok(t, err)
			standby := newService(t, "standby", prefix, node.URL, open)
			readStandby(t, primary, standby)
			browseStandby(t, standby)
			after, err := node.Log()
			ok(t, err)
			if complaints := serverComplaint.FindAllString(after[len(before):], -1); complaints != nil {
				t.Errorf("the standby logged %q", complaints)
			}
			writeToStandby(t, standby)
		})
	}
}

// awaitTable waits until a standby has replayed the making of a table.
func awaitTable(t *testing.T, url, table string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), trialPatience)
	defer cancel()
	for {
		err := pgtest.Exec(ctx, url, "SELECT FROM "+table)
		if err == nil || ctx.Err() != nil {
			ok(t, err)
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func readStandby(t *testing.T, primary, standby *service) {
	ctx, cancel := context.WithTimeout(t.Context(), trialPatience)
	defer cancel()
	next, stop := iter.Pull2(standby.log.Follow(ctx, events.FollowOptions{}))
	defer stop()
	wantNext := func(want events.Event) {
		t.Helper()
		got, err, _ := next()
		ok(t, err)
		if got.Fingerprint() != want.Fingerprint() {
			t.Fatalf("the follower got %+v, want %+v", got, want)
		}
	}
	first, err := primary.log.Append(ctx, keyedInput(1, "first"))
	ok(t, err)
	wantNext(first)

	// On a standby, an ID that the log has not reached may only be late.
	waited := make(chan error, 1)
	go func() { waited <- standby.log.WaitID(ctx, first.ID+1) }()
	select {
	case err := <-waited:
		t.Fatalf("WaitID gave %v before the event was written", err)
	case <-time.After(300 * time.Millisecond):
	}
	second, err := primary.log.Append(ctx, keyedInput(2, "second"))
	ok(t, err)
	ok(t, <-waited)
	ok(t, errorOf(standby.log.GetByKey(ctx, second.AssetID, "2")))
	wantNext(second)

	ok(t, errorOf(standby.log.ListFromCheckpoints(ctx, events.CheckpointOptions{CheckpointTypes: []string{"first"}})))
	ok(t, errorOf(standby.log.Consumers(ctx)))
	ok(t, errorOf(standby.ledger.GetCharge(core.WithConfirmedReads(ctx), "c")))
	ok(t, errorOf(standby.ledger.DailyTotals(ctx, ledger.ChargeQuery{})))
	ok(t, errorOf(standby.ledger.Audit(ctx)))
	ok(t, errorOf(standby.db.Execute(ctx, driver.Statement{SQL: "SELECT 1"})))
	ok(t, errorOf(standby.db.Verify(ctx, core.VerifyOptions{}, tables(standby.prefix)...)))
	if export(t, standby.db, standby.prefix) != export(t, primary.db, primary.prefix) {
		t.Error("the standby's export is not the primary's")
	}
}

func browseStandby(t *testing.T, standby *service) {
	page, err := ui.New(standby.db, ui.Options{TablePrefix: standby.prefix, Timeout: trialPatience})
	ok(t, err)
	for _, path := range []string{"", "events", "event?id=1", "asset?id=asset-1", "consumers", "ledger", "authorization?id=c", "charge?id=c"} {
		response := httptest.NewRecorder()
		page.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/"+path, nil))
		if response.Code != http.StatusOK {
			t.Errorf("the page /%s gave status %d:\n%s", path, response.Code, response.Body)
		}
	}
}

func writeToStandby(t *testing.T, standby *service) {
	// A write that was tried again and again would reach this deadline.
	ctx, cancel := context.WithTimeout(t.Context(), trialPatience/2)
	defer cancel()
	for name, err := range map[string]error{
		"an append":       errorOf(standby.log.Append(ctx, input("a", "refused", 1))),
		"a replayed key":  errorOf(standby.log.Append(ctx, keyedInput(1, "first"))),
		"a charge":        charge(ctx, standby.stores, "refused"),
		"a user's SQL":    errorOf(standby.db.Execute(ctx, driver.Statement{SQL: "CREATE TABLE refused ()"})),
		"a store to make": errorOf(openStores(ctx, standby.db, newPrefix())),
	} {
		isClear := err != nil && strings.Contains(err.Error(), "writes must go to the primary")
		if !isClear || errors.Is(err, core.ErrOutcomeUnknown) || errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
