package tasks

import (
	"encoding/json"
	"testing"

	"consilium/model/metrics"
	"consilium/node/task"
	"consilium/node/task/score"
)

// siteScores are those of six patients, of whom the model gets five right.
func siteScores() (task.Task, task.SiteScores) {
	p := metrics.Predictions{Classes: []string{"a", "b"}}
	for i, chance := range []float32{0.1, 0.2, 0.6, 0.7, 0.8, 0.9} {
		p.Outcomes, p.Units = append(p.Outcomes, metrics.NewOutcome(i/3, []float32{1 - chance, chance})), append(p.Units, []int{i})
	}
	_, tally := p.Result()
	lanes := (&score.Evaluation{Tally: tally}).Lanes()
	return ForSettings(Defaults(), p.Classes...), task.SiteScores{Counts: lanes.Counts, Sums: lanes.Sums, Steps: [][]int64{p.FirstSum(), p.SecondSum(p.FirstSum())}}
}

func TestASitesScoresAreReadAsAResult(t *testing.T) {
	classifier, scores := siteScores()
	r := task.ReadSiteScores(classifier, scores.Encode())
	if r == nil || r.Count != 6 || *r.Patients != 6 || r.Confusion[0][1] != 1 || r.AUC != 1 || r.Intervals["accuracy"] == nil {
		t.Fatalf("they read as %+v", r)
	}
	if size := len(scores.Encode()); size > task.MaxSiteScores(classifier) {
		t.Errorf("they take %d bytes, and %d are allowed", size, task.MaxSiteScores(classifier))
	}
	scores.Counts[0] = -5
	if r := task.ReadSiteScores(classifier, scores.Encode()); r != nil {
		t.Errorf("a negative count reads as %+v", r)
	}
}

func FuzzSiteScores(f *testing.F) {
	classifier, scores := siteScores()
	f.Add(scores.Encode())
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if _, err := json.Marshal(task.ReadSiteScores(classifier, encoded)); err != nil {
			t.Fatal(err)
		}
	})
}
