package d1http_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/dialect/d1http"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/d1test"
)

// meaning is the classes of package driver that an error matches.
type meaning struct{ rolledBack, retryable, unavailable bool }

var (
	statementAtFault = meaning{rolledBack: true}
	turnedAway       = meaning{rolledBack: true, unavailable: true}
	tryLater         = meaning{rolledBack: true, retryable: true, unavailable: true}
	unknownPassing   = meaning{retryable: true}
	unknownLasting   = meaning{}
)

func wantMeaning(t *testing.T, err error, want meaning) {
	t.Helper()
	got := meaning{errors.Is(err, driver.ErrRolledBack), errors.Is(err, driver.ErrRetryable), errors.Is(err, driver.ErrUnavailable)}
	if err == nil || got != want {
		t.Errorf("%v\nmeans %+v, want %+v", err, got, want)
	}
}

func TestErrorsSayWhatToDoAndWhetherAnythingWasWritten(t *testing.T) {
	type errorCase struct {
		name    string
		handler http.HandlerFunc
		means   meaning
		phrases []string
	}
	says := func(phrases ...string) []string { return phrases }
	cases := []errorCase{
		{"bad token", refusal(401, 10000, "Authentication error"), turnedAway, says("check the token", "CLOUDFLARE_API_TOKEN")},
		{"malformed token", refusal(400, 6003, "Invalid request headers"), turnedAway, says("check the token")},
		{"wrong account", refusal(403, 7403, "The given account is not valid"), turnedAway, says("check the account ID")},
		{"unknown database", refusal(404, 7404, "The database x could not be found"), turnedAway, says("wrangler d1 list")},
		{"no route", refusal(400, 7003, "Could not route to /x"), turnedAway, says("check the endpoint")},
		{"malformed request", refusal(400, 7400, "The request is malformed"), statementAtFault, says("malformed", "HTTP 400, code 7400")},
		{"SQL error", refusal(400, 7500, "no such table: t: SQLITE_ERROR"), statementAtFault, says("no such table: t")},
		{"constraint", refusal(400, 7500, "UNIQUE constraint failed: t.id: SQLITE_CONSTRAINT (extended: SQLITE_CONSTRAINT_PRIMARYKEY)"), statementAtFault, says("t.id")},
		{"SQL error that quotes a transient one", refusal(400, 7500, "bad JSON path: 'Network connection lost': SQLITE_ERROR"), statementAtFault, nil},
		{"failure of the disk", refusal(400, 7500, "disk I/O error: SQLITE_IOERR"), unknownLasting, says("disk I/O")},
		{"unheard-of failure", refusal(400, 7500, "something new"), unknownLasting, says("something new")},
		{"full database", refusal(400, 7500, "Exceeded maximum DB size"), statementAtFault, says("compact it")},
		{"full database, from a failing server", refusal(500, 7500, "Exceeded maximum DB size"), unknownLasting, says("compact it")},
		{"full account", refusal(400, 7500, "Your account has exceeded D1's maximum account storage limit, please contact Cloudflare to raise your limit"), statementAtFault, says("storage is full")},
		{"daily writes", refusal(400, 7500, "Your account has exceeded D1's free tier daily row write limit."), turnedAway, says("midnight UTC")},
		{"daily reads", refusal(429, 7500, "D1_ERROR: Your account has exceeded D1's free tier daily row read limit."), turnedAway, says("midnight UTC")},
		{"export", refusal(400, 7500, "Currently processing a long-running export."), tryLater, says("wait for that to end")},
		{"export, from a failing server", refusal(503, 7500, "Currently processing a long-running export."), meaning{retryable: true, unavailable: true}, says("wait for that")},
		{"failure that quotes a refusal", refusal(400, 7500, "near 'Currently processing a long-running export': SQLITE_IOERR"), unknownLasting, nil},
		{"overload", refusal(429, 7429, "Requests queued for too long"), unknownPassing, says("overloaded", "fewer or smaller")},
		{"throttling", refusal(429, 971, "Please wait and consider throttling your request speed"), tryLater, says("lower the rate")},
		{"request too large", answer(413, "<html><title>413</title></html>"), statementAtFault, says("write less")},
		{"proxy's page", answer(502, "<!DOCTYPE html><title>\n502 Bad Gateway</title>"), unknownPassing, says("HTML page", `"502 Bad Gateway"`, "try again later")},
		{"login page", answer(200, "<html><TITLE>Sign in\x1b[2J</TITLE>"), unknownLasting, says("HTML page", `Sign in\x1b`, "proxy")},
		{"firewall's page", answer(403, "<html>blocked</html>"), turnedAway, says("HTML page")},
		{"plain text", answer(503, "upstream connect error"), unknownPassing, says("upstream connect error")},
		{"another service's JSON", answer(200, `{"ok":true}`), unknownLasting, says("in place of D1's JSON", "check the endpoint")},
		{"cut connection", cutOff, unknownPassing, says("truncated")},
		{"cut JSON", answer(200, noRows[:30]), unknownPassing, says("truncated", "30 bytes")},
		{"cut error", answer(429, `{"success":false,"errors":[{"code":74`), unknownPassing, says("truncated")},
		{"empty body", answer(200, ""), unknownPassing, says("truncated")},
		{"no reply", hangUp, unknownPassing, says("no reply came")},
		{"too few results", answer(200, `{"success":true,"result":[]}`), unknownLasting, says("0 results for 1 statements")},
		{"failed statement in a success", answer(200, `{"success":true,"result":[{"success":false}]}`), unknownLasting, says("statement 1 failed")},
	}
	for _, message := range transientMessages {
		cases = append(cases, errorCase{message, refusal(400, 7500, message), unknownPassing, says(message)})
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			conn := connect(t, mock(t, c.handler))
			_, err := conn.Transact(t.Context(), aWrite)
			wantMeaning(t, err, c.means)
			wantPhrases(t, err, c.phrases...)
			if got := conn.Usage().Requests; got != 1 {
				t.Errorf("%d requests were counted, want 1", got)
			}
		})
	}
}

