package conformance_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

// receipt is a write that was acknowledged: an event's ID and payload, a charge's version and ID, or a compactable asset.
type receipt struct {
	Kind   string
	Number int64
	Name   string
}

// workload writes until a write fails, and gives each one that succeeds to acknowledge.
type workload func(ctx context.Context, s stores, acknowledge func(receipt)) error

// concurrently runs workloads side by side, four copies of each, until all have failed.
func concurrently(workloads ...workload) workload {
	return func(ctx context.Context, s stores, acknowledge func(receipt)) error {
		errs := make([]error, 4*len(workloads))
		var running sync.WaitGroup
		for i := range errs {
			running.Go(func() { errs[i] = workloads[i/4](ctx, s, acknowledge) })
		}
		running.Wait()
		return errors.Join(errs...)
	}
}

func appending(ctx context.Context, s stores, acknowledge func(receipt)) error {
	for n := 0; ; n++ {
		mark := rand.Text()
		in := input(mark[:1], "marked", mark+strings.Repeat(".", n%3*1500))
		if n%2 == 0 {
			in.IdempotencyKey = mark
		}
		e, err := s.log.Append(ctx, in)
		if err != nil {
			return err
		}
		acknowledge(receipt{"event", e.ID, mark})
	}
}

func charging(ctx context.Context, s stores, acknowledge func(receipt)) error {
	_, _, err := s.ledger.OpenAuthorization(ctx, ledger.AuthorizationInput{ID: "a", Rail: "card", Payer: "p", Kind: ledger.KindReusable, Uncapped: true})
	for err == nil {
		var r ledger.Result
		r, err = s.ledger.CreateCharge(ctx, ledger.ChargeInput{
			ID: rand.Text(), AuthorizationID: "a", RequestID: "r", Resource: "/r", Payer: "p",
			Flow: ledger.FlowAuthorization, Fulfillment: ledger.FulfillmentRunning, Amount: ledger.Money{Currency: "USD", Micros: 7},
		})
		for _, to := range []ledger.PaymentState{ledger.PaymentSettling, ledger.PaymentSettled, ""} {
			if err != nil {
				break
			}
			if acknowledge(receipt{"charge", r.Charge.Version, r.Charge.ID}); to != "" {
				r, err = s.ledger.TransitionCharge(ctx, ledger.Transition{
					ChargeID: r.Charge.ID, From: r.Charge.State, To: ledger.State{Payment: to, Fulfillment: ledger.FulfillmentCompleted},
				})
			}
		}
	}
	return err
}

// Each compactable asset has 60 events, with a tag and a checkpoint.
var (
	compaction = events.CompactOptions{CheckpointTypes: []string{"saved"}, AllAssets: true}
	survivors  = []int64{7, 58, 59, 60}
)

// compacting acknowledges an asset at each step of its compaction.
func compacting(ctx context.Context, s stores, acknowledge func(receipt)) error {
	for {
		asset := rand.Text()
		in := slices.Repeat([]events.Input{input(asset, "edited", strings.Repeat(".", 500))}, 60)
		in[survivors[1]-1].Type = "saved"
		// The tag comes before the checkpoint, so that a rerun cannot find its event unprotected.
		if err := errors.Join(
			errorOf(s.log.AppendAll(ctx, in[:10])),
			errorOf(s.log.CreateTag(ctx, events.TagInput{AssetID: asset, Name: "kept", Version: survivors[0], Actor: events.User("u1")})),
			errorOf(s.log.AppendAll(ctx, in[10:])),
		); err != nil {
			return err
		}
		opts := compaction
		opts.Progress = func(events.CompactReport) { acknowledge(receipt{Kind: "asset", Name: asset}) }
		if _, err := s.log.Compact(ctx, opts); err != nil {
			return err
		}
	}
}

// lossesIn returns what the stores lack of receipts, and anything else that is wrong with them.
func lossesIn(t *testing.T, db *core.DB, prefix string, receipts []receipt) (losses []error) {
	t.Helper()
	ctx := t.Context()
	s, err := openStores(ctx, db, prefix)
	ok(t, err)
	if _, err := db.Verify(ctx, core.VerifyOptions{}, tables(prefix)...); err != nil {
		losses = append(losses, err)
	}
	compacted := slices.ContainsFunc(receipts, func(r receipt) bool { return r.Kind == "asset" })
	if compacted {
		ok(t, errorOf(s.log.Compact(ctx, compaction)))
	}

	payloads, versions := map[int64]string{}, map[string][]int64{}
	for e, err := range s.log.Scan(ctx, events.ListOptions{}) {
		ok(t, err)
		payloads[e.ID], versions[e.AssetID] = string(e.Data), append(versions[e.AssetID], e.Version)
		if !compacted && e.ID != int64(len(payloads)) {
			return append(losses, fmt.Errorf("the IDs have a gap before %d", e.ID))
		}
	}
	for _, r := range receipts {
		var found string
		var there bool
		switch r.Kind {
		case "event":
			found, there = payloads[r.Number], strings.HasPrefix(payloads[r.Number], `"`+r.Name)
		case "asset":
			found, there = fmt.Sprint(versions[r.Name]), slices.Equal(versions[r.Name], survivors)
		case "charge":
			c, err := s.ledger.GetCharge(ctx, r.Name)
			found, there = "version "+strconv.FormatInt(c.Version, 10), err == nil && c.Version >= r.Number
		}
		if !there {
			losses = append(losses, fmt.Errorf("%+v was acknowledged, but there is %.40q", r, found))
		}
	}
	return losses
}

func wantNothingLost(t *testing.T, db *core.DB, prefix string, receipts []receipt) {
	t.Helper()
	if len(receipts) == 0 {
		t.Fatal("nothing was acknowledged")
	}
	ok(t, errors.Join(lossesIn(t, db, prefix, receipts)...))
}

// until runs a workload, calls disaster at its nth acknowledgement, and returns all that it got before it failed.
func (w workload) until(t *testing.T, db *core.DB, prefix string, n int, disaster func()) (receipts []receipt, failure error) {
	t.Helper()
	s, err := openStores(t.Context(), db, prefix)
	ok(t, err)
	var mu sync.Mutex
	failure = w(t.Context(), s, func(r receipt) {
		mu.Lock()
		receipts = append(receipts, r)
		due := len(receipts) == n
		mu.Unlock()
		if due {
			disaster()
		}
	})
	if len(receipts) < n {
		t.Fatalf("the workload failed too early: %v", failure)
	}
	return receipts, failure
}
