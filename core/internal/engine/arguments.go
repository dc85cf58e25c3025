package engine

import (
	"bytes"
	sqldriver "database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"

	"github.com/daybook/daybook/driver"
)

// timeLayout has a fixed width, so that times sort as text. PostgreSQL keeps microseconds.
const timeLayout = "2006-01-02T15:04:05.000000Z"

// driverValues returns a user's arguments as a Conn of the dialect takes them.
// The meaning of each type is settled here, so that it is the same on every backend.
func driverValues(args []any, dialect *driver.Dialect) ([]any, error) {
	values := make([]any, len(args))
	for i, arg := range args {
		var err error
		values[i], err = driverValue(arg, dialect)
		if err != nil {
			return nil, fmt.Errorf("argument %d %w", i+1, err)
		}
	}
	return values, nil
}

// driverValue's error is a sentence without its subject.
func driverValue(arg any, dialect *driver.Dialect) (any, error) {
	plain, err := plainValue(arg)
	if err != nil {
		return nil, fmt.Errorf("is a %T, and must be a string, a number, a bool, a time.Time, a []byte or nil: %w", arg, err)
	}
	switch v := plain.(type) {
	case bool:
		var bit int64
		if v {
			bit = 1
		}
		if !dialect.BindsNumbers {
			return strconv.FormatInt(bit, 10), nil
		}
		return bit, nil
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil, fmt.Errorf("is %v, which not every database can store", v)
		}
		if !dialect.BindsNumbers {
			return strconv.FormatFloat(v, 'g', -1, 64), nil
		}
		return v, nil
	case time.Time:
		v = v.UTC()
		if v.Year() < 1 || v.Year() > 9999 {
			return nil, fmt.Errorf("is a time in the year %d; it must be from 1 to 9999", v.Year())
		}
		return v.Format(timeLayout), nil
	case []byte:
		if v == nil {
			return nil, nil
		}
		if !dialect.BindsBytes {
			return nil, fmt.Errorf("is a []byte, which %s cannot bind; bind it as hex, and decode that in the SQL, as with unhex(?)", dialect.Name)
		}
		// A write can outlast a caller who gives up, and then reuses the slice.
		return bytes.Clone(v), nil
	case string, int64, nil:
		return v, nil
	}
	return nil, fmt.Errorf("is a %T, which has no meaning in SQL", arg)
}

// plainValue sees through named types, pointers and Valuers, as database/sql does.
func plainValue(arg any) (any, error) {
	if text, isJSON := arg.(json.RawMessage); isJSON && text != nil {
		return string(text), nil
	}
	// A string or an integer is bound as such, even if its type has a Value method.
	value := reflect.ValueOf(arg)
	switch {
	case value.Kind() == reflect.String:
		return value.String(), nil
	case value.CanInt():
		return value.Int(), nil
	}
	return sqldriver.DefaultParameterConverter.ConvertValue(arg)
}
