package query

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"consilium/aggregate"
	"consilium/model/metrics"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/score"
	"consilium/node/task/tasks"
)

// chosen is the round whose model is the run's result: the best, or the last while none is.
func (h *History) chosen() int { return h.chosenBy(&h.head.Attested) }

func (h *History) chosenBy(at *aggregate.Attested) int {
	if best := at.BestRound; best > 0 && best < h.count() {
		return best
	}
	return h.count() - 1
}

// best is zero until a round has been scored.
func (h *History) best() int {
	if !h.trains {
		return h.count() - 1
	}
	return h.head.BestRound
}

// heldOut is the scores that a verdict on a model rests on.
type heldOut struct {
	metrics.Metrics
	sum   *score.Evaluation
	split string
	unit  string // what Count is of, in the plural
}

// heldOut prefers the test scores. It is nil if no scores can be read.
func (h *History) heldOut(number int) *heldOut { return h.verdictFrom(h.at(number).exported()) }

func (h *History) verdictFrom(validation, test *score.Evaluation) *heldOut {
	const countNoise = 2 // about what the sites add to a round's validation counts
	if m := h.metrics(test); m != nil && m.Legible() {
		return &heldOut{*m, test, "test", h.unit()}
	}
	m := h.metrics(validation)
	if m == nil || !m.Legible() {
		return nil
	}
	m.Noise = max(m.Noise, countNoise)
	return &heldOut{*m, validation, "validation", h.unit()}
}

// unit is what scores count: under privacy, whatever ε protects.
func (h *History) unit() string {
	if !h.founding.Private() {
		return "images"
	}
	return cmp.Or(h.founding.Privacy.Unit, "patient") + "s"
}

// slack is the most that noise makes of an empty row or column of the confusion matrix.
func (s *heldOut) slack() float64 { return 2 * s.Noise * math.Sqrt(float64(len(s.Classes))) }

func (s *heldOut) called(class int) (count float64) {
	for _, row := range s.Confusion {
		count += float64(row[class])
	}
	return count
}

// informedness is how far the mean sensitivity has come from that of a model which ignores the image, as by always naming
// the commonest class, towards 1. Accuracy would condemn a sound model of a rare disease. It is sure if two deviations from 0.
func (s *heldOut) informedness() (share float64, sure bool) {
	var gain, variance, classes float64
	for i, class := range s.Classes {
		if images := float64(s.Images(i)); images > s.slack() {
			called := s.called(i) / float64(s.Count)
			gain, classes = gain+class.Sensitivity-called, classes+1
			variance += called*(1-called)/images + s.Noise*s.Noise/(images*images)
		}
	}
	const rounding = 1e-9
	return gain / max(1, classes-1), classes > 1 && gain > 2*math.Sqrt(variance)+rounding
}

// guesses spares a model that does well on images too few to be sure.
func (s *heldOut) guesses() bool {
	share, sure := s.informedness()
	return s.Classifies() && !sure && share <= 0.5
}

func (s *heldOut) draftsByImage() bool {
	return s.Reports != nil && s.Reports.FindingF1Gain.Shuffled[0] > 0
}

// useless says why the model has learned nothing, if so.
func (s *heldOut) useless(rules *charter.Charter) string {
	objective := tasks.For(rules).Schema().Objective
	if ranged, ok := objective.(score.Ranged); ok && ranged.AtWorst(s.sum) {
		return fmt.Sprintf("has about the worst %s that there can be, on the %s cases", objective.Name(), s.split)
	}
	if s.Multilabel() {
		return s.uselessAtFindings()
	}
	if !s.guesses() || s.draftsByImage() {
		return ""
	}
	verdict := "is no better than chance, or than always naming the commonest class, as far as %d %s %s can show"
	if rules.Private() { // a good model may end here
		verdict = "cannot be told from chance, or from always naming the commonest class, through the privacy noise on the scores of %d %s %s"
	}
	text := fmt.Sprintf(verdict+": its accuracy is %.3f against %.3f", s.Count, s.split, s.unit, s.Accuracy, s.MajorityAccuracy)
	if s.AUC > 0 {
		text += fmt.Sprintf(", and its AUC %.3f", s.AUC)
	}
	return text
}

