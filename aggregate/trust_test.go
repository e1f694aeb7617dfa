package aggregate

import (
	"math/rand/v2"
	"slices"
	"testing"

	"consilium/aggregate/codec"
)

// The scores of these tests are percentages: accuracy, and a hundred times that for faithfulness.
var testTrust = Trust{OnAccuracy: Rollback, OnFaithfulness: Warn, Read: func(s Scores) (accuracy, faithfulness Estimate) {
	var sites int64
	for _, count := range s.Counts {
		sites += count
	}
	mean := s.Sums[0] / max(1, sites)
	return Estimate{true, float64(mean%100) / 100, 1e-4, 0}, Estimate{true, float64(mean/100) / 100, 1e-4, 0}
}}

func scoring(accuracy, faithfulness func(*Work) int64) func(*site, *Work) ([]float32, Scores) {
	return func(s *site, work *Work) ([]float32, Scores) {
		trained, scores := countSelf(s, work)
		scores.Sums[0] = accuracy(work) + 100*faithfulness(work)
		return trained, scores
	}
}

func steady(percent int64) func(*Work) int64 { return func(*Work) int64 { return percent } }

func ruining(bad func(*Work) bool) func(*site, *Work) ([]float32, Scores) {
	return scoring(func(work *Work) int64 { return map[bool]int64{true: 10, false: 90}[bad(work)] }, steady(50))
}

func (s *site) alerts() (all []Alert) {
	for _, e := range s.chain().Entries {
		if e.Start != nil {
			all = append(all, e.Start.Alerts...)
		}
	}
	return append(all, s.disk.head.Alerts...)
}

func TestTheGateUndoesARuinedRoundEvenTheLast(t *testing.T) {
	for _, ruined := range []int{3, 5} {
		w := newWorld(t, 4, 5)
		w.config.Trust, w.train = testTrust, ruining(func(work *Work) bool { return work.Round == ruined && !work.Undone })
		w.runUntil(func(s *site) bool { return s.disk.head.Round == ruined-1 })
		before := w.sites[0].state()
		w.runUntil(func(s *site) bool { return s.disk.head.Undone })
		for _, s := range w.sites {
			if got := s.state(); got.Round != ruined-1 || !slices.Equal(got.Weights, before.Weights) || s.disk.residual != nil {
				t.Errorf("%s went back to %+v, want %+v", s.member.Name, got, before)
			}
		}
		w.runUntil(done)
		if got, head := w.sites[0].alerts(), w.sites[0].disk.head; !slices.Equal(got, []Alert{{ruined, Objective, 0.9, 0.1, Rollback}}) || head.Round != 5 {
			t.Errorf("the run ended on round %d with the alerts %+v", head.Round, got)
		}
	}
}

func TestTheGatePausesWhenToldOrWhenUndoingDoesNotHelp(t *testing.T) {
	for action, want := range map[string]struct{ round, alerts int }{Pause: {3, 1}, Rollback: {2, maxRetries}} {
		w, poisoned := newWorld(t, 4, 5), true
		w.config.Trust, w.train = testTrust, ruining(func(work *Work) bool { return work.Round == 3 && poisoned })
		w.config.Trust.OnAccuracy = action
		w.runUntil(func(s *site) bool { return s.disk.head.Halted })
		w.runFor(5 * dropoutAfter)
		s := w.sites[0]
		if phase := s.machine.Status(s.clock()).Phase; s.disk.head.Round != want.round || len(s.alerts()) != want.alerts || phase != "paused" {
			t.Errorf("with %s the run is %s at round %d, after %+v", action, phase, s.disk.head.Round, s.alerts())
		}
		poisoned = false
		for _, s := range w.sites {
			s.machine.Sign(Motion{Kind: Resume})
		}
		w.runUntil(done)
	}
}

func TestTheGatePausesUnderACodecThatStartsStill(t *testing.T) {
	for _, codec := range []codec.Kind{codec.LowRank, codec.Random} {
		w := newWorld(t, 4, 12)
		var sound []float32
		w.config.Codec, w.config.Density, w.config.Trust = codec, 0.5, testTrust
		w.train = ruining(func(work *Work) bool { // any model after that of round 3
			if work.Round == 3 {
				sound = slices.Clone(work.Weights)
			}
			return work.Round > 3 && !slices.Equal(work.Weights, sound)
		})
		w.runUntil(func(s *site) bool { return s.disk.head.Halted || done(s) })
		if s := w.sites[0]; !s.disk.head.Halted || len(s.alerts()) != maxRetries {
			t.Errorf("with %v the run has reached round %d, after %+v", codec, s.disk.head.Round, s.alerts())
		}
	}
}

