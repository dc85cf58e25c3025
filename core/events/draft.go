package events

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"time"
	"unsafe"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

const (
	// noVersion is the expected version of a draft that expects none.
	noVersion = -1
	// largePayload is the size from which it pays not to copy or escape a payload.
	largePayload = 8 << 10
	// rowOverhead is more than a stored row or a list's row needs beside its text.
	rowOverhead = 256
)

// draft is an Input that has been checked and copied.
type draft struct {
	event    Event  // without ID and version
	data     string // event.Data, as it is bound
	metadata string // as JSON; "" for none
	expected int64  // or noVersion
	key      string
	digest   string // of what a repeat of the key must match
	ownTime  bool   // the input gave event.CreatedAt

	// Set in a call that has conditions.
	input   int   // its place in the call
	earlier int64 // how many of the call's earlier inputs are for its asset
}

func (s *Store) newDraft(in *Input, now time.Time) (*draft, error) {
	d := &draft{
		event:    Event{AssetType: in.AssetType, AssetID: in.AssetID, Type: in.Type, Actor: in.Actor, CreatedAt: now},
		expected: noVersion,
		key:      in.IdempotencyKey,
	}
	var versionErr error
	if in.ExpectedVersion != nil {
		d.expected = *in.ExpectedVersion
		versionErr = check.NotNegative("expected version", d.expected)
	}
	if err := invalid(
		check.Name("asset type", in.AssetType),
		check.Name("asset ID", in.AssetID),
		check.Name("event type", in.Type),
		in.Actor.check(),
		check.OptionalName("idempotency key", in.IdempotencyKey),
		versionErr,
		d.setTime(in.At),
		d.setMetadata(in.Metadata),
	); err != nil {
		return nil, err
	}
	if err := invalid(d.setData(in.Data)); err != nil {
		return nil, err
	}
	if err := invalid(
		s.types.check(in.Type, in.Data),
		check.Size("data, with the rest of its event,", d.bytes(), s.engine.Dialect().Limits.ValueBytes),
	); err != nil {
		return nil, err
	}
	if d.hasKey() {
		d.digest = contentDigest(&d.event)
	}
	return d, nil
}

// Check returns the ErrInvalidInput that Append would give for in, or nil. It does not touch the database.
func (s *Store) Check(in Input) error {
	if err := s.checkOpen(); err != nil {
		return err
	}
	_, err := s.newDraft(&in, time.Time{})
	return err
}

func (d *draft) setData(data any) (err error) {
	if data == nil {
		return errors.New(`data is nil; use json.RawMessage("null") to store a null`)
	}
	d.event.Data, err = check.JSON("data", data)
	if len(d.event.Data) < largePayload {
		d.data = string(d.event.Data)
		return err
	}
	// The bytes cannot change while they are bound: the caller gets them only once the write is over.
	d.data = unsafe.String(unsafe.SliceData(d.event.Data), len(d.event.Data))
	return err
}

func (d *draft) setTime(at time.Time) error {
	if at.IsZero() {
		return nil
	}
	// JSON, and so an export, has four digits for the year.
	year := at.UTC().Year()
	if year < 1 || year > 9999 {
		return fmt.Errorf("the time At is in the year %d, and must be in 1 to 9999", year)
	}
	d.event.CreatedAt = time.UnixMilli(at.UnixMilli()).UTC()
	d.ownTime = true
	return nil
}

func (d *draft) setMetadata(metadata map[string]string) error {
	if len(metadata) == 0 {
		return nil
	}
	if err := checkMetadata("metadata", metadata); err != nil {
		return err
	}
	encoded, err := check.JSON("metadata", metadata)
	d.event.Metadata, d.metadata = maps.Clone(metadata), string(encoded)
	return err
}

func checkMetadata(field string, metadata map[string]string) error {
	size := 0
	for key, value := range metadata {
		size += len(key) + len(value)
		err := cmp.Or(
			check.Text(field, key, check.MaxTextBytes),
			check.Text(field, value, check.MaxTextBytes),
			check.Size(field, size, check.MaxTextBytes),
		)
		if err != nil {
			return err
		}
	}
	return nil
}

// contentDigest is stored with a key, so it must never change. No name holds a NUL, which makes it unambiguous.
func contentDigest(e *Event) string {
	hash := sha256.New()
	hash.Write([]byte(e.AssetType + "\x00" + e.Type + "\x00"))
	hash.Write(e.Data)
	return hex.EncodeToString(hash.Sum(nil))
}

func (d *draft) hasKey() bool { return d.key != "" }

// conditional reports whether the rule in append_rule.go could refuse the draft.
func (d *draft) conditional() bool { return d.hasExpectation() || d.hasKey() }

// hasExpectation reports whether the draft has a condition on the state of its asset.
func (d *draft) hasExpectation() bool { return d.expected != noVersion }

func (d *draft) isLarge() bool { return d.size() >= largePayload }

// size is the value of the size column.
func (d *draft) size() int { return len(d.data) + len(d.metadata) }

func (d *draft) nameBytes() int {
	e := &d.event
	return len(e.AssetType) + len(e.AssetID) + len(e.Type) + len(e.Actor.ID) + len(e.Actor.Source) + len(d.key)
}

// bytes bounds the draft's size as a stored row.
func (d *draft) bytes() int { return d.size() + d.nameBytes() + rowOverhead }

// escapedBytes bounds the draft's size in a list, where escapes may double JSON and multiply a name by six.
func (d *draft) escapedBytes() int { return 2*d.size() + 6*d.nameBytes() + rowOverhead }

// appendContent appends the values of contentColumns.
func (d *draft) appendContent(values []any) []any {
	e := &d.event
	return append(values, e.CreatedAt.UnixMilli(), int64(d.size()), e.AssetID, e.AssetType, e.Type,
		e.Actor.Type, e.Actor.name(), row.NullIfEmpty(d.metadata), d.data)
}

// setRowArgs sets contentParameters, and back: how far the draft's ID is behind the head.
func (d *draft) setRowArgs(args sqltext.Args, back int) {
	var room [9]any
	for i, value := range d.appendContent(room[:0]) {
		args[contentColumnNames[i]] = value
	}
	args["back"] = back
}
