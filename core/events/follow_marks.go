package events

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// A restore from a backup, or a failover that loses commits, takes the end off a
// log. New events then get the same IDs, so a cursor alone cannot tell.
//
// A tail therefore keeps marks: a little of each of the last events that it has
// passed. Every statement that reads on from there compares them with the log,
// in the same snapshot. If one differs, a page comes back empty, and the look at
// the end of the log that follows says why. A tail that keeps up with the whole
// log has a quicker way to the same answer, in readOverMarks.

// ErrRewound matches a follower that has passed events which the log no longer
// holds under their IDs, as after a restore from a backup, or a failover that lost
// commits. What was built from those events has to be built again.
var ErrRewound = errors.New("events: the log has been rewound")

const (
	// One mark is not enough: an append that is sent again keeps its time, and may get its old ID.
	maxMarks     = 4
	maxMarkBytes = 256
)

// mark stands for the event that had an ID. Its text is the start of that event's description.
type mark struct {
	id   int64
	text string
}

// describeEvent, followed by its data, is the description of {events} AS m. markOf must agree with it.
const describeEvent = `CAST(m.created_at AS TEXT) || ' ' || CAST(m.version AS TEXT) || ' ' || m.asset_id || ' ' || m.event_type || ' '`

func markOf(e *Event) mark {
	data := e.Data[:min(len(e.Data), maxMarkBytes)]
	return newMark(e.ID, fmt.Sprintf("%d %d %s %s %s", e.CreatedAt.UnixMilli(), e.Version, e.AssetID, e.Type, data))
}

func newMark(id int64, description string) mark {
	start := description[:min(len(description), maxMarkBytes)]
	return mark{id, strings.ToValidUTF8(start, "")} // The cut may have split a character.
}

// marksOf returns marks for the last of a page's events.
func marksOf(page []Event) []mark {
	var marks []mark
	for i := max(len(page)-maxMarks, 0); i < len(page); i++ {
		marks = append(marks, markOf(&page[i]))
	}
	return marks
}

// replacedMarks selects the IDs of :marks that now belong to other events. An
// event that is gone proves nothing, since it may have been compacted or erased.
// The OFFSET hides the number of marks from PostgreSQL, which would plan anew for each call.
const replacedMarks = `
			SELECT seen.id FROM (SELECT * FROM :marks(id BIGINT, start TEXT) AS marks {if ArrayLists} OFFSET 0 {end}) AS seen
			WHERE seen.start <> (
				SELECT substr(` + describeEvent + ` || substr(m.data, 1, 256), 1, length(seen.start))
				FROM {events} AS m WHERE m.id = seen.id)`

// andMarksHold is a condition for a statement that has the argument of markList.
const andMarksHold = `
		{if marks} AND NOT EXISTS (` + replacedMarks + `) {end}`

// logIsRewound is a condition for the guard of a write that moves a stored cursor. It
// has the argument of markList. A cursor goes back with its log, so its owner need only read again.
const logIsRewound = `(1 = 0
		{if marks} OR EXISTS (` + replacedMarks + `)
		OR EXISTS (SELECT 1 FROM :marks(id BIGINT) AS seen WHERE seen.id > ` + headID + `) {end})`

func markList(marks []mark) *sqltext.List {
	list := sqltext.NewList("id", "start")
	for _, m := range marks {
		list.Add(m.id, m.text)
	}
	return list
}

// readOverMarks starts a page a few events early, and compares those with the marks
// itself. Comparing in SQL costs several times as much as reading one new event.
//
// Unless it has checked every mark and found it to hold, it leaves the tail as it was.
func (t *tail) readOverMarks(ctx context.Context) (page tailPage, checked bool, err error) {
	// Smaller pages, as a consumer may have, would take in large events, which are not worth reading twice.
	if len(t.marks) == 0 || !t.pager.selectsAll() || t.pager.rows < maxPageRows {
		return tailPage{}, false, nil
	}
	first, last := t.cursor, t.cursor
	for _, m := range t.marks {
		first, last = min(first, m.id), max(last, m.id)
	}
	if t.cursor-first >= maxMarks {
		return tailPage{}, false, nil
	}

	p := *t.pager
	p.afterID, p.marks = max(first-1, 0), nil
	rows, err := p.readWindow(ctx)
	// A page that ends before the last mark was cut at a large event, or the log is too short.
	if err != nil || p.afterID < last {
		return tailPage{}, false, err
	}
	// An event that cannot be decoded may be one that the tail has passed, and need not stop it.
	events, err := decodeAll(rows, readEvent)
	if err != nil || !holdIn(events, t.marks) {
		return tailPage{}, false, nil //nolint:nilerr // If the event is new, the usual read reports it.
	}
	*t.pager = p
	return tailPage{events: eventsAfter(events, t.cursor), cursor: p.afterID, marks: marksOf(events), caughtUp: p.done}, true, nil
}

