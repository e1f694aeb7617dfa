package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"consilium/aggregate"
	"consilium/model/metrics"
	"consilium/model/privacy"
	"consilium/node/charter"
)

// frozenAfter is several turns of an idle node's loop.
const frozenAfter = 5 * time.Second

// A dashboard is what the live part of the page shows.
type dashboard struct {
	Report
	Agenda []Study
}

func gatherDashboard(ctx context.Context, site Site) (d dashboard, err error) {
	if d.Report, err = Gather(ctx, site, false); err == nil {
		d.Agenda, err = site.Studies(ctx)
	}
	return d, err
}

// Command is a line for an admin to paste. Other members choose the names in it, so a shell must take each as one word.
func Command(words ...string) string {
	if i := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "-") && word != "--pause" }); i >= 0 {
		words = slices.Insert(slices.Clone(words), i, "--")
	}
	return "consilium " + shellquote.Join(words...)
}

// Frozen says that the node answers from a view that it no longer renews.
func (d dashboard) Frozen() string {
	if d.Status.Age < frozenAfter {
		return ""
	}
	return fmt.Sprintf("The node answers, but has done nothing for %v. If this lasts, check its disk and start it again.", d.Status.Age.Round(time.Second))
}

// Proposed lists the studies that wait for this site's answer.
func (d dashboard) Proposed() []Study {
	return slices.DeleteFunc(slices.Clone(d.Agenda), func(s Study) bool { return !s.AwaitsThisSite })
}

// Asked counts what this site's admin has yet to answer.
func (d dashboard) Asked() int {
	return len(d.Proposed()) + len(slices.DeleteFunc(slices.Clone(d.Motions), func(m Motion) bool { return m.SignedHere }))
}

// Mood colours the phase.
func (d dashboard) Mood() string {
	switch s := d.Status; {
	case len(s.Faults) > 0:
		return "bad"
	case s.Done:
		return "good"
	case s.Paused || !s.Running:
		return "idle"
	}
	return "busy"
}

// OffersModel reports whether the page may hand out the model: that of a finished study, if it passed its checks.
func (r Report) OffersModel() bool {
	return r.Status.Done && r.Makes() && r.Status.ChosenRound > 0 && len(r.FailedChecks) == 0
}

// Margin says how many more members can be lost. Decisions need a quorum, and rounds need exchange.min_sites sites with data.
func (d dashboard) Margin() string {
	if !d.Status.Running || slices.Contains([]string{"starting", "joining", "removed"}, d.Status.Phase) {
		return ""
	}
	heard, withData := 1, min(1, d.Status.TrainCount)
	for _, p := range d.Peers {
		if p.Connected && !p.Overdue && !p.Newcomer {
			heard, withData = heard+1, withData+min(1, p.TrainCount)
		}
	}
	quorum := aggregate.Quorum(len(d.Members))
	spare, need := heard-quorum, fmt.Sprintf("a decision needs %d", quorum)
	if least, _ := strconv.Atoi(d.Settings["exchange.min_sites"]); !d.Status.Done && spare >= 0 && withData-least < spare {
		spare, need = withData-least, fmt.Sprintf("a sum needs %d sites with data", least)
	}
	verdict := fmt.Sprintf("%d more can be lost", spare)
	if spare == 0 {
		verdict = "No more can be lost"
	} else if spare < 0 {
		verdict = "That is too few"
	}
	return fmt.Sprintf("%d of %d members are heard. %s, as %s.", heard, len(d.Members), verdict, need)
}

// Hidden explains the gaps that privacy noise leaves in the curves.
func (r Report) Hidden() string {
	hidden := 0
	for _, round := range r.History {
		if v := round.Validation; v != nil && v.Noise > 0 && !v.Legible() {
			hidden++
		}
	}
	if hidden == 0 {
		return ""
	}
	return fmt.Sprintf("The validation scores of %d of the %d rounds are hidden: their count of %ss is under ten times the privacy noise, so they would be mostly noise.",
		hidden, len(r.History), r.Unit())
}

// Unit is what ε protects.
func (r Report) Unit() string {
	if unit := r.Settings["privacy.unit"]; unit == privacy.Image || unit == privacy.Patient {
		return unit
	}
	return cmp.Or(cmp.Or(r.Status.Budget, new(Budget)).Unit, privacy.Patient)
}

// scored are metrics with the words for what they count.
type scored struct {
	metrics.Metrics
	Unit, Counted string
}

// Scored names what some metrics count.
func (r Report) Scored(m metrics.Metrics) scored { //nolint:revive // only templates call it
	s := scored{m, r.Unit(), "images"}
	if m.Noise > 0 {
		s.Counted = s.Unit + "s, noised"
	} else if len(m.Classes) == 0 || r.Settings["data.unit"] == "case" {
		s.Counted = "cases"
	}
	return s
}

// A headline is one of a result's leading figures.
type headline struct {
	metrics.Score
	Interval *metrics.Interval
}

func headlines(r metrics.Result) (all []headline) {
	for _, f := range r.Leading() {
		if r.Classifies() && (f.Key != "auc" || r.HasAUC()) {
			all = append(all, headline{f.Score, r.Intervals[f.Key]})
		}
	}
	for _, score := range r.Others() {
		all = append(all, headline{Score: score})
	}
	return all
}

// An explained is what the model made of an upload.
type explained struct {
	HeatMap
	Card ModelCard
}

// OfFindings reports whether Class is only the likeliest of several findings, each of which may be absent.
func (e explained) OfFindings() bool { return e.Card.Settings["task"] == charter.Multilabel }

// Verdict sets the likeliest finding against its threshold, once the run has fitted one.
func (e explained) Verdict() string {
	i := slices.Index(e.Card.Classes, e.Class)
	if i < 0 || i >= len(e.Card.Detectors) {
		return ""
	}
	verb := "does not name"
	if e.Card.Detectors[i].Names(e.Probability) {
		verb = "names"
	}
	return fmt.Sprintf("It %s that finding, whose threshold is %.3f.", verb, e.Card.Detectors[i].Threshold)
}
