package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/driver"
)

// Import fills empty stores from an export. From the moment that the header has
// been accepted until all has been stored and checked, no store of it can be opened.
//
// With resume, stores that already hold exactly this export are a success too.
func Import(ctx context.Context, e *engine.Engine, in io.Reader, sources []Source, resume bool, progress func(done, total int64)) (Report, error) {
	stores, err := bind(e, sources)
	if err != nil {
		return Report{}, err
	}
	layouts := make([]*Layout, len(stores))
	for i, s := range stores {
		layouts[i] = s.Layout
	}
	t := newTally(progress)
	if err := rehearse(ctx, in, layouts, e.Dialect(), t); err != nil {
		return Report{}, err
	}
	file, err := newReader(in, layouts, e.Dialect())
	if err != nil {
		return Report{}, err
	}
	c, err := claimStores(ctx, e, stores, &file.header)
	if resume && errors.Is(err, ErrNotEmpty) {
		return confirmEarlierImport(ctx, e, sources, file, t, err)
	}
	if err != nil {
		return Report{}, err
	}
	t.total = file.header.Records
	if err := fill(ctx, c, file, t); err != nil {
		if errors.Is(err, errOvertaken) {
			return Report{}, err
		}
		return Report{}, fmt.Errorf("%w (%w)", err, unfinished{})
	}
	err = c.release(ctx)
	if errors.Is(err, engine.ErrOutcomeUnknown) {
		// The last batch leaves no token to tell by, but the content does.
		same, compareErr := holdsExactly(ctx, e, sources, file)
		if same && compareErr == nil {
			return t.Report, nil
		}
	}
	if err != nil {
		return Report{}, fmt.Errorf("finishing the import: %w", err)
	}
	return t.Report, nil
}

// confirmEarlierImport succeeds if the stores, which are not empty, hold the file and nothing else.
func confirmEarlierImport(ctx context.Context, e *engine.Engine, sources []Source, file *reader, t *tally, notEmpty error) (Report, error) {
	t.total = file.header.Records
	for {
		r, more, err := file.next()
		if err != nil || ctx.Err() != nil {
			return Report{}, cmp.Or(err, ctx.Err())
		}
		if !more {
			break
		}
		t.add(r.table)
	}
	same, err := holdsExactly(ctx, e, sources, file)
	if err != nil {
		return Report{}, fmt.Errorf("%w; comparing it with the export: %w", notEmpty, err)
	}
	if !same {
		return Report{}, fmt.Errorf("%w, which is not that of this export", notEmpty)
	}
	t.show()
	t.Warnings = append(t.Warnings, "the target already held this export, so nothing was written")
	return t.Report, nil
}

// holdsExactly compares the stores with a file that has been read to its end. Equal stores give equal exports.
func holdsExactly(ctx context.Context, e *engine.Engine, sources []Source, file *reader) (bool, error) {
	x := newExport(io.Discard, nil)
	err := x.runInSnapshot(ctx, e, sources)
	if err != nil || x.closing != file.closing {
		return false, err
	}
	// A snapshot does not wait for a standby, and the last batch may not have reached it.
	_, err = existing(engine.WithConfirmedReads(ctx), e, sources)
	return err == nil, err
}

// rehearse reads all of an input that can be read again, so that a bad file leaves the target untouched.
func rehearse(ctx context.Context, in io.Reader, layouts []*Layout, dialect *driver.Dialect, t *tally) error {
	seeker, ok := in.(io.Seeker)
	if !ok {
		return nil
	}
	start, err := seeker.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil //nolint:nilerr // An os.File that is a pipe cannot seek.
	}
	file, err := newReader(in, layouts, dialect)
	for more := true; more && err == nil; {
		if file.records%maxBatchRows == 0 {
			t.show()
		}
		_, more, err = file.next()
		err = cmp.Or(err, ctx.Err())
	}
	if err == nil {
		_, err = seeker.Seek(start, io.SeekStart)
	}
	return err
}

// unfinished ends the error of an import that has left its mark on the stores.
type unfinished struct{}

func (unfinished) Error() string { return "the target cannot be opened until an import succeeds" }
func (unfinished) Unwrap() error { return schema.ErrImportIncomplete }

func fill(ctx context.Context, c *claim, file *reader, t *tally) error {
	if err := c.clear(ctx); err != nil {
		return fmt.Errorf("removing what an earlier import left: %w", err)
	}
	t.show()
	if err := load(ctx, c, file, t); err != nil {
		return err
	}
	v := &verification{tally: t}
	for _, s := range c.stores {
		if err := checkCounts(ctx, s, t); err != nil {
			return c.unlessOvertaken(ctx, err)
		}
		if err := v.checkRules(ctx, s); err != nil {
			return err
		}
		for _, table := range s.Tables {
			if table.Warning != "" && t.Records[table.Record] > 0 {
				t.Warnings = append(t.Warnings, table.Warning)
			}
		}
	}
	return c.unlessOvertaken(ctx, v.verdict(fmt.Errorf("%w: its records contradict each other", ErrInvalidExport)))
}

// load stores the records. The last batch waits for the closing line.
func load(ctx context.Context, c *claim, file *reader, t *tally) error {
	b := newBatch(c.engine.Dialect())
	firstLine := file.line + 1
	flush := func() error {
		if err := c.write(ctx, b.take()...); err != nil {
			return fmt.Errorf("storing the records from line %d to line %d: %w", firstLine, file.line, err)
		}
		firstLine = file.line
		t.show()
		return nil
	}
	for {
		r, more, err := file.next()
		if err != nil {
			return err
		}
		if !more {
			return flush()
		}
		if !b.hasRoomFor(r) {
			if err := flush(); err != nil {
				return err
			}
		}
		b.add(c.storeOf(r.table), r)
		t.add(r.table)
	}
}

// checkCounts notices a program that opened the store before the import began, and has written to it.
func checkCounts(ctx context.Context, s Store, t *tally) error {
	tables := slices.DeleteFunc(slices.Clone(s.Tables), func(table *Table) bool { return table.Counters })
	sql := "SELECT 0 AS unused"
	for i, table := range tables {
		sql += fmt.Sprintf(", (SELECT count(*) FROM %s) AS count_%d", table.From, i)
	}
	values, err := s.Query(ctx, sql, nil)
	if err != nil {
		return err
	}
	r := row.Only(values)
	r.Int()
	for _, table := range tables {
		stored := r.Int()
		if r.Err() == nil && stored != t.Records[table.Record] {
			return fmt.Errorf("another program wrote to the %s during the import: it has %d %s records, and the export has %d",
				s.Title, stored, table.Record, t.Records[table.Record])
		}
	}
	return r.Err()
}
