package aggregate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"consilium/aggregate/codec"
)

const (
	tick         = 200 * time.Millisecond
	dropoutAfter = 20 * tick
	roundTimeout = 60 * tick
	maxTestSites = 12
	otherSumming = "exchange.summing=the other way"
)

var epoch = time.Unix(1_800_000_000, 0)

// world is a federation of real Machines on a make-believe network and clock.
// As made it has no faults. It checks the promises at every step.
type world struct {
	t       testing.TB
	rand    *rand.Rand
	config  Config // as founded
	initial []byte
	sites   []*site
	now     time.Duration
	flights map[time.Duration][]packet // by the tick of arrival
	checker

	loss, duplication float64
	delay             int // at most, in ticks
	// train gives a site's weights and scores; the default is countSelf.
	train func(s *site, work *Work) ([]float32, Scores)
	// tamper, if set, gives what arrives in place of a message.
	tamper func(from, to *site, raw []byte) [][]byte
	// unlinked, if set, says which sites hear each other only through others.
	unlinked func(from, to *site) bool
	// crashes, if set, is asked at each point in the middle of a site's turn.
	crashes func(s *site, e Effects) bool
}

type packet struct {
	to  *site
	raw []byte
}

// newWorld founds a federation in which site i holds 10×(i+1) images. Tests
// change what they need, and then run it.
func newWorld(t testing.TB, members, rounds int) *world {
	w := &world{t: t, rand: rand.New(rand.NewPCG(1, 1)), flights: map[time.Duration][]packet{}, checker: newChecker(), train: countSelf}
	w.config = Config{
		Federation: Hash{1}, Rounds: rounds, MinSites: 3, Density: 0.25, Seed: 7,
		RoundTimeout: roundTimeout, DropoutAfter: dropoutAfter,
		Tensors: []codec.Tensor{{Len: 4}, {Len: 1, Statistic: true}},
		Counts:  maxTestSites, Sums: 1,
		Objective: func(s Scores) float64 { return float64(s.Sums[0]) },
		Cases:     countCases, Consistent: func(Scores, int) bool { return true },
		Closing: []ClosingStep{{Sets: []int{OnValidation, OnTest, OnTest}}},
	}
	w.use(cheap{map[dealKey]int{}})
	for range members {
		w.config.Members = append(w.config.Members, w.addSite().member)
	}
	return w
}

func (w *world) use(s scheme) { w.config.scheme = watched{s, w.secrets} }

func (w *world) addSite() *site {
	s := &site{world: w, number: len(w.sites)}
	s.identity, s.member = testIdentity(s.number)
	s.identity.Weight = uint32(10 * (s.number + 1))
	w.sites = append(w.sites, s)
	return s
}

// countSelf scores so that a sum shows who is in it.
func countSelf(s *site, work *Work) ([]float32, Scores) {
	trained := slices.Clone(work.Start)
	for i := range trained {
		trained[i] += float32((i*7+s.number*13+work.Round*5)%17-8) / 64
	}
	scores := Scores{Counts: make([]int64, maxTestSites), Sums: []int64{int64(work.Round)}}
	scores.Counts[s.number] = 1
	return trained, scores
}

// fitting is a closing whose findings list the sums so far, each of which shows who is in it.
func fitting() []ClosingStep {
	derive := func(findings []byte, sum Scores, _ bool) []byte { return fmt.Appendln(slices.Clip(findings), sum.Sums) }
	fit := func(set int) ClosingStep { return ClosingStep{Sets: []int{set}, Lanes: maxTestSites, Derive: derive} }
	return []ClosingStep{{Sets: []int{OnValidation}}, fit(OnTraining), fit(OnValidation), {Sets: []int{OnTest, OnValidation}}}
}

func countCases(s Scores) (cases int64) {
	for _, count := range s.Counts {
		cases += count
	}
	return cases
}

func (w *world) start() {
	if w.initial != nil {
		return
	}
	size := 0
	for _, t := range w.config.Tensors {
		size += t.Len
	}
	w.initial, _ = State{Weights: make([]float32, size)}.Encode()
	for _, s := range w.sites {
		s.disk = w.emptyDisk()
	}
}

