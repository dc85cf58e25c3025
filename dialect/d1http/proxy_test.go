package d1http_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/testrig/d1test"
)

func atOnce(n int, call func(i int) error) []error {
	errs := make([]error, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { errs[i] = call(i) })
	}
	calls.Wait()
	return errs
}

// mishap is what a proxy does with a request in place of passing its reply on.
type mishap struct {
	afterCommit bool
	reply       http.HandlerFunc
}

// everyMishap has each transient error both before and after the commit, since its text does not say which.
func everyMishap() []mishap {
	throttle := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", "0")
		refusal(http.StatusTooManyRequests, 971, "Please wait and consider throttling your request speed")(w, r)
	}
	all := []mishap{{false, throttle}, {false, refusal(http.StatusTooManyRequests, 7429, "D1 DB is overloaded. Requests queued for too long.")}}
	replies := []http.HandlerFunc{hangUp, cutOff, answer(http.StatusBadGateway, "<html>Bad gateway</html>")}
	for _, message := range transientMessages {
		replies = append(replies, refusal(http.StatusBadRequest, 7500, message))
	}
	for _, reply := range replies {
		all = append(all, mishap{false, reply}, mishap{true, reply})
	}
	return all
}

// unreliable returns a way to front on which every second request that stores events meets the next mishap.
func unreliable(t *testing.T, front d1test.Front, mishaps []mishap) (_ d1test.Front, writes *atomic.Int64) {
	target, err := url.Parse(front.Endpoint)
	must(t, err)
	transport := &http.Transport{DisableKeepAlives: true}
	forward := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport}
	writes = new(atomic.Int64)
	front.Endpoint = mock(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !bytes.Contains(body, []byte("INSERT INTO")) {
			forward.ServeHTTP(w, r)
			return
		}
		n := writes.Add(1)
		if n%2 == 0 {
			forward.ServeHTTP(w, r)
			return
		}
		m := mishaps[int(n/2)%len(mishaps)]
		if m.afterCommit {
			forward.ServeHTTP(httptest.NewRecorder(), r)
		}
		m.reply(w, r)
	}).Endpoint
	return front, writes
}

func TestBehindAnUnreliableProxyNothingIsStoredTwice(t *testing.T) {
	for _, keyed := range []bool{true, false} {
		t.Run(fmt.Sprint("keyed=", keyed), func(t *testing.T) {
			t.Parallel()
			prefix, mishaps := newPrefix(), everyMishap()
			direct := openEvents(t, workerd(t).REST.Connect(t), prefix)
			front, writes := unreliable(t, workerd(t).REST, mishaps)
			store := openEvents(t, front.Connect(t), prefix)

			var outcomes sync.Map // from each payload to its error
			atOnce(4, func(writer int) error {
				for i := 0; writes.Load() < int64(2*len(mishaps)); i++ {
					in := input(fmt.Sprint(writer), writer*1_000_000+i)
					if keyed {
						in.IdempotencyKey = fmt.Sprint(i)
					}
					_, err := store.Append(t.Context(), in)
					outcomes.Store(fmt.Sprint(in.Data), err)
				}
				return nil
			})

			copies := map[string]int{}
			for e, err := range direct.Scan(t.Context(), events.ListOptions{}) {
				must(t, err)
				copies[string(e.Data)]++
			}
			unknownByCopies := map[int]int{}
			for payload, outcome := range outcomes.Range {
				err, _ := outcome.(error)
				switch n := copies[fmt.Sprint(payload)]; {
				case !keyed && errors.Is(err, core.ErrOutcomeUnknown) && n <= 1:
					unknownByCopies[n]++
				case err != nil || n != 1:
					t.Errorf("append %v ended with error %v, and is stored %d times", payload, err, n)
				}
			}
			if !keyed && (unknownByCopies[0] == 0 || unknownByCopies[1] == 0) {
				t.Errorf("of the unknown outcomes, %d were stored and %d were not; want some of each", unknownByCopies[1], unknownByCopies[0])
			}
			must(t, direct.Verify(t.Context()))
		})
	}
}
