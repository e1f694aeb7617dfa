package aggregate

import (
	"maps"
	"slices"
	"testing"

	"consilium/aggregate/codec"
)

func (s *site) rosters() (sizes []int, times map[string]int) {
	times = map[string]int{}
	for _, e := range s.chain().Entries {
		if len(e.Roster) > 0 {
			sizes = append(sizes, len(e.Roster))
		}
		for _, name := range e.Roster {
			times[name]++
		}
	}
	return sizes, times
}

func TestAShareOfTheSitesTrainsAndAllScore(t *testing.T) {
	w := newWorld(t, 5, 6)
	w.config.Participation = 0.6
	w.runUntil(done)
	sizes, times := w.sites[0].rosters()
	if !slices.Equal(sizes, []int{3, 3, 3, 3, 3, 3, 5}) || slices.Min(slices.Collect(maps.Values(times))) < 2 {
		t.Errorf("the rosters have %v sites, and count each this often: %v", sizes, times)
	}
}

// Site 1's validation images are the easiest, so a cohort with it would seem to have the best model.
func TestTheBestModelIsComparedOnTheSameSites(t *testing.T) {
	w := newWorld(t, 5, 8)
	w.config.Participation = 0.6
	w.train = func(s *site, work *Work) ([]float32, Scores) {
		trained, scores := countSelf(s, work)
		scores.Sums[0] = int64(100 - max(work.Round-3, 3-work.Round) + 1000*(1/(s.number+1)))
		return trained, scores
	}
	w.runUntil(done)
	if best := w.sites[0].disk.head.BestRound; best != 3 {
		t.Errorf("round %d is best", best)
	}
}

func TestARunEndsWhenItsBudgetsDo(t *testing.T) {
	w := newWorld(t, 6, 100)
	w.config.Participation, w.config.MaxParticipations, w.sites[5].identity.Weight = 0.6, 3, 0
	w.runUntil(done)
	sizes, times := w.sites[0].rosters()
	if !slices.Equal(sizes, []int{3, 3, 3, 3, 3, 5}) || slices.Max(slices.Collect(maps.Values(times))) != 3+1 {
		t.Errorf("the rosters have %v sites, and count each this often: %v", sizes, times)
	}
}

func TestSpentSitesWaitForOneWithBudgetAndMakeNoRecords(t *testing.T) {
	w := newWorld(t, 7, 100)
	w.config.Participation, w.config.MaxParticipations = 0.4, 1
	w.runUntil(atHeight(1))
	var away []*site
	for _, s := range w.sites {
		if s.machine.cohort.place(s.number) < 0 && len(away) < 2 {
			away = append(away, s)
		}
	}
	w.runUntil(func(s *site) bool { return s.disk.head.Round == 1 })
	for _, s := range away {
		s.turnOff()
	}
	w.runFor(20 * dropoutAfter)
	for _, s := range w.sites {
		if h := s.disk.head; h.Height > 6 {
			t.Errorf("%s has reached height %d in round %d", s.member.Name, h.Height, h.Round)
		}
	}
}

func TestPlateauCutsAndStops(t *testing.T) {
	w := newWorld(t, 3, 100)
	w.config.Patience, w.config.Plateau = 7, true
	var cuts []int
	w.train = func(s *site, work *Work) ([]float32, Scores) {
		if s.number == 0 && work.Stage == Training {
			cuts = append(cuts, work.Cuts)
		}
		trained, scores := countSelf(s, work)
		scores.Sums[0] = int64(min(work.Round, 2))
		return trained, scores
	}
	w.runUntil(done)
	// Round 2 is the last to rise, and a round's score comes with the next round's sum.
	if want := []int{0, 0, 0, 0, 0, 0, 1, 1, 1, 2}; !slices.Equal(cuts, want) {
		t.Errorf("the rounds had these cuts: %v, want %v", cuts, want)
	}
}

func TestAStateWithMomentumIsWithinItsBound(t *testing.T) {
	const weights = 1 << 20
	c := Config{Tensors: []codec.Tensor{{Len: weights}}}
	plan := codec.Plan{{Blocks: slices.Repeat([]uint32{weights}, weights/16)}}
	if encoded, _ := (State{1, make([]float32, weights), plan, make([]float32, weights)}).Encode(); len(encoded) > c.MaxState() {
		t.Errorf("it has %d bytes, and the bound is %d", len(encoded), c.MaxState())
	}
}
