package main

import "github.com/daybook/daybook/internal/workload"

func init() {
	register(payments, byDefault, func(scale) []workload.Workload {
		return []workload.Workload{workload.SpreadCharges()}
	})
	register(payments, onRequest, func(s scale) []workload.Workload {
		return []workload.Workload{
			workload.Charges("charge/64/one authorization", "Reserve and settle, 64 goroutines, one authorization", 64, 1),
			workload.ChargesAtScale(s.of(100_000), 8),
		}
	})
}
