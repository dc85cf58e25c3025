// Package billinghttp is net/http middleware that charges for each request.
//
// The wrapped handler writes to a buffer. If its status is below 400, the call is
// paid for, and only then does the response go to the client. A status of 400 or
// more is passed on, and costs nothing. A retry with the same Idempotency-Key gets
// the stored response, and is not charged again. Refusals are a [Problem].
package billinghttp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/ledger"
)

const (
	defaultLimit = 1 << 20
	// largestResponse fits an event's payload once it is in base64.
	largestResponse = 8 << 20
)

// The headers that the middleware reads and writes.
const (
	keyHeader      = "Idempotency-Key"
	replayedHeader = "Idempotent-Replayed"
	chargeHeader   = "Charge-Id"
)

// Options configures the middleware. Price, Proof and Responses are required.
//
// The functions are called in the order Price, Prepare, Proof, and each may read the
// request's body. To refuse a request, they return a [*Problem] or a
// [*billing.PaymentError]. Any other error is logged, and the client gets a 500.
type Options struct {
	// Price says what a request costs, or the most that it may if the price is variable.
	Price func(*http.Request) (ledger.Money, error)

	// Prepare, if set, may change the rest of the billing request, such as its Flow, Variable,
	// HoldFor and Requirements. Its Resource starts as the route's pattern, or else the path.
	Prepare func(*http.Request, *billing.Request) error

	// Proof verifies the request's means of payment. It must establish who the payer is,
	// since a stored response goes to whoever presents its payer and key. It comes
	// last, so money that it moves always reaches the Biller.
	Proof func(*http.Request) (billing.Proof, error)

	// Responses is a log on the ledger's DB. It gets the response to each paid
	// request that has an idempotency key, in the commit that completes the work.
	Responses *events.Store

	// MaxRequestBytes limits a request's body. A larger one gets a 413. Default: 1 MiB.
	MaxRequestBytes int64
	// MaxResponseBytes limits a response's headers and body together. In place of a
	// larger one the client gets a 500, and pays nothing. Default: 1 MiB. At most 8 MiB.
	MaxResponseBytes int64

	// Logger hears the causes that are kept from clients. Default: nothing is logged.
	Logger *slog.Logger
}

// New returns middleware that charges through biller.
func New(biller *billing.Biller, opts Options) (func(http.Handler) http.Handler, error) {
	invalid := func(problem string) error { return fmt.Errorf("billinghttp: %w: %s", ledger.ErrInvalidInput, problem) }
	switch {
	case biller == nil:
		return nil, invalid("the biller is nil")
	case opts.Price == nil:
		return nil, invalid("Price is nil")
	case opts.Proof == nil:
		return nil, invalid("Proof is nil")
	case opts.Responses == nil:
		return nil, invalid("Responses is nil")
	case opts.MaxRequestBytes < 0:
		return nil, invalid("MaxRequestBytes is negative")
	case opts.MaxResponseBytes < 0 || opts.MaxResponseBytes > largestResponse:
		return nil, invalid("MaxResponseBytes is negative, or above 8 MiB")
	}
	opts.MaxRequestBytes = cmp.Or(opts.MaxRequestBytes, defaultLimit)
	opts.MaxResponseBytes = cmp.Or(opts.MaxResponseBytes, defaultLimit)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	return func(next http.Handler) http.Handler { return &paidHandler{opts, biller, next} }, nil
}

type paidHandler struct {
	opts   Options
	biller *billing.Biller
	next   http.Handler
}

// errNotBilled is how work ends whose handler answered with an error of its own.
var errNotBilled = errors.New("the handler answered with an error")

var paidAndDone = ledger.State{Payment: ledger.PaymentSettled, Fulfillment: ledger.FulfillmentCompleted}

func (h *paidHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := h.readBody(w, r)
	if err != nil {
		h.refuse(w, r, err)
		return
	}
	request, err := h.describe(r, body)
	if err != nil {
		h.refuse(w, r, err)
		return
	}

	held := newBuffer(h.opts.MaxResponseBytes)
	charge, err := h.biller.Serve(r.Context(), request, func(ctx context.Context, work *billing.Work) error {
		call := &Call{work: work}
		h.next.ServeHTTP(held, withBody(context.WithValue(ctx, callKey{}, call), r, body))
		if err := held.end(); err != nil {
			return err
		}
		if held.status >= http.StatusBadRequest {
			return errNotBilled
		}
		keyed := request.IdempotencyKey != "" || request.Proof.IdempotencyKey != ""
		return h.complete(ctx, call, held.response, keyed)
	})

	switch {
	case err == nil:
		held.send(w, charge.ID)
	case errors.Is(err, billing.ErrCaptureOutsideHold) && charge.State == paidAndDone:
		h.log(r, err) // The client has paid, and the difference is the operator's to see to.
		held.send(w, charge.ID)
	case errors.Is(err, errNotBilled):
		if err != errNotBilled { //nolint:errorlint // Anything joined to it is a failure to give the money back.
			h.log(r, err)
		}
		held.send(w, "")
	default:
		h.replayOrRefuse(w, r, err)
	}
}

