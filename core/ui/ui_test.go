package ui_test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ui"
	"github.com/daybook/daybook/dialect/d1http"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/d1test"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

var (
	tagPattern   = regexp.MustCompile(`<[^>]*>`)
	nextPattern  = regexp.MustCompile(`rel="next" href="([^"]*)"`)
	eventPattern = regexp.MustCompile(`href="event\?id=(\d+)"`)
)

// get returns a view's HTML, once it has checked its status and some of its text.
func get(t *testing.T, handler http.Handler, view string, status int, phrases ...string) string {
	t.Helper()
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/"+view, nil))
	body := response.Body.String()
	text := html.UnescapeString(tagPattern.ReplaceAllString(strings.ReplaceAll(body, "<dd", " <dd"), ""))
	if response.Code != status {
		t.Fatalf("/%s has the status %d, want %d: %.1000s", view, response.Code, status, text)
	}
	wantText(t, view, text, phrases...)
	if strings.Contains(body, "<img") {
		t.Errorf("/%s has stored text as HTML", view)
	}
	return body
}

// pages follows the links to older pages, and returns how often pattern matches on each.
func pages(t *testing.T, handler http.Handler, view string, pattern *regexp.Regexp) []int {
	t.Helper()
	var counts []int
	for {
		body := get(t, handler, view, http.StatusOK)
		counts = append(counts, len(pattern.FindAllString(body, -1)))
		next := nextPattern.FindStringSubmatch(body)
		if next == nil {
			return counts
		}
		view = html.UnescapeString(next[1])
	}
}

func wantPages(t *testing.T, handler http.Handler, view string, pattern *regexp.Regexp, want ...int) {
	t.Helper()
	if got := pages(t, handler, view, pattern); !slices.Equal(got, want) {
		t.Errorf("/%s has pages of %v, want %v", view, got, want)
	}
}

func TestViewsOnEachBackend(t *testing.T) {
	for name, open := range map[string]func(*testing.T) *core.DB{
		"sqlite":   func(t *testing.T) *core.DB { return openDB(t, "memory:") },
		"postgres": func(t *testing.T) *core.DB { return openDB(t, pgtest.URL(t)) },
		"d1": func(t *testing.T) *core.DB {
			return core.New(d1test.Connect(t, d1test.Start(t).REST.Options()), d1http.Dialect(), core.Options{})
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := open(t)
			fillLog(t, db)
			l := fillLedger(t, db)
			handler := newHandler(t, db, ui.Options{})
			for view, phrases := range sampleViews {
				get(t, handler, view, http.StatusOK, phrases...)
			}
			wantPages(t, handler, "events", eventPattern, 50, 13)
			wantPages(t, handler, "asset?id=long", eventPattern, 50, 10)
			for i := range 50 {
				ok(t, charge(t.Context(), l, fmt.Sprint(i)))
			}
			wantPages(t, handler, "payer?id="+escapedAwkward, regexp.MustCompile(`href="charge\?`), 50, 2)
		})
	}
}

func TestFilters(t *testing.T) {
	db := openDB(t, "memory:")
	fillLog(t, db)
	handler := newHandler(t, db, ui.Options{})
	for query, want := range map[string]int{
		"asset=doc": 2, "assetPrefix=do": 2, "assetType=" + escapedAwkward: 1, "type=sav": 1, "actor=system:" + escapedAwkward: 1,
		"actor=u1&type=e": 1, "since=2026-01-02&until=2026-01-04+12:00": 3, "metadata=a%3Db": 0, "asset=&type=&after=64": 2,
	} {
		wantPages(t, handler, "events?"+query, eventPattern, want)
	}
	for view, words := range map[string]string{
		"events?since=yesterday": "since must be a date", "events?before=-1": "before must be a whole number", "events?metadata=a": "KEY=VALUE",
		"events?asset=%00": "asset ID", "events?since=2027-01-01&until=2026-01-01": "after Filter.Until", "asset": "the asset's ID", "payer?id=%ff": "the payer",
	} {
		get(t, handler, view, http.StatusBadRequest, words)
	}
	get(t, handler, "event?id=3", http.StatusNotFound, "Compaction or erasing has removed it")
	get(t, handler, "event?id=9223372036854775807", http.StatusNotFound, "the log ends at 66")
	get(t, handler, "templates/layout.html", http.StatusNotFound, "No such page")
}

func TestAFilterSearchesAWindowAtATime(t *testing.T) {
	db := openDB(t, "memory:")
	in := slices.Concat([]events.Input{input("a", "rare")}, slices.Repeat([]events.Input{input("a", "common")}, 20_000))
	ok(t, errorOf(openLog(t, db).AppendAll(t.Context(), in)))
	handler := newHandler(t, db, ui.Options{})
	wantPages(t, handler, "events?type=rare", eventPattern, 0, 1)
	wantPages(t, handler, "events?type=rare&whole=1", eventPattern, 1)
	get(t, handler, "", http.StatusOK, "one event in 3")
}