func TestFallsInFaithfulnessWarnOnceAndTheFloorBarsTheBest(t *testing.T) {
	for name, faithfulness := range map[string]func(*Work) int64{
		"sudden":  func(work *Work) int64 { return map[bool]int64{true: 40, false: 5}[work.Round < 16] },
		"gradual": func(work *Work) int64 { return int64(40 - 3*min(max(work.Round-15, 0), 4)) },
	} {
		w := newWorld(t, 3, 24)
		w.config.Trust, w.train = testTrust, scoring(steady(90), faithfulness)
		w.config.Trust.Floor = new(0.39)
		w.config.Objective = func(s Scores) float64 { return float64(s.Sums[0] % 100) }
		w.runUntil(done)
		alerts, head := w.sites[0].alerts(), w.sites[0].disk.head
		if len(alerts) != 1 || alerts[0].Score != Faithfulness || alerts[0].Action != Warn || head.Undone || head.BestRound != 15 {
			t.Errorf("%s: the alerts are %+v, and round %d is best", name, alerts, head.BestRound)
		}
	}
}

// The site that leaves had the easy images. Nothing is wrong with the model, so one rollback at most finds that out.
func TestAFallWhenASiteLeavesWarnsUnlessItIsACollapse(t *testing.T) {
	for without, want := range map[int64]string{65: Warn, 10: Rollback} {
		w := newWorld(t, 4, 16)
		w.config.Trust = testTrust
		w.train = scoring(func(*Work) int64 { return map[bool]int64{true: without, false: 90}[w.sites[3].off] }, steady(50))
		w.runUntil(func(s *site) bool { return s.disk.head.Round == 12 })
		w.sites[3].turnOff()
		w.runUntil(done)
		if alerts := w.sites[0].alerts(); len(alerts) != 1 || alerts[0].Action != want {
			t.Errorf("the alerts are %+v, want one that says %s", alerts, want)
		}
	}
}

func TestUnderPartialParticipationALastingFallAlertsOnce(t *testing.T) {
	w := newWorld(t, 5, 12)
	w.config.Participation, w.config.Trust, w.train = 0.6, testTrust, ruining(func(work *Work) bool { return work.Round >= 6 })
	w.config.Trust.OnAccuracy = Warn
	w.runUntil(done)
	if alerts := w.sites[0].alerts(); len(alerts) != 1 || alerts[0].Round != 6 {
		t.Errorf("the alerts are %+v", alerts)
	}
}

func TestAModelThatStillRanksWellIsNotUndone(t *testing.T) {
	for auc, want := range map[float64]string{0.93: Warn, 0.6: Rollback} {
		w := newWorld(t, 3, 5)
		w.config.Trust, w.train = testTrust, ruining(func(work *Work) bool { return work.Round == 3 && !work.Undone })
		w.config.Trust.Read = func(s Scores) (accuracy, faithfulness Estimate) {
			accuracy, faithfulness = testTrust.Read(s)
			accuracy.AUC = map[bool]float64{true: auc, false: 0.95}[accuracy.Value < 0.5]
			return accuracy, faithfulness
		}
		w.runUntil(done)
		if alerts := w.sites[0].alerts(); len(alerts) != 1 || alerts[0].Action != want {
			t.Errorf("with an AUC of %g the alerts are %+v", auc, alerts)
		}
	}
}

func TestEarlyStoppingWorksUnderTheFloor(t *testing.T) {
	w := newWorld(t, 3, 50)
	w.config.Patience, w.config.Trust, w.train = 3, testTrust, scoring(steady(90), steady(5))
	w.config.Trust.Floor = new(0.3)
	w.runUntil(done)
	if head := w.sites[0].disk.head; head.Round != 5 || head.BestRound != 0 {
		t.Errorf("the run ended on round %d, with round %d the best", head.Round, head.BestRound)
	}
}

func TestNoiseAloneSeldomRaisesAnAlert(t *testing.T) {
	const rounds, deviation = 10000, 0.03
	random, alerts := rand.New(rand.NewPCG(1, 1)), 0
	var b baseline
	for range rounds {
		if _, sudden, gradual := b.observe(Estimate{true, 0.8 + deviation*random.NormFloat64(), deviation * deviation, 0}, b.Last); sudden || gradual {
			alerts++
		}
	}
	if alerts > rounds/1000 {
		t.Errorf("%d alerts in %d rounds", alerts, rounds)
	}
}
