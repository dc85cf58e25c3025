package d1http_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/d1http"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/d1test"
)

var (
	launchOnce sync.Once
	server     *d1test.Server
	errLaunch  error
)

func TestMain(m *testing.M) {
	status := m.Run()
	var err error
	if server != nil {
		err = server.Close()
	}
	// Fuzzing leaves a goroutine of package testing that waits for Ctrl-C.
	if err = errors.Join(err, goleak.Find(goleak.IgnoreTopFunction("os/signal.NotifyContext.func1"))); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

// workerd returns the local D1 that the tests share, each under a table prefix of its own.
func workerd(t testing.TB) *d1test.Server {
	t.Helper()
	launchOnce.Do(func() { server, errLaunch = d1test.Launch(context.Background()) })
	d1test.Require(t, errLaunch)
	return server
}

func newPrefix() string { return "t_" + strings.ToLower(rand.Text()[:10]) + "_" }

func newDB(t testing.TB, conn driver.Conn) *core.DB {
	db := core.New(conn, d1http.Dialect(), core.Options{})
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func openEvents(t testing.TB, conn driver.Conn, prefix string) *events.Store {
	t.Helper()
	store, err := events.Open(t.Context(), newDB(t, conn), events.Options{TablePrefix: prefix})
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func input(assetID string, data any) events.Input {
	return events.Input{AssetType: "order", AssetID: assetID, Type: "changed", Data: data, Actor: events.System("test")}
}

// mock serves handler on loopback, and returns the options that reach it. Its
// token is new, so that it shares a quota with no other test.
func mock(t testing.TB, handler http.HandlerFunc) d1http.Options {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return d1http.Options{Endpoint: s.URL, Account: "account", Database: "database", Token: rand.Text(), Rate: d1http.Unpaced}
}

// connect differs from d1test.Connect in leaving the default client in place.
func connect(t testing.TB, opts d1http.Options) *d1http.Conn {
	t.Helper()
	conn, err := d1http.New(opts)
	must(t, err)
	t.Cleanup(func() { must(t, conn.Close()) })
	return conn
}

const noRows = `{"success":true,"result":[{"success":true,"results":[]}]}`

var (
	aRead  = driver.Statement{SQL: "SELECT 1 AS one", ReadOnly: true}
	aWrite = []driver.Statement{{SQL: "DELETE FROM t"}}
)

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// refusal answers with an error in the API's envelope.
func refusal(status, code int, message string) http.HandlerFunc {
	return answer(status, fmt.Sprintf(`{"success":false,"result":null,"errors":[{"code":%d,"message":%q}]}`, code, message))
}

func hangUp(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	panic(http.ErrAbortHandler)
}

// cutOff promises a whole reply, and sends half.
func cutOff(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Length", fmt.Sprint(len(noRows)))
	answer(http.StatusOK, noRows[:len(noRows)/2])(w, r)
}

// transientMessages are the errors that Cloudflare's guide to debugging D1 says may pass.
var transientMessages = []string{
	"Network connection lost.",
	"D1 DB reset because its code was updated.",
	"Internal error in D1 DB storage caused object to be reset.",
	"Cannot resolve D1 DB due to transient issue on remote node.",
	"Can't read from request stream because client disconnected.",
	"D1 DB is overloaded. Too many requests queued.",
	"D1 DB storage operation exceeded timeout which caused object to be reset.",
	"D1 DB's isolate exceeded its memory limit and was reset.",
	"D1 DB exceeded its CPU time limit and was reset.",
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantPhrases(t testing.TB, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q is missing from: %.1000s", phrase, err)
		}
	}
}
