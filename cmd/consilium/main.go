// Consilium trains one image model across hospitals, with no server and no image leaving a site.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// Help lists the commands in the order in which they are used.
func init() { cobra.EnableCommandSorting = false }

func addCommands(root *cobra.Command) {
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
		root.SetHelpCommandGroupID(title)
	}
	group("On one machine:", simulateCommand(), sweepCommand(), testnetCommand())
	group("Set up and run a site:", initCommand(), charterCommand(), joinCommand(), doctorCommand(), trainCommand(), runCommand())
	group("Look after a site:", statusCommand(), peersCommand(), historyCommand(), censusCommand(), summaryCommand(), checkpointsCommand(), exportCommand(),
		personaliseCommand(), auditCommand(), disclosureCommand(), backupCommand(), restoreCommand())
	group("Studies, one after another:", studyCommand())
	group("Motions, which pass when a quorum of admins have each typed them:", membersCommand(), pauseCommand(), resumeCommand(),
		rollbackCommand(), extendCommand(), setCommand(), motionsCommand())
	group("Use a model file:", predictCommand(), explainCommand(), reportCommand(), evaluateCommand())
	group("Tools:", dataCommand(), modelsCommand(), privacyCommand(), benchCommand(), completionCommand(), versionCommand())
}

// parent holds subcommands. Left to cobra, an unknown one would get help and status 0.
func parent(name, short string, children ...*cobra.Command) *cobra.Command {
	var names []string
	for _, child := range children {
		names = append(names, child.Name())
	}
	cmd := &cobra.Command{Use: name, Short: short, RunE: func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usageError(fmt.Errorf("%s has no command %q; choose from %s", name, args[0], strings.Join(names, ", ")))
		}
		return usageError(fmt.Errorf("%s needs a command; choose from %s", name, strings.Join(names, ", ")))
	}}
	cmd.AddCommand(children...)
	return cmd
}

// gcPercent is low because the heap is a few large arrays, which cost little to collect and much to keep twice.
const gcPercent = 50

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	// Near the machine's memory, collecting more often beats being killed. Where that is unknown there is no limit.
	_, _ = memlimit.Set(memlimit.WithRatio(0.8), memlimit.WithProvider(memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)))
	os.Exit(execute(untilSignalled(), os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs one command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	// Whatever fails before a command starts is a mistake in how it was called.
	started := false
	root := &cobra.Command{
		Use:               "consilium",
		Short:             "Train one image model across hospitals, with no server and no image leaving a site",
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// cobra itself checks these only after this hook.
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), checkRepeats(cmd, args))
			started = err == nil
			return err
		},
	}
	addCommands(root)
	root.SetArgs(args)
	out := &checkedWriter{Writer: stdout}
	root.SetOut(out)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	if errors.Is(out.err, syscall.EPIPE) { // the reader wants no more, as with head
		return exitFailed
	}
	if out.err != nil && (err == nil || errors.Is(err, out.err)) {
		started, err = true, fmt.Errorf("the output is cut short (%w); send it to a disk that has room", out.err)
	}
	if err == nil {
		return 0
	}
	if ctx.Err() != nil {
		fmt.Fprintln(stderr, "consilium: interrupted")
		return exitFailed
	}
	fmt.Fprint(stderr, "consilium: ")
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		fmt.Fprintln(stderr, plain(strings.ReplaceAll(line, "\t", "  ")))
	}
	if _, misused := errors.AsType[misuse](err); misused || !started {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

type misuse struct{ error }

func (m misuse) Unwrap() error { return m.error }

// usageError marks err as a mistake in the command line, which exits with status 2.
func usageError(err error) error {
	if err == nil {
		return nil
	}
	return misuse{err}
}
