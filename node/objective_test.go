package node

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"testing"

	"consilium/aggregate"
	"consilium/model/external"
	"consilium/model/metrics"
	"consilium/model/report"
	"consilium/node/charter"
	"consilium/node/task/score"
	"consilium/node/task/tasks"
)

// All members must read the same bits from a sum, on any CPU. A change here needs a new protocol.
func TestTheObjectiveIsPinned(t *testing.T) {
	for name, want := range map[string]string{"cnn": "f3ec3ca2d831eb56", report.Name: "a8e1853ebcf71488", external.Name: "71114a39a6d5083a"} {
		rules := &charter.Charter{Settings: tasks.Defaults(), Classes: []string{"a", "b", "c"}}
		if rules.Model.Name = name; name == external.Name {
			rules.External.Means, rules.External.Best = "dice=0:1,distance=100:0", "distance"
		}
		random, digest := rand.New(rand.NewPCG(1, 1)), sha256.New()
		draw := func(lanes int) (values []int64) {
			for range lanes {
				values = append(values, random.Int64N(1<<(1+random.IntN(34))))
			}
			return values
		}
		schema := tasks.For(rules).Schema()
		counts, sums := schema.Lanes()
		for i := range 500 {
			sum := aggregate.Scores{Counts: draw(counts), Sums: draw(sums), Sites: []string{"a", "b", "c"}, Noised: i%2 == 0}
			accuracy, faithfulness := trustRules(rules).Read(sum)
			for _, r := range []aggregate.Estimate{accuracy, faithfulness, schema.Objective.Estimate(score.FromLanes(sum))} {
				fmt.Fprintf(digest, "%t %x %x %x\n", r.Known, r.Value, r.Variance, r.AUC)
			}
		}
		if got := fmt.Sprintf("%.8x", digest.Sum(nil)); got != want {
			t.Errorf("%s gives %s, want %s", name, got, want)
		}
	}
}

// Counts of one size, unlike those above, let most AUCs show through the privacy noise.
func TestTheAUCIsPinned(t *testing.T) {
	const want = "35aace8255f42812"
	random, digest, known := rand.New(rand.NewPCG(1, 1)), sha256.New(), 0
	for range 200 {
		tallies := metrics.Tallies{Images: 1000}
		for range 3 {
			tally := metrics.Tally{Variance: random.Int64N(30) * random.Int64N(30)}
			for range metrics.TallyLen(2) {
				tally.Counts = append(tally.Counts, random.Int64N(300))
			}
			tallies.Each = append(tallies.Each, tally)
		}
		r := score.MeanAUC{"a", "b", "c"}.Estimate(&score.Evaluation{Extra: tallies.Lanes()})
		if fmt.Fprintf(digest, "%t %x %x\n", r.Known, r.Value, r.Variance); r.Known {
			known++
		}
	}
	if got := fmt.Sprintf("%.8x", digest.Sum(nil)); got != want || known < 100 {
		t.Errorf("%d known estimates give %s, want %s", known, got, want)
	}
}
