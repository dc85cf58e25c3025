//go:build !unix

package browsertest

import "os/exec"

func inOwnGroup(*exec.Cmd) {}

func killGroup(process *exec.Cmd) { _ = process.Process.Kill() }
