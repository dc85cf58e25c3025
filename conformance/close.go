package conformance

import (
	"context"
	"errors"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
)

func init() {
	topic("close",
		testCase{"a store finishes its appends and then refuses every call", func(t *fixture) {
			s := t.spiedStore()
			t.checkClosing(s, s.Close)
			t.wantLog(t.storeOn(s.db, events.Options{}), 1, 2, 3)
		}},
		testCase{"a DB does the same and leaves the caller's Conn open", func(t *fixture) {
			s := t.spiedStore()
			t.checkClosing(s, s.db.Close)
			t.wantErr(errorOf(s.db.Execute(t.ctx, t.note(1))), core.ErrClosed)
			t.wantErr(errorOf(events.Open(t.ctx, s.db, events.Options{TablePrefix: t.prefix})), core.ErrClosed)
			t.wantLog(t.store(), 1, 2, 3)
		}},
		testCase{"a store ends followers whose database does not answer", closeEndsStalledFollowers},
		testCase{"a listener may close the store", listenerMayClose},
		testCase{"a store waits for its part of a Commit", closeWaitsForCommit},
	)
}

// checkClosing closes a log with one event, one append in flight and another queued.
func (t *fixture) checkClosing(s spied, closeIt func() error) {
	t.addOne(s.Store, input("a", "x"))
	f := t.follow(t.ctx, s.Store, events.FollowOptions{PollInterval: neverPoll})
	f.want(1)
	staged := s.StageAppend(input("a", "late"))

	release := t.holdBatch(s.spy, func() error { return t.tryAdd(s.Store, input("a", "in flight")) })
	queued := t.queueAppend(t.ctx, s.Store, input("a", "queued"))
	closed := t.background(closeIt)
	f.wantEnd(events.ErrClosed)
	t.ok(errors.Join(release(), queued(), closed(), closeIt()))

	s.reads.take()
	s.batches.take()
	for name, err := range map[string]error{
		"Append":              errorOf(s.Append(t.ctx, input("a", "late"))),
		"AppendAll":           t.tryAdd(s.Store),
		"Check":               s.Check(input("a", "late")),
		"Commit":              errorOf(s.db.Commit(t.ctx, staged)),
		"Get":                 errorOf(s.Get(t.ctx, "a", 1)),
		"Version":             errorOf(s.Version(t.ctx, "a")),
		"LastID":              errorOf(s.LastID(t.ctx)),
		"List":                errorOf(s.List(t.ctx, "a", 0)),
		"ListAll":             errorOf(s.ListAll(t.ctx, events.ListOptions{})),
		"ListFromCheckpoints": errorOf(s.ListFromCheckpoints(t.ctx, events.CheckpointOptions{})),
		"Scan":                errorOf(gather(s.Scan(t.ctx, events.ListOptions{}))),
		"Follow":              errorOf(gather(s.Follow(t.ctx, events.FollowOptions{}))),
		"Subscribe":           errorOf(s.Subscribe(func(events.Event) {}, events.SubscribeOptions{})),
		"SubscribeRejections": errorOf(s.SubscribeRejections(func(error, events.Input) {})),
		"CreateTag":           errorOf(s.CreateTag(t.ctx, tagInput("a", "t", 1))),
		"GetTag":              errorOf(s.GetTag(t.ctx, "a", "t")),
		"ListTags":            errorOf(s.ListTags(t.ctx, "")),
		"DeleteTag":           errorOf(s.DeleteTag(t.ctx, "a", "t")),
		"Compact":             errorOf(s.Compact(t.ctx, compactAll())),
		"Consume":             s.Consume(t.ctx, "c", ignorePage, events.ConsumeOptions{}),
		"CatchUp":             errorOf(s.CatchUp(t.ctx, "c", ignorePage, events.ConsumeOptions{})),
		"Consumers":           errorOf(s.Consumers(t.ctx)),
		"ResetConsumer":       s.ResetConsumer(t.ctx, "c", 0),
		"DeleteConsumer":      errorOf(s.DeleteConsumer(t.ctx, "c")),
		"Erase":               errorOf(s.Erase(t.ctx, "a", events.User("u1"))),
		"Scrub":               s.Scrub(t.ctx),
		"PurgeKeys":           errorOf(s.PurgeKeys(t.ctx, time.Now())),
	} {
		if !errors.Is(err, events.ErrClosed) {
			t.Errorf("%s after Close gave %v, want ErrClosed", name, err)
		}
	}
	equal(t, "requests after Close", s.reads.take()+s.batches.take(), 0)
}

func closeWaitsForCommit(t *fixture) {
	s, other := t.spiedStore(), t.store()
	release := t.holdBatch(s.spy, func() error { return errorOf(s.db.Commit(t.ctx, s.StageAppend(input("a", "x")))) })
	var lastAtClose int64
	closed := t.background(func() (err error) {
		if err = s.Close(); err == nil {
			lastAtClose, err = other.LastID(t.ctx)
		}
		return err
	})
	t.follow(t.ctx, s.Store, events.FollowOptions{PollInterval: neverPoll}).wantEnd(events.ErrClosed)
	t.wantLog(other)
	t.ok(errors.Join(release(), closed()))
	equal(t, "last ID when Close returned", lastAtClose, 1)
}

func closeEndsStalledFollowers(t *fixture) {
	s := t.spiedStore()
	stalled := make(chan struct{})
	stall := func(ctx context.Context, _ func() error) error {
		stalled <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	}
	s.reads.next(stall, stall)
	following := t.background(func() error { return errorOf(gather(s.Follow(t.ctx, events.FollowOptions{}))) })
	consuming := t.background(func() error { return s.Consume(t.ctx, "c", ignorePage, events.ConsumeOptions{}) })
	receive(t, "the first read", stalled)
	receive(t, "the second read", stalled)
	t.ok(s.Close())
	t.wantErr(following(), events.ErrClosed)
	t.wantErr(consuming(), events.ErrClosed)
	t.ok(t.ctx.Err())
}

func listenerMayClose(t *fixture) {
	s := t.store()
	closed := make(chan error, 2)
	t.subscribe(s, "", func(events.Event) { closed <- s.Close() })
	t.commitNew(t.db, s.StageAppend(input("a", "x")), s.StageAppend(input("a", "x")))
	t.ok(receive(t, "the listener", closed))
	t.wantErr(t.tryAdd(s, input("a", "x")), events.ErrClosed)
}
