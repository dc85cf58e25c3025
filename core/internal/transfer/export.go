package transfer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"slices"

	"github.com/daybook/daybook/core/internal/engine"
)

// Export writes the stores as they were at one moment. It reads a snapshot where
// the Conn has one, and then none of the checks for a changed source can fail.
//
// Otherwise the moment is that of Layout.Pin. A table that it does not cover is read
// once before it and once after, for the output; rows that are the same both times
// were so in between. Only then is the closing line written.
func Export(ctx context.Context, e *engine.Engine, out io.Writer, sources []Source, progress func(done, total int64)) (Report, error) {
	x := newExport(out, progress)
	if err := x.runInSnapshot(ctx, e, sources); err != nil {
		return Report{}, err
	}
	return x.Report, nil
}

func newExport(out io.Writer, progress func(done, total int64)) *export {
	return &export{writer: newWriter(out), tally: newTally(progress), before: map[*Table]fingerprint{}, views: map[*Table]View{}}
}

func (x *export) runInSnapshot(ctx context.Context, e *engine.Engine, sources []Source) error {
	return e.InSnapshot(ctx, func(snapshot *engine.Engine) error {
		stores, err := existing(ctx, snapshot, sources)
		if err != nil {
			return err
		}
		return x.run(ctx, stores)
	})
}

type export struct {
	*writer
	*tally
	before map[*Table]fingerprint
	views  map[*Table]View
}

func (x *export) run(ctx context.Context, stores []Store) error {
	// A backup that no import would accept must not pass for one.
	v := &verification{tally: x.tally}
	for _, s := range stores {
		if err := v.checkRules(ctx, s); err != nil {
			return err
		}
	}
	if err := v.verdict(ErrDamaged); err != nil {
		return err
	}
	if err := x.fixMoment(ctx, stores); err != nil {
		return err
	}
	h, err := x.describe(ctx, stores)
	if err != nil {
		return err
	}
	x.total = h.Records
	if err := x.writeHeader(h); err != nil {
		return err
	}
	for _, s := range stores {
		for _, t := range s.Tables {
			write := x.writeUnchanged
			if t.Pinned {
				write = x.writeView
			}
			if err := write(ctx, s, t); err != nil {
				return err
			}
		}
	}
	return x.writeClosing(x.done)
}

func (x *export) fixMoment(ctx context.Context, stores []Store) (err error) {
	showProgress := func([]Row) error {
		x.show()
		return nil
	}
	for _, s := range stores {
		for _, t := range s.Tables {
			if t.Pinned {
				continue
			}
			x.before[t], err = takeFingerprint(ctx, s, t, showProgress)
			if err != nil {
				return err
			}
		}
	}
	for _, s := range stores {
		if s.Pin == nil {
			continue
		}
		x.views, err = s.Pin(ctx, s)
		if err != nil {
			return err
		}
	}
	for _, s := range stores {
		for _, t := range s.Tables {
			if t.View == nil {
				continue
			}
			x.views[t], err = t.View(ctx, s, x.views)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// describe returns the header, once the moment is fixed.
func (x *export) describe(ctx context.Context, stores []Store) (header, error) {
	h := header{Stores: []string{}, Formats: map[string]int64{}}
	for _, s := range stores {
		// A format is raised by the write that needs it, so a number read after the moment is high enough.
		state, err := s.Schema.Inspect(ctx, s.engine, s.prefix)
		if err != nil {
			return header{}, err
		}
		for _, m := range s.Schema.Migrations() {
			if len(state.Missing(m)) != len(s.state.Missing(m)) {
				return header{}, fmt.Errorf("%w: the %s was migrated", ErrSourceChanged, s.Title)
			}
		}
		// A store that holds nothing is left out, since it equals one that does not exist.
		records := x.count(s.Tables)
		if records == 0 {
			continue
		}
		h.Stores = append(h.Stores, s.Name)
		h.Records += records
		if state.Format > 1 {
			h.Formats[s.Name] = state.Format
		}
		for _, a := range s.additions {
			if x.count(a.Tables) > 0 && !h.needs(a.Migration) {
				h.Migrations = append(h.Migrations, a.Migration.Number)
			}
		}
	}
	return h, nil
}

// count returns how many records of tables the export will hold.
func (x *export) count(tables []*Table) int64 {
	var records int64
	for _, t := range tables {
		records += x.before[t].rows + x.views[t].Count + int64(len(x.views[t].Rows))
	}
	return records
}

func (x *export) writeUnchanged(ctx context.Context, s Store, t *Table) error {
	after, err := takeFingerprint(ctx, s, t, x.writeRows)
	if err == nil && after != x.before[t] {
		return fmt.Errorf("%w: its %s records were written to", ErrSourceChanged, t.Record)
	}
	return err
}

func (x *export) writeView(ctx context.Context, s Store, t *Table) error {
	view := x.views[t]
	if view.Holds == nil {
		return x.writeRows(view.Rows)
	}
	for page, err := range s.pages(ctx, t) {
		if err != nil {
			return err
		}
		last := view.Last != nil && view.Last(page[len(page)-1])
		if err := x.writeRows(slices.DeleteFunc(slices.Clone(page), func(r Row) bool { return !view.Holds(r) })); err != nil {
			return err
		}
		if last {
			break
		}
	}
	if x.Records[t.Record] != view.Count {
		return fmt.Errorf("%w: %s", ErrSourceChanged, view.Loss)
	}
	return nil
}

func (x *export) writeRows(rows []Row) error {
	for _, r := range rows {
		problems := r.problems()
		if problems != nil {
			return fmt.Errorf("%w: %v: %w", ErrDamaged, r, problems[0])
		}
		if err := x.writeRecord(r); err != nil {
			return err
		}
		x.add(r.table)
	}
	x.show()
	return nil
}

// fingerprint stands for a table's content. It covers the local columns too,
// which tell a row that was changed and changed back from one that was left alone.
type fingerprint struct {
	rows int64
	sum  [sha256.Size]byte
}

// takeFingerprint reads a table, and gives each page to visit.
func takeFingerprint(ctx context.Context, s Store, t *Table, visit func([]Row) error) (fingerprint, error) {
	var rows int64
	sum := sha256.New()
	for page, err := range s.pages(ctx, t) {
		if err == nil {
			err = visit(page)
		}
		if err != nil {
			return fingerprint{}, err
		}
		for _, r := range page {
			r.addTo(sum)
		}
		rows += int64(len(page))
	}
	return fingerprint{rows, [sha256.Size]byte(sum.Sum(nil))}, nil
}

func (r Row) addTo(sum hash.Hash) {
	for _, value := range r.values {
		if text, ok := value.(string); ok {
			fmt.Fprintf(sum, "%d:%s", len(text), text)
		} else {
			fmt.Fprintf(sum, "%v;", value)
		}
	}
}
