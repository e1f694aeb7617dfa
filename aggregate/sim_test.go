package aggregate

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var (
	simSeed  = flag.Int("sim.seed", -1, "replay this one seed of the fault simulator, with a log")
	simFrom  = flag.Int("sim.from", 0, "the fault simulator's first seed")
	simSeeds = flag.Int("sim.seeds", 50, "how many seeds the fault simulator runs")
)

func TestFaults(t *testing.T) {
	t.Run("whole", func(t *testing.T) { simulate(t, false) })
	t.Run("slices", func(t *testing.T) {
		simulate(t, true, "wrong sums", "aggregators caught", "flooded pieces", "withheld pieces")
	})
}

func simulate(t *testing.T, sliced bool, rare ...string) {
	from, count := *simFrom, *simSeeds
	if *simSeed >= 0 {
		from, count = *simSeed, 1
	} else if testing.Short() {
		count = 20
	}
	seen := map[string]int{}
	for seed := from; seed < from+count; seed++ {
		s := newSimulation(seeded{t, seed}, seed, sliced)
		s.run()
		for name, times := range s.seen {
			seen[name] += times
		}
	}
	t.Logf("%d seeds: %v", count, seen)
	for _, name := range append(rare, "crashes", "lost stores", "partitions", "lies", "motions", "landings", "blind steps", "void rounds", "participations", "gate rollbacks", "finished runs",
		"false sizes", "false scores", "spoiled sums", "exact answers", "fits", "statements", "sites apart", "rival studies", "landings at the end", "ballots", "lowrank", "random") {
		if count >= 300 && seen[name] == 0 {
			t.Errorf("no seed had %s", name)
		}
	}
}

// seeded makes a failure say how to replay it.
type seeded struct {
	testing.TB
	seed int
}

func (s seeded) Fatalf(format string, args ...any) {
	s.Helper()
	s.TB.Fatalf("%s\nreplay: go test ./aggregate -run %s -v -sim.seed %d", fmt.Sprintf(format, args...), s.Name(), s.seed)
}

// simulation is a world in a storm of faults, which then heals.
type simulation struct {
	*world
	storm                    time.Duration
	crashRate, partitionRate float64 // a tick
	fragile                  *site   // may lose its store
	backup                   *disk
	liars                    []*site
	spare                    int // how many members may fail for good
	agenda                   []Motion
	agendaFrom               time.Duration
}

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

func newSimulation(t testing.TB, seed int, sliced bool) *simulation {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	n := 3 + random.IntN(5)
	w := newWorld(t, n, 1+random.IntN(3))
	w.rand, w.config.Sliced = random, sliced
	q := 2*n/3 + 1
	s := &simulation{world: w, storm: 20*tick + w.ticks(80), spare: n - q, agendaFrom: w.ticks(50)}
	w.loss, w.duplication, w.delay = pick(w, 0, 0, 0.05, 0.3), pick(w, 0, 0.1), pick(w, 0, 0, 2, 8)
	s.crashRate, s.partitionRate = pick(w, 0, 0.003, 0.02), pick(w, 0, 0.02, 0.1)
	for _, i := range random.Perm(n)[:random.IntN(n-2)] {
		w.sites[i].identity.Weight = 0
	}
	for _, site := range w.sites {
		site.skew, site.drift = w.ticks(20000)-10000*tick, pick(w, 0, 0, -0.2, 0.3)
		site.slowness = w.ticks(pick(w, 0, 0, 2, 2, 2, 30))
	}

	if w.chance(0.3) { // contributions come during the vote, so that proposals differ
		w.config.RoundTimeout = 8 * tick
		for _, site := range w.sites {
			site.identity.Weight, site.slowness = 10, w.ticks(pick(w, 2, 25))
		}
	}

	// P1 and P2 hold while fewer than 2q−n members lie, and one that lost its store counts.
	tolerated := 2*q - n - 1
	switch order := random.Perm(n); random.IntN(6) {
	case 0:
		s.planMembership()
	case 1:
		s.fragile = w.sites[order[0]]
		s.corrupt(order[1:1+random.IntN(tolerated)], false)
		s.planMotions()
	case 2:
		s.corrupt(order[:1+random.IntN(tolerated)], true)
	case 3:
		s.corrupt(order[:1+random.IntN(tolerated)], false)
		s.planMotions()
	default:
		s.planMotions()
	}
	if w.chance(0.2) { // away long enough to have to land
		pick(w, w.sites...).downUntil = s.storm + 100*tick
		w.config.Rounds += 2
	}
	w.config.Participation, w.config.Momentum, w.config.Drift = pick(w, 1, 1, 0.6), pick(w, 0, 0, 0.5), w.chance(0.3)
	if len(s.liars) == 0 && w.chance(0.4) { // the others must wait for a site that has budget left, so none fails for good
		w.config.MaxParticipations, s.spare = 1+random.IntN(w.config.Rounds+1), 0
	}
	if w.chance(0.3) { // one round's state is bad, until the gate has undone it
		w.config.Rounds += 2
		w.config.Trust, w.train = testTrust, ruining(func(work *Work) bool { return work.Round == 2 && !work.Undone && !work.Repeat })
	}
	if w.chance(0.4) {
		if w.config.Closing = fitting(); w.config.Trust.Read == nil && w.chance(0.3) {
			w.config.Rounds, w.config.Closing = 0, w.config.Closing[1:]
		}
	}
	if s.varyData(); sliced {
		s.vexSlices()
	}
	s.varyPublishing(seed)
	w.start()
	if rate := pick(w, 0, 0, 0.15, 0.25); rate > 0 {
		s.spite(rate)
	} else if len(s.agenda) > 0 && s.agenda[0].Kind == Rollback {
		s.starve(1 + random.IntN(n))
	}
	splitRate := pick(w, 0, 0, 0.2)
	w.crashes = func(site *site, e Effects) bool {
		if len(e.Send) > 0 && kindOf(e.Send[0].Bytes) == kindProposal && w.chance(splitRate) {
			s.partition(0.5) // at the worst moment
		}
		return len(e.Send) > 0 && s.mayCrash(site, 2*s.crashRate)
	}
	w.logf("%d members, %d liars, %d motions, storm for %v", n, len(s.liars), len(s.agenda), s.storm)
	return s
}

