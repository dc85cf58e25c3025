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
func claimStores(ctx context.Context, e *engine.Engine, stores []Store, names []string) (*claim, error) {
	c := &claim{engine: e, token: newToken()}
	w := e.NewWrite()
	w.Repeatable = true
	marked := false
	for _, s := range stores {
		err := s.Schema.Ensure(ctx, e, s.prefix, false)
		absent := errors.Is(err, schema.ErrNoSchema)
		switch {
		case errors.Is(err, schema.ErrImportIncomplete):
		case absent && len(names) > 0 && !slices.Contains(names, s.Name):
			continue
		case absent && !s.noCreate:
			for _, sql := range s.Schema.Statements(e.Dialect(), s.prefix) {
				w.Add(nil, engine.Statement(sql))
			}
		case err != nil:
			return nil, fmt.Errorf("the %s: %w", s.Title, err)
		}
		c.stores = append(c.stores, s)
		w.LockNames(s.lockName())
		w.Guard(s.statement("SELECT 'occupied' FROM <format> WHERE importing = 0 AND ("+s.holdsAnything()+")"),
			func(context.Context, string) error {
				return fmt.Errorf("%w, but the %s with the prefix %q has data", ErrNotEmpty, s.Title, s.prefix)
			})
		w.Add(func(results []driver.Rows) error {
			marked = marked || len(results[0].Values) > 0
			return nil
		}, s.statement("SELECT id FROM <format> WHERE importing <> 0"), s.mark(c.token))
	}
	if err := e.Run(ctx, w); err != nil {
		return nil, err
	}
	c.fresh = !marked
	return c, nil
}

// lockName is the name under which package schema creates the store's tables.
func (s Store) lockName() string { return "schema\x00" + s.prefix.Name(s.Schema.FormatTable) }

func (s Store) statement(template string, args ...any) driver.Statement {
	return engine.Statement(s.prefix.Expand(strings.ReplaceAll(template, "<format>", "{"+s.Schema.FormatTable+"}")), args...)
}

func (s Store) mark(token int64) driver.Statement {
	return s.statement("UPDATE <format> SET importing = CAST(? AS BIGINT)", token)
}

// holdsAnything is a condition that the store is not as it was created.
func (s Store) holdsAnything() string {
	conditions := make([]string, len(s.Tables))
	for i, t := range s.Tables {
		conditions[i] = t.holdsAnything()
	}
	return strings.Join(conditions, " OR ")
}

func (t *Table) holdsAnything() string {
	if t.Counters {
		return "EXISTS (SELECT 1 FROM " + t.From + " WHERE " + joinColumns(t.counters(), " OR ", func(c *Column) string { return c.name + " <> 0" }) + ")"
	}
	return "EXISTS (SELECT 1 FROM " + t.From + ")"
}

func (t *Table) counters() []Column { return t.Columns[t.KeyWidth:] }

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
	for _, s := range c.stores {
		w.LockNames(s.lockName())
		w.Guard(s.statement("SELECT CAST(importing AS TEXT) FROM <format> WHERE importing <> CAST(? AS BIGINT)", c.token),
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
			step := fmt.Sprintf("DELETE FROM %[1]s WHERE (%[2]s) IN (SELECT %[2]s FROM %[1]s LIMIT %[3]d)", t.From, t.keyList(), maxBatchRows)
			if t.Counters {
				step = "UPDATE " + t.From + " SET " + joinColumns(t.counters(), ", ", func(c *Column) string { return c.name + " = 0" })
			}
			for {
				left, err := s.Query(ctx, "SELECT 1 AS anything WHERE "+t.holdsAnything())
				if err != nil {
					return err
				}
				if len(left) == 0 {
					break
				}
				if err := c.write(ctx, s.statement(step)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
