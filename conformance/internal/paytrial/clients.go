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

const payers = 3

// A price is from 1 to 20 micros. So an account soon needs grants, and a wallet, whose calls are prepaid, runs out late.
const accountLimit, walletLimit = 30, 300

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

// drawAccount returns the proof ID of a payer's main account, or of the spare one that may get revoked.
func (p *Process) drawAccount(payer string) string {
	if p.oneIn(3) {
		return spareAccount(payer)
	}
	return "account of " + payer
}

func spareAccount(payer string) string { return "spare account of " + payer }

// takeTurn does one thing that a client or an operator might. Errors are ordinary here: the World judges what they leave.
func (p *Process) takeTurn(ctx context.Context) {
	switch p.intN(24) {
	case 0, 1:
		p.waitAndReconcile(ctx)
	case 2, 3, 4, 5:
		p.refund(ctx)
	case 6, 7, 8:
		p.grant(ctx)
	case 9:
		p.revoke(ctx)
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
	c := PaidCall{Payer: payer, ProofID: p.drawAccount(payer), Price: 1 + int64(p.intN(20)), OwnDeadline: p.oneIn(4)}
	if p.oneIn(2) {
		// Few enough for other clients and processes to use them too.
		c.Key = fmt.Sprint("key-", p.intN(20))
	}
	switch p.intN(10) {
	case 0:
		c.Upfront = true
	case 1, 2:
		c.Variable = true
	case 3, 4:
		c.HoldsOutside = true
	case 5:
		c.ProofID = p.drawAccount(p.drawPayer()) // It may be someone else's.
	case 6:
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
		r.Proof.Limit = new(usd(walletLimit))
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
	if p.oneIn(2) {
		// If that is refused, the work goes on under its ceiling.
		_ = work.Raise(ctx, usd(2*c.Price))
	}
	cost := usd(work.Charge().ReservedAmount.Micros * int64(p.intN(3)) / 2)
	return work.Complete(ctx, billing.Completion{Amount: &cost})
}

// refund asks twice at once for the money of a call that was served, or for parts of it.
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
		if p.oneIn(3) {
			refunds.Go(func() { _, _ = p.biller.Refund(ctx, chargeID) })
			continue
		}
		// Keys are few, so some are repeated.
		micros := 1 + 3*int64(p.intN(4))
		part := billing.RefundInput{ChargeID: chargeID, Key: fmt.Sprint("part of ", micros), Amount: usd(micros)}
		refunds.Go(func() { _, _ = p.biller.RefundPart(ctx, part) })
	}
	refunds.Wait()
}

// grant makes a top-up or an allowance that lapses, and then repeats it.
func (p *Process) grant(ctx context.Context) {
	payer := p.drawPayer()
	in := ledger.GrantInput{ID: rand.Text(), AuthorizationID: billing.AuthorizationID(railName, p.drawAccount(payer)), Amount: usd(5 + int64(p.intN(20)))}
	_, _, _ = p.ledger.OpenAuthorization(ctx, ledger.AuthorizationInput{
		ID: in.AuthorizationID, Rail: railName, Payer: payer, Kind: ledger.KindReusable, Limit: new(usd(accountLimit)),
	})
	if !p.oneIn(3) {
		in.ExpiresAt = p.clock().Add(time.Duration(1+p.intN(8)) * 30 * time.Minute)
	}
	p.send(Message{Kind: msgAskGrant, Account: in.AuthorizationID, Micros: in.Amount.Micros, ExpiresAt: in.ExpiresAt})
	for range 2 {
		_, _, _ = p.ledger.Grant(ctx, in)
	}
}

func (p *Process) revoke(ctx context.Context) {
	id := billing.AuthorizationID(railName, spareAccount(p.drawPayer()))
	if p.ledger.Revoke(ctx, id) == nil {
		p.send(Message{Kind: msgRevoked, Account: id})
	}
}
