package d1http

import (
	"container/list"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/daybook/daybook/driver"
)

const (
	burstSeconds = 2

	// writesPerRead shares out the turns while both kinds wait, so that neither starves the other.
	writesPerRead = 3

	// A call fails rather than wait longer than this for a throttle to end. The
	// core then tries again, within its retry timeout and until it is closed.
	longestThrottleWait = 2 * time.Second
)

type requestKind int

const (
	writing requestKind = iota
	reading
)

// quota hands out turns to send a request. It has no goroutine.
type quota struct {
	limiter *rate.Limiter // nil if unpaced

	mu             sync.Mutex
	waiting        [2]list.List // of chan struct{}, by kind, oldest first
	writesInARow   int
	dispatchIsDue  bool // a timer is set
	throttledUntil time.Time
	throttledBy    error
}

// quotas are those that a Conn's requests count against. Cloudflare's quota is a
// user's, and a request does not say who that is. So Conns share one if they have
// the same account, and another if they have the same token.
type quotas [2]*quota

type quotaKey struct {
	endpoint string
	rate     float64
	account  string            // either this
	token    [sha256.Size]byte // or this
}

// Quotas outlive their Conns, so that opening a new one for each job earns no extra requests.
var (
	knownQuotasMu sync.Mutex
	knownQuotas   = map[quotaKey]*quota{}
)

func sharedQuotas(opts Options) quotas {
	return quotas{
		sharedQuota(quotaKey{endpoint: opts.Endpoint, rate: opts.Rate, account: strings.ToLower(opts.Account)}),
		sharedQuota(quotaKey{endpoint: opts.Endpoint, rate: opts.Rate, token: sha256.Sum256([]byte(opts.Token))}),
	}
}

func sharedQuota(key quotaKey) *quota {
	knownQuotasMu.Lock()
	defer knownQuotasMu.Unlock()
	q, ok := knownQuotas[key]
	if !ok {
		q = &quota{}
		if key.rate != Unpaced {
			q.limiter = rate.NewLimiter(rate.Limit(key.rate), max(1, int(key.rate*burstSeconds)))
		}
		knownQuotas[key] = q
	}
	return q
}

// each calls wait on each quota, up to the first error.
func (all quotas) each(wait func(*quota) error) error {
	for _, q := range all {
		if err := wait(q); err != nil {
			return err
		}
	}
	return nil
}

// awaitTurn returns nil when one request may be sent.
func (q *quota) awaitTurn(ctx context.Context, kind requestKind) error {
	if err := q.sitOutThrottle(ctx); err != nil || q.limiter == nil {
		return err
	}
	granted := make(chan struct{})
	q.mu.Lock()
	place := q.waiting[kind].PushBack(granted)
	q.dispatch()
	q.mu.Unlock()

	select {
	case <-granted:
	case <-ctx.Done():
		q.mu.Lock()
		q.waiting[kind].Remove(place)
		q.mu.Unlock()
	}
	return q.sitOutThrottle(ctx)
}

// dispatch grants the turns that are due. It chooses a waiter only then, and
// not ahead of time, because a busy writer is away on its request until shortly before.
func (q *quota) dispatch() {
	for !q.dispatchIsDue && q.waiting[writing].Len()+q.waiting[reading].Len() > 0 {
		if !q.limiter.Allow() {
			q.dispatchIsDue = true
			seconds := (1 - q.limiter.Tokens()) / float64(q.limiter.Limit())
			time.AfterFunc(time.Duration(seconds*float64(time.Second))+time.Microsecond, func() {
				q.mu.Lock()
				defer q.mu.Unlock()
				q.dispatchIsDue = false
				q.dispatch()
			})
			return
		}
		queue := &q.waiting[writing]
		q.writesInARow++
		if queue.Len() == 0 || q.writesInARow > writesPerRead && q.waiting[reading].Len() > 0 {
			queue, q.writesInARow = &q.waiting[reading], 0
		}
		granted, _ := queue.Remove(queue.Front()).(chan struct{})
		close(granted)
	}
}

// throttle stops all requests for a while.
func (q *quota) throttle(pause time.Duration, cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	until := time.Now().Add(pause)
	if until.After(q.throttledUntil) {
		q.throttledUntil, q.throttledBy = until, cause
	}
}

// sitOutThrottle returns nil once no throttle is in force and ctx has not ended.
func (q *quota) sitOutThrottle(ctx context.Context) error {
	for ctx.Err() == nil {
		q.mu.Lock()
		left, cause := time.Until(q.throttledUntil), q.throttledBy
		q.mu.Unlock()
		if left <= 0 {
			return nil
		}
		if left > longestThrottleWait {
			err := fmt.Errorf("%w; nothing is sent for another %v", cause, left.Round(time.Second))
			return driver.Mark(err, driver.ErrRolledBack, driver.ErrRetryable, driver.ErrUnavailable)
		}
		select {
		case <-time.After(left):
		case <-ctx.Done():
		}
	}
	return driver.Mark(fmt.Errorf("d1http: waiting to send: %w", ctx.Err()), driver.ErrRolledBack)
}
