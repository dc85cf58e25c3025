package model

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

// source is where some of a charge's hold came from: a grant, or for "" its authorization's own limit.
type source struct {
	grantID string
	micros  int64
}

// takenFrom returns what the charge has now of one grant, or of the limit. It keeps what it drew first.
func (c *charge) takenFrom(grantID string) (taken int64) {
	reserved, consumed := c.share()
	left := int64(reserved + consumed)
	for _, from := range c.sources {
		part := min(left, from.micros)
		left -= part
		if from.grantID == grantID {
			taken += part
		}
	}
	return taken
}

// used counts afresh, where the core keeps running totals.
func (s *State) used(authorizationID, grantID string) (micros int64) {
	for _, c := range s.charges {
		if c.AuthorizationID == authorizationID {
			micros += c.takenFrom(grantID)
		}
	}
	return micros
}

// grantsOf returns an authorization's grants as they stand, the oldest first.
func (s *State) grantsOf(authorizationID string) (grants []ledger.Grant) {
	for _, g := range s.grants {
		if g.AuthorizationID == authorizationID {
			g.Used.Micros = s.used(authorizationID, g.ID)
			grants = append(grants, g)
		}
	}
	slices.SortFunc(grants, func(a, b ledger.Grant) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	return grants
}

func hasExpired(expiresAt, at time.Time) bool { return !expiresAt.IsZero() && !at.Before(expiresAt) }

// room returns what an authorization can still spend. It is negative while more is overdrawn than is left.
func (s *State) room(a *ledger.Authorization, at time.Time) int64 {
	room := math.MaxInt64 - s.used(a.ID, "")
	if a.Limit != nil {
		room = a.Limit.Micros - s.used(a.ID, "")
	}
	for _, g := range s.grantsOf(a.ID) {
		unused := g.Amount.Micros - g.Used.Micros
		if unused < 0 || !hasExpired(g.ExpiresAt, at) {
			room += unused
		}
	}
	return room
}

// draw returns the sources of so many more micros.
func (s *State) draw(authorizationID string, micros int64, at time.Time) (sources []source) {
	expiry := func(g ledger.Grant) time.Time {
		return cmp.Or(g.ExpiresAt, time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC))
	}
	grants := s.grantsOf(authorizationID)
	slices.SortStableFunc(grants, func(a, b ledger.Grant) int { return expiry(a).Compare(expiry(b)) })
	for _, g := range grants {
		part := min(micros, g.Amount.Micros-g.Used.Micros)
		if part > 0 && !hasExpired(g.ExpiresAt, at) {
			sources = append(sources, source{g.ID, part})
			micros -= part
		}
	}
	return append(sources, source{"", micros})
}

func (s *State) isRevoked(authorizationID string) bool { return !s.revoked[authorizationID].IsZero() }

// touch records that something was added to an authorization.
func (s *State) touch(authorizationID string, at time.Time) {
	a := *s.authorizations[authorizationID]
	a.UpdatedAt = at
	s.authorizations[a.ID] = &a
}

// Grant is ledger.Ledger.Grant.
func (s *State) Grant(_ context.Context, in ledger.GrantInput) (_ ledger.Grant, created bool, err error) {
	if !areNames(in.ID, in.AuthorizationID, in.Amount.Currency) {
		return ledger.Grant{}, false, ledger.ErrInvalidInput
	}
	if in.Amount.Micros < 0 {
		return ledger.Grant{}, false, ledger.ErrInvalidAmount
	}
	granted := uint64(in.Amount.Micros)
	for _, g := range s.grantsOf(in.AuthorizationID) {
		if g.ID == in.ID {
			return g, false, nil
		}
		granted += uint64(g.Amount.Micros)
	}

	a, at := s.authorizations[in.AuthorizationID], s.at(in.At)
	switch {
	case s.grants[in.ID].ID != "":
		err = refusal("exists", nil)
	case a == nil:
		err = refusal("missing", nil)
	case a.Limit == nil || a.Kind == "single":
		err = ledger.ErrInvalidInput
	case a.Limit.Currency != in.Amount.Currency:
		err = ledger.ErrCurrencyMismatch
	case s.isRevoked(a.ID):
		err = refusal("revoked", nil)
	case hasExpired(a.ExpiresAt, at):
		err = refusal("expired", nil)
	case granted > uint64(math.MaxInt64-a.Limit.Micros):
		err = ledger.ErrInvalidAmount
	}
	if err != nil {
		return ledger.Grant{}, false, err
	}
	s.grants[in.ID] = ledger.Grant{
		ID: in.ID, AuthorizationID: a.ID, Amount: in.Amount, Used: ledger.Money{Currency: in.Amount.Currency}, ExpiresAt: stored(in.ExpiresAt), CreatedAt: at,
	}
	s.touch(a.ID, at)
	return s.grants[in.ID], true, nil
}

