package engine

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// CheckCallers returns a copy of statements that a user wrote, with any signed
// integer as an int64, or says which of them cannot be run.
func (e *Engine) CheckCallers(statements []driver.Statement) ([]driver.Statement, error) {
	checked := slices.Clone(statements)
	for i := range checked {
		s := &checked[i]
		err := sqltext.CheckSingle(s.SQL, e.dialect.Placeholders)
		if err == nil {
			s.Args, err = driverValues(s.Args)
		}
		if err != nil {
			return nil, notWritten(fmt.Errorf("%w %d: %w", ErrInvalidStatement, i+1, err))
		}
	}
	return checked, nil
}

func driverValues(args []any) ([]any, error) {
	args = slices.Clone(args)
	for i, arg := range args {
		switch v := reflect.ValueOf(arg); {
		case arg == nil:
		case v.Kind() == reflect.String:
			args[i] = v.String()
		case v.CanInt():
			args[i] = v.Int()
		default:
			return nil, fmt.Errorf("argument %d is a %T; use a string, an int64 or nil", i+1, arg)
		}
	}
	return args, nil
}
