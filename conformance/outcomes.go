package conformance

import (
	"context"
	"errors"
	"slices"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("outcomes",
		testCase{"retries what is transient and reports what is not", retriesTransientFailures},
		testCase{"calls a lost reply unknown and does not repeat the write", lostReplyIsUnknown},
		testCase{"calls a context that ends during the commit unknown", contextEndsInFlight},
		testCase{"repeats keyed appends and stores them once", repeatsKeyedAppends},
		testCase{"stays unknown when the repeat fails", failedRepeatStaysUnknown},
	)
}

var (
	errInjected  = errors.New("a failure that the case injected")
	errTransient = driver.Mark(errInjected, driver.ErrRolledBack, driver.ErrRetryable)
	errFinal     = driver.Mark(errInjected, driver.ErrRolledBack)
)

func retriesTransientFailures(t *fixture) {
	s := t.spiedStore()
	s.batches.next(failing(errTransient), failing(errTransient))
	t.addOne(s.Store, input("a", "x"))
	s.reads.next(losingReply(driver.Mark(errInjected, driver.ErrRetryable)))
	t.wantLog(s.Store, 1)

	s.batches.next(failing(errFinal))
	err := t.tryAdd(s.Store, keyed("k", input("a", "x")))
	t.wantErr(err, errInjected)
	t.wantDefinite(err)

	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	s.batches.next(failing(errTransient), func(context.Context, func() error) error {
		cancel()
		return errTransient
	})
	_, err = s.Append(ctx, input("a", "x"))
	t.wantErr(err, context.Canceled)
	t.wantErr(err, errInjected)
	t.wantDefinite(err)

	impatient := core.New(s.spy, t.Dialect, core.Options{RetryTimeout: -1})
	defer impatient.Close()
	s.batches.next(failing(errTransient))
	t.wantErr(errorOf(impatient.Transact(t.ctx, []driver.Statement{{SQL: "SELECT 1 AS one"}})), errInjected)
	t.wantLog(s.Store, 1)
}

func lostReplyIsUnknown(t *fixture) {
	s := t.spiedStore()
	t.createNotes()
	rejected := t.recordRejections(s.Store)
	// That trying again may help does not make it safe.
	lost := driver.Mark(errInjected, driver.ErrRetryable)
	for _, write := range []func() error{
		func() error { return t.tryAdd(s.Store, input("a", "x")) },
		func() error { return t.tryAdd(s.Store, expecting(1, input("a", "x"))) },
		func() error { return t.tryAdd(s.Store, keyed("1", input("a", "x")), input("a", "x")) },
		func() error { return errorOf(s.CreateTag(t.ctx, tagInput("a", "t", 1))) },
		func() error { return errorOf(s.db.Transact(t.ctx, []driver.Statement{t.note(1)})) },
		func() error {
			return errorOf(s.db.Commit(t.ctx, s.StageAppend(input("a", "x")), core.StageSQL(t.note(2))))
		},
	} {
		s.batches.next(losingReply(lost))
		err := write()
		t.wantErr(err, core.ErrOutcomeUnknown)
		t.wantErr(err, errInjected)
		equal(t, "batches", s.batches.take(), 1)
	}
	s.reads.next(losingReply(lost))
	t.wantErr(errorOf(s.db.Execute(t.ctx, t.note(3))), core.ErrOutcomeUnknown)
	t.wantLog(s.Store, idRange(1, 5)...)
	t.wantNotes(1, 2, 3)
	equal(t, "rejections heard", rejected.errs, nil)
}

func contextEndsInFlight(t *fixture) {
	s := t.spiedStore()
	for _, in := range []events.Input{input("a", "x"), keyed("k", input("a", "x"))} {
		ctx, cancel := context.WithCancel(t.ctx)
		// Not every driver's error matches the context's.
		s.batches.next(followedBy(func() error {
			cancel()
			return errInjected
		}))
		_, err := s.Append(ctx, in)
		cancel()
		t.wantErr(err, core.ErrOutcomeUnknown)
		t.wantErr(err, context.Canceled)
	}
	t.wantLog(s.Store, 1, 2)
}

func repeatsKeyedAppends(t *fixture) {
	s := t.spiedStore()
	heard := t.record(s.Store, "")
	s.batches.next(losingReply(errInjected), losingReply(errInjected))
	stored := t.add(s.Store, keyed("1", expecting(0, input("a", "x"))), keyed("2", input("b", "x")))
	s.batches.next(failing(errInjected))
	stored = append(stored, t.addOne(s.Store, keyed("3", input("a", "x"))))

	staged := s.StageAppend(keyed("4", input("a", "x")))
	s.batches.next(losingReply(errInjected))
	t.ok(errorOf(s.db.Commit(t.ctx, staged)))
	stored = append(stored, staged.Result())
	equal(t, "the log", t.wholeLog(s.Store), stored)
	equal(t, "events heard", heard.events(), stored)
}

func failedRepeatStaysUnknown(t *fixture) {
	s := t.spiedStore()
	wantUnknown := func(err error) {
		t.Helper()
		t.wantErr(err, core.ErrOutcomeUnknown)
		if errors.Is(err, driver.ErrRolledBack) {
			t.Fatalf("the error %q says both that the outcome is unknown and that nothing was written", err)
		}
	}
	s.batches.next(losingReply(errInjected), failing(errFinal))
	wantUnknown(t.tryAdd(s.Store, keyed("1", input("a", "x"))))

	// The first request may still be on its way, and be accepted later.
	s.batches.next(failing(errInjected))
	wantUnknown(t.tryAdd(s.Store, keyed("2", expecting(2, input("a", "x")))))
	t.wantLog(s.Store, 1)

	s.batches.next(slices.Repeat([]hook{failing(errInjected)}, 100)...)
	wantUnknown(t.tryAdd(s.Store, keyed("3", input("a", "x"))))
}
