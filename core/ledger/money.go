package ledger

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/daybook/daybook/core/internal/check"
)

const (
	decimals      = 6
	microsPerUnit = 1_000_000
)

// Money is an exact amount, from 0 to 2^63-1 millionths of a unit. Currencies
// compare by bytes, and are never converted. In JSON, micros are decimal text.
type Money struct {
	Currency string `json:"currency"`
	Micros   int64  `json:"micros,string"`
}

var moneyPattern = regexp.MustCompile(`^([0-9]+)(?:\.([0-9]+))? ([^\pZ\pC]+)$`)

// ParseMoney reads a decimal amount, one space and a currency, such as
// "0.01 USD". It never rounds: any other form, a fraction of a micro or more
// than 2^63-1 micros is [ErrInvalidAmount]. Zeros may follow the sixth decimal.
func ParseMoney(text string) (Money, error) {
	refuse := func(problem string) (Money, error) {
		return Money{}, fmt.Errorf("%w: %.60q %s", ErrInvalidAmount, text, problem)
	}
	if len(text) > 2*check.MaxNameBytes {
		return refuse("is too long")
	}
	match := moneyPattern.FindStringSubmatch(text)
	if match == nil || check.Name("currency", match[3]) != nil {
		return refuse(`is not digits, a space and a currency, as in "0.01 USD"`)
	}
	units, fraction, currency := match[1], strings.TrimRight(match[2], "0"), match[3]
	if len(fraction) > decimals {
		return refuse("has more than six decimals")
	}
	micros, err := strconv.ParseInt(units+fraction+strings.Repeat("0", decimals-len(fraction)), 10, 64)
	if err != nil {
		return refuse("is above the largest amount, " + Money{currency, math.MaxInt64}.String())
	}
	return Money{currency, micros}, nil
}

// String returns the exact amount with two to six decimals, as [ParseMoney] reads it.
func (m Money) String() string {
	sign, micros := "", uint64(m.Micros)
	if m.Micros < 0 {
		sign, micros = "-", -micros
	}
	digits := fmt.Sprintf("%d.%06d", micros/microsPerUnit, micros%microsPerUnit)
	optional := len(digits) - (decimals - 2)
	return sign + digits[:optional] + strings.TrimRight(digits[optional:], "0") + " " + m.Currency
}
