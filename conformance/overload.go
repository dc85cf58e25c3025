package conformance

import (
	"context"
	"errors"
	"time"
)

func init() {
	topic("outcomes", testCase{"lets 10,000 callers leave a stalled backend on time, and recovers", survivesOverload})
}

func survivesOverload(t *fixture) {
	s := t.spiedStore()
	release := t.holdBatch(s.spy, func() error { return t.tryAdd(s.Store, input("a", "first")) })
	patient := t.queue(t.ctx, func(ctx context.Context) error { return errorOf(s.Append(ctx, input("a", "patient"))) })

	// The backend stays stalled until all have returned, so only their deadlines can end the calls.
	for _, err := range atOnce(10_000, func(int) error {
		ctx, cancel := context.WithTimeout(t.ctx, 50*time.Millisecond)
		defer cancel()
		return errorOf(s.Append(ctx, input("a", "hasty")))
	}) {
		t.wantErr(err, context.DeadlineExceeded)
		t.wantDefinite(err)
	}
	t.ok(errors.Join(release(), patient(), t.tryAdd(s.Store, input("a", "later"))))
	t.wantLog(s.Store, 1, 2, 3)
}
