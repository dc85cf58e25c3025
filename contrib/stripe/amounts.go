package stripe

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	stripego "github.com/stripe/stripe-go/v85"

	"github.com/daybook/daybook/core/ledger"
)

// Stripe counts in a currency's smallest unit: a hundredth, but for these.
// See https://docs.stripe.com/currencies#zero-decimal.
var (
	zeroDecimal = []string{"BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "VND", "VUV", "XAF", "XOF", "XPF"}

	// These have three decimals, or two that must be zero. A wrong guess would move ten or a hundred times the money.
	unsupported = []string{"BHD", "IQD", "ISK", "JOD", "KWD", "LYD", "OMR", "TND", "UGX"}

	currencyPattern = regexp.MustCompile(`^[A-Z]{3}$`)
)

// unitMicros returns the size of Stripe's unit for a currency of the ledger.
func unitMicros(currency string) (int64, error) {
	switch {
	case !currencyPattern.MatchString(currency):
		return 0, fmt.Errorf("stripe: the currency %.20q is not three capital letters", currency)
	case slices.Contains(unsupported, currency):
		return 0, fmt.Errorf("stripe: the rail does not support %s", currency)
	case slices.Contains(zeroDecimal, currency):
		return 1_000_000, nil
	}
	return 10_000, nil
}

// RoundAmount implements [billing.AmountRounder]. It rounds up to the currency's smallest unit.
func (*Rail) RoundAmount(amount ledger.Money) (ledger.Money, error) {
	unit, err := unitMicros(amount.Currency)
	if err != nil {
		return amount, err
	}
	missing := (unit - amount.Micros%unit) % unit
	if amount.Micros > math.MaxInt64-missing {
		return amount, fmt.Errorf("stripe: %s is too large to round up", amount)
	}
	amount.Micros += missing
	return amount, nil
}

// toUnits never rounds, so Stripe is asked for exactly what the ledger has.
func toUnits(amount ledger.Money) (int64, error) {
	unit, err := unitMicros(amount.Currency)
	if err != nil {
		return 0, err
	}
	if amount.Micros <= 0 || amount.Micros%unit != 0 {
		return 0, fmt.Errorf("stripe: %s is not a positive number of the currency's smallest unit", amount)
	}
	return amount.Micros / unit, nil
}

func toMoney(units int64, currency stripego.Currency) (ledger.Money, error) {
	code := strings.ToUpper(string(currency))
	unit, err := unitMicros(code)
	if err != nil {
		return ledger.Money{}, err
	}
	if units < 0 || units > math.MaxInt64/unit {
		return ledger.Money{}, fmt.Errorf("stripe: the amount %d is out of range", units)
	}
	return ledger.Money{Currency: code, Micros: units * unit}, nil
}
