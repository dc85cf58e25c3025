package conformance

import "github.com/daybook/daybook/conformance/internal/paytrial"

func init() {
	topic("billing", testCase{"agrees with the provider after overlapping calls, hang-ups and failures", agreesWithProvider})
}

// quickTurns is how many turns each client takes in the billing trial.
const quickTurns = 10

func agreesWithProvider(t *fixture) {
	backend, seed := t.onTrial(2), t.seed(1)
	databases := generate(len(backend.Conns), func(i int) paytrial.Database {
		return paytrial.Database{Conn: backend.Conns[i], Dialect: t.Dialect, Prefix: t.prefix}
	})
	tally, err := paytrial.Run(t.ctx, databases, seed, quickTurns)
	t.passed(err)
	if tally.Charges == 0 || tally.Faults == 0 {
		t.Fatalf("the trial did too little: %+v", tally)
	}
}
