package driver

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// maxExactFloat is the largest integer that no other integer rounds to as a float64.
const maxExactFloat = 1<<53 - 1

// Int64 reads a value of [Rows] as an integer. It refuses NULL, a fraction, and
// a float64 beyond ±(2^53-1), which may have been rounded.
func Int64(value any) (int64, error) {
	switch v := value.(type) {
	case int64:
		return v, nil
	case float64:
		if v != math.Trunc(v) || math.Abs(v) > maxExactFloat {
			return 0, fmt.Errorf("the float %v is not an exact integer", v)
		}
		return int64(v), nil
	case string:
		return parseInt(v)
	case []byte:
		return parseInt(string(v))
	case json.Number:
		return parseInt(string(v))
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return v.Int(), nil
	case v.CanUint():
		return parseInt(strconv.FormatUint(v.Uint(), 10))
	}
	return 0, wrongType(value, "an integer")
}

// Text reads a value of [Rows] as text. It refuses NULL.
func Text(value any) (string, error) {
	switch v := value.(type) {
	case string:
		return v, nil
	case []byte:
		return string(v), nil
	}
	return "", wrongType(value, "text")
}

// Bytes reads a value of [Rows] from a BLOB or bytea column, which may
// come as PostgreSQL prints it, in hex after \x. It refuses NULL.
func Bytes(value any) ([]byte, error) {
	switch v := value.(type) {
	case []byte:
		return v, nil
	case string:
		if digits, isHex := strings.CutPrefix(v, `\x`); isHex {
			return hex.DecodeString(digits)
		}
	}
	return nil, wrongType(value, "bytes")
}

func parseInt(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a 64-bit integer", text)
	}
	return n, nil
}

func wrongType(value any, want string) error {
	if value == nil {
		return fmt.Errorf("got NULL, want %s", want)
	}
	return fmt.Errorf("got a %T, want %s", value, want)
}
