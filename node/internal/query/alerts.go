package query

import (
	"fmt"
	"math"

	"consilium/aggregate"
	"consilium/model/head"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/home"
	"consilium/node/task/score"
	"consilium/node/task/tasks"
)

// DescribeAlert puts an alert of the trust gate in words, and in the objective's own units.
func DescribeAlert(a aggregate.Alert, rules *charter.Charter) admin.Alert {
	if a.Score == aggregate.Incredible {
		return admin.Alert{Round: a.Round, Score: a.Score, Action: a.Action, Text: fmt.Sprintf(
			"The summed scores of round %d do not fit the sizes that the sites declared, and were set aside. A member sends scores that it has made up.", a.Round)}
	}
	if objective := tasks.For(rules).Schema().Objective; a.Score != aggregate.Faithfulness {
		a.Score = objective.Name()
		if ranged, ok := objective.(score.Ranged); ok {
			a.From, a.To = ranged.At(a.From), ranged.At(a.To)
		}
	}
	moved := "fell"
	if a.To > a.From {
		moved = "rose"
	}
	did := map[string]string{
		aggregate.Warn: "The gate only warned.", aggregate.Pause: "The gate paused the run.", aggregate.Rollback: "The gate undid that round.",
	}[a.Action]
	return admin.Alert{
		Round: a.Round, Score: a.Score, From: a.From, To: a.To, Action: a.Action,
		Text: fmt.Sprintf("After round %d, validation %s %s from %.3f to %.3f. %s", a.Round, a.Score, moved, a.From, a.To, did),
	}
}

// notices compares a site's own scores of a model with the federation's. They never leave the site.
func notices(round int, own *score.Local, all *score.Evaluation, classes []string) (found []string) {
	const deviations, leastGap = 3, 0.1
	federation := all.Tally.Metrics(classes)
	for i := 0; i < len(own.Validation.Classes) && federation.Legible(); i++ {
		images, here, there := float64(own.Validation.Images(i)), own.Validation.Classes[i].Sensitivity, federation.Classes[i].Sensitivity
		// A site with few images may miss one by chance, however good the model.
		noise := math.Sqrt(max(there*(1-there), 1/images)/images) + federation.Noise/float64(max(1, federation.Images(i)))
		if images > 0 && there-here > max(leastGap, deviations*noise) {
			found = append(found, fmt.Sprintf("The model of round %d finds %.0f%% of this site's %.0f %q validation images, and %.0f%% of the federation's. Look at its heat maps.",
				round, 100*here, images, classes[i], 100*there))
		}
	}
	if own.Explained.Count > 0 && all.Explained.Legible() {
		here, there := own.Explained.Summary(), all.Explained.Summary()
		if there.Faithfulness-here.Faithfulness > max(leastGap, deviations*there.FaithfulnessStd/math.Sqrt(float64(own.Explained.Count))) {
			found = append(found, fmt.Sprintf("The heat maps of round %d have a faithfulness of %+.2f on this site's images, and %+.2f on the federation's.",
				round, here.Faithfulness, there.Faithfulness))
		}
	}
	return found
}

// Notices say how the model serves this site badly, and whether its images are unlike the others'.
func (h *History) Notices(site *home.Home) []string {
	found := h.scoreNotices(site)
	// Sums over samples of the patients cannot be told apart into this site's and the others'.
	if r := h.at(h.chosen()); r.finish != nil && !r.finish.found().Sampled {
		if own := site.LocalEvaluationOf(r.restored, r.state); own != nil && own.Shift >= head.FarShift {
			found = append(found, fmt.Sprintf("This site's images are unlike the other sites' of the same classes, by %.1f standard deviations. "+
				"Look at them with 'consilium data check PATH --preview FILE.png', for another modality, window or crop. If they are right, try 'consilium personalise'.", own.Shift))
		}
	}
	return found
}

// scoreNotices are those of the newest round that both this site and the federation have scored.
func (h *History) scoreNotices(site *home.Home) []string {
	for number := h.count() - 1; number >= max(1, h.count()-lookBack); number-- {
		if r := h.at(number); r.validation != nil {
			if own := site.LocalEvaluationOf(r.restored, r.state); own != nil && len(own.Validation.Classes) == len(h.founding.Classes) {
				return append([]string{}, notices(number, own, r.validation, h.founding.Classes)...)
			}
		}
	}
	return []string{}
}
