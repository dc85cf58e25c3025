package railtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
)

// Where a case passes its steps to cmp.Or, they all run in order, and the first failure is reported.
var cases = []testCase{
	{"takes the charge's amount and not its hold", takesAmount},
	{"takes what the ledger would record of an odd amount", takesOddAmount},
	{"settles once for a repeated key", settlesOnce},
	{"settles once for calls at the same time", settlesOnceConcurrently},
	{"finds what has become of the money", findsMoney},
	{"rejects a payment that is declined", rejectsDeclined},
	{"does not take a missing answer for a rejection", doesNotGuess},
	{"drops the hold at a release, which may be repeated", releases},
	{"lets a released proof pay, or says that it is spent", reusesOrSpendsProof},
	{"refunds once, from what Redact leaves", refundsOnce},
	{"refunds parts once each, and then the rest", refundsParts},
	{"moves nothing twice after the provider forgets its keys", survivesForgottenKeys},
}

func takesAmount(ctx context.Context, p *payment) error {
	p.charge.Amount = p.quarters(3)
	return cmp.Or(p.settle(ctx), p.wantKept(ctx, p.quarters(3)))
}

func takesOddAmount(ctx context.Context, p *payment) error {
	p.charge.Amount = p.quarters(2)
	p.charge.Amount.Micros++
	rounder, rounds := p.Rail.(billing.AmountRounder)
	if rounds {
		rounded, err := rounder.RoundAmount(p.charge.Amount)
		if err != nil {
			return about("RoundAmount", err)
		}
		p.charge.Amount = rounded
	}
	if err := p.settle(ctx); err != nil {
		return err
	}
	return p.wantKept(ctx, p.charge.Amount)
}

func settlesOnce(ctx context.Context, p *payment) error {
	first, err := p.trySettle(ctx)
	if err := cmp.Or(about("a settlement", err), p.settle(ctx)); err != nil {
		return err
	}
	if p.charge.Settlement.Reference != first.Reference {
		return fmt.Errorf("a repeated key gave the settlement %q after %q", p.charge.Settlement.Reference, first.Reference)
	}
	return p.wantKept(ctx, p.Price)
}

func settlesOnceConcurrently(ctx context.Context, p *payment) error {
	errs := make([]error, 4)
	var calls sync.WaitGroup
	for i := range errs {
		calls.Go(func() { _, errs[i] = p.trySettle(ctx) })
	}
	calls.Wait()
	// A call may go unanswered because another is under way, but its money has moved.
	err := errors.Join(errs...)
	if errors.Is(err, billing.ErrRejected) {
		return fmt.Errorf("a call was rejected beside another with its key: %w", err)
	}
	return cmp.Or(p.settle(ctx), p.wantKept(ctx, p.Price))
}

func findsMoney(ctx context.Context, p *payment) error {
	if err := cmp.Or(p.wantFound(ctx, billing.FoundNone), p.settle(ctx)); err != nil {
		return err
	}
	if err := p.wantFound(ctx, billing.FoundSettled); err != nil || !p.Rail.CanRefund() {
		return err
	}
	return cmp.Or(p.refund(ctx), p.wantFound(ctx, billing.FoundRefunded))
}

func rejectsDeclined(ctx context.Context, p *payment) error {
	if p.Decline == nil {
		return skip("the Provider has no Decline")
	}
	if err := p.Decline(ctx, p.proof); err != nil {
		return about("Decline", err)
	}
	_, err := p.trySettle(ctx)
	if !errors.Is(err, billing.ErrRejected) {
		return errors.Join(errors.New("a declined payment did not give ErrRejected"), err)
	}
	// A release follows, and must be answered.
	err = p.release(ctx)
	if err != nil && !errors.Is(err, billing.ErrRejected) {
		return err
	}
	return cmp.Or(p.wantKept(ctx, ledger.Money{}), p.wantFound(ctx, billing.FoundNone))
}