// yielding gives records, or only err if that is set.
func yielding[T any](records []T, err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err != nil {
			var none T
			yield(none, err)
			return
		}
		for _, record := range records {
			if !yield(record, nil) {
				return
			}
		}
	}
}

// Grants is ledger.Ledger.Grants.
func (s *State) Grants(_ context.Context, authorizationID string) iter.Seq2[ledger.Grant, error] {
	if !areNames(authorizationID) {
		return yielding[ledger.Grant](nil, ledger.ErrInvalidInput)
	}
	return yielding(s.grantsOf(authorizationID), nil)
}

// Available is ledger.Ledger.Available.
func (s *State) Available(_ context.Context, id string) (ledger.Money, error) {
	a, err := lookUp(s.authorizations, id)
	if err != nil {
		return ledger.Money{}, err
	}
	now := stored(s.Now)
	all := s.usageBeside(&charge{Charge: ledger.Charge{AuthorizationID: id}})
	if s.isRevoked(id) || hasExpired(a.ExpiresAt, now) || a.Kind == "single" && all.unreleased {
		return ledger.Money{Currency: a.Reserved.Currency}, nil
	}
	return ledger.Money{Currency: a.Reserved.Currency, Micros: max(s.room(&a, now), 0)}, nil
}

// Revoke is ledger.Ledger.Revoke.
func (s *State) Revoke(_ context.Context, id string) error {
	_, err := lookUp(s.authorizations, id)
	if err == nil && !s.isRevoked(id) {
		s.revoked[id] = stored(s.Now)
		s.touch(id, stored(s.Now))
	}
	return err
}

// RevokedAt is ledger.Ledger.RevokedAt.
func (s *State) RevokedAt(_ context.Context, id string) (time.Time, error) {
	_, err := lookUp(s.authorizations, id)
	return s.revoked[id], err
}

// RaiseHold is ledger.Ledger.RaiseHold.
func (s *State) RaiseHold(_ context.Context, in ledger.RaiseInput) (ledger.Result, error) {
	old := s.charges[in.ChargeID]
	switch {
	case !areNames(in.ChargeID, in.To.Currency) || in.IfVersion < 0:
		return ledger.Result{}, ledger.ErrInvalidInput
	case old == nil || old.State.Payment != "reserved" || in.IfVersion != 0 && in.IfVersion != old.Version:
		return refuse("conflict", old)
	case in.To.Currency != old.Amount.Currency:
		return ledger.Result{}, ledger.ErrCurrencyMismatch
	case in.To.Micros < old.ReservedAmount.Micros:
		return ledger.Result{}, ledger.ErrInvalidAmount
	}

	a, more := s.authorizations[old.AuthorizationID], in.To.Micros-old.ReservedAmount.Micros
	c := *old
	c.ReservedAmount, c.Amount, c.UpdatedAt = in.To, in.To, s.at(in.At)
	others := s.usageBeside(&c)
	switch {
	case more == 0:
		return ledger.Result{Charge: old.Charge, Authorization: *a}, nil
	case s.isRevoked(a.ID):
		return refuse("revoked", nil)
	case hasExpired(a.ExpiresAt, c.UpdatedAt):
		return refuse("expired", nil)
	case others.total() > 0 && in.To.Currency != a.Reserved.Currency:
		return ledger.Result{}, ledger.ErrCurrencyMismatch
	case more > s.room(a, c.UpdatedAt) && a.Limit != nil:
		return refuse("insufficient", nil)
	case more > s.room(a, c.UpdatedAt):
		return ledger.Result{}, ledger.ErrInvalidAmount
	}
	c.sources = slices.Concat(c.sources, s.draw(a.ID, more, c.UpdatedAt))
	return s.store(&c, others.with(&c), in.To.Currency), nil
}
