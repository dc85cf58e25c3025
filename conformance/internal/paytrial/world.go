package paytrial

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// Message is what a process sends to the World: a call to the provider, or news of a client.
type Message struct {
	Kind      string
	Key       string // the provider's idempotency key
	ChargeID  string
	Reference string    // of a payment
	Account   string    // the ID of an authorization
	ExpiresAt time.Time // of a grant
	Micros    int64
	Completed bool      // the charge's work is done
	Call      *PaidCall // with prepay
}

// The kinds of message.
const (
	// Calls to the provider.
	msgPrepay     = "prepay"
	msgHold       = "hold"
	msgSettle     = "settle"
	msgRefund     = "refund"
	msgRefundPart = "refund-part"
	msgRelease    = "release"
	msgLookup     = "lookup"

	// News of a client.
	msgServed    = "served"     // Serve returned nil
	msgReturned  = "returned"   // Serve returned, and did not ask for the proof to be presented again
	msgAskRefund = "ask-refund" // it is about to ask for a refund
	msgAskGrant  = "ask-grant"  // it is about to make a grant
	msgRevoked   = "revoked"    // Revoke returned nil
	msgWait      = "wait"       // an hour passes
)

// Reply is the World's answer to a Message.
type Reply struct {
	Outcome   string // "" for success
	Reference string
	Refunded  bool // with a lookup that found a payment
	Now       time.Time
}

// The outcomes of a call to the provider that did not succeed.
const (
	rejected   = "rejected"
	unanswered = "unanswered"
	pending    = "pending"
)

// payment is money that the provider took.
type payment struct{ taken, returned int64 }

// providerCharge is what the provider and the clients know of one charge.
type providerCharge struct {
	reference string // of the payment that Settle took
	held      bool
	heldLate  bool // the hold came after a release
	released  bool
	fenced    bool // a lookup has promised that no money will move

	served, returned, refundAsked bool
}

// World is the provider, the clock and the clients' memory. It is safe for concurrent use.
type World struct {
	mu     sync.Mutex
	random *rand.Rand
	now    time.Time
	calm   bool // the provider no longer fails

	payments   map[string]*payment
	charges    map[string]*providerCharge
	replies    map[string]Reply     // by idempotency key
	unanswered map[string]PaidCall  // prepaid calls that got no lasting answer, by their payment
	grants     map[string][]Message // that were asked for, by account
	revokedAt  map[string]time.Time // when each revocation was first acknowledged
	violations []error

	faults int64
}

// NewWorld returns a World whose provider fails as the seed decides.
func NewWorld(seed uint64) *World {
	return &World{
		random: rand.New(rand.NewPCG(seed, 1)), now: start,
		payments: map[string]*payment{}, charges: map[string]*providerCharge{},
		replies: map[string]Reply{}, unanswered: map[string]PaidCall{},
		grants: map[string][]Message{}, revokedAt: map[string]time.Time{},
	}
}

// start is the time at which every trial's clock begins.
var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// Handle takes one message.
func (w *World) Handle(m Message) Reply {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.now = w.now.Add(time.Millisecond)
	charge := w.charge(m.ChargeID)

	var reply Reply
	switch m.Kind {
	case msgPrepay:
		reply.Reference = w.take(m.Micros)
		call := *m.Call
		call.Payment = reply.Reference
		w.unanswered[reply.Reference] = call
	case msgHold:
		charge.held, charge.heldLate = true, charge.released
	case msgServed:
		charge.served = true
	case msgReturned:
		charge.returned = true
		delete(w.unanswered, m.Reference)
	case msgAskRefund:
		charge.refundAsked = true
	case msgAskGrant:
		w.grants[m.Account] = append(w.grants[m.Account], m)
	case msgRevoked:
		w.revokedAt[m.Account] = cmp.Or(w.revokedAt[m.Account], w.now)
	case msgWait:
		w.now = w.now.Add(time.Hour)
	default:
		reply = w.callOverNetwork(m, charge)
	}
	reply.Now = w.now
	return reply
}

func (w *World) charge(id string) *providerCharge {
	if w.charges[id] == nil {
		w.charges[id] = &providerCharge{}
	}
	return w.charges[id]
}

// fails reports whether a fault befalls the call, as it does one time in so many.
func (w *World) fails(oneIn int) bool {
	if w.calm || w.random.IntN(oneIn) > 0 {
		return false
	}
	w.faults++
	return true
}

// callOverNetwork may lose a call to the provider, or its reply.
func (w *World) callOverNetwork(m Message, charge *providerCharge) Reply {
	// If both the provider and the database fail just after a late hold, only the log has it.
	if !charge.heldLate && w.fails(10) {
		return Reply{Outcome: unanswered}
	}
	var reply Reply
	switch m.Kind {
	case msgSettle:
		reply = w.settle(m, charge)
	case msgRefund, msgRefundPart:
		reply = w.refund(m, charge)
	case msgRelease:
		w.release(m, charge)
	case msgLookup:
		reply = w.lookUp(m, charge)
	default:
		w.violatef("unknown message %q", m.Kind)
	}
	if w.fails(10) {
		return Reply{Outcome: unanswered}
	}
	return reply
}

func (w *World) take(micros int64) (reference string) {
	reference = fmt.Sprint("payment-", len(w.payments)+1)
	w.payments[reference] = &payment{taken: micros}
	return reference
}

func (w *World) settle(m Message, charge *providerCharge) Reply {
	reply, repeated := w.replies[m.Key]
	switch {
	case repeated:
		return reply
	case charge.fenced || w.fails(8):
		reply.Outcome = rejected
	default:
		charge.reference, charge.held = w.take(m.Micros), false
		reply.Reference = charge.reference
	}
	w.replies[m.Key] = reply
	return reply
}

// paymentFor returns the payment that a call names, or else the one that was taken for its charge.
func (w *World) paymentFor(m Message, charge *providerCharge) (reference string, found *payment) {
	reference = m.Reference
	if reference == "" {
		reference = charge.reference
	}
	return reference, w.payments[reference]
}

func (w *World) refund(m Message, charge *providerCharge) Reply {
	reply, repeated := w.replies[m.Key]
	if repeated {
		return reply
	}
	reply.Reference = "refund-" + m.Key
	if w.fails(6) {
		reply.Outcome = pending
		return reply
	}
	if m.Kind == msgRefundPart && w.fails(5) {
		reply.Outcome = rejected
		w.replies[m.Key] = reply
		return reply
	}
	reference, paid := w.paymentFor(m, charge)
	if paid == nil || m.Micros > paid.taken-paid.returned {
		w.violatef("the provider was asked by %s to refund %d micros of %q, which is %+v", m.Key, m.Micros, reference, paid)
		return Reply{Outcome: rejected}
	}
	paid.returned += m.Micros
	w.replies[m.Key] = reply
	return reply
}

// release drops the charge's hold, and returns what moved during its verification.
func (w *World) release(m Message, charge *providerCharge) {
	charge.held, charge.released = false, true
	paid := w.payments[m.Reference]
	if paid != nil {
		paid.returned = paid.taken
	}
}

func (w *World) lookUp(m Message, charge *providerCharge) Reply {
	reference, paid := w.paymentFor(m, charge)
	if paid == nil {
		// Completed work is settled next, so only other charges end here.
		charge.fenced = !m.Completed
		return Reply{}
	}
	return Reply{Reference: reference, Refunded: paid.returned == paid.taken}
}

func (w *World) violatef(format string, args ...any) {
	w.violations = append(w.violations, fmt.Errorf(format, args...))
}
