package node

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"testing"

	"consilium/aggregate"
	"consilium/model/external"
	"consilium/model/report"
	"consilium/node/charter"
	"consilium/node/task/score"
	"consilium/node/task/tasks"
)

// All members must read the same bits from a sum, on any CPU. A change here needs a new protocol.
func TestTheObjectiveIsPinned(t *testing.T) {
	for name, want := range map[string]string{"cnn": "37f88d5cafc7e2dc", report.Name: "a8e1853ebcf71488", external.Name: "71114a39a6d5083a"} {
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
