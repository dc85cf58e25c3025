package ledger_test

import (
	"errors"
	"math"
	"math/big"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/core/ledger"
)

func TestMain(m *testing.M) {
	// Fuzzing leaves a goroutine of package testing that waits for Ctrl-C.
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("os/signal.NotifyContext.func1"))
}

func TestMoneyParsesAndPrintsExactly(t *testing.T) {
	for text, micros := range map[string]int64{
		"0.00 USD": 0, "0.01 USD": 10_000, "0.000001 USD": 1, "12.345 USD": 12_345_000,
		"9007199254.740993 USD": 1<<53 + 1, "9223372036854.775807 USD": math.MaxInt64,
	} {
		if got, err := ledger.ParseMoney(text); err != nil || got != (ledger.Money{Currency: "USD", Micros: micros}) || got.String() != text {
			t.Errorf("%q gave %d micros, printed as %q, and error %v", text, got.Micros, got, err)
		}
	}
	for _, text := range []string{
		"0.0000001 USD", "1.00000010 USD", "9223372036854.775808 USD", "-1 USD", "+1 USD", "1e3 USD", "1,5 USD", ".5 USD", "5. USD",
		"1", "USD", "", "1  USD", "1 USD\n", "1 US D", "\u0661 USD", "1 \xff",
	} {
		if got, err := ledger.ParseMoney(text); !errors.Is(err, ledger.ErrInvalidAmount) {
			t.Errorf("%q gave %v and error %v, want ErrInvalidAmount", text, got, err)
		}
	}
}

func TestMoneyTakesZerosPastTheSixthDecimal(t *testing.T) {
	for text, micros := range map[string]int64{
		"0.010000000 USDC": 10_000, "10.000000000000000000 USDC": 10_000_000, "0.0000010 USDC": 1, "0.0000000 USDC": 0,
		"9223372036854.775807000 USDC": math.MaxInt64,
	} {
		if got, err := ledger.ParseMoney(text); err != nil || got != (ledger.Money{Currency: "USDC", Micros: micros}) {
			t.Errorf("%q gave %v and error %v, want %d micros", text, got, err, micros)
		}
	}
}

// FuzzParseMoney holds what is accepted to exact rational arithmetic, and to a round trip.
func FuzzParseMoney(f *testing.F) {
	for _, text := range []string{"0.01 USD", "007 X", "9223372036854.775807 \u20ac", "9223372036855 USD"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, err := ledger.ParseMoney(text)
		if err != nil {
			return
		}
		amount, currency, _ := strings.Cut(text, " ")
		if exact, ok := new(big.Rat).SetString(amount); !ok || exact.Cmp(big.NewRat(m.Micros, 1e6)) != 0 || m.Currency != currency {
			t.Errorf("%q gave %d micros of %q", text, m.Micros, m.Currency)
		}
		if again, err := ledger.ParseMoney(m.String()); err != nil || again != m {
			t.Errorf("%q was printed as %q, which gave %v and error %v", text, m, again, err)
		}
	})
}
