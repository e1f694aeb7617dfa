package query

import (
	"strings"
	"testing"

	"consilium/model/metrics"
	"consilium/node/task/score"
	"consilium/xai"
)

func TestASiteIsToldOnlyWhatItsOwnImagesCanShow(t *testing.T) {
	classes := []string{"well", "ill"}
	tally := func(confusion ...int64) metrics.Tally {
		return metrics.Tally{Counts: append(confusion, make([]int64, metrics.TallyLen(2)-4)...)}
	}
	const one = 1 << 20
	all := &score.Evaluation{Tally: tally(475, 25, 50, 450), Explained: xai.Tally{Count: 100, Faithfulness: 30 * one, FaithfulnessSquares: 13 * one}}
	for want, own := range map[string]*score.Local{
		`finds 50% of this site's 40 "ill" validation images, and 90%`: {Validation: tally(95, 5, 20, 20).Metrics(classes)},
		"faithfulness of +0.00 on this site's images, and +0.30":       {Validation: tally(0, 0, 36, 364).Metrics(classes), Explained: xai.Tally{Count: 20}},
		"": {Validation: tally(1, 1, 1, 0).Metrics(classes), Explained: xai.Tally{Count: 1}},
	} {
		if got := notices(3, own, all, classes); len(got) != min(len(want), 1) || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
