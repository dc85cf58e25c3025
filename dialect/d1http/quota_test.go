package d1http_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook/dialect/d1http"
)

// These tests run on the simulated clock of synctest, with no network.

// recorder is a transport that notes when each request was sent, and answers it itself.
type recorder struct {
	reply func(n int) http.HandlerFunc

	mu     sync.Mutex
	sent   []time.Time
	writes int
}

func (rec *recorder) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if rec.sent = append(rec.sent, time.Now()); slices.Contains(body, 'D') {
		rec.writes++
	}
	w := httptest.NewRecorder()
	rec.reply(len(rec.sent))(w, r)
	return w.Result(), err
}

// options have the default pacing.
func (rec *recorder) options() d1http.Options {
	return d1http.Options{Endpoint: "http://127.0.0.1:1", Account: rand.Text(), Database: "d", Token: rand.Text(), Client: &http.Client{Transport: rec}}
}

func TestDefaultPacingStaysInsideTheQuota(t *testing.T) {
	t.Run("two tokens of one account", func(t *testing.T) {
		wantOnePace(t, func(other *d1http.Options) { other.Token = rand.Text() })
	})
	t.Run("one token on two accounts", func(t *testing.T) {
		wantOnePace(t, func(other *d1http.Options) { other.Account = rand.Text() })
	})
}

// wantOnePace keeps two Conns busy, whose options differ by change.
func wantOnePace(t *testing.T, change func(*d1http.Options)) {
	synctest.Test(t, func(t *testing.T) {
		rec := &recorder{reply: func(int) http.HandlerFunc { return answer(http.StatusOK, noRows) }}
		opts := rec.options()
		other := opts
		change(&other)
		conns := []*d1http.Conn{connect(t, opts), connect(t, other)}
		ctx, cancel := context.WithTimeout(t.Context(), 11*time.Minute)
		defer cancel()
		atOnce(40, func(i int) (err error) {
			for conn := conns[i%2]; err == nil; {
				if i < 4 {
					_, err = conn.Transact(ctx, aWrite)
				} else {
					_, err = conn.Execute(ctx, aRead)
				}
			}
			return err
		})
		time.Sleep(time.Second)

		const quota, window = 1200, 5 * time.Minute
		for i := range len(rec.sent) - quota {
			if took := rec.sent[i+quota].Sub(rec.sent[i]); took <= window {
				t.Fatalf("%d requests were sent in %v", quota+1, took)
			}
		}
		if all := len(rec.sent); all < 2000 || rec.writes < all*2/3 || rec.writes > all*4/5 {
			t.Errorf("%d requests were sent, of which %d were writes; want most of the quota, and three in four", all, rec.writes)
		}
	})
}

func TestRetryAfterStopsEveryRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := &recorder{reply: func(n int) http.HandlerFunc {
			if n > 1 {
				return answer(http.StatusOK, noRows)
			}
			return func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Retry-After", "30")
				refusal(http.StatusTooManyRequests, 971, "throttled")(w, r)
			}
		}}
		db := newDB(t, connect(t, rec.options()))
		must(t, errors.Join(atOnce(2, func(i int) (err error) {
			if i == 0 {
				_, err = db.Transact(t.Context(), aWrite)
			} else {
				time.Sleep(time.Second)
				_, err = db.Execute(t.Context(), aRead)
			}
			return err
		})...))
		if len(rec.sent) != 3 || rec.sent[1].Sub(rec.sent[0]) < 30*time.Second {
			t.Errorf("requests were sent at %v, want one, and two more 30 seconds later", rec.sent)
		}
	})
}
