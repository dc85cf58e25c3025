package stripe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	stripego "github.com/stripe/stripe-go/v85"

	"github.com/daybook/daybook/core/billing"
)

func rejected(reason error) error { return fmt.Errorf("%w: %w", billing.ErrRejected, reason) }

// statusOf returns the HTTP status of an error from Stripe, or 0.
func statusOf(err error) int {
	reply, ok := errors.AsType[*stripego.Error](err)
	if !ok {
		return 0
	}
	return reply.HTTPStatusCode
}

// isRefusal reports whether Stripe judged a request and refused it. A bad API key, a rate
// limit, a clash of idempotency keys and an unknown object say nothing about the money.
func isRefusal(err error) bool {
	reply, ok := errors.AsType[*stripego.Error](err)
	if !ok || reply.HTTPStatusCode != http.StatusBadRequest && reply.HTTPStatusCode != http.StatusPaymentRequired {
		return false
	}
	judged := reply.Type == stripego.ErrorTypeCard || reply.Type == stripego.ErrorTypeInvalidRequest
	return judged && reply.Code != stripego.ErrorCodeRateLimit && reply.Code != stripego.ErrorCodeResourceMissing
}

// describe says what failed. It does not keep an error from Stripe, whose
// text is the whole reply, with the PaymentIntent's client secret.
func describe(doing string, err error) error {
	reply, fromStripe := errors.AsType[*stripego.Error](err)
	switch {
	case err == nil:
		return nil
	case !fromStripe:
		return fmt.Errorf("stripe: %s: %w", doing, withoutReply(err))
	case reply.HTTPStatusCode == http.StatusUnauthorized:
		// The message may quote a part of the key.
		return fmt.Errorf("stripe: %s: the API key was refused", doing)
	}
	return fmt.Errorf("stripe: %s: status %d, %s, code %q, request %q: %s", doing, reply.HTTPStatusCode, reply.Type, reply.Code, reply.RequestID, reply.Msg)
}

// withoutReply keeps only a failure of the network or the context. stripe-go's other
// errors quote the body that it could not decode, which may hold a client secret.
func withoutReply(err error) error {
	networkErr, ok := errors.AsType[net.Error](err)
	switch {
	case ok:
		return networkErr
	case errors.Is(err, context.Canceled):
		return context.Canceled
	}
	return errors.New("there was no reply that could be decoded")
}