func (h *paidHandler) readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	tooLarge := &Problem{
		Status: http.StatusRequestEntityTooLarge, Code: "request_too_large",
		Detail: fmt.Sprintf("The body may have %d bytes at most.", h.opts.MaxRequestBytes),
	}
	if r.ContentLength > h.opts.MaxRequestBytes {
		return nil, tooLarge
	}
	if r.Body == nil {
		return nil, nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, h.opts.MaxRequestBytes))
	_, overLimit := errors.AsType[*http.MaxBytesError](err)
	switch {
	case overLimit:
		return nil, tooLarge
	case err != nil:
		return nil, invalidRequest("The body could not be read.")
	}
	return body, nil
}

// withBody returns a copy of r whose body can be read from its start.
func withBody(ctx context.Context, r *http.Request, body []byte) *http.Request {
	r = r.WithContext(ctx)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return r
}

// describe asks the user's functions what to charge, and whom.
func (h *paidHandler) describe(r *http.Request, body []byte) (billing.Request, error) {
	ctx := r.Context()
	request := billing.Request{Resource: cmp.Or(r.Pattern, r.URL.EscapedPath(), "/"), IdempotencyKey: r.Header.Get(keyHeader)}
	if len(r.Header.Values(keyHeader)) > 1 {
		return request, invalidRequest("There is more than one Idempotency-Key.")
	}
	var err error
	request.Price, err = h.opts.Price(withBody(ctx, r, body))
	if err != nil {
		return request, err
	}
	if h.opts.Prepare != nil {
		if err := h.opts.Prepare(withBody(ctx, r, body), &request); err != nil {
			return request, err
		}
	}
	if len(request.Resource) > check.MaxNameBytes {
		return request, &Problem{Status: http.StatusRequestURITooLong, Code: "path_too_long", Detail: "The path is too long to charge for."}
	}
	if request.Hash == "" {
		request.Hash = billing.HashHTTP(r.Method, request.Resource, r.URL.RequestURI(), body)
	}
	request.Proof, err = h.opts.Proof(withBody(ctx, r, body))
	if strings.HasPrefix(request.Proof.Rail, billing.Credit("", "").Rail) {
		// Two policies may each have an account of one name, which makes them one payer.
		// With the policy in the hash, neither can get the other's stored response.
		request.Hash = billing.HashCustom("credit", request.Proof.Rail, request.Hash)
	}
	return request, err
}

// complete records the work together with its response, so that a call is never paid for without one to replay.
func (h *paidHandler) complete(ctx context.Context, call *Call, answer response, keyed bool) error {
	completion, writes := call.completion()
	if keyed {
		event := answer.toEvent(call.Charge().ID)
		completion.ResultRef = event.AssetID
		writes = append(writes, h.opts.Responses.StageAppend(event))
	}
	if completion.Amount == nil && len(writes) == 0 {
		return nil // Serve completes the work in a write that it makes anyway.
	}
	return call.work.CompleteWith(ctx, completion, writes...)
}

// replayOrRefuse sends the stored response if refusal says that the call was paid for before.
func (h *paidHandler) replayOrRefuse(w http.ResponseWriter, r *http.Request, refusal error) {
	earlier := paidCharge(refusal)
	if earlier == nil {
		h.refuse(w, r, refusal)
		return
	}
	stored, err := loadResponse(r.Context(), h.opts.Responses, earlier.ResultRef)
	switch {
	case errors.Is(err, events.ErrNotFound):
		h.refuse(w, r, refusal)
	case err != nil:
		h.refuse(w, r, err)
	default:
		w.Header().Set(replayedHeader, "true")
		stored.send(w, earlier.ID)
	}
}

// paidCharge returns the charge whose stored response answers a retry, if err is about one.
func paidCharge(err error) *ledger.Charge {
	refusal, ok := errors.AsType[*billing.PaymentError](err)
	// A retry that paid afresh must come again until that payment is on record.
	if !ok || refusal.Code != billing.CodeAlreadyPaid || errors.Is(err, billing.ErrUnrecorded) {
		return nil
	}
	if refusal.Charge == nil || refusal.Charge.ResultRef != responseAsset(refusal.Charge.ID) {
		return nil
	}
	return refusal.Charge
}

func (h *paidHandler) refuse(w http.ResponseWriter, r *http.Request, err error) {
	problem := problemFor(err)
	clientLeft := r.Context().Err() != nil && errors.Is(err, context.Canceled) && !errors.Is(err, billing.ErrUnrecorded)
	if problem.Status >= http.StatusInternalServerError && !clientLeft {
		h.log(r, err)
	}
	problem.ServeHTTP(w, r)
}

func (h *paidHandler) log(r *http.Request, err error) {
	h.opts.Logger.ErrorContext(r.Context(), "daybook: serving a paid request", "pattern", r.Pattern, "error", err)
}
