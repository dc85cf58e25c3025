package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/driver"
)

// write is one call that changes the ledger. It runs by itself, or is staged for a Commit.
type write[T any] struct {
	// invalid is why the input was refused. If it is set, nothing else need be.
	invalid error
	needs
	// eventless marks a write to claims, which has no event and so leaves the log alone.
	eventless bool
	// plan adds the locks and statements to an attempt. Their decoders fill in result.
	plan func(a *attempt, result *T)
}

// needs is what must be known before a write can be planned.
type needs struct {
	// chargeID is a stored charge whose authorization the write has to lock.
	chargeID string
	// feature, if set, names something that format 1's tables cannot hold.
	feature string
}

// attempt is one plan for a write.
type attempt struct {
	*engine.Write
	ledger *Ledger

	// staged says that the write is part of a Commit, which a refusal must abort.
	staged bool
	// retried says that an earlier attempt guessed wrongly, so this one trusts no hint.
	retried bool
	// authorizationID is that of the charge in needs, or "" if none is known.
	authorizationID string

	// refusal is set when the rows are decoded, unless the write is staged.
	refusal error
}

// maxAttempts is generous. A second attempt guesses nothing, and fails only if
// its charge is created, or the tables are migrated, at that very moment.
const maxAttempts = 5

// newAttempt reads what the plan needs and the process does not remember. Attempts count from 1.
func (l *Ledger) newAttempt(ctx context.Context, n needs, number int) (*attempt, error) {
	if number > maxAttempts {
		return nil, fmt.Errorf("%w: the write found other records than had just been read, %d times", ErrInconsistent, maxAttempts)
	}
	a := &attempt{ledger: l, retried: number > 1}
	var err error
	switch {
	case n.feature != "":
		err = l.requireFormat2Tables(ctx, n.feature)
	case a.retried:
		_, err = l.findFormat2Tables(ctx)
	}
	if err != nil || n.chargeID == "" {
		return a, err
	}

	if !a.retried {
		a.authorizationID = l.hints.authorizationOf.get(n.chargeID)
	}
	if a.authorizationID == "" && l.needsLocks() {
		a.authorizationID, err = l.readAuthorizationOf(ctx, n.chargeID)
	}
	return a, err
}

// run commits the write, in a group with whatever else is waiting.
func (w write[T]) run(ctx context.Context, l *Ledger) (T, error) {
	var none T
	if w.invalid != nil {
		return none, w.invalid
	}
	for number := 1; ; number++ {
		a, err := l.newAttempt(ctx, w.needs, number)
		if err != nil {
			return none, err
		}
		var result T
		a.Write = l.engine.NewWrite()
		w.plan(a, &result)
		if err := w.commit(ctx, a); err != nil {
			return none, ownError(err)
		}
		if a.refusal == nil {
			return result, nil
		}
		if !errors.Is(a.refusal, engine.ErrResolveAgain) {
			return none, a.refusal
		}
	}
}

func (w write[T]) commit(ctx context.Context, a *attempt) error {
	l := a.ledger
	if l.log == nil || w.eventless {
		return l.engine.Run(ctx, a.Write)
	}
	if err := l.log.AwaitListeners(ctx); err != nil {
		return err
	}
	release, err := l.log.Hold()
	if err != nil {
		return err
	}
	l.log.Lock(a.Write)
	err = l.engine.Run(ctx, a.Write)
	release()
	l.log.Deliver(ctx, a.Write)
	return err
}

// stage makes the write a part of a Commit.
func (w write[T]) stage(l *Ledger) *core.Staged[T] {
	return (*core.Staged[T])(engine.Stage(l.engine, func(_ *engine.Engine, result *T) (engine.Part, error) {
		var a *attempt
		attempts := 0
		part := engine.Part{
			Resolve: func(ctx context.Context) (err error) {
				attempts++
				a, err = l.newAttempt(ctx, w.needs, attempts)
				return err
			},
			Plan: func(commit *engine.Write) {
				a.Write = commit
				a.staged = true
				w.plan(a, result)
			},
		}
		if l.log != nil && !w.eventless {
			part = l.withLog(part)
		}
		return part, w.invalid
	}))
}

// withLog does for a part of a Commit what write.commit does for a write by itself.
func (l *Ledger) withLog(part engine.Part) engine.Part {
	var planned *engine.Write
	commitCtx := context.Background()
	return engine.Part{
		Hold: l.log.Hold,
		Resolve: func(ctx context.Context) error {
			commitCtx = ctx //nolint:fatcontext // Finish is given none.
			if err := l.log.AwaitListeners(ctx); err != nil {
				return err
			}
			return part.Resolve(ctx)
		},
		Plan: func(commit *engine.Write) {
			planned = commit
			l.log.Lock(commit)
			part.Plan(commit)
		},
		Finish: func(error) { l.log.Deliver(commitCtx, planned) },
	}
}

// lock makes the write exclusive of all others on one record, whether or not that exists yet.
func (a *attempt) lock(table string, key ...string) {
	a.LockNames(a.ledger.lockName(table, key...))
}

// lockAuthorizationOf locks the authorization of the charge in needs, and returns
// the value for the SQL to compare with the charge's own. NULL skips the
// comparison. If the charge was not found, the value is "", which is no
// authorization's ID: a charge that has appeared since cannot move without its lock.
func (a *attempt) lockAuthorizationOf(chargeID string) (locked any) {
	if !a.ledger.needsLocks() {
		return nil
	}
	if a.Locks(a.ledger.lockName("charges", chargeID)) {
		// An earlier part of the Commit creates the charge, and holds the lock.
		return nil
	}
	if a.authorizationID != "" {
		a.lock("authorizations", a.authorizationID)
	}
	return a.authorizationID
}

// guard aborts the Commit if query gives a verdict. A charge that the error shows is read after the rollback.
func (a *attempt) guard(query driver.Statement, about subject) {
	l := a.ledger
	a.Guard(query, func(ctx context.Context, verdict string) error {
		if about.chargeID == "" || !refusals[verdict].showsCharge {
			return l.refuse(verdict, about, nil)
		}
		charge, err := l.GetCharge(ctx, about.chargeID)
		switch {
		case err == nil:
			return l.refuse(verdict, about, &charge)
		case errors.Is(err, ErrNotFound):
			return l.refuse(verdict, about, nil)
		case refusals[verdict].status == StatusExists:
			// It is this read that confirms that a failover cannot lose the charge.
			return fmt.Errorf("the commit was refused, and reading the charge that it met failed: %w", err)
		}
		return errors.Join(l.refuse(verdict, about, nil), err)
	})
}

// newToken returns a stamp for the rows that one statement writes. An imported row has 0.
func newToken() int64 { return 1 + rand.Int64N(math.MaxInt64) }
