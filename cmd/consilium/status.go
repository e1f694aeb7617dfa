package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"consilium/node/admin"
	"consilium/node/charter"
)

// alertsShown are the newest; history has them all.
const alertsShown = 3

func statusCommand() *cobra.Command {
	return asking(&cobra.Command{Use: "status", Short: "Say where the site stands, and what it waits for"}, "", admin.Site.Status, printStatus)
}

func printStatus(w io.Writer, s admin.Status) {
	fmt.Fprintf(w, "%s: %s, with %d of %d rounds finished.\n%s\n", plain(s.Name), s.Phase, s.Round, s.Rounds, plain(s.Why))
	if s.Problem != "" {
		fmt.Fprintln(w, plain(s.Problem))
	}
	if s.Trainer != nil && len(s.Trainer.LastLines) > 0 {
		fmt.Fprintln(w, "The trainer's last lines:")
		for _, line := range s.Trainer.LastLines {
			fmt.Fprintln(w, " ", plain(line))
		}
	}
	for _, alert := range s.Alerts[max(0, len(s.Alerts)-alertsShown):] {
		fmt.Fprintln(w, "Alert:", plain(alert.Text))
	}
	for _, fault := range s.OtherFaults() {
		fmt.Fprintln(w, plain(fault.Text))
	}
	for _, lapsed := range s.Lapsed {
		fmt.Fprintf(w, "Note: %s.\n", plain(lapsed))
	}
	for _, notice := range s.Notices {
		fmt.Fprintln(w, "At this site:", plain(notice))
	}
	for _, name := range s.Proposals {
		fmt.Fprintf(w, "The study %s waits for this site's answer; see 'consilium study show'.\n", plain(name))
	}
	node := "not running"
	if s.Running {
		node = fmt.Sprintf("running; it has sent %s and received %s", humanize.Bytes(uint64(s.BytesSent)), humanize.Bytes(uint64(s.BytesReceived)))
	}
	rows := [][]string{{"study", s.Study}, {"federation", fmt.Sprintf("%.32s", s.Federation)}, {"state", fmt.Sprintf("%.32s", s.StateHash)}, {"node", node}, {"privacy", describeSpending(s.Spending)}}
	if s.SamePatients != nil {
		rows = append(rows, []string{"all studies", s.SamePatients.String()})
	}
	if t := s.Trainer; t != nil {
		state := fmt.Sprintf("running, with %d cases to train on", t.Count)
		if t.Device != "" {
			state = fmt.Sprintf("running on %s, and has taken %s images", plain(t.Device), humanize.Comma(int64(t.Images)))
		}
		if !t.Ready {
			state = "down, and started again after a growing delay; 'consilium data reload' does it at once"
		}
		rows = append(rows, []string{"trainer", fmt.Sprintf("%s; failures so far: %d", state, t.Restarts)})
	}
	if s.DashboardURL != "" {
		rows = append(rows, []string{"dashboard", s.DashboardURL})
	}
	if s.Paused && s.Phase != "paused" {
		rows = append(rows, []string{"paused", "until a quorum of admins run 'consilium resume'"})
	}
	for _, reason := range slices.Sorted(maps.Keys(s.Dropped)) {
		rows = append(rows, []string{"dropped", fmt.Sprintf("%d × %s", s.Dropped[reason], reason)})
	}
	fmt.Fprintln(w)
	printTable(w, rows)
	if s.Test != nil && (s.Test.Count > 0 || len(s.Test.Means) > 0) {
		if s.Kind == charter.Evaluate {
			fmt.Fprintf(w, "\nThe model, on the images of %s that it has not seen:\n", plain(listOr(s.Test.Sites, "")))
		} else {
			fmt.Fprintf(w, "\nThe model of round %d, which 'consilium export' writes, on the test images of %s:\n", s.ChosenRound, plain(listOr(s.Test.Sites, "")))
		}
		printMetrics(w, s.Test.Metrics)
		printResult(w, *s.Test)
		printBySite(w, s.Test.BySite)
	}
	printOwnTest(w, s)
	printRunWarnings(w, s.Warnings)
}

// printRunWarnings comes last, so that they are what stays on the screen.
func printRunWarnings(w io.Writer, warnings []string) {
	if len(warnings) > 0 {
		fmt.Fprintln(w)
	}
	printWarnings(w, warnings)
}

func peersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "peers", Short: "List the other members, and why any cannot be reached"}
	return asking(cmd, "peers", admin.Site.Peers, func(w io.Writer, peers []admin.Peer) {
		rows := [][]string{{"site", "round", "images", "weight", "addresses", "connection"}}
		for _, p := range peers {
			name, round, link := p.Name, strconv.Itoa(p.Round), "direct"
			if p.Newcomer {
				name += " (newcomer)"
			}
			if !p.Connected {
				round, link = "-", "none: "+p.Problem
			} else if !p.Direct {
				link = "through other members"
			} else if p.Problem != "" {
				link += ", but " + p.Problem
			} else if p.Proxied {
				link = "through the proxy"
			}
			size, weight := strconv.Itoa(p.TrainCount), strconv.Itoa(p.Weight)
			if !p.Connected && p.TrainCount == 0 {
				size, weight = "-", "-"
			}
			rows = append(rows, []string{name, round, size, weight, listOr(p.Addresses, "-"), link})
		}
		printTable(w, rows)
	})
}