// rules is the Config after these motions, as an owner derives it.
func (w *world) rules(motions []Motion) Config {
	config := w.config
	for _, motion := range motions {
		config.Members = motion.Apply(config.Members)
		if motion.Kind == Extend && config.Rounds > 0 {
			config.Rounds += motion.Number
		}
		if motion.Setting == otherSumming {
			config.Sliced = !config.Sliced
		}
	}
	return config
}

func (w *world) chance(p float64) bool { return p > 0 && w.rand.Float64() < p }

func (w *world) ticks(most int) time.Duration { return time.Duration(w.rand.IntN(most+1)) * tick }

func (w *world) post(from, to *site, raw []byte) {
	for first := true; first || w.chance(w.duplication); first = false {
		if from.reaches(to) && !w.chance(w.loss) {
			at := w.now + tick + w.ticks(w.delay)
			w.flights[at] = append(w.flights[at], packet{to, raw})
		}
	}
}

func (w *world) broadcast(from *site, raw []byte) {
	for _, to := range w.sites {
		if to != from {
			w.pass(from, to, raw)
		}
	}
}

func (w *world) pass(from, to *site, raw []byte) {
	if w.tamper == nil {
		w.post(from, to, raw)
		return
	}
	for _, raw := range w.tamper(from, to, raw) {
		w.post(from, to, raw)
	}
}

func (w *world) step() {
	w.start()
	w.now += tick
	for _, p := range w.flights[w.now] {
		if p.to.machine != nil {
			p.to.received[kindOf(p.raw)] += len(p.raw)
			_ = p.to.machine.Receive(p.to.clock(), p.raw) // what is dropped wrongly shows as a stall
			p.to.wake = time.Time{}
		}
	}
	delete(w.flights, w.now)
	for _, s := range w.sites {
		s.turn()
	}
}

func (w *world) runFor(d time.Duration) {
	for end := w.now + d; w.now < end; {
		w.step()
	}
}

// runUntil steps until the condition holds at each of the sites that is running.
func (w *world) runUntil(holds func(*site) bool) {
	w.t.Helper()
	w.step()
	for end := w.now + 10*time.Minute; !w.everywhere(holds); w.step() {
		if w.now > end {
			w.t.Fatalf("P3: no progress\n%s", w)
		}
	}
}

func (w *world) everywhere(holds func(*site) bool) bool {
	return !slices.ContainsFunc(w.sites, func(s *site) bool { return !s.off && s.liar == nil && !holds(s) })
}

func done(s *site) bool { return s.disk.head.Stage == Done }

func atHeight(height uint64) func(*site) bool {
	return func(s *site) bool { return s.disk.head.Height >= height }
}

func passed(motions int) func(*site) bool {
	return func(s *site) bool { return len(s.disk.head.Motions) >= motions }
}

func (w *world) logf(format string, args ...any) {
	if *simSeed >= 0 {
		w.t.Logf("%6v "+format, append([]any{w.now}, args...)...)
	}
}

func (w *world) String() string {
	var b strings.Builder
	for _, s := range w.sites {
		h := s.disk.head
		fmt.Fprintf(&b, "%s: height %d, round %d, blind %t, liar %t", s.member.Name, h.Height, h.Round, h.Unapplied, s.liar != nil)
		if s.machine != nil {
			standing := s.machine.Status(s.clock())
			fmt.Fprintf(&b, ", view %d, %s %v", s.machine.agreement.View(), standing.Phase, standing.Awaited)
		}
		b.WriteString("\n")
	}
	return b.String()
}

// parse reads a message off the wire.
func parse(raw []byte) (header, any) {
	h, _ := parseHeader(raw)
	body, _ := decodeBody(h.Kind, raw[len(unsigned(h, nil))-1:len(raw)-len(signature{})])
	return h, body
}

func kindOf(raw []byte) kind { return kind(raw[1]) }
