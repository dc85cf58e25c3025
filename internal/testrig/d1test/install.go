package d1test

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

var (
	//go:embed server/package.json
	packageJSON []byte
	//go:embed server/package-lock.json
	packageLock []byte
	//go:embed server/main.js
	mainScript string
	//go:embed server/rest.js
	restScript string

	// startDir is inside the module, even after a test has changed directory.
	startDir, _ = os.Getwd()
)

// install returns a folder that holds the locked npm packages, and fills it on first use.
func install(ctx context.Context) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	parent := filepath.Join(cache, "daybook")
	digest := sha256.Sum256(packageLock)
	dir := filepath.Join(parent, fmt.Sprintf("miniflare-%s-%s-%x", runtime.GOOS, runtime.GOARCH, digest[:8]))
	if exists(dir) {
		return dir, nil
	}

	// The folder gets its name only when it is complete, so processes may race to install it.
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	staging, err := os.MkdirTemp(parent, "installing-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(staging)
	if err := errors.Join(
		os.WriteFile(filepath.Join(staging, "package.json"), packageJSON, 0o644),
		os.WriteFile(filepath.Join(staging, "package-lock.json"), packageLock, 0o644),
	); err != nil {
		return "", err
	}
	npm := exec.CommandContext(ctx, "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
	npm.Dir = staging
	if output, err := npm.CombinedOutput(); err != nil {
		return "", fmt.Errorf("npm ci: %w\n%s", err, output)
	}
	if err := os.Rename(staging, dir); err != nil && !exists(dir) {
		return "", err
	}
	return dir, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// gatewayScript reads the very file that users deploy, which go:embed cannot reach from here.
func gatewayScript(ctx context.Context) (string, error) {
	list := exec.CommandContext(ctx, "go", "list", "-find", "-f", "{{.Dir}}", "github.com/daybook/daybook/dialect/d1http")
	list.Dir = startDir
	dir, err := list.Output()
	if err != nil {
		return "", fmt.Errorf("finding the gateway with go list, which must run inside the repository: %w", err)
	}
	script, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "gateway", "worker.js"))
	return string(script), err
}
