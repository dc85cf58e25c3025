package main

import (
	"context"
	"net/url"
)

// appendingWithinQuota runs on D1 at the default pacing, whatever the target's URL says.
func appendingWithinQuota(name string, t traffic) workload {
	paced := func(a appender, t traffic) contender {
		c := a.under(t)
		unpaced := c.trial
		c.on, c.trial = []family{d1Database}, func(ctx context.Context, target *target, b budget) (sample, error) {
			u, err := url.Parse(target.url)
			if err != nil {
				return sample{}, err
			}
			query := u.Query()
			query.Del("rate")
			u.RawQuery = query.Encode()
			// Long enough that the warm-up spends the burst that a lull allows.
			b.Duration *= 10
			return unpaced(ctx, target.at(u.String()), b)
		}
		return c
	}
	// Each plain INSERT is a request, so more writers would only wait.
	few := t
	few.Workers = 2
	return workload{name: name, slow: true, contenders: []contender{paced(plain, few), paced(daybook, t)}}
}

func (t *target) at(url string) *target { return &target{name: t.name, url: url} }
