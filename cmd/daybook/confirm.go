package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

var errDeclined = errors.New("not confirmed; nothing was changed")

func addYesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "do not ask first; needed when there is no terminal")
}

// canConfirm fails unless --yes was given or there is someone to ask.
func (a *app) canConfirm(yes bool) error {
	if yes || a.terminal.stdin && a.terminal.stderr {
		return nil
	}
	return usageErrorf("this cannot be undone, and there is no terminal to ask on; add --yes to go ahead")
}

// confirm returns nil if --yes was given, or the user answers yes to a question.
func (a *app) confirm(ctx context.Context, yes bool, format string, args ...any) error {
	if err := a.canConfirm(yes); err != nil || yes {
		return err
	}
	fmt.Fprint(a.stderr, escape(fmt.Sprintf(format, args...)), " [y/N] ")
	answers := interruptible(ctx, a.stdin)
	defer answers.Close()
	answer, err := bufio.NewReader(answers).ReadString('\n')
	if err != nil {
		fmt.Fprintln(a.stderr)
		return errDeclined
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return errDeclined
	}
	return nil
}
