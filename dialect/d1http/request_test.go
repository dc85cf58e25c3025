package d1http_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/dialect/d1http"
	"github.com/daybook/daybook/driver"
)

func TestBatchIsOneRequestOfStringsAndNulls(t *testing.T) {
	requests := make(chan []string, 10)
	opts := mock(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- []string{r.Method, r.URL.Path, r.Header.Get("Authorization"), r.Header.Get("Content-Type"), string(body)}
		answer(200, `{"success":true,"result":[
			{"results":[{"z":9007199254740993,"a":"<é>","m":null},{"z":-1,"a":[0,255],"m":1.5}],"meta":{"rows_read":3,"rows_written":1}},
			{"results":[],"meta":{"rows_read":4,"rows_written":10}}]}`)(w, r)
	})
	token := opts.Token
	opts.Token += "\r\n" // as read from a file
	opts.Endpoint += "/client/v4/"
	conn := connect(t, opts)
	results, err := conn.Transact(t.Context(), []driver.Statement{
		{SQL: "SELECT ?, ?, ?, ?", Args: []any{int64(math.MaxInt64), "<\x00é>", nil, ""}},
		{SQL: "DELETE FROM t"},
	})
	must(t, err)

	wantRequest := []string{
		"POST", "/client/v4/accounts/account/d1/database/database/query", "Bearer " + token, "application/json",
		`{"batch":[{"sql":"SELECT ?, ?, ?, ?","params":["9223372036854775807","<\u0000é>",null,""]},{"sql":"DELETE FROM t"}]}` + "\n",
	}
	wantResults := []driver.Rows{{
		Columns: []string{"z", "a", "m"},
		Values:  [][]any{{int64(9007199254740993), "<é>", nil}, {int64(-1), []byte{0, 255}, 1.5}},
	}, {}}
	if diff := cmp.Diff(wantRequest, <-requests) + cmp.Diff(wantResults, results) +
		cmp.Diff(d1http.Usage{Requests: 1, RowsRead: 7, RowsWritten: 11}, conn.Usage()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWhatJSONWouldAlterIsNotSent(t *testing.T) {
	conn := connect(t, mock(t, func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") }))
	for phrase, s := range map[string]driver.Statement{
		"statement 1 is not valid UTF-8":         {SQL: "SELECT '\xff'"},
		"argument 2 of statement 1 is not valid": {SQL: "SELECT ?, ?", Args: []any{"", "\xff"}},
		"is a float64":                           {SQL: "SELECT ?", Args: []any{1.5}},
	} {
		_, err := conn.Execute(t.Context(), s)
		wantMeaning(t, err, statementAtFault)
		wantPhrases(t, err, phrase)
	}
}

func TestIntegerThatD1RoundedIsNeverTakenForExact(t *testing.T) {
	conn := workerd(t).Gateway.Connect(t)
	for _, n := range []int64{1<<53 - 1, 1<<53 + 1, -(1<<53 + 1), 1234567890123456789, math.MaxInt64, math.MinInt64} {
		rows, err := conn.Execute(t.Context(), driver.Statement{
			SQL: "SELECT CAST(? AS BIGINT) AS number, CAST(CAST(? AS BIGINT) AS TEXT) AS digits", Args: []any{n, n},
		})
		must(t, err)
		if got, err := driver.Int64(rows.Values[0][0]); (err == nil) != (n == 1<<53-1) || err == nil && got != n {
			t.Errorf("%d as a number gave %d, %v", n, got, err)
		}
		if got, err := driver.Int64(rows.Values[0][1]); err != nil || got != n {
			t.Errorf("%d as text gave %d, %v", n, got, err)
		}
	}
}

func TestReplySizeIsBounded(t *testing.T) {
	exact := mock(t, answer(200, noRows))
	exact.MaxResponseBytes = int64(len(noRows))
	_, err := connect(t, exact).Execute(t.Context(), aRead)
	must(t, err)

	endless := mock(t, func(w http.ResponseWriter, _ *http.Request) {
		for spaces := bytes.Repeat([]byte(" "), 4096); ; {
			if _, err := w.Write(spaces); err != nil {
				return
			}
		}
	})
	endless.MaxResponseBytes = 100_000
	_, err = connect(t, endless).Transact(t.Context(), aWrite)
	wantMeaning(t, err, unknownLasting)
	wantPhrases(t, err, "100000 bytes", "MaxResponseBytes")
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	elsewhere := mock(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }).Endpoint
	for _, status := range []int{301, 302, 303, 307, 308} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			opts := mock(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere, status) })
			callers := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
			for _, opts.Client = range []*http.Client{nil, callers} {
				_, err := connect(t, opts).Transact(t.Context(), aWrite)
				wantPhrases(t, err, "redirects are not followed")
				wantMeaning(t, err, meaning{rolledBack: status != 302 && status != 303, unavailable: true})
			}
			if callers.CheckRedirect != nil {
				t.Error("the caller's client was changed")
			}
		})
	}
}