func TestALargePayloadIsCutShort(t *testing.T) {
	db := openDB(t, "memory:")
	large := input("a", "uploaded")
	large.Data = strings.Repeat("é", 8<<20-1)
	ok(t, errorOf(openLog(t, db).Append(t.Context(), large)))
	handler := newHandler(t, db, ui.Options{})
	for view, words := range map[string]string{"event?id=1": "daybook list --after 0 --limit 1", "events": "é…", "asset?id=a": "é…"} {
		if size := len(get(t, handler, view, http.StatusOK, words)); size > 100<<10 {
			t.Errorf("/%s has %d bytes", view, size)
		}
	}
}

// watchedConn counts writes, and can stop answering.
type watchedConn struct {
	driver.Conn
	writes atomic.Int64
	away   atomic.Bool
}

func (c *watchedConn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	if c.away.Load() {
		return driver.Rows{}, driver.Mark(errors.New("connection refused"), driver.ErrRetryable, driver.ErrUnavailable)
	}
	if !s.ReadOnly {
		c.writes.Add(1)
	}
	return c.Conn.Execute(ctx, s)
}

func (c *watchedConn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	c.writes.Add(1)
	return c.Conn.Transact(ctx, batch)
}

func TestEveryViewSaysWhatToDoAndWritesNothing(t *testing.T) {
	file, err := sqlite.Open(t.Context(), "", sqlite.Options{})
	ok(t, err)
	defer file.Close()
	conn := &watchedConn{Conn: file}
	handler := newHandler(t, core.New(conn, sqlite.Dialect(), core.Options{RetryTimeout: -1}), ui.Options{})
	for view := range sampleViews {
		get(t, handler, view, http.StatusOK, "This database has no", "in your program")
	}

	// The stores appear while the handler is running.
	db := core.New(file, sqlite.Dialect(), core.Options{})
	openLog(t, db)
	get(t, handler, "", http.StatusOK, "The log is empty")
	get(t, handler, "events", http.StatusOK, "The log is empty")
	get(t, handler, "consumers", http.StatusOK, "There are no consumers")
	fillLog(t, db)
	fillLedger(t, db)
	for view := range sampleViews {
		conn.away.Store(true)
		get(t, handler, view, http.StatusServiceUnavailable, "The database did not answer", "reload this page")
		conn.away.Store(false)
		get(t, handler, view, http.StatusOK)
	}
	if conn.writes.Load() != 0 {
		t.Errorf("the views made %d writes", conn.writes.Load())
	}
}

func TestAccess(t *testing.T) {
	db := openDB(t, "memory:")
	const basic = "Basic YW55b25lOnNlc2FtZQ==" // anyone:sesame
	token, named := ui.Options{Token: "sesame"}, ui.Options{Hosts: []string{"Admin.test"}}
	for _, c := range []struct {
		opts                        ui.Options
		method, host, authorization string
		want                        int
	}{
		{ui.Options{}, "GET", "localhost:7070", "", 200},
		{ui.Options{}, "HEAD", "[::1]:7070", "", 200},
		{ui.Options{}, "GET", "127.0.0.1", "", 200},
		{ui.Options{}, "POST", "localhost", "", 405},
		{ui.Options{}, "GET", "other.test", "", 403},
		{ui.Options{}, "GET", "localhost.other.test", "", 403},
		{ui.Options{}, "GET", "", "", 403},
		{named, "GET", "admin.test:443", "", 200},
		{named, "GET", "other.test", "", 403},
		{token, "GET", "localhost", "", 401},
		{token, "GET", "other.test", "Bearer sesam", 401},
		{token, "GET", "other.test", "Bearer sesame", 200},
		{token, "GET", "other.test", basic, 200},
		{ui.Options{Token: "sesame", Hosts: named.Hosts}, "GET", "other.test", basic, 403},
	} {
		request := httptest.NewRequestWithContext(t.Context(), c.method, "/", nil)
		request.Host = c.host
		request.Header.Set("Authorization", c.authorization)
		response := httptest.NewRecorder()
		newHandler(t, db, c.opts).ServeHTTP(response, request)
		if policy := response.Header().Get("Content-Security-Policy"); response.Code != c.want || !strings.HasPrefix(policy, "default-src 'none'") {
			t.Errorf("%+v: got the status %d and the policy %q", c, response.Code, policy)
		}
	}

	for field, opts := range map[string]ui.Options{"TablePrefix": {TablePrefix: "A"}, "Hosts": {Hosts: []string{"admin.test:80"}}, "Timeout": {Timeout: -time.Second}} {
		if _, err := ui.New(db, opts); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("got the error %v, want one that names %s", err, field)
		}
	}
}
