package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"consilium/model/metrics"
	"consilium/node/admin"
)

// printRows prints a table, or the sentence none if it has only its heading.
func printRows(w io.Writer, rows [][]string, none string) {
	if len(rows) == 1 {
		fmt.Fprintln(w, none)
		return
	}
	printTable(w, rows)
}

const noRounds = "No round has finished yet; 'consilium status' says what the site waits for."

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "history", Short: "List the finished rounds, with the federation's validation scores"}
	return asking(cmd, "history", admin.Site.History, func(w io.Writer, history []admin.Round) {
		var validations []*metrics.Metrics
		for _, r := range history {
			validations = append(validations, r.Validation)
		}
		names, scores := scoreColumns(validations)
		rows := [][]string{slices.Concat([]string{"round", "state", "loss"}, names, []string{"faithfulness", "sites"})}
		for _, r := range history {
			loss, faithfulness := "-", "-"
			if r.TrainLoss > 0 {
				loss = threePlaces(r.TrainLoss)
			}
			if r.Faithfulness != nil {
				faithfulness = fmt.Sprintf("%+.3f", *r.Faithfulness)
			}
			rows = append(rows, slices.Concat(
				[]string{strconv.Itoa(r.Round), fmt.Sprintf("%.12s", r.StateHash), loss}, scores(r.Validation), []string{faithfulness, listOr(r.Roster, "-")},
			))
		}
		printRows(w, rows, noRounds)
		for _, r := range slices.Backward(history) {
			if r.Validation != nil {
				printTables(w, namedModel{fmt.Sprintf("round %d", r.Round), *r.Validation})
				break
			}
		}
		for _, r := range history {
			for _, alert := range r.Alerts {
				fmt.Fprintln(w, "Alert:", plain(alert.Text))
			}
		}
	})
}

func checkpointsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "checkpoints", Short: "List the rounds whose model this site holds"}
	return asking(cmd, "checkpoints", admin.Site.Checkpoints, func(w io.Writer, checkpoints []admin.Checkpoint) {
		rows := [][]string{{"round", "state", "test accuracy", "best on validation"}}
		for _, c := range checkpoints {
			score, best := "-", "-"
			if scores := leading(c.Test); len(scores) > 0 {
				rows[0][2], score = "test "+scores[0].Name, threePlaces(scores[0].Value)
			}
			if c.Best {
				best = "best"
			}
			rows = append(rows, []string{strconv.Itoa(c.Round), fmt.Sprintf("%.12s", c.StateHash), score, best})
		}
		printRows(w, rows, noRounds)
	})
}

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "audit", Short: "Verify every record and certificate from the charter on"}
	return asking(cmd, "", admin.Site.Audit, func(w io.Writer, a admin.Audit) {
		fmt.Fprintf(w, "The audit passed. %d records lead from the charter %.32s\nto round %d and the state %.32s. %d checkpoints match their hashes.\n",
			a.Records, a.Federation, a.Rounds, a.StateHash, a.Checkpoints)
		rows := [][]string{{"motion passed", "signed by"}}
		for _, m := range a.Motions {
			rows = append(rows, []string{m.Motion, listOr(m.Signers, "-")})
		}
		fmt.Fprintln(w)
		printRows(w, rows, "No motion has passed.")
	})
}

func disclosureCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "disclosure", Short: "List what has left this site, to whom and when"}
	return asking(cmd, "", admin.Site.Disclosure, func(w io.Writer, d admin.Disclosure) {
		fmt.Fprintf(w, "These messages depend on the images of %s. An offer gives the number of training images, or with privacy a noised count.\n"+
			"A contribution is a masked update with masked scores, which can be read only as part of a sum. A statement is the site's own test result, unmasked.\n"+
			"Differential privacy was %s.\n\n", plain(d.Name), describeSpending(d.Spending))
		rows := [][]string{{"time", "round", "kind", "size", "sent to", "in the sum of"}}
		for _, s := range d.Sent {
			rows = append(rows, []string{
				s.Time.UTC().Format(time.RFC3339), strconv.Itoa(s.Round), s.Kind, humanize.Bytes(uint64(s.Bytes)), listOr(s.To, "-"), listOr(s.SumWith, "-"),
			})
		}
		printRows(w, rows, "None is listed.")
		if d.Unlisted > 0 {
			fmt.Fprintf(w, "\nThe list is incomplete, because the store was lost or restored. Contributions that the records name and it lacks: %d.\n", d.Unlisted)
		}
	})
}