func TestWriteIsNotRepeatedAfterAnHTTP2Reset(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var received atomic.Int64
	var serving sync.WaitGroup
	defer serving.Wait()
	defer listener.Close()
	serving.Go(func() {
		for {
			c, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { resetEachStream(c, &received) })
		}
	})

	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	_, err = connect(t, d1http.Options{
		Endpoint: "http://" + listener.Addr().String(), Account: "a", Database: "d", Token: "token",
		Client: &http.Client{Transport: transport},
	}).Transact(t.Context(), aWrite)
	wantMeaning(t, err, unknownPassing)
	if got := received.Load(); got != 1 {
		t.Errorf("the write arrived %d times", got)
	}
}

// resetEachStream speaks just enough HTTP/2 (RFC 9113) to read a whole request
// and reset its stream with PROTOCOL_ERROR. From the second on, it hangs up instead.
func resetEachStream(c net.Conn, received *atomic.Int64) {
	defer c.Close()
	const prefaceBytes, data, reset, settings, endStream, protocolError = 24, 0, 3, 4, 1, 1
	_, _ = io.CopyN(io.Discard, c, prefaceBytes)
	_, _ = c.Write([]byte{0, 0, 0, settings, 0, 0, 0, 0, 0})
	for header := make([]byte, 9); ; {
		if _, err := io.ReadFull(c, header); err != nil {
			return
		}
		_, _ = io.CopyN(io.Discard, c, int64(header[0])<<16|int64(header[1])<<8|int64(header[2]))
		if header[3] == data && header[4]&endStream != 0 {
			if received.Add(1) > 1 {
				return
			}
			_, _ = c.Write([]byte{0, 0, 4, reset, 0, header[5], header[6], header[7], header[8], 0, 0, 0, protocolError})
		}
	}
}

func TestOpenByURL(t *testing.T) {
	front := workerd(t).REST
	query := func(dbURL, token string) error {
		t.Setenv("CLOUDFLARE_API_TOKEN", token)
		db, err := core.Open(t.Context(), dbURL, core.Options{})
		if err != nil {
			return err
		}
		_, err = db.Execute(t.Context(), aRead)
		return errors.Join(err, db.Close())
	}
	must(t, query(front.URL(), front.Token))
	must(t, query(strings.Replace(front.URL(), url.QueryEscape(front.Endpoint), front.Endpoint, 1), front.Token))
	wantPhrases(t, query(front.URL(), ""), "no token", "CLOUDFLARE_API_TOKEN")
	wantPhrases(t, query(front.URL(), "another-token"), "check the token")
	wantPhrases(t, query(strings.Replace(front.URL(), front.Account, "other", 1), front.Token), "check the account ID")
	wantPhrases(t, query(strings.Replace(front.URL(), front.Database, "other", 1), front.Token), "check the database ID")
}
