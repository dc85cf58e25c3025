package transfer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

var (
	errOvertaken = errors.New("another import has taken over the target")
	errLanded    = errors.New("an earlier attempt at the write has committed")
)

// claim is one import's hold on its stores: a random token in the importing
// column of their format tables. Each of its writes requires the token and
// replaces it. So a write that is sent twice runs once, and an import that has
// been overtaken by another, which cannot tell it from a dead one, writes no more.
type claim struct {
	engine *engine.Engine
	stores []Store
	token  int64
	fresh  bool // no earlier import has left anything
}

// newToken is never 0, and stays exact in a driver that returns integers as float64.
func newToken() int64 { return 1 + rand.Int64N(maxCount) }

// claimStores marks the stores, if all are empty, in one batch that also creates
// their tables. It passes over one that does not exist, if the export names only others.
func claimStores(ctx context.Context, e *engine.Engine, stores []Store, h *header) (*claim, error) {
	c := &claim{engine: e, token: newToken()}
	w := e.NewWrite()
	w.Repeatable = true
	w.MayBlock()
	marked := false
	for _, s := range stores {
		s, wanted, err := s.prepareTarget(ctx, w, h)
		if err != nil {
			return nil, fmt.Errorf("the %s: %w", s.Title, err)
		}
		if !wanted {
			continue
		}
		c.stores = append(c.stores, s)
		w.LockNames(s.Schema.LockName(s.prefix))
		w.Guard(s.statement(s.occupiedSQL(), nil), func(context.Context, string) error {
			return fmt.Errorf("%w, but the %s with the prefix %q has data", ErrNotEmpty, s.Title, s.prefix)
		})
		w.Add(func(results []driver.Rows) error {
			marked = marked || len(results[0].Values) > 0
			return nil
		}, s.statement("SELECT id FROM "+s.formatTable()+" WHERE importing <> 0", nil))
		w.Add(nil, s.mark(c.token), s.setFormat(max(h.Formats[s.Name], 1)))
	}
	if err := e.Run(ctx, w); err != nil {
		return nil, err
	}
	c.fresh = !marked
	return c, nil
}

// prepareTarget returns the store with the tables that it will have once w has
// run, and adds to w the DDL of one that does not exist.
func (s Store) prepareTarget(ctx context.Context, w *engine.Write, h *header) (target Store, wanted bool, err error) {
	state, err := s.inspectToWrite(ctx)
	if err != nil {
		return s, false, err
	}
	err = state.Err()
	absent := errors.Is(err, schema.ErrNoSchema)
	switch {
	case absent && len(h.Stores) > 0 && !slices.Contains(h.Stores, s.Name):
		return s, false, nil
	case absent && !s.noCreate:
		for _, sql := range s.Schema.Statements(s.engine.Dialect(), s.prefix) {
			w.Add(nil, engine.Statement(sql))
		}
		s.Layout = s.with(func(*schema.Migration) bool { return true })
		return s, true, nil
	case err != nil && !errors.Is(err, schema.ErrImportIncomplete):
		return s, false, err
	}
	if !s.noCreate && len(h.Migrations) > 0 {
		state, err = state.TryQuick(ctx, s.engine)
		if err != nil {
			return s, false, err
		}
	}
	for _, a := range s.additions {
		if h.needs(a.Migration) && !state.Applied(a.Migration) {
			return s, false, state.NeedsMigration(a.Migration)
		}
	}
	if s.Head != "" {
		// An append that is in flight must be seen by the guard against data, not commit just after it.
		w.LockLog(s.prefix.Name(s.Head))
	}
	s.Layout = s.with(state.Applied)
	return s, true, nil
}

func (s Store) formatTable() string { return "{" + s.Schema.FormatTable + "}" }

func (s Store) mark(token int64) driver.Statement {
	return s.statement("UPDATE "+s.formatTable()+" SET importing = CAST(:token AS BIGINT)", sqltext.Args{"token": token})
}

func (s Store) setFormat(format int64) driver.Statement {
	return s.statement("UPDATE "+s.formatTable()+" SET version = CAST(:format AS BIGINT)", sqltext.Args{"format": format})
}

// occupiedSQL gives a verdict if the store has data that is not an unfinished import's.
func (s Store) occupiedSQL() string {
	conditions := make([]string, len(s.Tables))
	for i, t := range s.Tables {
		conditions[i] = t.holdsAnythingSQL()
	}
	return "SELECT 'occupied' FROM " + s.formatTable() + " WHERE importing = 0 AND (" + strings.Join(conditions, " OR ") + ")"
}

func (c *claim) storeOf(t *Table) Store {
	return c.stores[slices.IndexFunc(c.stores, func(s Store) bool { return slices.Contains(s.Tables, t) })]
}

// write runs statements exactly once, if the claim still holds.
func (c *claim) write(ctx context.Context, statements ...driver.Statement) error {
	next := newToken()
	w := c.newWrite(next)
	w.Add(nil, statements...)
	if err := c.engine.Run(ctx, w); err != nil && !errors.Is(err, errLanded) {
		return err
	}
	c.token = next
	return nil
}

func (c *claim) newWrite(next int64) *engine.Write {
	w := c.engine.NewWrite()
	w.Repeatable = true
	w.MayBlock()
	for _, s := range c.stores {
		w.LockNames(s.Schema.LockName(s.prefix))
		otherToken := "SELECT CAST(importing AS TEXT) FROM " + s.formatTable() + " WHERE importing <> CAST(:token AS BIGINT)"
		w.Guard(s.statement(otherToken, sqltext.Args{"token": c.token}),
			func(_ context.Context, found string) error {
				if next != 0 && found == strconv.FormatInt(next, 10) {
					return errLanded
				}
				if w.Repeated() && found == "0" {
					return errors.New("the target is complete, but the reply that would say by which import was lost")
				}
				return errOvertaken
			})
		w.Add(nil, s.mark(next))
	}
	return w
}

// release lets all the stores be opened, at once.
func (c *claim) release(ctx context.Context) error { return c.engine.Run(ctx, c.newWrite(0)) }

// unlessOvertaken returns err, unless another import is the cause of it.
func (c *claim) unlessOvertaken(ctx context.Context, err error) error {
	if err != nil && errors.Is(c.write(ctx), errOvertaken) {
		return errOvertaken
	}
	return err
}

// clear removes, in steps, what an earlier import stored.
func (c *claim) clear(ctx context.Context) error {
	if c.fresh {
		return nil
	}
	for _, s := range c.stores {
		for _, t := range slices.Backward(s.Tables) {
			if err := c.clearTable(ctx, s, t); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *claim) clearTable(ctx context.Context, s Store, t *Table) error {
	for {
		left, err := s.Query(ctx, "SELECT 1 AS anything WHERE "+t.holdsAnythingSQL(), nil)
		if err != nil || len(left) == 0 {
			return err
		}
		if err := c.write(ctx, s.statement(t.clearSQL(), nil)); err != nil {
			return err
		}
	}
}
