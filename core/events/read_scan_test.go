package events_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/daybook/daybook/core/events"
)

// A scan's first two pages have pageRows events, its third twice as many, and the rest four times.
const pageRows = 1024

// scanIDs calls each, if it is not nil, in the loop's body.
func (r *readRig) scanIDs(s *events.Store, opts events.ListOptions, each func(events.Event)) (ids []int64) {
	r.t.Helper()
	for e, err := range s.Scan(r.t.Context(), opts) {
		r.ok(err)
		ids = append(ids, e.ID)
		if each != nil {
			each(e)
		}
	}
	return ids
}

func (r *readRig) listIDs(s *events.Store, opts events.ListOptions) (ids []int64) {
	r.t.Helper()
	all, err := s.ListAll(r.t.Context(), opts)
	r.ok(err)
	for _, e := range all {
		ids = append(ids, e.ID)
	}
	return ids
}

func TestScanGivesWhatListAllDoesWhereverItsGuessesFail(t *testing.T) {
	r := newReadRig(t)
	s := r.open("")
	r.add(s, 13*pageRows+10, anEvent("a", "x"))
	r.add(s, 5, anEvent("gap", "x"))
	r.add(s, 13*pageRows, anEvent("b", "y"))
	_, err := s.Erase(t.Context(), "gap", events.User("u1"))
	r.ok(err)

	for _, opts := range []events.ListOptions{
		{}, {Limit: 12*pageRows + 1}, {Limit: 12 * pageRows}, {AfterID: 7, BeforeID: 12*pageRows + 8}, {AssetID: "a"}, {TypePrefix: "y"},
	} {
		for _, opts.NewestFirst = range []bool{false, true} {
			if got, want := r.scanIDs(s, opts, nil), r.listIDs(s, opts); !slices.Equal(got, want) {
				t.Errorf("Scan(%+v) gave %d events, and ListAll %d or others", opts, len(got), len(want))
			}
		}
	}
}

func TestScanFetchesAheadYetSeesWhatItsLoopChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReadRig(t)
		s := r.open("")
		r.add(s, 13*pageRows, anEvent("a", "x"))
		r.add(s, 10, anEvent("erased", "x"))
		r.add(s, 8*pageRows, anEvent("a", "x"))

		ids := r.scanIDs(s, events.ListOptions{}, func(e events.Event) {
			switch e.ID {
			case 4*pageRows + 1:
				synctest.Wait()
				if read := r.rows.Load(); read/pageRows != 16 {
					t.Errorf("%d rows were read by the start of the fourth page, want those of six pages", read)
				}
				_, err := s.Erase(t.Context(), "erased", events.User("u1"))
				r.ok(err)
			case 20 * pageRows:
				synctest.Wait() // The last page has been fetched.
				r.add(s, 1, anEvent("a", "x"))
			}
		})
		if want := r.listIDs(s, events.ListOptions{}); !slices.Equal(ids, want) {
			t.Errorf("Scan gave %d events, want the %d that exist", len(ids), len(want))
		}
	})
}

func TestScanThrowsAwayFewRowsForTheirSize(t *testing.T) {
	const size = 12 * pageRows
	r := newReadRig(t)
	s := r.open("")
	in := anEvent("a", "x")
	in.Metadata = map[string]string{"note": strings.Repeat("x", 2100)} // too much for the longest page
	r.add(s, size, in)

	before := r.rows.Load()
	scanned := len(r.scanIDs(s, events.ListOptions{}, nil))
	if read := r.rows.Load() - before; scanned != size || read > size+pageRows {
		t.Errorf("%d rows were read for %d events, want about %d", read, scanned, size)
	}
}
