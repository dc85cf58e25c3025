package conformance

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/daybook/daybook/core/events"
)

func init() {
	topic("tags",
		testCase{"lists tags in the order of their creation", tagsKeepOrder},
		testCase{"lists more tags than fit a page", tagsArePaged},
		testCase{"refuses in the documented order", tagRefusals},
		testCase{"gives a name to one of several racing writers", tagRaceHasOneWinner},
	)
}

func tagInput(assetID, name string, version int64) events.TagInput {
	return events.TagInput{AssetID: assetID, Name: name, Version: version, Actor: events.User("u1")}
}

func (t *fixture) tag(s *events.Store, assetID, name string, version int64) events.Tag {
	t.Helper()
	tag, err := s.CreateTag(t.ctx, tagInput(assetID, name, version))
	t.ok(err)
	return tag
}

func (t *fixture) listTags(s *events.Store, assetID string) []events.Tag {
	t.Helper()
	tags, err := s.ListTags(t.ctx, assetID)
	t.ok(err)
	return tags
}

func (t *fixture) untag(s *events.Store, assetID, name string) (existed bool) {
	t.Helper()
	existed, err := s.DeleteTag(t.ctx, assetID, name)
	t.ok(err)
	return existed
}

func tagsKeepOrder(t *fixture) {
	// The clock stands still, so the order cannot come from it.
	now := time.UnixMilli(1e12).UTC()
	s := t.storeOn(t.db, events.Options{Clock: func() time.Time { return now }})
	t.add(s, input("a", "x"), input("a", "x"), input("b", "x"))
	first, err := s.CreateTag(t.ctx, events.TagInput{AssetID: "a", Name: "z", Message: "it's\n?", Version: 2, Actor: events.System("ci")})
	t.ok(err)
	equal(t, "created tag", first, events.Tag{AssetID: "a", Name: "z", Message: "it's\n?", Version: 2, Actor: events.System("ci"), CreatedAt: now})
	got, err := s.GetTag(t.ctx, "a", "z")
	t.ok(err)
	equal(t, "tag read back", got, first)

	otherAsset, sameEvent := t.tag(s, "b", "z", 1), t.tag(s, "a", "Z", 2)
	equal(t, "tags of one asset", t.listTags(s, "a"), []events.Tag{first, sameEvent})
	equal(t, "existed", []bool{t.untag(s, "a", "z"), t.untag(s, "a", "z")}, []bool{true, false})
	t.wantErr(errorOf(s.GetTag(t.ctx, "a", "z")), events.ErrNotFound)
	again := t.tag(s, "a", "z", 1)
	equal(t, "all tags", t.listTags(s, ""), []events.Tag{otherAsset, sameEvent, again})
	t.wantLog(s, 1, 2, 3)
}

func tagRefusals(t *fixture) {
	s := t.store()
	t.add(s, stream("a", "x", "x")...)
	taken := t.tag(s, "a", "taken", 1)
	t.wantErr(errorOf(s.CreateTag(t.ctx, tagInput("a", "", 9))), events.ErrInvalidInput)
	for _, in := range []events.TagInput{tagInput("a", "taken", 9), tagInput("a", "free", 0), tagInput("b", "free", 1)} {
		unknown := errorAs[*events.UnknownEventError](t, errorOf(s.CreateTag(t.ctx, in)))
		equal(t, "unknown event", *unknown, events.UnknownEventError{AssetID: in.AssetID, Version: in.Version})
	}
	conflict := errorAs[*events.TagConflictError](t, errorOf(s.CreateTag(t.ctx, tagInput("a", "taken", 2))))
	equal(t, "conflict", *conflict, events.TagConflictError{AssetID: "a", Name: "taken"})
	equal(t, "tags", t.listTags(s, ""), []events.Tag{taken})
}

func tagRaceHasOneWinner(t *fixture) {
	stores := t.twoStores()
	t.addOne(stores[0], input("a", "x"))
	// Each name is wanted by both stores.
	names := awkwardTexts[:6]
	errs := atOnce(2*len(names), func(i int) error { return errorOf(stores[i%2].CreateTag(t.ctx, tagInput("a", names[i/2], 1))) })
	for i := range names {
		if errs[2*i] != nil && errs[2*i+1] != nil {
			t.Fatalf("neither writer got the name: %v", errors.Join(errs[2*i], errs[2*i+1]))
		}
		_ = errorAs[*events.TagConflictError](t, errors.Join(errs[2*i], errs[2*i+1]))
	}
	equal(t, "number of tags", len(t.listTags(stores[0], "a")), len(names))
}

func tagsArePaged(t *fixture) {
	s := t.spiedStore()
	release := t.holdAppend(s)
	names := generate(260, strconv.Itoa)
	waits := generate(len(names), func(i int) func() error {
		return t.queue(t.ctx, func(ctx context.Context) error { return errorOf(s.CreateTag(ctx, tagInput("held", names[i], 1))) })
	})
	t.ok(errors.Join(release(), waitAll(waits...)))
	for _, assetID := range []string{"", "held"} {
		tags := t.listTags(s.Store, assetID)
		equal(t, "names", generate(len(tags), func(i int) string { return tags[i].Name }), names)
	}
}