func TestErrorHoldsStatusAndCode(t *testing.T) {
	db := newDB(t, connect(t, mock(t, refusal(404, 7404, "gone"))))
	_, err := db.Transact(t.Context(), aWrite)
	if got, ok := errors.AsType[*d1http.Error](err); !ok || got.Status != 404 || got.Code != 7404 || got.Message != "gone" {
		t.Errorf("got %#v from %v", got, err)
	}
}

// The classes rest on D1's wording, so the wording is taken from workerd itself.
func TestFailuresOnWorkerdAreKnownToBeRollbacks(t *testing.T) {
	s := workerd(t)
	for name, front := range map[string]d1test.Front{"REST": s.REST, "gateway": s.Gateway} {
		t.Run(name, func(t *testing.T) {
			conn, table := front.Connect(t), newPrefix()+"t"
			_, err := conn.Execute(t.Context(), driver.Statement{SQL: "CREATE TABLE " + table + " (id INTEGER PRIMARY KEY CHECK (id > 0)) STRICT"})
			must(t, err)
			insert := func(id string) string { return "INSERT INTO " + table + " VALUES (" + id + ")" }
			for sql, phrase := range map[string]string{
				"SELEC 1":                            "syntax error",
				"SELECT * FROM missing":              "no such table",
				insert("1"):                          "UNIQUE",
				insert("0"):                          "CHECK",
				insert("'x'"):                        "mismatch",
				"SELECT ?":                           "parameter bindings",
				"BEGIN":                              "transaction",
				"PRAGMA user_version":                "not authorized",
				"SELECT zeroblob(5000000)":           "too big",
				"SELECT json_extract('{}', 'why')":   "why",
				"SELECT abs(-9223372036854775807-1)": "overflow",

				"SELECT 'a' LIKE '" + strings.Repeat("a", 51) + "'": "50 bytes",
				"SELECT 1" + strings.Repeat(" UNION SELECT 1", 5):   "5 terms",
			} {
				_, err := conn.Transact(t.Context(), []driver.Statement{{SQL: insert("1")}, {SQL: sql}})
				wantMeaning(t, err, statementAtFault)
				wantPhrases(t, err, phrase)
			}
			rows, err := conn.Execute(t.Context(), driver.Statement{SQL: "SELECT id FROM " + table})
			if err != nil || len(rows.Values) != 0 {
				t.Errorf("the failed batches left %v (error %v)", rows.Values, err)
			}
		})
	}
}

