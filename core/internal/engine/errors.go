package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/driver"
)

// Package core exports and documents these.
var (
	ErrOutcomeUnknown   = errors.New("the write may or may not have committed")
	ErrClosed           = errors.New("the store or its database is closed")
	ErrTooLarge         = errors.New("too large for this database")
	ErrInvalidStatement = errors.New("invalid statement")
)

// unknown says that a write may have committed. The cause stays reachable,
// except for a claim that nothing was written, which held for one attempt only.
func unknown(cause error) error {
	if cause == nil || errors.Is(cause, ErrOutcomeUnknown) {
		return cause
	}
	return &unknownError{cause}
}

type unknownError struct{ cause error }

func (e *unknownError) Error() string { return ErrOutcomeUnknown.Error() + ": " + e.cause.Error() }

func (e *unknownError) Is(target error) bool {
	return target == ErrOutcomeUnknown || target != driver.ErrRolledBack && errors.Is(e.cause, target)
}

func (e *unknownError) As(target any) bool { return errors.As(e.cause, target) }

func notWritten(err error) error { return driver.Mark(err, driver.ErrRolledBack) }

func wroteNothing(err error) bool { return errors.Is(err, driver.ErrRolledBack) }

// writeError turns a Conn's error into the one that the caller of a write gets.
func writeError(ctx context.Context, err error) error {
	err = withContext(ctx, err)
	if wroteNothing(err) {
		return err
	}
	return unknown(err)
}

// withContext makes an error match its context's, which not every driver does.
func withContext(ctx context.Context, err error) error {
	if ended := ctx.Err(); ended != nil && !errors.Is(err, ended) {
		return fmt.Errorf("%w: %w", ended, err)
	}
	return err
}
