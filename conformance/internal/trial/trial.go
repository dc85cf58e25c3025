// Package trial runs random calls on a backend, and holds every answer to the
// model's: one call at a time in [Sequential], and from several DBs while
// requests fail in [Concurrent].
package trial

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/conformance/internal/model"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

// Backend is the database on trial.
type Backend struct {
	Conns   []driver.Conn // one for each DB; they may be the same
	Dialect driver.Dialect

	// NewPrefix returns a table prefix that was never used, and may drop the tables of earlier ones.
	NewPrefix func() string

	// SessionSQL holds statements that succeed, and change their session and nothing else.
	// In [Concurrent], each Commit ends with one, and in every other round more such
	// commits keep coming beside the calls. No answer may depend on that.
	SessionSQL []string

	// Wire, if set, makes the faults of [Concurrent] in place of a fault.Conn.
	Wire Wire
}

// Wire is what lies between the Conns and their server. Its faults test the
// Conns themselves: what they make of an error, of half a reply, or of none.
type Wire interface {
	// Disturb arranges for at most so many faults.
	Disturb(random *rand.Rand, faults int)
	// Settle ends the faults, and returns how many have struck. No earlier request takes effect after it.
	Settle() (struck int)
	// MadeUp reports whether an error is the wire's own, and not the server's.
	MadeUp(err error) bool
}

// Tally counts what a trial has done.
type Tally struct {
	Checked int64 // calls whose answer was held to the model's
	Faults  int64 // requests that were given a fault
	Unknown int64 // writes that ended with an unknown outcome; they are not among Checked
	Appends int64 // that [Tally.Retention] made beside compactions; they are not among Checked either
}

// stores is what the model and the real stores have in common.
type stores interface {
	Append(context.Context, events.Input) (events.Event, error)
	AppendAll(context.Context, []events.Input) ([]events.Event, error)
	Get(ctx context.Context, assetID string, version int64) (events.Event, error)
	GetByKey(ctx context.Context, assetID, key string) (events.Event, error)
	Version(ctx context.Context, assetID string) (int64, error)
	LastID(context.Context) (int64, error)
	List(ctx context.Context, assetID string, afterVersion int64) ([]events.Event, error)
	ListAll(context.Context, events.ListOptions) ([]events.Event, error)
	ListFromCheckpoints(context.Context, events.CheckpointOptions) ([]events.Event, error)
	CreateTag(context.Context, events.TagInput) (events.Tag, error)
	GetTag(ctx context.Context, assetID, name string) (events.Tag, error)
	ListTags(ctx context.Context, assetID string) ([]events.Tag, error)
	DeleteTag(ctx context.Context, assetID, name string) (bool, error)
	Consumers(context.Context) ([]events.Consumer, error)
	ResetConsumer(ctx context.Context, name string, afterID int64) error
	DeleteConsumer(ctx context.Context, name string) (bool, error)
	CatchUp(context.Context, string, events.Handler, events.ConsumeOptions) (int64, error)
	Compact(context.Context, events.CompactOptions) (events.CompactReport, error)
	Erase(context.Context, string, events.Actor) (events.EraseReport, error)
	PurgeKeys(context.Context, time.Time) (int64, error)

	OpenAuthorization(context.Context, ledger.AuthorizationInput) (ledger.Authorization, bool, error)
	GetAuthorization(ctx context.Context, id string) (ledger.Authorization, error)
	ReplaceAuthorizationData(ctx context.Context, id string, data any) error
	CreateCharge(context.Context, ledger.ChargeInput) (ledger.Result, error)
	TransitionCharge(context.Context, ledger.Transition) (ledger.Result, error)
	GetCharge(ctx context.Context, id string) (ledger.Charge, error)
	History(ctx context.Context, id string) ([]ledger.HistoryEntry, error)
	PendingCharges(context.Context, time.Time) iter.Seq2[ledger.Charge, error]
	SpendSince(ctx context.Context, payer string, since time.Time) (ledger.Spend, error)
	Claim(ctx context.Context, scope, key string, expiresAt time.Time) (bool, error)
	PurgeClaims(context.Context) (int64, error)
	Audit(context.Context) (ledger.AuditReport, error)
	amendingLedger

	Commit(context.Context, []model.Part) (model.Committed, error)
}

