package main

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"consilium/node"
	"consilium/store"
)

// stallAfter is how long a node makes no step before its log says what it waits for.
const stallAfter = 10 * time.Second

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Take part in the federation",
		Long: "Take part in the federation, logging to standard error. Ctrl-C or SIGTERM stops the node cleanly,\n" +
			"and it goes on from there when it is run again. A node that is done keeps serving the others.",
		Args: noArguments,
	}
	home := homeFlag(cmd)
	untilDone := cmd.Flags().Bool("until-done", false, "stop once the run is finished and no member needs this site")
	asJSON := cmd.Flags().Bool("json", false, "log one JSON object a line, with time, level and msg")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, logger := cmd.Context(), log.New(cmd.ErrOrStderr(), "", log.LstdFlags)
		warner := log.New(cmd.ErrOrStderr(), "Alert: ", log.LstdFlags|log.Lmsgprefix)
		handler := slog.NewJSONHandler(cmd.ErrOrStderr(), nil)
		if *asJSON {
			logger, warner = slog.NewLogLogger(handler, slog.LevelInfo), slog.NewLogLogger(handler, slog.LevelWarn)
		}
		err := runNode(ctx, *home, *untilDone, logger, warner)
		if ctx.Err() == nil {
			if err != nil && *asJSON {
				slog.New(handler).Error(err.Error())
			}
			return err
		}
		if err != nil && !errors.Is(err, ctx.Err()) {
			logger.Print(plain(err.Error()))
		}
		logger.Print("Stopped.")
		return nil
	}
	return cmd
}

func runNode(ctx context.Context, home string, untilDone bool, logger, warner *log.Logger) (err error) {
	if err := store.CheckDurable(runtime.GOOS); err != nil {
		return err
	}
	if node.LacksWeights(home) {
		logger.Print("The home lacks the charter's pretrained weights. If it has no model yet, the node waits for a member to give them;\n" +
			"'consilium status' and 'consilium peers' say how that goes.")
	}
	n, err := node.Open(ctx, home, nil)
	if err != nil {
		return node.ForLog(err)
	}
	defer func() { err = errors.Join(err, n.Close()) }()
	status, err := n.Status(ctx)
	if err != nil {
		return err
	}
	listening := "It only dials out."
	if addresses := n.Card().Addresses; len(addresses) > 0 {
		listening = "It listens on " + strings.Join(addresses, ", ") + "."
	}
	logger.Printf("%s runs in federation %.32s, with %d of %d rounds finished. %s", plain(status.Name), status.Federation, status.Round, status.Rounds, listening)

	if images := n.Images(); images.Train > 0 {
		logger.Printf("Images to train on: %d, to validate: %d, to test: %d.", images.Train, images.Validation, images.Test)
		if count := len(images.Skipped); count > 0 {
			logger.Printf("Files passed over: %d. 'consilium data reload' names them.", count)
		}
		for _, warning := range images.Warnings {
			logger.Print("Warning: ", plain(warning))
		}
	}

	if lost, err := n.LostWrites(); err != nil {
		return err
	} else if lost {
		warner.Print("The store has lost writes that were synced, so have its disk checked. The node holds its votes until it has heard from a quorum, and then catches up.")
	}

	if status.Problem != "" {
		logger.Print(plain(status.Problem))
	}

	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { logStalls(ctx, n, status.Height, logger) })
	noticed := false
	return n.Run(ctx, node.Options{
		UntilDone: untilDone,
		Note:      func(text string) { logger.Print(plain(text)) },
		Step: func(step node.Step) {
			logStep(logger, step)
			for _, alert := range step.Alerts {
				warner.Print(alert.Text)
			}
			if step.Done {
				status, _ := n.Status(ctx) // the run itself reports a store that cannot be read
				for _, warning := range status.Warnings {
					warner.Print(plain(warning))
				}
			}
			for i := 0; i < len(step.Notices) && !noticed; i++ { // once for each spell
				warner.Print(plain(step.Notices[i]))
			}
			if step.Scored != nil {
				noticed = len(step.Notices) > 0
			}
		},
	})
}

func logStep(logger *log.Logger, step node.Step) {
	if step.Void != "" {
		logger.Print(voidLine(step))
	}
	for _, line := range step.Abstained {
		logger.Print(plain(line))
	}
	if step.Scored != nil {
		logger.Print(roundLine(*step.Scored, step.Rounds))
	}
	if step.Done {
		logger.Printf("Done after %s; 'consilium export' writes the model.", english.Plural(step.Round, "round", ""))
	}
}

func logStalls(ctx context.Context, n *node.Node, height uint64, logger *log.Logger) {
	said := ""
	for tick := time.Tick(stallAfter); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		switch status, err := n.Status(ctx); {
		case err != nil: // the run itself reports a store that cannot be read
		case status.Height != height:
			height, said = status.Height, ""
		case status.Why != said && !status.Done:
			said = status.Why
			logger.Print(plain(said))
		}
	}
}
