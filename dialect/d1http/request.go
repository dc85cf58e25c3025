package d1http

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/daybook/daybook/driver"
)

const (
	// D1 ends a batch after 30 seconds. The rest is for queueing and transfer.
	requestTimeout = 2 * time.Minute
	connectTimeout = 15 * time.Second
	maxConnections = 32
)

// newClient returns a copy of the caller's client, or one of its own, that never follows a redirect.
func newClient(callers *http.Client) *http.Client {
	var client http.Client
	if callers != nil {
		client = *callers
	} else {
		client.Timeout = requestTimeout
		client.Transport = &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout: connectTimeout,
			ForceAttemptHTTP2:   true,
			MaxConnsPerHost:     maxConnections,
			MaxIdleConnsPerHost: maxConnections,
			IdleConnTimeout:     time.Minute,
		}
	}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &client
}

// encodeBatch binds strings and null only, since D1 would take a JSON number as a REAL.
func encodeBatch(batch []driver.Statement) ([]byte, error) {
	type query struct {
		SQL    string    `json:"sql"`
		Params []*string `json:"params,omitempty"`
	}
	refuse := func(format string, args ...any) ([]byte, error) {
		return nil, driver.Mark(fmt.Errorf("d1http: "+format, args...), driver.ErrRolledBack)
	}
	queries := make([]query, len(batch))
	for i, s := range batch {
		// encoding/json would replace invalid bytes without a word.
		if !utf8.ValidString(s.SQL) {
			return refuse("statement %d is not valid UTF-8", i+1)
		}
		queries[i] = query{s.SQL, make([]*string, len(s.Args))}
		for n, arg := range s.Args {
			switch v := arg.(type) {
			case nil:
			case int64:
				queries[i].Params[n] = new(strconv.FormatInt(v, 10))
			case string:
				if !utf8.ValidString(v) {
					return refuse("argument %d of statement %d is not valid UTF-8; bind it as hex", n+1, i+1)
				}
				queries[i].Params[n] = &v
			default:
				return refuse("argument %d of statement %d is a %T; use a string, an int64 or nil", n+1, i+1, arg)
			}
		}
	}
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(map[string][]query{"batch": queries}); err != nil {
		return refuse("encoding the batch: %w", err)
	}
	return body.Bytes(), nil
}

// send makes one request, whose turn has come.
func (c *Conn) send(ctx context.Context, body []byte, statements int) ([]driver.Rows, error) {
	response, err := c.post(ctx, body)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	c.reached.Store(true)

	r := reply{status: response.StatusCode, token: c.token}
	r.body, r.readErr = io.ReadAll(io.LimitReader(response.Body, c.maxReplyBytes+1))
	if int64(len(r.body)) > c.maxReplyBytes {
		return nil, fmt.Errorf("d1http: %w of %d bytes; ask for fewer rows, or raise MaxResponseBytes", errReplyTooLarge, c.maxReplyBytes)
	}
	results, used, err := r.decode(statements)
	c.rowsRead.Add(used.RowsRead)
	c.rowsWritten.Add(used.RowsWritten)
	if refusal, ok := errors.AsType[*Error](err); ok {
		for _, q := range c.quotas {
			q.throttle(pauseAskedBy(response), refusal)
		}
	}
	return results, err
}

func (c *Conn) post(ctx context.Context, body []byte) (*http.Response, error) {
	// A transport that looked for a connection and got none has sent nothing.
	// One that reports neither may have sent anything.
	var sought, connected atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { sought.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	request, err := http.NewRequestWithContext(traced, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, driver.Mark(fmt.Errorf("d1http: %w", err), driver.ErrRolledBack)
	}
	// Given a second copy of the body, net/http sends it again after an HTTP/2
	// stream is reset with PROTOCOL_ERROR, though the first may have committed.
	request.GetBody = nil
	request.Header.Set("Authorization", "Bearer "+string(*c.token))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "daybook")

	c.requests.Add(1)
	response, err := c.client.Do(request)
	if err == nil {
		return response, nil
	}
	err = c.token.hideIn(err)
	if !sought.Load() || connected.Load() {
		return nil, driver.Mark(fmt.Errorf("d1http: no reply came: %w", err), driver.ErrRetryable)
	}
	err = driver.Mark(fmt.Errorf("d1http: cannot connect; check the endpoint and the network: %w", err), driver.ErrRolledBack, driver.ErrUnavailable)
	// An endpoint that has never answered is more likely wrong than away, and the user should hear at once.
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); c.reached.Load() && !untrusted {
		err = driver.Mark(err, driver.ErrRetryable)
	}
	return nil, err
}

// pauseAskedBy reads Retry-After, which is seconds or a date.
func pauseAskedBy(response *http.Response) time.Duration {
	// Cloudflare blocks for five minutes. The bound keeps a wild value from stopping the process for good.
	const unstated, longest = time.Second, time.Hour
	header := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, longest)
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(time.Until(date), longest)
	}
	if response.StatusCode == http.StatusTooManyRequests {
		return unstated
	}
	return 0
}

// secret is the token. It is kept behind a pointer so that printing a Conn does not show it.
type secret string

// hide removes the token from text that came from elsewhere, such as a proxy that echoes requests.
func (s *secret) hide(text string) string {
	// A token this short is no secret, and hiding it would garble ordinary words.
	const shortest = 8
	if len(*s) < shortest {
		return text
	}
	return strings.ReplaceAll(text, string(*s), "[token]")
}

// hideIn gives up the chain of an error that quotes the token, since its links quote it too.
func (s *secret) hideIn(err error) error {
	if hidden := s.hide(err.Error()); hidden != err.Error() {
		return errors.New(hidden)
	}
	return err
}
