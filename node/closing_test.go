package node

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync"
	"testing"

	"consilium/aggregate"
	"consilium/model/head"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// featured has cases whose first feature tells the class. With asked, it hangs the first time that it is asked each question.
type featured struct {
	*testSite
	asked   *sync.Map
	reached chan struct{}
}

func (f featured) Cases(ctx context.Context, c task.Candidate, validation bool, _ func(float64)) (cases head.Cases, _ error) {
	if f.asked != nil {
		if _, before := f.asked.LoadOrStore(string(c.Findings), true); !before {
			f.reached <- struct{}{}
			<-ctx.Done()
			return cases, ctx.Err()
		}
	}
	random := rand.New(rand.NewPCG(uint64(f.images), map[bool]uint64{true: 1}[validation]))
	for i := range 200 {
		features := make([]float32, 128)
		for j := range features {
			features[j] = random.Float32()
		}
		features[0] += float32(i%2) / 2
		cases.Labels, cases.Units = append(cases.Labels, i%2), append(cases.Units, []int{i})
		cases.Features, cases.Logits = append(cases.Features, features), append(cases.Logits, []float32{0, features[0]})
	}
	return cases, nil
}

// closeRun returns the exported model of a run in which, if asked, one of three sites is stopped in each step that fits.
func closeRun(t *testing.T, stops bool, assignments ...string) []byte {
	f := newFederation(t, 3, append(assignments, "model.name=cnn", "rounds=1", "decision.rule=sensitivity:0.9")...)
	c, stopped := f.sites[2], featured{f.sites[2], new(sync.Map), make(chan struct{})}
	for _, s := range f.sites {
		s.hasSet, s.custom = true, func(*charter.Charter) task.Learner { return featured{testSite: s} }
	}
	if stops {
		c.custom = func(*charter.Charter) task.Learner { return stopped }
	}
	f.start(f.sites...)
	done, steps, stopCount := make(chan struct{}), tasks.For(f.charter).Steps().Closing, 0
	go func() {
		defer close(done)
		finish(t, 1, f.sites[0])
	}()
	for running := true; running; {
		select {
		case <-stopped.reached:
			c.stop()
			f.start(c)
			stopCount++
		case <-done:
			running = false
		}
	}
	_, entries, err := f.sites[0].site.Entries(t.Context())
	check(t, err)
	summed := 0
	for _, e := range entries {
		if e.Start.Stage == aggregate.Closing && len(e.Roster) == 3 && e.Scores[0].Noised == f.charter.Private() {
			summed++
		}
	}
	if summed != len(steps) || stops && stopCount < 5 {
		t.Errorf("%d of %d steps were summed over all sites, through %d stops", summed, len(steps), stopCount)
		for _, e := range entries {
			t.Logf("step %d, after %d voids: %v summed, %v offered, noised %t", e.Start.Step, e.Start.Voids, e.Roster, e.Offered, len(e.Scores) > 0 && e.Scores[0].Noised)
		}
	}
	var file bytes.Buffer
	check(t, f.sites[0].Export(t.Context(), "best", true, &file))
	return file.Bytes()
}

func TestAStopInEachClosingStepChangesNoBitOfTheModel(t *testing.T) {
	t.Parallel()
	if calm := closeRun(t, false); !bytes.Contains(calm, []byte("sensitivity:0.9")) || !bytes.Equal(closeRun(t, true), calm) {
		t.Error("the models differ, or lack their rule")
	}
}

func TestAStopInEachPrivateClosingStepLosesNone(t *testing.T) {
	t.Parallel()
	if file := closeRun(t, true, "privacy.epsilon=80"); !bytes.Contains(file, []byte("sensitivity:0.9")) {
		t.Error("the model lacks its rule")
	}
}