// faults are why a round's model is exported only by force.
func (h *History) faults(number int, rules *charter.Charter) (found []string) {
	add := func(format string, args ...any) {
		found = append(found, fmt.Sprintf("The model of round %d %s.", number, fmt.Sprintf(format, args...)))
	}
	r, scores := h.at(number), h.heldOut(number)
	switch {
	case scores == nil && (r.validation != nil || r.finish != nil) && rules.Private():
		add("is unscored, as the privacy noise hides the scores of so few %s", h.unit())
	case scores == nil:
		add("is unscored: there are neither validation nor test scores of it")
	case scores.useless(rules) != "":
		add("%s", scores.useless(rules))
	}
	if rules.Private() && !h.observes() && len(rules.Classes) == 2 && r.threshold == nil && !r.finish.found().Usable() {
		add("has no threshold, which only the closing steps give, and so favours the commoner class")
	}
	for _, a := range r.alerts {
		if a.Score == aggregate.Incredible {
			add("raised an alert: its summed scores did not fit the sizes that the sites declared")
		} else {
			add("raised an alert: its validation %s went from %.3f to %.3f", a.Score, a.From, a.To)
		}
	}
	if floor := rules.Trust.Floor; floor > -1 && r.validation != nil && (!r.validation.Explained.Legible() || r.validation.Explained.Summary().Faithfulness < floor) {
		add("does not clear trust.faithfulness_floor")
	}
	return slices.Compact(found)
}

// warnings are what anyone who takes the run's result should know. A model is judged only once training has stopped.
func (h *History) warnings(rules *charter.Charter) []string {
	if surveyor, ok := tasks.For(h.founding).(task.Surveyor); ok {
		return h.censusWarnings(surveyor)
	}
	found, chosen := []string{}, h.chosen()
	finished := h.head.Stage >= aggregate.Attesting
	if chosen > 0 && (finished || h.head.Resting()) {
		found = append(found, slices.Concat(h.faults(chosen, rules), h.heldOut(chosen).blindSpots(chosen), h.collapse(rules))...)
	}
	if finisher, ok := tasks.For(h.founding).(task.Finisher); ok && finished && h.at(chosen).finish != nil && slices.ContainsFunc(h.steps, task.Step.Fits) {
		found = append(found, finisher.Finishing().Warnings(h.at(chosen).finish.found())...)
	}
	test := h.test(chosen)
	tested := test != nil && test.Legible()
	if finished && !tested && test != nil {
		found = append(found, "The privacy noise hides the test scores of so few "+h.unit()+". Each site can score the model exactly with 'consilium evaluate --home'.")
	} else if finished && !tested {
		found = append(found, "The run has no test scores: their sum was void, or fewer than exchange.min_sites sites have test images. Nothing shows how the model does on new patients.")
	}
	var untested []string
	for _, site := range h.attendance() {
		if leftOut(site, rules) && !h.external(site.Name) && !h.observes() {
			found = append(found, fmt.Sprintf("%s trained in %d of its %d rounds, so the model has learned little or nothing from it. If it has images, its admin should run 'consilium doctor'.",
				site.Name, site.Trained, site.Rounds))
		}
		if finished && tested && site.Trained > 0 && !slices.Contains(test.Sites, site.Name) {
			untested = append(untested, site.Name)
		}
	}
	if tested && test.Noised && !rules.Private() {
		found = append(found, "Each count of the test scores may be off by two for each site, and any intervals are from a secret sample of the patients. An exact sum was read before, over other sites or images, and a second would give one site's away.")
	}
	if untested != nil {
		found = append(found, fmt.Sprintf("The test scores cover %s, and leave out %s.", strings.Join(test.Sites, ", "), strings.Join(untested, ", ")))
	}
	return found
}