// heal ends the faults, but turns off for good as many members as P3 allows.
// It reports whether P3's condition holds: a quorum is connected and honest,
// and MinSites of it have data.
func (s *simulation) heal() bool {
	s.logf("the faults end")
	s.loss, s.duplication, s.delay, s.crashes, s.tamper = 0, 0, min(s.delay, 1), nil, nil
	trainers := 0
	for _, site := range s.sites {
		site.side = 0
		if site.slowness > s.config.RoundTimeout/2 {
			site.slowness = 0
		}
		if site.liar == nil && site.identity.Weight > 0 {
			trainers++
		}
	}
	for _, site := range s.liars {
		// A spoiled sum cannot be traced, so P3 holds only once those end. The other lies go on.
		if site.liar.reformed, site.liar.spoils = true, 0; !site.liar.withholds && site.liar.victim == nil && s.chance(0.7) {
			site.turnOff()
		}
	}
	s.spare -= len(s.liars)
	if s.fragile != nil && s.spare > 0 {
		s.spare-- // what it alone held of a height is gone
	}
	for range s.spare {
		site := pick(s.world, s.sites...)
		if site.liar == nil && !site.off && (site.identity.Weight == 0 || trainers > s.config.MinSites) {
			s.logf("%s fails for good", site.member.Name)
			site.turnOff()
			trainers -= min(1, int(site.identity.Weight))
		}
	}
	return s.spare >= 0 && trainers >= s.config.MinSites
}

func (s *simulation) run() {
	for s.now < s.storm {
		s.strike()
		s.administer()
		s.step()
	}
	if s.heal() {
		s.finish()
		if s.config.MaxParticipations == 0 && s.chance(0.2) { // a second closing round, over other cases
			pick(s.world, s.sites...).reload()
			s.agenda = append(s.agenda, Motion{Kind: Extend, Number: 1})
			s.finish()
		}
		if s.chance(0.3) && !slices.ContainsFunc(s.liars, func(site *site) bool { return site.liar.cheats }) {
			s.moveOn()
		}
	}
	for _, site := range s.sites {
		s.checkSums(site.chain())
	}
	s.checkSubtraction()
	s.checkStatements()
}

func (s *simulation) finish() {
	cheated := len(s.liars) > 0 && s.liars[0].liar.cheats
	stuck := func(site *site) bool {
		return site.machine != nil && site.machine.decision != nil && site.clock().Sub(site.machine.decidedAt) > roundTimeout
	}
	for end := s.now + 15*time.Minute; !s.everywhere(done) || !s.everywhere(passed(len(s.agenda))); s.step() {
		if s.now > end {
			s.t.Fatalf("P3: no progress after healing\n%s", s.world)
		}
		if cheated && s.everywhere(passed(len(s.agenda))) && s.everywhere(stuck) {
			s.agenda = append(s.agenda, Motion{Kind: Rollback})
		}
		s.administer()
		s.voidThenOmit()
	}
	s.seen["finished runs"]++
}

// checkSums holds each unmasked sum against its roster.
func (s *simulation) checkSums(c *Chain) {
	for height, e := range c.Entries {
		if e.Scores == nil {
			continue
		}
		if findings := e.Findings(); findings != nil {
			last := findings[bytes.LastIndexByte(findings, '['):]
			if s.seen["fits"]++; bytes.Count(last, []byte("1")) != len(e.Scores[0].Sites) || len(e.Roster) < s.config.MinSites || len(e.Scores[0].Sums) > 0 {
				s.t.Fatalf("P2: the fit at height %d found %s, for the sites %v", height, last, e.Scores[0].Sites)
			}
			continue
		}
		scores := e.Scores[OnValidation]
		counts, sites := scores.Counts, int(countCases(scores))
		wrong := func(count int64) bool { return count != 0 && count != 1 }
		if slices.ContainsFunc(counts, wrong) || sites != len(scores.Sites) || sites > 0 && sites < s.config.MinSites || len(e.Roster) < s.config.MinSites {
			s.t.Fatalf("P2: the sum at height %d counts %v, for the roster %v", height, counts, e.Roster)
		}
	}
}
