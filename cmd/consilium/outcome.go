package main

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"consilium/model/metrics"
	"consilium/node/task/tasks"
	"consilium/testnet"
)

func dataName(s testnet.Setup) string {
	if s.Synthetic {
		return "synthetic lung phantoms"
	}
	return cmp.Or(plain(s.Data), "the trainer's own data")
}

// printSummary says how good the model is, against what, and at how many bytes.
func printSummary(w io.Writer, r *testnet.Result, out string) {
	fmt.Fprintf(w, "\n%d sites trained one %s (%s parameters) on %s,\nin %s with no server. It took %.0f s.\n",
		len(r.Test.Sites), cmp.Or(tasks.KindOf(r.Setup.Model).Noun, r.Setup.Model), humanize.Comma(int64(r.Parameters)), dataName(r.Setup), english.Plural(len(r.History), "round", ""), r.Seconds)
	hash := r.Sites[0].StateHash
	if slices.ContainsFunc(r.Sites, func(s testnet.Site) bool { return s.StateHash != hash }) {
		fmt.Fprintln(w, "The sites ended on DIFFERENT states. This is a bug; please report it.")
	} else {
		fmt.Fprintf(w, "Every site ended on the same state, %.12s.\n", hash)
	}

	fmt.Fprintln(w)
	printComparison(w, r)
	if r.Test.Multilabel() {
		fmt.Fprintln(w)
		printTable(w, r.Test.FindingsTable())
	}
	if printResult(w, r.Test); len(r.Test.Sites) < len(r.Sites) {
		printBySite(w, r.Test.BySite)
	}
	fmt.Fprintln(w)
	printCost(w, r)
	if s := r.Setup; s.Epsilon > 0 {
		var spent float64
		for _, site := range r.Sites {
			spent = max(spent, *site.Epsilon)
		}
		fmt.Fprintf(w, "\nNo site spent more than ε = %.3g at δ = %g for each %s, its scores included.\n", spent, s.Delta, s.Unit)
		fmt.Fprintln(w, "The scores are the simulator's own exact count, which no site would see. The noise differs from run to run.")
	}

	if chosen := r.History[r.ChosenRound-1]; chosen.Faithfulness != nil {
		fmt.Fprintf(w, "\nThe heat maps' faithfulness is %+.3f (0 is chance), and their Deletion AUC %.3f ± %.3f.\n",
			*chosen.Faithfulness, *chosen.DeletionAUC, *chosen.DeletionAUCStd)
	}
	if ours, pooled := r.HeatMaps["federation"], r.HeatMaps["pooled"]; ours.Count > 0 && pooled.Count > 0 {
		fmt.Fprintf(w, "On %d held-out %s, the increase in confidence is %+.3f for the federation and %+.3f pooled.\n",
			ours.Count, samples(r.Setup.Cases), ours.IncreaseInConfidence, pooled.IncreaseInConfidence)
	}
	if n := r.Nodules; n != nil {
		found := "A map's peak lies within one cell of the nodule"
		if r.Setup.Cases {
			found = "The top slice holds the nodule"
		}
		fmt.Fprintf(w, "%s on %d of %d held-out phantoms (%.0f%%).\n",
			found, n.Found, n.Count, 100*float64(n.Found)/float64(n.Count))
		fmt.Fprintln(w, "The phantoms are drawings, so these figures say nothing of real patients.")
	}
	for _, site := range r.Sites {
		for _, notice := range site.Notices {
			fmt.Fprintf(w, "\nThe admin of %s alone is told: %s\n", site.Name, plain(notice))
		}
	}
	if len(r.Setup.Warnings) > 0 {
		fmt.Fprintln(w, "\nRead the warnings about the data, above or from 'consilium data check', before you quote these figures.")
	}
	if out != "" {
		fmt.Fprintf(w, "\nThe model is %s, beside report.html, result.json, heatmaps and sites.\n", plain(filepath.Join(out, "model.safetensors")))
	}
	printRunWarnings(w, r.Warnings)
}

func printComparison(w io.Writer, r *testnet.Result) {
	rows := [][]string{{fmt.Sprintf("On %s held-out %s", humanize.Comma(int64(r.Test.Count)), samples(r.Setup.Cases))}}
	if r.Test.Classifies() {
		rows[0] = append(rows[0], "accuracy", "AUC", "macro-F1")
	}
	for _, score := range r.Test.Others() {
		rows[0] = append(rows[0], score.Name)
	}
	add := func(name string, m metrics.Metrics) {
		row := []string{"  " + name}
		if r.Test.Classifies() {
			row = append(row, threePlaces(m.Accuracy), aucText(m), threePlaces(m.MacroF1))
		}
		for _, score := range m.Others() {
			row = append(row, threePlaces(score.Value))
		}
		rows = append(rows, row)
	}
	add("this federation", r.Test.Metrics)
	if r.ChosenRound < len(r.History) {
		add("its last round, as trained", *r.LastTest)
	}
	models := []namedModel{{"this federation", r.Test.Metrics}}
	for _, other := range [][2]string{
		{"dense", "the same, uncompressed (dense)"},
		{"pooled", "all images in one place (pooled)"},
		{"alone", "the mean site on its own (alone)"},
	} {
		if m, ok := r.Compare[other[0]]; ok {
			add(other[1], m)
			models = append(models, namedModel{other[1], m})
		}
	}
	if r.Test.Classifies() {
		rows = append(rows, []string{"  always naming the commonest class", threePlaces(r.Test.MajorityAccuracy), "-", "-"})
	}
	printTable(w, rows)
	if r.ChosenRound < len(r.History) {
		fmt.Fprintf(w, "The federation's model is that of round %d, the best on validation.\n", r.ChosenRound)
		if len(r.Compare) > 0 {
			fmt.Fprintln(w, "Pooled and alone choose no round, and go on from their last.")
		}
	}
	printTables(w, models...)
	printCorrections(w, r.Corrections)
}

func printCorrections(w io.Writer, all []testnet.Corrections) {
	if len(all) == 0 {
		return
	}
	rows := [][]string{{"On its own", "errors", "the federation corrects", "and adds"}}
	for _, c := range all {
		corrected := fmt.Sprint(c.Corrected)
		if c.Errors > 0 {
			corrected += fmt.Sprintf(" (%.0f%%)", 100*float64(c.Corrected)/float64(c.Errors))
		}
		rows = append(rows, []string{"  " + c.Site, fmt.Sprint(c.Errors), corrected, fmt.Sprint(c.Introduced)})
	}
	fmt.Fprintln(w)
	printTable(w, rows)
}

func printCost(w io.Writer, r *testnet.Result) {
	var sent, received int64
	for _, site := range r.Sites {
		sent, received = sent+site.BytesSent, received+site.BytesReceived
	}
	sites := int64(len(r.Sites))
	size := func(bytes int64) string { return humanize.Bytes(uint64(bytes)) }
	ratio := float64(r.DenseBytes) / float64(r.UpdateBytes)
	against := fmt.Sprintf("1/%.1f of", ratio)
	if ratio < 1.5 {
		against = fmt.Sprintf("%.2f times", 1/ratio)
	}
	fmt.Fprintf(w, "A site's masked update is at most %s, %s the model as float32 (%s).\n", size(int64(r.UpdateBytes)), against, size(int64(r.DenseBytes)))
	fmt.Fprintf(w, "Over the run the mean site sent %s and received %s.\n", size(sent/sites), size(received/sites))
}
