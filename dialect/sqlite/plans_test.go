package sqlite_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

// planner is a Conn that shows each statement's query plan to a test before it runs it.
type planner struct {
	driver.Conn
	see func(sql, plan string)
}

func (p *planner) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	if err := p.explain(ctx, s); err != nil {
		return driver.Rows{}, err
	}
	return p.Conn.Execute(ctx, s)
}

func (p *planner) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	if err := p.explain(ctx, batch...); err != nil {
		return nil, err
	}
	return p.Conn.Transact(ctx, batch)
}

func (p *planner) explain(ctx context.Context, statements ...driver.Statement) error {
	if p.see == nil {
		return nil
	}
	for _, s := range statements {
		rows, err := p.Conn.Execute(ctx, driver.Statement{SQL: "EXPLAIN QUERY PLAN " + s.SQL, Args: s.Args})
		if err != nil {
			return err
		}
		var plan strings.Builder
		for _, step := range rows.Values {
			fmt.Fprintln(&plan, step[3])
		}
		p.see(s.SQL, plan.String())
	}
	return nil
}

var (
	// A step that reads the whole of a table that grows with the log, under its name or an alias.
	scanPattern = regexp.MustCompile(`(?m)^(SCAN (daybook_events|daybook_event_keys|daybook_event_tags|[eckt])\b|SEARCH [eckt] USING AUTOMATIC).*`)
	// A step that walks the log, or the tags, by ID.
	walkPattern = regexp.MustCompile(`(?m)^SEARCH \w+ USING INTEGER PRIMARY KEY \(rowid[<>].*`)
	sortPattern = regexp.MustCompile(`(?m)^USE TEMP B-TREE FOR ORDER BY`)
)

func TestQueryPlansUseIndexes(t *testing.T) {
	for _, setBased := range []bool{false, true} {
		conn, dialect := &planner{Conn: open(t, "")}, sqlite.Dialect()
		dialect.SetBasedInserts = setBased
		ctx, db := t.Context(), core.New(conn, dialect, core.Options{})
		s, err := events.Open(ctx, db, events.Options{})
		must(t, err)

		// forbid applies to the calls after it.
		plans := 0
		forbid := func(patterns ...*regexp.Regexp) {
			conn.see = func(sql, plan string) {
				plans++
				for _, pattern := range patterns {
					// Erasing counts the few IDs that a consumer's stored failure spans.
					boundedWalk := pattern == walkPattern && strings.HasPrefix(sql, "UPDATE daybook_event_consumer_failures")
					if step := pattern.FindString(plan); step != "" && !boundedWalk {
						t.Errorf("%s\nin the plan\n%sof %s", step, plan, sql)
					}
				}
			}
		}
		keyed := func(key string, expected int64) events.Input {
			in := input("a", "edit", 1)
			in.IdempotencyKey, in.ExpectedVersion = key, &expected
			return in
		}
		types := []string{"snap"}
		ignore := func(context.Context, []events.Event) ([]driver.Statement, error) { return nil, nil }

		forbid(scanPattern)
		must(t, errors.Join(
			errorOf(s.Append(ctx, keyed("1", 0))),
			errorOf(s.AppendAll(ctx, []events.Input{keyed("2", 1), keyed("3", 2)})),
			errorOf(db.Commit(ctx, s.StageAppendAll([]events.Input{keyed("4", 3), keyed("5", 4)}))),
			errorOf(s.Append(ctx, input("a", "snap", 1))),
			errorOf(s.AppendAll(ctx, []events.Input{input("a", "edit", 1), input("b", "edit", 1)})),
			errorOf(s.ListTags(ctx, "")),
			errorOf(s.CatchUp(ctx, "all", ignore, events.ConsumeOptions{})),
		))

		// A page of the log is read in order, not sorted out of all that follows it.
		forbid(scanPattern, sortPattern)
		must(t, errorOf(s.ListAll(ctx, events.ListOptions{AfterID: 1, BeforeID: 5, TypePrefix: "e", NewestFirst: true})))

		// What concerns one asset costs nothing for the others.
		forbid(scanPattern, walkPattern, sortPattern)
		must(t, errors.Join(
			errorOf(s.Get(ctx, "a", 1)),
			errorOf(s.Version(ctx, "a")),
			errorOf(s.List(ctx, "a", 1)),
			errorOf(s.ListAll(ctx, events.ListOptions{AssetID: "a", AfterID: 1, BeforeID: 5, TypePrefix: "e", NewestFirst: true})),
			errorOf(s.ListFromCheckpoints(ctx, events.CheckpointOptions{AssetID: "a", CheckpointTypes: types})),
			errorOf(s.CreateTag(ctx, events.TagInput{AssetID: "a", Name: "t", Version: 1, Actor: events.User("u1")})),
			errorOf(s.GetTag(ctx, "a", "t")),
			errorOf(s.CatchUp(ctx, "one", ignore, events.ConsumeOptions{AssetID: "a", PageSize: 2})),
		))

		forbid(scanPattern, walkPattern)
		must(t, errors.Join(
			errorOf(s.ListTags(ctx, "a")),
			errorOf(s.ListFromCheckpoints(ctx, events.CheckpointOptions{CheckpointTypes: types})),
			s.ResetConsumer(ctx, "slow", 3),
			errorOf(s.Compact(ctx, events.CompactOptions{CheckpointTypes: types, AllAssets: true, SkipReclaim: true})),
			errorOf(s.DeleteTag(ctx, "a", "t")),
			errorOf(s.PurgeKeys(ctx, time.Now())),
			errorOf(s.Erase(ctx, "a", events.User("u1"))),
			db.Close(),
		))
		if plans < 50 {
			t.Errorf("only %d plans were seen", plans)
		}
	}
}
