package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"consilium/node"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/testnet"
)

const barSteps = 1000

// progress shows a bar on a terminal, and plain lines elsewhere.
type progress struct {
	w        io.Writer
	terminal bool
	rounds   int
	run      string
	bar      *progressbar.ProgressBar
}

func newProgress(w io.Writer) *progress {
	file, isFile := w.(*os.File)
	return &progress{w: w, terminal: isFile && term.IsTerminal(int(file.Fd()))}
}

func (p *progress) watcher() testnet.Watcher {
	return testnet.Watcher{
		Ready: p.ready, Progress: p.advance, Step: p.step,
		Note: func(text string) { p.line("%s", plain(text)) },
	}
}

func (p *progress) line(format string, args ...any) {
	p.clear()
	fmt.Fprintf(p.w, format+"\n", args...)
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear() // there is nowhere to report a closed terminal
	}
}

func (p *progress) ready(s testnet.Setup) {
	p.rounds = s.Rounds
	printSkipped(p.w, s.Skipped)
	printWarnings(p.w, s.Warnings)
	size := ""
	if s.Size > 0 {
		size = fmt.Sprintf(", at %d px", s.Size)
	}
	noun := map[bool]string{false: "Classes", true: "Findings"}[s.Task == charter.Multilabel]
	p.line("Data: %s%s. %s: %s.", dataName(s), size, noun, plain(listOr(s.Classes, "none")))
	p.line("Training %s at each site (%s): %s.", samples(s.Cases), s.Split, strings.Trim(strings.ReplaceAll(fmt.Sprint(s.TrainCounts), " ", ", "), "[]"))
	if s.SiteValues != nil {
		p.line("The sites are, in order: %s.", plain(strings.Join(s.SiteValues, ", ")))
	}
}

func (p *progress) advance(run string, done float64) {
	if run != p.run {
		if p.run != "" {
			p.line("Comparing with %s.", run)
		}
		p.run = run
		if p.terminal {
			p.bar = progressbar.NewOptions(barSteps, progressbar.OptionSetWriter(p.w), progressbar.OptionSetDescription(run),
				progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond))
		}
	}
	if p.bar != nil {
		_ = p.bar.Set(int(done * (barSteps - 1))) // a full bar could no longer be cleared
	}
}

func (p *progress) step(_ string, step node.Step) {
	if step.Void != "" {
		p.line("%s", voidLine(step))
	}
	for _, alert := range step.Alerts {
		p.line("Alert: %s", alert.Text)
	}
	r := step.Scored
	switch {
	case r == nil:
	case p.bar != nil && len(leading(r.Validation)) == 0:
		p.bar.Describe(fmt.Sprintf("round %d/%d", r.Round, p.rounds))
	case p.bar != nil:
		p.bar.Describe(fmt.Sprintf("round %d/%d, validation %.3f", r.Round, p.rounds, leading(r.Validation)[0].Value))
	default:
		p.line("%s", roundLine(*r, p.rounds))
	}
}

func voidLine(step node.Step) string {
	return fmt.Sprintf("Round %d is void and will be tried again: %s.", step.Round+1, plain(step.Void))
}

func roundLine(r admin.Round, rounds int) string {
	line := fmt.Sprintf("round %d/%d  sites %d", r.Round, rounds, len(r.Roster))
	if r.TrainLoss > 0 {
		line += fmt.Sprintf("  loss %.3f", r.TrainLoss)
	}
	if legible(r.Validation) {
		var scores []string
		for _, score := range leading(r.Validation) {
			scores = append(scores, fmt.Sprintf("%s %.3f", score.Name, score.Value))
		}
		line += "  validation " + strings.Join(scores, "  ") + tablesInBrief(r.Validation)
	} else if r.Validation != nil && r.Validation.Noise > 0 {
		line += "  validation hidden by the privacy noise"
	}
	if r.Faithfulness != nil {
		line += fmt.Sprintf("  faithfulness %+.3f", *r.Faithfulness)
	}
	return line
}
