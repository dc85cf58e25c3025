package ui

import (
	"testing"

	"github.com/daybook/daybook/core/internal/sqltext/golden"
)

func TestGoldenSQL(t *testing.T) { golden.Check(t, &catalog) }
