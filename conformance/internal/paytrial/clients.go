package paytrial

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
)

const (
	payers       = 3
	accountLimit = 300 // micros; a price is from 1 to 20
)

// PaidCall is a request that a client may make several times.
type PaidCall struct {
	Payer, ProofID string
	SingleUse      bool
	Payment        string // the reference of the money that moved during verification, if any did
	Key            string
	Price          int64

	Upfront, Variable, HoldsOutside, OwnDeadline bool
}

func usd(micros int64) ledger.Money { return ledger.Money{Currency: "USD", Micros: micros} }

func (p *Process) drawPayer() string { return fmt.Sprint("payer-", p.intN(payers)) }

// takeTurn does one thing that a client or an operator might. Errors are ordinary here: the World judges what they leave.
func (p *Process) takeTurn(ctx context.Context) {
	switch p.intN(10) {
	case 0:
		p.waitAndReconcile(ctx)
	case 1:
		p.refund(ctx)
	default:
		p.callAndRetry(ctx, p.drawCall())
	}
}

func (p *Process) waitAndReconcile(ctx context.Context) {
	p.send(Message{Kind: msgWait})
	_, _ = p.biller.Reconcile(ctx, billing.ReconcileOptions{})
}

func (p *Process) drawCall() PaidCall {
	payer := p.drawPayer()
	c := PaidCall{Payer: payer, ProofID: "account of " + payer, Price: 1 + int64(p.intN(20)), OwnDeadline: p.oneIn(4)}
	if p.oneIn(2) {
		// Few enough for other clients and processes to use them too.
		c.Key = fmt.Sprint("key-", p.intN(20))
	}
	switch p.intN(8) {
	case 0:
		c.Upfront = true
	case 1:
		c.Variable = true
	case 2:
		c.HoldsOutside = true
	case 3:
		c.ProofID = "account of " + p.drawPayer() // It may be someone else's.
	case 4:
		c.ProofID, c.SingleUse = rand.Text(), true
	default:
		if p.oneIn(2) {
			c.ProofID, c.SingleUse = rand.Text(), true
		} else {
			c.ProofID = "wallet of " + payer
		}
		c.Payment = p.send(Message{Kind: msgPrepay, Micros: c.Price, Call: new(c)}).Reference
	}
	return c
}

// callAndRetry sometimes sends a call twice at once, and repeats it if it fails.
func (p *Process) callAndRetry(ctx context.Context, c PaidCall) {
	var twin sync.WaitGroup
	defer twin.Wait()
	if p.oneIn(4) {
		twin.Go(func() { _ = p.serve(ctx, c) })
	}
	for range 1 + p.intN(3) {
		if p.serve(ctx, c) == nil {
			return
		}
	}
}

func (p *Process) request(c PaidCall) billing.Request {
	r := billing.Request{
		Proof: billing.Proof{Rail: railName, ID: c.ProofID, Payer: c.Payer, Kind: ledger.KindReusable, Limit: new(usd(accountLimit))},
		// The judge finds a charge's key in its resource.
		Resource: "/" + c.Key, IdempotencyKey: c.Key, Hash: "the same request",
		Price: usd(c.Price), Variable: c.Variable,
	}
	if c.SingleUse {
		r.Proof.Kind = ledger.KindSingle
	}
	if c.Payment != "" {
		r.Proof.Settlement = &ledger.Settlement{Reference: c.Payment}
	}
	if c.Upfront {
		r.Flow = ledger.FlowUpfront
	}
	if c.OwnDeadline {
		r.HoldFor = 90 * time.Minute
	}
	if c.HoldsOutside {
		r.Hold = p.hold
	}
	return r
}

func (p *Process) serve(ctx context.Context, c PaidCall) error {
	ctx, hangUp := p.mayHangUp(ctx)
	defer hangUp()
	charge, err := p.biller.Serve(ctx, p.request(c), func(ctx context.Context, work *billing.Work) error { return p.handle(ctx, work, c) })
	if err == nil {
		p.send(Message{Kind: msgServed, ChargeID: charge.ID})
		p.mu.Lock()
		p.paid = append(p.paid, charge.ID)
		p.mu.Unlock()
	}
	if !errors.Is(err, billing.ErrUnrecorded) {
		p.send(Message{Kind: msgReturned, ChargeID: charge.ID, Reference: c.Payment})
	}
	return err
}

// hold is sometimes so slow that a reconciler gets there first.
func (p *Process) hold(ctx context.Context, charge ledger.Charge) error {
	if p.oneIn(4) {
		p.waitAndReconcile(ctx)
	}
	p.send(Message{Kind: msgHold, ChargeID: charge.ID})
	return nil
}

var errWorkFailed = errors.New("the work failed")

func (p *Process) handle(ctx context.Context, work *billing.Work, c PaidCall) error {
	switch p.intN(12) {
	case 0, 1:
		return errWorkFailed
	case 2:
		p.waitAndReconcile(ctx)
	case 3:
		if err := work.Extend(ctx, 2*time.Hour); err != nil {
			return err
		}
	}
	if !c.Variable {
		return ctx.Err()
	}
	cost := usd(work.Charge().ReservedAmount.Micros * int64(p.intN(3)) / 2)
	return work.Complete(ctx, billing.Completion{Amount: &cost})
}

// refund asks twice at once for the money of a call that was served.
func (p *Process) refund(ctx context.Context) {
	p.mu.Lock()
	paid := p.paid
	p.mu.Unlock()
	if len(paid) == 0 {
		return
	}
	chargeID := paid[p.intN(len(paid))]
	p.send(Message{Kind: msgAskRefund, ChargeID: chargeID})
	var refunds sync.WaitGroup
	for range 2 {
		refunds.Go(func() { _, _ = p.biller.Refund(ctx, chargeID) })
	}
	refunds.Wait()
}
