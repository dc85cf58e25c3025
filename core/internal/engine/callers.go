package engine

import (
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// CheckCallers returns a copy of statements that a user wrote, with each
// argument as the Conn takes it, or says which of them cannot be run.
func (e *Engine) CheckCallers(statements []driver.Statement) ([]driver.Statement, error) {
	checked := slices.Clone(statements)
	for i := range checked {
		s := &checked[i]
		err := sqltext.CheckSingle(s.SQL, e.dialect.Placeholders)
		if err == nil {
			s.Args, err = driverValues(s.Args, &e.dialect)
		}
		if err != nil {
			return nil, notWritten(fmt.Errorf("%w %d: %w", ErrInvalidStatement, i+1, err))
		}
	}
	return checked, nil
}