// blindSpots are what the overall scores hide.
func (s *heldOut) blindSpots(number int) (found []string) {
	if s != nil && s.Multilabel() {
		return s.unscoredFindings()
	}
	if s == nil || !s.Classifies() {
		return nil
	}
	var absent, unnamed []string
	for i, class := range s.Classes {
		if images := float64(s.Images(i)); images <= s.slack() {
			absent = append(absent, fmt.Sprintf("%q", class.Name))
		} else if s.called(i) <= s.slack() && images > 2*s.slack() {
			unnamed = append(unnamed, fmt.Sprintf("%q", class.Name))
		}
	}
	none, never := "No site holds a "+s.split+" image", "never names"
	if s.Noise > 0 {
		none, never = "As far as the noise on the counts shows, no site holds a "+s.split+" image", "never or hardly ever names"
	}
	if absent != nil {
		found = append(found, fmt.Sprintf("%s of the class %s. The scores say nothing of it, and the model may never have seen one.", none, strings.Join(absent, " or ")))
	}
	if unnamed != nil {
		found = append(found, fmt.Sprintf("The model of round %d %s the class %s, though there are %s images of it.", number, never, strings.Join(unnamed, " or "), s.split))
	}
	if _, sure := s.informedness(); !sure && !s.guesses() {
		found = append(found, fmt.Sprintf("The %d %s %s are too few to tell the model of round %d from chance.", s.Count, s.split, s.unit, number))
	}
	if s.Reports != nil && s.Reports.Count > 0 && !s.draftsByImage() {
		found = append(found, fmt.Sprintf("The drafts of round %d find no more than they do when shuffled among the images.", number))
	}
	return found
}

// collapse tells of a last round that is far worse than the chosen one.
func (h *History) collapse(rules *charter.Charter) []string {
	const deviations, leastFall = 3, 0.1
	chosen, last := h.chosen(), h.count()-1
	good, bad := h.heldOut(chosen), h.heldOut(last)
	if h.at(chosen).finish.found().Usable() { // which would flatter it beside a round as trained
		good, bad = h.verdictFrom(h.at(chosen).validation, nil), h.verdictFrom(h.at(last).validation, nil)
	}
	if good == nil || bad == nil || good.useless(rules) != "" {
		return nil
	}
	objective := tasks.For(rules).Schema().Objective
	from, to := objective.Estimate(good.sum), objective.Estimate(bad.sum)
	if fall := from.Value - to.Value; fall < leastFall || fall < deviations*math.Sqrt(from.Variance+to.Variance) && bad.useless(rules) == "" {
		return nil
	}
	a := DescribeAlert(aggregate.Alert{Score: aggregate.Objective, From: from.Value, To: to.Value}, rules)
	return []string{fmt.Sprintf("The run collapsed: its last round, %d, has a %s %s of %.3f, against %.3f in round %d, which is the best and is exported by default.",
		last, bad.split, a.Score, a.To, a.From, chosen)}
}

// attendance counts the rounds of everyone who is or was a member.
func (h *History) attendance() []admin.Attendance {
	all := append([]admin.Attendance{}, h.gone.attendance...)
	for number := max(1, h.gone.rounds); number < h.count(); number++ {
		all = h.at(number).attend(all)
	}
	return all
}

func (r *round) attend(all []admin.Attendance) []admin.Attendance {
	for _, m := range r.members {
		at := slices.IndexFunc(all, func(a admin.Attendance) bool { return a.Name == m.Name })
		if at < 0 {
			at, all = len(all), append(all, admin.Attendance{Name: m.Name})
		}
		if all[at].Rounds++; slices.Contains(r.roster, m.Name) {
			all[at].Trained++
		}
	}
	return all
}

// leftOut reports whether a site has missed most of the rounds that were its due, and not by the luck of partial participation.
func leftOut(site admin.Attendance, rules *charter.Charter) bool {
	share, trained := cmp.Or(rules.Exchange.Participation, 1), float64(site.Trained)
	due := share * float64(site.Rounds)
	return trained < due/2 && due-trained > 3*math.Sqrt(due*(1-share))
}
