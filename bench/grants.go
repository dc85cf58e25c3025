package main

import "github.com/daybook/daybook/internal/workload"

func init() {
	register(payments, onRequest, func(s scale) []workload.Workload {
		return []workload.Workload{
			workload.ChargesOnGrants(1, s.of(10_000)),
			workload.ChargesOnGrants(64, s.of(10_000)),
			workload.StatementsAtScale(s.of(1_000_000)),
		}
	})
}
