package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
			"and it goes on from there when it is run again. A node that is done keeps serving the others,\nand begins the next study that all members have accepted.",
		Args: noArguments,
	}
	home := homeFlag(cmd)
	untilDone := cmd.Flags().Bool("until-done", false, "stop once the study is finished, no other is due and no member needs this site")
	asJSON := cmd.Flags().Bool("json", false, "log one JSON object a line, with time, level, msg and the event's attributes")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, logger := cmd.Context(), slog.New(sentences{log.New(cmd.ErrOrStderr(), "", log.LstdFlags)})
		if *asJSON {
			logger = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
		}
		err := runNode(ctx, *home, *untilDone, logger)
		if ctx.Err() == nil {
			if err != nil && *asJSON {
				logger.Error(err.Error(), "event", "failed")
			}
			return err
		}
		if err != nil && !errors.Is(err, ctx.Err()) {
			logger.Info(plain(err.Error()), "event", "failed")
		}
		logger.Info("Stopped.", "event", "stopped")
		return nil
	}
	return cmd
}

// sentences is the log that a person reads. It leaves out the attributes, which each message says in words.
type sentences struct{ *log.Logger }

func (sentences) Enabled(context.Context, slog.Level) bool { return true }
func (s sentences) WithAttrs([]slog.Attr) slog.Handler     { return s }
func (s sentences) WithGroup(string) slog.Handler          { return s }

func (s sentences) Handle(_ context.Context, r slog.Record) error {
	if r.Level == slog.LevelWarn {
		r.Message = "Alert: " + r.Message
	}
	return s.Output(0, r.Message)
}

func runNode(ctx context.Context, home string, untilDone bool, logger *slog.Logger) error {
	if err := store.CheckDurable(runtime.GOOS); err != nil {
		return err
	}
	if err := ensureTempDir(home); err != nil {
		return err
	}
	if node.LacksWeights(home) {
		logger.Info("The home lacks the charter's pretrained weights. If it has no model yet, the node waits for a member to give them;\n"+
			"'consilium status' and 'consilium peers' say how that goes.", "event", "note")
	}
	n, err := node.Open(ctx, home, nil)
	if err != nil {
		return node.ForLog(err)
	}
	for {
		if err := runStudy(ctx, n, untilDone, logger); !errors.Is(err, node.ErrNextStudy) {
			return errors.Join(err, n.Close())
		}
		if n, err = n.Next(ctx); err != nil {
			return node.ForLog(err)
		}
	}
}

func runStudy(ctx context.Context, n *node.Node, untilDone bool, logger *slog.Logger) error {
	status, err := n.Status(ctx)
	if err != nil {
		return err
	}
	listening := "It only dials out."
	if addresses := n.Card().Addresses; len(addresses) > 0 {
		listening = "It listens on " + strings.Join(addresses, ", ") + "."
	}
	logger = logger.With("site", status.Name)
	logger.Info(fmt.Sprintf("%s runs in federation %.32s, with %d of %d rounds finished. Its study is %s. %s",
		plain(status.Name), status.Federation, status.Round, status.Rounds, plain(status.Study), listening),
		"event", "started", "study", status.Study, "federation", status.Federation, "round", status.Round, "rounds", status.Rounds)

	if images := n.Images(); images.Train > 0 {
		logger.Info(fmt.Sprintf("Images to train on: %d, to validate: %d, to test: %d.", images.Train, images.Validation, images.Test),
			"event", "images", "train_count", images.Train, "validation_count", images.Validation, "test_count", images.Test)
		if count := len(images.Skipped); count > 0 {
			logger.Info(fmt.Sprintf("Files passed over: %d. 'consilium data reload' names them.", count), "event", "skipped", "files", count)
		}
		for _, warning := range images.Warnings {
			logger.Info("Warning: "+plain(warning), "event", "data_warning")
		}
	}

	if lost, err := n.LostWrites(); err != nil {
		return err
	} else if lost {
		logger.Warn("The store has lost writes that were synced, so have its disk checked. The node holds its votes until it has heard from a quorum, and then catches up.", "event", "lost_writes")
	}

	if status.Problem != "" {
		logger.Info(plain(status.Problem), "event", "note")
	}

	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { logStalls(ctx, n, status.Height, logger) })
	noticed := false
	return n.Run(ctx, node.Options{
		UntilDone: untilDone,
		Note:      func(text string) { logger.Info(plain(text), "event", "note") },
		Step: func(step node.Step) {
			logStep(logger, step)
			if step.Done {
				status, _ := n.Status(ctx) // the run itself reports a store that cannot be read
				for _, warning := range status.Warnings {
					logger.Warn(plain(warning), "event", "run_warning")
				}
				step.Notices, noticed = status.Notices, false // the closing steps may have added one
			}
			for i := 0; i < len(step.Notices) && !noticed; i++ { // once for each spell
				logger.Warn(plain(step.Notices[i]), "event", "notice")
			}
			if step.Scored != nil {
				noticed = len(step.Notices) > 0
			}
		},
	})
}

func logStep(logger *slog.Logger, step node.Step) {
	if step.Void != "" {
		logger.Info(voidLine(step), "event", "void", "round", step.Round+1)
	}
	for _, line := range step.Abstained {
		logger.Info(plain(line), "event", "abstained")
	}
	if r := step.Scored; r != nil {
		scores := map[string]float64{}
		for _, score := range leading(r.Validation) {
			scores[score.Name] = score.Value
		}
		logger.Info(roundLine(*r, step.Rounds), "event", "round", "round", r.Round, "rounds", step.Rounds,
			"roster", r.Roster, "train_loss", r.TrainLoss, "validation", scores, "faithfulness", r.Faithfulness)
	}
	if step.Done {
		logger.Info(cmp.Or(step.Outcome, fmt.Sprintf("Done after %s; 'consilium export' writes the model.", english.Plural(step.Round, "round", ""))), "event", "done", "round", step.Round)
	}
	for _, a := range step.Alerts {
		logger.Warn(a.Text, "event", "alert", "round", a.Round, "score", a.Score, "from", a.From, "to", a.To, "action", a.Action)
	}
}

func logStalls(ctx context.Context, n *node.Node, height uint64, logger *slog.Logger) {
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
			logger.Info(plain(said), "event", "waiting", "phase", status.Phase, "waiting_for", status.WaitingFor)
		}
	}
}
