package node

import (
	"consilium/aggregate"
	"consilium/node/charter"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/score"
	"consilium/node/task/tasks"
)

func roundConfig(s *home.Site, rules *charter.Charter) aggregate.Config {
	schema := tasks.For(rules).Schema()
	config := aggregate.Config{
		Federation: s.Federation, Members: rules.Keyring(), Rounds: rules.Rounds, Seed: uint64(rules.Seed), Codec: rules.Exchange.Codec,
		MinSites: rules.Exchange.MinSites, Density: rules.Exchange.Density, Tensors: s.Tensors, Sliced: rules.Exchange.Summing == charter.InSlices,
		RoundTimeout: rules.Exchange.RoundTimeout.Value, DropoutAfter: rules.Exchange.DropoutAfter.Value,
		Objective:  func(s aggregate.Scores) float64 { return schema.Objective.Estimate(score.FromLanes(s)).Value },
		Cases:      func(s aggregate.Scores) int64 { return schema.Cases(score.FromLanes(s)) },
		Consistent: func(s aggregate.Scores, sites int) bool { return schema.Consistent(score.FromLanes(s), sites) },
		Trust:      trustRules(rules), Plateau: rules.Train.Schedule == "plateau", Participation: rules.Exchange.Participation, Patience: rules.Train.Patience, Drift: rules.Strategy.Name == "scaffold",
	}
	config.Counts, config.Sums = schema.Lanes()
	steps := tasks.For(s.Home.Founding).Steps()
	for _, step := range steps.Closing {
		config.Closing = append(config.Closing, step.ClosingStep)
	}
	config.MaxStatement = task.MaxSiteScores(tasks.For(s.Home.Founding))
	if !steps.Trains {
		config.Rounds = 0
	}
	if rules.Strategy.Name == "fedavgm" {
		config.Momentum = rules.Strategy.Momentum
	}
	if rules.Private() { // noise would choose the best model, so the newest is
		config.MaxParticipations, config.Objective = s.Home.Budget().Rounds, func(aggregate.Scores) float64 { return 0 }
	}
	return config
}

func trustRules(rules *charter.Charter) aggregate.Trust {
	trust := aggregate.Trust{OnAccuracy: rules.Trust.OnAccuracy, OnFaithfulness: rules.Trust.OnFaithfulness}
	objective := tasks.For(rules).Schema().Objective
	trust.Read = func(s aggregate.Scores) (accuracy, faithfulness aggregate.Estimate) {
		e := score.FromLanes(s)
		if estimate := objective.Estimate(e); estimate.Known {
			accuracy = estimate
		}
		if x := e.Explained; x.Legible() {
			summary, count := x.Summary(), float64(x.Count)
			variance := float64(float64(summary.FaithfulnessStd*summary.FaithfulnessStd)/count) + float64(max(x.Variance, 0))/float64(count*count) +
				float64(float64(summary.Faithfulness*summary.Faithfulness)*e.NoiseVariance(count))
			faithfulness = aggregate.Estimate{Known: true, Value: summary.Faithfulness, Variance: variance}
		}
		return accuracy, faithfulness
	}
	if rules.Trust.Floor > -1 {
		trust.Floor = &rules.Trust.Floor
	}
	return trust
}
