package pgsession

import (
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/daybook/daybook/driver"
)

// hexText is text in valid hexadecimal.
type hexText string

func (h hexText) text() string {
	decoded, _ := hex.DecodeString(string(h)) // parseHex has checked it.
	return string(decoded)
}

// literal returns an SQL expression for the text.
func (h hexText) literal() string {
	return "pg_catalog.convert_from(pg_catalog.decode('" + string(h) + "', 'hex'), 'UTF8')"
}

func parseHex(value any) (hexText, error) {
	text, err := driver.Text(value)
	if err != nil {
		return "", err
	}
	_, err = hex.DecodeString(text)
	return hexText(text), err
}

func parseRow(row []any) (kind string, name, value hexText, err error) {
	if len(row) != 3 {
		return "", "", "", fmt.Errorf("got %d columns, want 3", len(row))
	}
	kind, kindErr := driver.Text(row[0])
	name, nameErr := parseHex(row[1])
	value, valueErr := parseHex(row[2])
	return kind, name, value, errors.Join(kindErr, nameErr, valueErr)
}