func TestOnlyReadsAreRepeatedAfterALostReply(t *testing.T) {
	var requests atomic.Int64
	db := newDB(t, connect(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1)%3 != 0 {
			hangUp(w, r)
		}
		answer(200, noRows)(w, r)
	})))
	if _, err := db.Execute(t.Context(), aRead); err != nil || requests.Load() != 3 {
		t.Errorf("a read gave %v after %d requests, want success after 3", err, requests.Load())
	}
	if _, err := db.Transact(t.Context(), aWrite); !errors.Is(err, core.ErrOutcomeUnknown) || requests.Load() != 4 {
		t.Errorf("a write gave %v after %d requests, want an unknown outcome after 1", err, requests.Load()-3)
	}
}

func TestCancellingInFlightLeavesTheOutcomeUnknown(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	db := newDB(t, connect(t, mock(t, func(http.ResponseWriter, *http.Request) {
		cancel()
		<-t.Context().Done()
	})))
	if _, err := db.Transact(ctx, aWrite); !errors.Is(err, core.ErrOutcomeUnknown) || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want an unknown outcome that matches the context's error", err)
	}
}

func TestFailureToConnectWroteNothing(t *testing.T) {
	opts := mock(t, answer(200, noRows))
	var away atomic.Bool
	opts.Client = &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if away.Load() {
				return nil, errors.New("connection refused")
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}
	conn := connect(t, opts)
	send := func(isAway bool) error {
		away.Store(isAway)
		_, err := conn.Transact(t.Context(), aWrite)
		return err
	}
	// An endpoint that never answered is reported at once; one that did is waited for.
	wantMeaning(t, send(true), turnedAway)
	must(t, send(false))
	wantMeaning(t, send(true), tryLater)
	wantPhrases(t, send(true), "cannot connect", "check the endpoint")
}

func TestUntrustedCertificateIsRefused(t *testing.T) {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the request was sent") }))
	s.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	s.StartTLS()
	defer s.Close()
	_, err := connect(t, d1http.Options{Endpoint: s.URL, Account: "a", Database: "d", Token: "token"}).Transact(t.Context(), aWrite)
	wantMeaning(t, err, turnedAway)
	wantPhrases(t, err, "certificate")
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestTokenReachesNoErrorOrLog(t *testing.T) {
	echo := func(status int, format string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			answer(status, fmt.Sprintf(format, r.Header.Get("Authorization")))(w, r)
		}
	}
	echoingClient := mock(t, answer(200, noRows))
	echoingClient.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		return nil, fmt.Errorf("failed to send %v", r.Header)
	})}
	for name, opts := range map[string]d1http.Options{
		"envelope":         mock(t, echo(500, `{"success":false,"errors":[{"code":1,"message":"you sent %s"}]}`)),
		"page":             mock(t, echo(502, "<title>%s</title>")),
		"text":             mock(t, echo(502, "%s")),
		"text that is cut": mock(t, echo(502, strings.Repeat(".", 80)+"%s")),
		"caller's client":  echoingClient,
		"damaged HTTP reply": mock(t, func(w http.ResponseWriter, r *http.Request) {
			if raw, _, err := http.NewResponseController(w).Hijack(); err == nil {
				fmt.Fprintf(raw, "%s\r\n\r\n", r.Header.Get("Authorization"))
				raw.Close()
			}
		}),
	} {
		t.Run(name, func(t *testing.T) {
			var shown bytes.Buffer
			logger := slog.New(slog.NewTextHandler(&shown, &slog.HandlerOptions{Level: slog.LevelDebug}))
			conn := connect(t, opts)
			db := core.New(conn, d1http.Dialect(), core.Options{Logger: logger, RetryTimeout: time.Nanosecond})
			defer db.Close()
			_, err := db.Execute(t.Context(), aRead)
			if err == nil || shown.Len() == 0 {
				t.Fatalf("got error %v and the log %q, want both", err, &shown)
			}
			printChain(&shown, err)
			fmt.Fprintf(&shown, "%v %+[1]v %#[1]v", conn)
			if text := shown.String(); strings.Contains(text, opts.Token[:10]) || !strings.Contains(text, "[token]") {
				t.Errorf("the token %s was not replaced in:\n%s", opts.Token, text)
			}
		})
	}
}

func printChain(out *bytes.Buffer, err error) {
	fmt.Fprintf(out, "%v %#[1]v\n", err)
	if several, ok := err.(interface{ Unwrap() []error }); ok {
		for _, cause := range several.Unwrap() {
			printChain(out, cause)
		}
	} else if cause := errors.Unwrap(err); cause != nil {
		printChain(out, cause)
	}
}
