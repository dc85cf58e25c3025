package main

import (
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/testrig/d1test"
)

func TestSecondRunIsAReplay(t *testing.T) {
	opts := d1test.Start(t).REST.Options()
	for _, want := range []string{
		"event 1, replayed: false, reserved: 4.20 USD\nrequests: 1, rows written: ",
		"event 1, replayed: true, reserved: 4.20 USD\nrequests: 2, rows written: 0\n",
	} {
		var out strings.Builder
		if err := run(t.Context(), opts, &out); err != nil || !strings.HasPrefix(out.String(), want) {
			t.Fatalf("got %q and error %v, want %q", out.String(), err, want)
		}
	}
}
