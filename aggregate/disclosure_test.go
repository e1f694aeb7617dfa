package aggregate

import (
	"slices"
	"testing"
)

// closings returns the precision and the roster of each scoring round whose sum was read.
func (w *world) closings() (exact []bool, rosters []int) {
	for height, e := range w.sites[0].chain().Entries {
		if e.Start != nil && e.Start.Stage == Closing && len(e.Roster) > 0 {
			terms := w.answers[uint64(height)][w.sites[0].member.Signing][OnTest]
			exact, rosters = append(exact, len(terms) == 1), append(rosters, len(e.Roster))
		}
	}
	return exact, rosters
}

func (w *world) wantClosings(exact []bool, rosters ...int) {
	w.t.Helper()
	w.runUntil(done)
	if gotExact, got := w.closings(); !slices.Equal(gotExact, exact) || !slices.Equal(got, rosters) {
		w.t.Errorf("the closing sums were exact: %v, over %v sites; want %v over %v", gotExact, got, exact, rosters)
	}
	w.checkSubtraction()
}

func TestALaterClosingSumIsExactOnlyOverTheSameSitesAndCases(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*site)
		exact  bool
		roster int
	}{
		"no change":    {func(*site) {}, true, 4},
		"a site stops": {(*site).turnOff, false, 3},
		"a reload":     {(*site).reload, false, 4},
	} {
		for _, motion := range []Motion{{Kind: Extend, Number: 1}, {Kind: Rollback}} {
			t.Run(name+", "+motion.Kind, func(t *testing.T) {
				w := newWorld(t, 4, 2)
				w.runUntil(done)
				c.change(w.sites[3])
				motion.State = StateHash(w.initial)
				w.carry(motion, 0, 1, 2)
				w.wantClosings([]bool{true, c.exact}, 4, c.roster)
			})
		}
	}
}

func scoringRound(s *site) bool { return s.disk.head.Stage >= Closing }

func TestTheExactSumWaitsForItsWholeCohort(t *testing.T) {
	w := newWorld(t, 4, 1)
	w.sites[3].slowness = 5 * tick
	w.runUntil(scoringRound)
	w.sites[3].crash(tick)
	w.wantClosings([]bool{true}, 4)
}

func TestASiteThatNeverScoresDoesNotCostTheOthersTheirExactSum(t *testing.T) {
	w := newWorld(t, 4, 1)
	w.sites[3].slowness = 2 * roundTimeout
	w.wantClosings([]bool{true}, 3)
}

func TestAVoidSumWhoseSharesAreOutCountsAsRead(t *testing.T) {
	w := newWorld(t, 5, 1)
	w.runUntil(atHeight(1))
	w.sites[3].liar = &liar{site: w.sites[3], reformed: true, spoils: 1}
	w.runUntil(func(s *site) bool { return scoringRound(s) || s.disk.head.Voids > 0 })
	w.sites[3].liar.spoils = 0
	w.runUntil(scoringRound)
	w.sites[3].liar.spoils = 1
	w.runUntil(func(s *site) bool { return s.disk.head.Voids > 0 })
	w.sites[3].liar.spoils = 0
	w.sites[1].turnOff()
	w.wantClosings([]bool{true, false}, 5, 4)
}

func TestScoresNeedMinSitesThatHoldCases(t *testing.T) {
	for _, declared := range []bool{true, false} {
		w := newWorld(t, 4, 3)
		w.sites[0].lack(OnValidation, declared)
		w.sites[0].lack(OnTest, declared)
		w.sites[1].lack(OnTest, declared)
		w.runUntil(done)
		w.checkSubtraction()
		entries := w.sites[0].chain().Entries
		closing := entries[len(entries)-2].Scores
		if !slices.Equal(closing[OnValidation].Sites, []string{"site-1", "site-2", "site-3"}) || closing[OnTest].Sites != nil || countCases(closing[OnTest]) != 0 {
			t.Errorf("the closing scores are %v", closing)
		}
		if voids := w.seen["void rounds"]; declared && voids > 0 {
			t.Errorf("%d rounds were void", voids)
		}
	}
}

func TestTrainingGoesOnWhileAHolderOfCasesNeverAnswers(t *testing.T) {
	w := newWorld(t, 4, 2)
	w.sites[0].lack(OnValidation, true)
	w.sites[3].slowness = 2 * roundTimeout
	w.runUntil(done)
	w.checkSubtraction()
	if head := w.sites[0].disk.head; head.Round != 2 {
		t.Errorf("it ended at round %d", head.Round)
	}
}

func TestMadeUpScoresNeitherPinTheBestModelNorHaltTheRun(t *testing.T) {
	for _, admits := range []bool{false, true} {
		w := newWorld(t, 4, 5)
		w.config.Trust = testTrust
		w.train = scoring(func(work *Work) int64 { return int64(80 + work.Round) }, steady(50))
		s := w.sites[3]
		s.liar = &liar{site: s, reformed: true, admits: admits}
		w.runUntil(func(s *site) bool { return s.disk.head.Round == 2 })
		s.liar.boasts = 1
		w.runUntil(func(s *site) bool { return s.disk.head.Round == 4 })
		s.liar.boasts = 0
		w.runUntil(done)
		head, alerts := w.sites[0].disk.head, w.sites[0].alerts()
		if head.BestRound != 5 || head.Undone || w.seen["void rounds"] > 0 {
			t.Errorf("the best round is %d after %d void ones; undone: %t", head.BestRound, w.seen["void rounds"], head.Undone)
		}
		// A liar that declares its cases is left out, and the others' scores are believed.
		if admits == slices.ContainsFunc(alerts, func(a Alert) bool { return a.Score == Incredible }) {
			t.Errorf("the alerts are %v", alerts)
		}
	}
}
