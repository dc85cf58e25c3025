package core

import (
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/schema"
)

var (
	// ErrOutcomeUnknown matches a failed write that may or may not have
	// committed: its reply was lost, its context ended in flight, or the driver
	// did not classify the error. Check for it before any other error.
	ErrOutcomeUnknown = engine.ErrOutcomeUnknown

	// ErrClosed matches a call on a DB or store that has been closed.
	ErrClosed = engine.ErrClosed

	// ErrTooLarge matches a call refused, before sending, for passing one of the dialect's limits.
	ErrTooLarge = engine.ErrTooLarge

	// ErrInvalidStatement matches a caller's Statement that is empty, holds
	// several statements, controls a transaction, or binds an unsupported type.
	ErrInvalidStatement = engine.ErrInvalidStatement

	// ErrNoSchema matches opening a store with NoCreate when its tables do not exist.
	ErrNoSchema = schema.ErrNoSchema

	// ErrNewerFormat matches opening a store that a later version of Daybook has migrated.
	ErrNewerFormat = schema.ErrNewerFormat

	// ErrImportIncomplete matches opening a store whose import has not finished.
	ErrImportIncomplete = schema.ErrImportIncomplete
)
