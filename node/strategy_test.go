package node

import (
	"context"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"consilium/aggregate"
	"consilium/model/strategy"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

const quadraticSteps, quadraticRate, quadraticRounds = 4, 0.1, 4

// slope is that of site i's loss, which is a parabola of its own in every weight.
func slope(site int, weight float64) float64 { return float64(1+site) * (weight - float64(site*site)) }

// quadratic takes plain gradient steps on those parabolas, through the real strategy.
type quadratic struct {
	*testSite
	number int
	local  strategy.Local
}

func (q *quadratic) Correct(drift []float32) { q.local.Learn(drift) }

func (q *quadratic) Train(_ context.Context, work aggregate.Work, _ time.Time, _ func(float64)) (task.Trained, error) {
	state, grad := slices.Clone(work.Weights), make([]float32, len(work.Weights))
	q.local.Begin(state, quadraticRate, quadraticSteps)
	for range quadraticSteps {
		for i, w := range state {
			grad[i] = float32(slope(q.number, float64(w)))
		}
		q.local.BeforeStep(grad, state)
		for i, g := range grad {
			state[i] -= quadraticRate * g
		}
		q.local.AfterStep(state)
	}
	q.local.End(state)
	return task.Trained{Weights: state, Loss: new(1.0)}, nil
}

// byThePaper follows one weight: FedAvg (McMahan 2017), FedProx (Li 2020), FedAvgM (Hsu 2019),
// and SCAFFOLD with option II (Karimireddy 2020).
func byThePaper(name string, x float64) float64 {
	const mu, beta = 0.7, 0.6
	var velocity, c float64
	var own [3]float64
	for range quadraticRounds {
		var step, cStep float64
		for site := range own {
			y, share := x, float64(site+1)/6
			for range quadraticSteps {
				y -= quadraticRate * (slope(site, y) + map[string]float64{"fedprox": mu * (y - x), "scaffold": c - own[site]}[name])
			}
			next := own[site] - c + (x-y)/(quadraticSteps*quadraticRate)
			step, cStep, own[site] = step+share*(y-x), cStep+share*(next-own[site]), next
		}
		if velocity = beta*velocity + step; name == "fedavgm" {
			step = velocity
		}
		x, c = x+step, c+cStep
	}
	return x
}

func TestStrategiesFollowTheirPapersUnderTheSecureSum(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"fedavg", "fedprox", "fedavgm", "scaffold"} {
		f := newFederation(t, 3, "rounds="+strconv.Itoa(quadraticRounds), "model.name=cnn", "exchange.density=1",
			"strategy.name="+name, "strategy.mu=0.7", "strategy.momentum=0.6")
		for i, s := range f.sites {
			s.custom = func(rules *charter.Charter) task.Learner {
				return &quadratic{s, i, task.Training(rules, "", nil).Strategy}
			}
		}
		f.start(f.sites...)
		finish(t, quadraticRounds, f.sites...)
		a, start, at := f.sites[0], must(tasks.For(f.charter).Start()).State(), 0
		end := must(a.site.Weights(a.view.Load().Head.State))
		for _, tensor := range a.site.Tensors {
			rule := name
			if tensor.Statistic && name != "fedprox" { // they are plain means; this learner's own pull is all that reaches them
				rule = "fedavg"
			}
			if want := byThePaper(rule, float64(start[at])); math.Abs(float64(end[at])-want) > 1e-5 {
				t.Errorf("%s: weight %d (a statistic: %t) ends at %g, want %g", name, at, tensor.Statistic, end[at], want)
			}
			at += tensor.Len
		}
		if other := byThePaper("fedavg", 0); name != "fedavg" && math.Abs(byThePaper(name, 0)-other) < 1e-2 {
			t.Errorf("this problem cannot tell %s from fedavg", name)
		}
	}
}