// holdIn is replacedMarks for a page that spans the marks. It reports whether none is replaced.
func holdIn(page []Event, marks []mark) bool {
	for _, m := range marks {
		rest := eventsAfter(page, m.id-1)
		if len(rest) > 0 && rest[0].ID == m.id && !strings.HasPrefix(markOf(&rest[0]).text, m.text) {
			return false
		}
	}
	return true
}

// eventsAfter returns the events of a page that come after an ID.
func eventsAfter(page []Event, id int64) []Event {
	first, _ := slices.BinarySearchFunc(page, id+1, func(e Event, id int64) int { return cmp.Compare(e.ID, id) })
	return page[first:]
}

// remember adds the marks of a page up to its cursor. A tail's marks are never changed in place.
func (t *tail) remember(page *tailPage) {
	marks := slices.Clip(t.marks)
	for _, m := range page.marks {
		isNew := len(marks) == 0 || marks[len(marks)-1].id < m.id
		if isNew && m.id > 0 && m.id <= page.cursor {
			marks = append(marks, m)
		}
	}
	t.marks = marks[max(len(marks)-maxMarks, 0):]
}

var endOfLogSQL = catalog.Add("end of the log", `
	SELECT last_id,
		{if Standbys} CAST(pg_is_in_recovery() AS INTEGER) {else} 0 {end} AS standby,
		(SELECT `+describeEvent+` FROM {events} AS m WHERE m.id = last_id) AS description,
		{if marks} coalesce((SELECT min(id) FROM (`+replacedMarks+`) AS replaced), 0) {else} 0 {end} AS replaced_id
	FROM {event_log}`)

// readEnd returns a mark for the log's last ID, which only on a standby may be
// short of the cursor. It fails unless the log still has what the marks stand for.
func (s *Store) readEnd(ctx context.Context, cursor int64, marks []mark) (mark, error) {
	var standby bool
	var replacedID int64
	end, err := selectOne(ctx, s, endOfLogSQL, sqltext.Args{"marks": markList(marks)}, func(r *row.Reader) mark {
		lastID := r.Int()
		standby = r.Int() != 0
		description := r.OptionalText()
		replacedID = r.Int()
		return newMark(lastID, description)
	})
	switch {
	case err != nil:
		return mark{}, err
	case replacedID != 0:
		return mark{}, replacedError(replacedID)
	case end.id >= cursor || standby:
		return end, nil
	}
	err = fmt.Errorf("%w: it is at ID %d, and the log ends at ID %d; was the database restored or replaced?", ErrCursorAhead, cursor, end.id)
	if len(marks) > 0 {
		err = fmt.Errorf("%w: %w", ErrRewound, err)
	}
	return mark{}, err
}

func replacedError(id int64) error {
	return fmt.Errorf("%w: ID %d now belongs to another event; was the database restored, or did a failover lose commits?", ErrRewound, id)
}

// Fingerprint returns a short text that tells the event from any other that
// might get its ID after a restore. Keep it beside a cursor of your own, for
// FollowOptions.AfterFingerprint. It stays the same in later releases, and in an imported copy.
func (e Event) Fingerprint() string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%d\x00%d\x00%d\x00%s\x00%s", e.ID, e.Version, e.CreatedAt.UnixMilli(), e.AssetID, contentDigest(&e))
	return hex.EncodeToString(hash.Sum(nil)[:fingerprintBytes])
}

const fingerprintBytes = 12

func (opts *FollowOptions) checkFingerprint() error {
	if opts.AfterFingerprint == "" {
		return nil
	}
	decoded, err := hex.DecodeString(opts.AfterFingerprint)
	if err != nil || len(decoded) != fingerprintBytes {
		return errors.New("AfterFingerprint is not from Event.Fingerprint")
	}
	if opts.AfterID == 0 {
		return errors.New("AfterFingerprint needs the AfterID of its event")
	}
	return nil
}

// startFrom checks that the event at the tail's cursor has this fingerprint, if it is still in the log.
func (t *tail) startFrom(ctx context.Context, fingerprint string) error {
	s := t.pager.store
	err := s.awaitID(ctx, t.cursor)
	if errors.Is(err, ErrCursorAhead) {
		return fmt.Errorf("%w: %w", ErrRewound, err)
	}
	if err != nil {
		return err
	}
	p := s.newPager(selection{idRange: idRange{t.cursor - 1, t.cursor + 1}, limit: 1})
	found, err := untilClosed(ctx, s, p.next)
	if err != nil || len(found) == 0 {
		return err
	}
	if !strings.EqualFold(found[0].Fingerprint(), fingerprint) {
		return replacedError(t.cursor)
	}
	t.marks = marksOf(found)
	return nil
}
