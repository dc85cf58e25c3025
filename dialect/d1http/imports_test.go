package d1http_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestProgramOnD1LinksNoOtherBackend(t *testing.T) {
	// The example imports this package and both stores.
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../examples/d1", "../../core/billing").Output()
	must(t, err)
	linked := strings.Fields(string(output))
	if !slices.Contains(linked, "github.com/daybook/daybook/dialect/d1http") {
		t.Fatalf("go list gave %q", linked)
	}
	for _, path := range linked {
		if strings.Contains(path, "sqlite") || strings.Contains(path, "jackc") {
			t.Errorf("%s is linked", path)
		}
	}
}