func doesNotGuess(ctx context.Context, p *payment) error {
	if err := p.settle(ctx); err != nil {
		return err
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	_, err := p.trySettle(ended)
	if errors.Is(err, billing.ErrRejected) {
		return fmt.Errorf("a call whose context had ended gave ErrRejected, though its money has moved: %w", err)
	}
	found, err := p.Rail.Lookup(ended, p.call("lookup", ledger.PaymentUnknown))
	if err == nil && found.Status == billing.FoundNone {
		return errors.New("a lookup whose context had ended found none, though the money has moved")
	}
	return nil
}

func releases(ctx context.Context, p *payment) error {
	err := cmp.Or(p.release(ctx), p.release(ctx), p.wantKept(ctx, ledger.Money{}), p.wantFound(ctx, billing.FoundNone))
	if err != nil || p.Held == nil {
		return err
	}
	held, err := p.Held(ctx, p.proof)
	if held {
		return errors.New("the provider still holds the money after a release")
	}
	return about("Held", err)
}

func reusesOrSpendsProof(ctx context.Context, p *payment) error {
	spender, ok := p.Rail.(billing.ProofSpender)
	if ok && spender.ReleaseSpends(p.authorization) {
		return nil // Billing refuses the proof from then on.
	}
	if err := p.release(ctx); err != nil {
		return err
	}
	p.newCharge()
	if err := p.settle(ctx); err != nil {
		return fmt.Errorf("a released proof cannot pay, so the rail must be a ProofSpender: %w", err)
	}
	return p.wantKept(ctx, p.Price)
}

func refundsOnce(ctx context.Context, p *payment) error {
	if !p.Rail.CanRefund() {
		return skip("the rail has no refunds")
	}
	if err := p.settle(ctx); err != nil {
		return err
	}
	return cmp.Or(p.refund(ctx), p.refund(ctx), p.wantKept(ctx, ledger.Money{}))
}

func refundsParts(ctx context.Context, p *payment) error {
	refunder, ok := p.Rail.(billing.PartRefunder)
	if !ok || !p.Rail.CanRefund() {
		return skip("the rail has no partial refunds")
	}
	if err := p.settle(ctx); err != nil {
		return err
	}
	// The two are of one amount, so only their keys tell them apart.
	for number := range 2 {
		left := p.quarters(int64(3 - number))
		err := cmp.Or(
			p.refundPart(ctx, refunder, number, p.quarters(1)),
			p.refundPart(ctx, refunder, number, p.quarters(1)),
			p.wantKept(ctx, left),
			p.wantFound(ctx, billing.FoundSettled),
		)
		if err != nil {
			return err
		}
		p.charge.Amount = left
	}
	return cmp.Or(p.refund(ctx), p.wantKept(ctx, ledger.Money{}), p.wantFound(ctx, billing.FoundRefunded))
}

func survivesForgottenKeys(ctx context.Context, p *payment) error {
	if p.ForgetKeys == nil {
		return skip("the Provider has no ForgetKeys")
	}
	twice := func(step func(context.Context) error, kept ledger.Money) error {
		return cmp.Or(step(ctx), about("ForgetKeys", p.ForgetKeys(ctx)), step(ctx), p.wantKept(ctx, kept))
	}
	// Billing repeats a settlement only while it has not recorded one.
	settle := func(ctx context.Context) error {
		_, err := p.trySettle(ctx)
		return about("a settlement", err)
	}
	if err := cmp.Or(twice(settle, p.Price), p.settle(ctx)); err != nil || !p.Rail.CanRefund() {
		return err
	}
	refunder, ok := p.Rail.(billing.PartRefunder)
	if ok {
		part := func(ctx context.Context) error { return p.refundPart(ctx, refunder, 0, p.quarters(1)) }
		if err := twice(part, p.quarters(3)); err != nil {
			return err
		}
		p.charge.Amount = p.quarters(3)
	}
	return twice(p.refund, ledger.Money{})
}