// start is the time at which every trial's clock begins.
var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// clock moves only when the trial moves it, so that the model knows each stored time.
type clock struct{ sinceStart atomic.Int64 }

func (c *clock) now() time.Time  { return start.Add(time.Duration(c.sinceStart.Load())) }
func (c *clock) set(t time.Time) { c.sinceStart.Store(int64(t.Sub(start))) }

// realStores is both stores on a DB of their own.
type realStores struct {
	*events.Store
	*ledger.Ledger
	db     *core.DB
	prefix string

	sessionSQL []string
	commits    atomic.Int64
}

func open(ctx context.Context, conn driver.Conn, dialect driver.Dialect, prefix string, c *clock) (*realStores, error) {
	s := &realStores{db: core.New(conn, dialect, core.Options{}), prefix: prefix}
	var err error
	if s.Store, err = events.Open(ctx, s.db, events.Options{TablePrefix: prefix, Clock: c.now}); err == nil {
		s.Ledger, err = ledger.Open(ctx, s.db, ledger.Options{TablePrefix: prefix, Clock: c.now})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening the stores: %w", err), s.db.Close())
	}
	return s, nil
}

func (s *realStores) verify(ctx context.Context) error {
	_, err := s.db.Verify(ctx, core.VerifyOptions{},
		events.Tables(events.Options{TablePrefix: s.prefix}), ledger.Tables(ledger.Options{TablePrefix: s.prefix}))
	return err
}

// nextSessionSQL returns a write with the next of the statements that change a session, if there are any.
func (s *realStores) nextSessionSQL() []core.Write {
	if len(s.sessionSQL) == 0 {
		return nil
	}
	sql := s.sessionSQL[int(s.commits.Add(1))%len(s.sessionSQL)]
	return []core.Write{core.StageSQL(driver.Statement{SQL: sql})}
}

func (s *realStores) Commit(ctx context.Context, parts []model.Part) (model.Committed, error) {
	writes := make([]core.Write, len(parts))
	for i, p := range parts {
		switch {
		case p.Expect != nil && p.Expect.Filter != nil:
			writes[i] = s.StageExpectNone(*p.Expect.Filter, p.Expect.AfterID)
		case p.Expect != nil:
			writes[i] = s.StageExpect(p.Expect.AssetID, p.Expect.Version)
		case p.Create != nil:
			writes[i] = s.StageCreateCharge(*p.Create)
		case p.Move != nil:
			writes[i] = s.StageTransitionCharge(*p.Move)
		case p.Grant != nil:
			writes[i] = s.StageGrant(*p.Grant)
		case p.BeginRefund != nil:
			writes[i] = s.StageBeginRefund(*p.BeginRefund)
		case p.FinishRefund != nil:
			writes[i] = s.StageFinishRefund(*p.FinishRefund)
		default:
			writes[i] = s.StageAppendAll(p.Append)
		}
	}
	report, err := s.db.Commit(ctx, slices.Concat(writes, s.nextSessionSQL())...)
	results := make([]model.PartResult, len(parts))
	for i, w := range writes {
		switch w := w.(type) {
		case *core.Staged[[]events.Event]:
			results[i].Events = w.Result()
		case *core.Staged[ledger.Result]:
			results[i].Result = w.Result()
		case *core.Staged[ledger.Granted]:
			results[i].Granted = w.Result()
		case *core.Staged[ledger.RefundResult]:
			results[i].Refund = w.Result()
		}
	}
	return model.Committed{Replayed: report.Replayed, Parts: results}, err
}
