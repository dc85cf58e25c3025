package ledger

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestManualShowsTheStateTables(t *testing.T) {
	manual, err := os.ReadFile("../../docs/ledger.md")
	if err != nil {
		t.Fatal(err)
	}
	payments, fulfillments := "stateDiagram-v2\n  [*] --> reserved\n", "stateDiagram-v2\n"
	counted := map[total][]string{}
	for _, from := range paymentStates {
		rule := paymentRules[from]
		for _, to := range rule.next {
			payments += fmt.Sprintf("  %s --> %s\n", from, to)
		}
		counted[rule.toward] = append(counted[rule.toward], fmt.Sprintf("`%s`", from))
		if rule.whileRefunding != rule.toward {
			counted[rule.whileRefunding] = append(counted[rule.whileRefunding], fmt.Sprintf("`%s` while a refund is pending", from))
		}
	}
	for _, from := range fulfillmentStates {
		for _, to := range fulfillmentMoves[from] {
			fulfillments += fmt.Sprintf("  %s --> %s\n", from, to)
		}
	}
	wanted := []string{payments + "```", fulfillments + "```"}
	for toward, states := range counted {
		wanted = append(wanted, fmt.Sprintf("| %s | %s |", strings.Join(states, ", "), toward))
	}
	for _, want := range wanted {
		if !strings.Contains(strings.ReplaceAll(string(manual), "\r\n", "\n"), want) {
			t.Errorf("docs/ledger.md lacks:\n%s", want)
		}
	}
}
