package model

import (
	"context"
	"errors"
	"slices"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

// Part is one write of a commit. Exactly one field is set.
type Part struct {
	Append []events.Input      `json:",omitempty"`
	Create *ledger.ChargeInput `json:",omitempty"`
	Move   *ledger.Transition  `json:",omitempty"`

	Grant        *ledger.GrantInput    `json:",omitempty"`
	BeginRefund  *ledger.RefundInput   `json:",omitempty"`
	FinishRefund *ledger.RefundOutcome `json:",omitempty"`
	Expect       *Expectation          `json:",omitempty"`
}

// Committed is what a commit gave.
type Committed struct {
	Replayed bool
	Parts    []PartResult
}

// PartResult is what one Part gave.
type PartResult struct {
	Events  []events.Event      `json:",omitempty"`
	Result  ledger.Result       `json:",omitzero"`
	Granted ledger.Granted      `json:",omitzero"`
	Refund  ledger.RefundResult `json:",omitzero"`
}

// Commit is core.DB.Commit.
func (s *State) Commit(ctx context.Context, parts []Part) (Committed, error) {
	var inputs []events.Input
	for _, p := range parts {
		// Bad input needs no records to be found out, and outranks every refusal.
		_, err := New(s.Now).apply(ctx, p)
		if errors.Is(err, events.ErrInvalidInput) || errors.Is(err, ledger.ErrInvalidInput) || errors.Is(err, ledger.ErrInvalidTransition) ||
			errors.Is(err, ledger.ErrInvalidAmount) {
			return Committed{}, err
		}
		inputs = append(inputs, p.Append...)
	}
	if !areInputs(inputs) {
		return Committed{}, events.ErrInvalidInput
	}

	next, replayed := s.Clone(), slices.ContainsFunc(inputs, s.hasSeenKey)
	results := make([]PartResult, len(parts))
	for i, p := range parts {
		var err error
		switch {
		case !replayed:
			results[i], err = next.apply(ctx, p)
		case slices.ContainsFunc(p.Append, s.hasSeenKey):
			results[i].Events, err = s.replay(p.Append)
		case slices.ContainsFunc(p.Append, func(in events.Input) bool { return in.IdempotencyKey != "" }):
			err = events.ErrKeyReused
		}
		if err != nil {
			return Committed{}, err
		}
	}
	*s = *next
	return Committed{replayed, results}, nil
}

func (s *State) apply(ctx context.Context, p Part) (r PartResult, err error) {
	switch {
	case p.Expect != nil:
		err = s.expect(*p.Expect)
	case p.Create != nil:
		r.Result, err = s.CreateCharge(ctx, *p.Create)
	case p.Move != nil:
		r.Result, err = s.TransitionCharge(ctx, *p.Move)
	case p.Grant != nil:
		r.Granted.Grant, r.Granted.Created, err = s.Grant(ctx, *p.Grant)
	case p.BeginRefund != nil:
		r.Refund, err = s.BeginRefund(ctx, *p.BeginRefund)
	case p.FinishRefund != nil:
		r.Refund, err = s.FinishRefund(ctx, *p.FinishRefund)
	default:
		r.Events, err = s.AppendAll(ctx, p.Append)
	}
	return r, err
}
