package core

import (
	"context"
	"io"

	"github.com/daybook/daybook/core/internal/transfer"
)

var (
	// ErrSourceChanged matches an export, without a snapshot, that a write would have
	// torn. Its output cannot be imported. Run it again, or pause the writers first.
	ErrSourceChanged = transfer.ErrSourceChanged

	// ErrInvalidExport matches an import of something that is not an export, or
	// was cut short or altered, or holds records that the stores would refuse.
	ErrInvalidExport = transfer.ErrInvalidExport

	// ErrNotEmpty matches an import into a store that has data. Nothing was changed.
	ErrNotEmpty = transfer.ErrNotEmpty

	// ErrDamaged matches a verification that found faults, and an export of a store that has some.
	ErrDamaged = transfer.ErrDamaged
)

// Tables names one store for [DB.Export], [DB.Import], [DB.Verify] and
// [DB.Migrate], without opening it. It comes from events.Tables or ledger.Tables.
type Tables transfer.Source

func sources(stores []Tables) []transfer.Source {
	converted := make([]transfer.Source, len(stores))
	for i, s := range stores {
		converted[i] = transfer.Source(s)
	}
	return converted
}

// TransferOptions configures an export or an import. The zero value is ready to use.
type TransferOptions struct {
	// Progress, if set, is called after each step with the number of records so far, and in all. total is 0 until it is known.
	Progress func(done, total int64)

	// Resume is for repeating an import that ended without an answer. If that one
	// did finish, and the stores hold exactly this export, the result is not
	// [ErrNotEmpty] but success. An export ignores it.
	Resume bool
}

// VerifyOptions configures a verification. The zero value is ready to use.
type VerifyOptions struct {
	// Progress, if set, is called after each step with the number of records so far. total is 0.
	Progress func(done, total int64)

	// Found, if set, is called with every fault. The error lists only the first few.
	Found func(Fault)
}

// Fault is one thing that is wrong in a store. Its text is for people, and may change.
type Fault struct {
	Record  string `json:"record"` // such as `event 17` or `charge "c1"`
	Problem string `json:"problem"`
}

// Summary says what an export, an import or a verification covered.
type Summary struct {
	// Records counts them by their kind in an export, such as "event" or "charge".
	Records map[string]int64 `json:"records"`

	// Warnings says what is left for the user to do after an import, or
	// what a verification found that is no fault but seldom meant.
	Warnings []string `json:"warnings,omitempty"`
}

// Export writes stores to w as JSON Lines, all as they were at one moment, in
// bounded memory. Equal stores give equal bytes, whatever their backend and
// prefix. A store that the database lacks is left out; if it lacks all, the
// error matches [ErrNoSchema].
//
// It only reads, and holds up no writer. On SQLite files and PostgreSQL it reads
// one snapshot, so any write may go on meanwhile. On a Conn without snapshots,
// such as D1, appends and consumers may, but any other write may make it fail
// with [ErrSourceChanged]. After any failure the output has no closing line, and
// cannot be imported.
func (db *DB) Export(ctx context.Context, w io.Writer, opts TransferOptions, stores ...Tables) (_ Summary, err error) {
	ctx, observed := db.engine().Observe(ctx, "core.Export", "")
	defer observed.End(&err)

	report, err := transfer.Export(ctx, db.engine(), w, sources(stores), opts.Progress)
	return Summary(report), err
}

// Import fills stores from an export, creating their tables if need be. stores
// must include every store that the export holds, and all must be empty
// ([ErrNotEmpty]) and open in no program. A byte order mark, UTF-16 with one,
// CRLF and blank lines make no difference.
//
// If r can seek, all of it is checked before anything is written. Once writing
// has begun, a failure or a crash leaves stores that refuse to open, with
// [ErrImportIncomplete], until an import succeeds. Each import starts afresh,
// and one that is still running then fails.
func (db *DB) Import(ctx context.Context, r io.Reader, opts TransferOptions, stores ...Tables) (_ Summary, err error) {
	ctx, observed := db.engine().Observe(ctx, "core.Import", "")
	defer observed.End(&err)

	report, err := transfer.Import(ctx, db.engine(), r, sources(stores), opts.Resume, opts.Progress)
	return Summary(report), err
}

// Verify checks every record of stores, and recomputes all that must hold
// between records. If it finds faults, the summary is valid and the error
// matches [ErrDamaged]. It only reads, and writers cause no false alarm.
// Stores that the database lacks are treated as in [DB.Export].
func (db *DB) Verify(ctx context.Context, opts VerifyOptions, stores ...Tables) (_ Summary, err error) {
	ctx, observed := db.engine().Observe(ctx, "core.Verify", "")
	defer observed.End(&err)

	report, err := transfer.Verify(ctx, db.engine(), sources(stores), opts.Progress, func(f transfer.Fault) {
		if opts.Found != nil {
			opts.Found(Fault(f))
		}
	})
	return Summary(report), err
}
