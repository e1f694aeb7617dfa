package aggregate

import (
	"bytes"
	"crypto/ecdh"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"

	"consilium/aggregate/codec"
	"consilium/aggregate/internal/mask"
)

// withoutContributions keeps these sites' contributions from everyone else.
func withoutContributions(sites ...int) func(from, to *site, raw []byte) [][]byte {
	return func(from, _ *site, raw []byte) [][]byte {
		if kindOf(raw) == kindContribution && slices.Contains(sites, from.number) {
			return nil
		}
		return [][]byte{raw}
	}
}

// rewrite has one site send changed messages of one kind, to everyone.
func rewrite[Body any](author *site, change func(*Body)) func(from, to *site, raw []byte) [][]byte {
	return func(_, _ *site, raw []byte) [][]byte {
		if h, body := parse(raw); h.Author == author.member.Signing {
			if body, ok := body.(*Body); ok {
				change(body)
				raw = author.seal(h, body)
			}
		}
		return [][]byte{raw}
	}
}

// stored returns the bodies of one kind that a site holds for a height.
func stored[Body any](s *site, height uint64) (bodies []*Body) {
	for _, msg := range s.disk.messages[height] {
		if _, body := parse(msg.Bytes); body != nil {
			if body, ok := body.(*Body); ok {
				bodies = append(bodies, body)
			}
		}
	}
	return bodies
}

func (s *site) state() State {
	state, err := DecodeState(s.disk.checkpoints[s.disk.head.State])
	if err != nil {
		s.t.Fatal(err)
	}
	return state
}

// For each size it drops none, one, and all but three, after they have offered.
func TestSumThroughMachinesEqualsPlainSum(t *testing.T) {
	for n := 3; n <= maxTestSites; n++ {
		for _, dropouts := range slices.Compact([]int{0, min(1, n-3), n - 3}) {
			w := newWorld(t, n, 1)
			dropped := w.rand.Perm(n)[:dropouts]
			for _, s := range w.sites {
				s.identity.Weight += 30 // within the bound on weights
			}
			w.train = func(s *site, work *Work) ([]float32, Scores) {
				trained, scores := countSelf(s, work)
				scores.Sums[0] = int64(s.number-5) << 50
				return trained, scores
			}
			for _, number := range dropped {
				w.sites[number].slowness = 2 * roundTimeout
			}
			w.runUntil(atHeight(2))

			want, mean, total := Scores{Counts: make([]int64, maxTestSites), Sums: []int64{0}}, make([]float64, 5), 0.0
			for _, s := range w.sites {
				counted := !slices.Contains(dropped, s.number)
				if (s.disk.residual != nil) != counted {
					t.Errorf("%d sites without %v: %s took a residual: %t", n, dropped, s.member.Name, !counted)
				}
				if counted {
					trained, scores := w.train(s, &Work{Start: make([]float32, 5)})
					want.Counts[s.number], want.Sums[0], total = 1, want.Sums[0]+scores.Sums[0], total+float64(s.identity.Weight)
					for i, v := range trained {
						mean[i] += float64(v) * float64(s.identity.Weight)
					}
				}
			}
			if got := w.sites[0].chain().Entries[1].Scores[OnValidation]; !slices.Equal(got.Counts, want.Counts) || got.Sums[0] != want.Sums[0] {
				t.Errorf("%d sites without %v: the sum is %v, want %v", n, dropped, got, want)
			}
			for i, got := range w.sites[0].state().Weights {
				if math.Abs(float64(got)-mean[i]/total) > 1e-6 {
					t.Errorf("%d sites without %v: weight %d is %g, want %g", n, dropped, i, got, mean[i]/total)
				}
			}
		}
	}
}

// The contribution of site 4 turns up after the roster has left it out, and then all restart.
func TestNoMemberRevealsBothSecretsOfAnOffer(t *testing.T) {
	w := newWorld(t, 5, 1)
	w.tamper = withoutContributions(4)
	w.runUntil(func(s *site) bool { return len(stored[reveal](s, 1)) > 0 })
	w.tamper = nil
	for _, s := range w.sites {
		s.crash(tick)
	}
	w.runUntil(done)

	kinds := map[Key][2]int{}
	for height := range w.sites[0].disk.head.Height {
		for _, r := range stored[reveal](w.sites[0], height) {
			for _, share := range r.Shares {
				secret := w.secrets[share]
				counts := kinds[secret.offer]
				counts[secret.kind]++
				kinds[secret.offer] = counts
			}
		}
	}
	keys := 0
	for offer, counts := range kinds {
		if keys += min(1, counts[mask.Key]); counts[mask.Key] > 0 && counts[mask.Seed] > 0 {
			t.Errorf("both secrets of offer %x are out", offer)
		}
	}
	if keys != 1 || len(kinds) < 10 {
		t.Errorf("%d offers had a secret revealed, %d of them the key; want at least 10, and 1", len(kinds), keys)
	}
}

func TestContributionOnTheWireLooksUniform(t *testing.T) {
	const weights = 1 << 16
	cryptotest.SetGlobalRandom(t, 1)
	w := newWorld(t, 3, 1)
	w.use(curves{})
	w.config.Tensors, w.config.Density = []codec.Tensor{{Len: weights}}, 1
	var vector []byte
	w.tamper = func(from, _ *site, raw []byte) [][]byte {
		if kindOf(raw) == kindContribution && vector == nil && from.number == 0 {
			_, body := parse(raw)
			vector = body.(*contribution).Vector[:4*weights]
		}
		return [][]byte{raw}
	}
	w.runUntil(atHeight(2))

	var histogram [256]float64
	for _, b := range vector {
		histogram[b]++
	}
	chiSquare, expected := 0.0, float64(len(vector))/256
	for _, count := range histogram {
		chiSquare += (count - expected) * (count - expected) / expected
	}
	if math.Abs(chiSquare-255) > 4*math.Sqrt(2*255) {
		t.Errorf("χ² of the bytes is %.0f, on 255 degrees of freedom", chiSquare)
	}

	update, _ := countSelf(w.sites[0], &Work{Start: make([]float32, weights)})
	plain, err := codec.NewRound(codec.Ballots.Codec(w.config.Tensors, 1, 0), nil, []uint32{10, 20, 30}).Encode(0, make([]float32, weights), slices.Clone(update), nil)
	if err != nil {
		t.Fatal(err)
	}
	bare, _ := binary.Append(nil, binary.LittleEndian, plain)
	if r := correlation(bare, update); r < 0.99 {
		t.Fatalf("the test is blind: the bare vector's correlation with the update is %.3f", r)
	}
	if r := correlation(vector, update); math.Abs(r) > 4/math.Sqrt(weights) {
		t.Errorf("the vector's correlation with the update is %.4f", r)
	}
	differing := 0
	for i := range bare {
		differing += bits.OnesCount8(bare[i] ^ vector[i])
	}
	if all := float64(8 * len(bare)); math.Abs(float64(differing)-all/2) > 2*math.Sqrt(all) {
		t.Errorf("%d of %.0f bits differ from the bare vector's", differing, all)
	}
}

// correlation is Pearson's, between a vector's 32-bit lanes and an update.
func correlation(vector []byte, update []float32) float64 {
	var sx, sy, sxx, syy, sxy float64
	for i, v := range update {
		x, y := float64(int32(binary.LittleEndian.Uint32(vector[4*i:]))), float64(v)
		sx, sy, sxx, syy, sxy = sx+x, sy+y, sxx+x*x, syy+y*y, sxy+x*y
	}
	n := float64(len(update))
	return (n*sxy - sx*sy) / math.Sqrt((n*sxx-sx*sx)*(n*syy-sy*sy))
}

func TestScoreLanesDoNotWrap(t *testing.T) {
	for _, n := range []int64{3, 4, 7} {
		w := newWorld(t, int(n), 1)
		w.config.Counts, w.config.Sums, w.config.Cases = 4, 2, func(Scores) int64 { return 1 }
		w.train = func(_ *site, work *Work) ([]float32, Scores) {
			return work.Weights, Scores{Counts: []int64{math.MaxInt64, math.MinInt64, -1, math.MaxInt32}, Sums: []int64{math.MaxInt64, math.MinInt64}}
		}
		w.runUntil(atHeight(2))
		count, sum := math.MaxInt32/n*n, math.MaxInt64/n*n
		got := w.sites[0].chain().Entries[1].Scores[OnValidation]
		if !slices.Equal(got.Counts, []int64{count, -count, -n, count}) || !slices.Equal(got.Sums, []int64{sum, -sum}) {
			t.Errorf("%d sites sum to %v", n, got)
		}
	}
}

func (w *world) wantFirstRoundVoid(why string) {
	w.t.Helper()
	w.runUntil(atHeight(2))
	if step := w.steps[1]; !strings.Contains(step.Void, why) || step.After.State != step.Before.State || step.After.Round != step.Before.Round {
		w.t.Fatalf("void is %q, want %q, and no change of state", step.Void, why)
	}
	for _, s := range w.sites {
		if s.disk.residual != nil {
			w.t.Errorf("%s took a residual from a void round", s.member.Name)
		}
	}
}

func TestBadDealerVoidsTheRoundAndIsNamed(t *testing.T) {
	w := newWorld(t, 7, 1)
	w.use(badDealer{w.config.scheme, w.sites[2].member.Signing})
	w.delay = 5 // so that sites finish on different quorums of reveals
	w.wantFirstRoundVoid("the offer of site-2")
}

// badDealer deals one site's secrets on a polynomial of too high a degree.
// Every member's own shares look sound.
type badDealer struct {
	scheme
	dealer Key
}

func (b badDealer) deal(label []byte, members []*ecdh.PublicKey, quorum int) (mask.Offer, *mask.Secret, error) {
	if bytes.Contains(label, b.dealer[:]) {
		quorum++
	}
	return b.scheme.deal(label, members, quorum)
}

func TestCheckLaneCatchesPadsThatDoNotCancel(t *testing.T) {
	w := newWorld(t, 4, 1)
	w.runUntil(func(s *site) bool { return s.machine.offered.secret != nil })
	_, other, err := mask.Deal(nil, []*ecdh.PublicKey{w.sites[0].identity.Sealing.PublicKey()}, 1)
	if err != nil {
		t.Fatal(err)
	}
	w.sites[1].machine.offered.secret = other
	w.wantFirstRoundVoid("did not cancel")
	w.runUntil(done)
}

func TestCopiedOfferIsNeverSeated(t *testing.T) {
	w := newWorld(t, 4, 1)
	copier := w.sites[3]
	w.tamper = rewrite(copier, func(o *offer) { o.Mask = stored[offer](w.sites[0], 0)[0].Mask })
	w.runUntil(atHeight(1))
	if cohort := w.sites[0].disk.head.Cohort; len(cohort) != 3 || cohort[2].Member != 2 {
		t.Fatalf("the cohort is %v", cohort)
	}
}

func TestSiteThatIsNotFiniteAbstains(t *testing.T) {
	for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
		w := newWorld(t, 4, 2)
		w.train = func(s *site, work *Work) ([]float32, Scores) {
			trained, scores := countSelf(s, work)
			if s.number == 1 && work.Round == 0 {
				trained[2] = float32(bad)
			}
			return trained, scores
		}
		w.runUntil(done)
		entries := w.sites[1].chain().Entries
		if w.steps[1].Abstained["site-1"] != NotFinite || len(entries[1].Roster) != 3 || len(entries[2].Roster) != 4 || w.now > roundTimeout {
			t.Errorf("abstained %v, rosters %v and %v, done after %v", w.steps[1].Abstained, entries[1].Roster, entries[2].Roster, w.now)
		}
	}
}

func TestARestartCostsOneRoundThoughItsAbstentionOvertakesItsOffer(t *testing.T) {
	w := newWorld(t, 4, 3)
	s := w.sites[3]
	s.slowness = roundTimeout / 2
	w.runUntil(func(at *site) bool {
		return at.disk.head.Height == 1 && len(at.machine.current().from(kindOffer, s.number)) > 0
	})
	s.crash(tick)
	s.slowness = 0
	until := w.now + 20*tick
	w.tamper = func(_, _ *site, raw []byte) [][]byte {
		if _, body := parse(raw); kindOf(raw) == kindOffer && body.(*offer).Serial > 0 && w.now < until {
			return nil
		}
		return [][]byte{raw}
	}
	w.runUntil(done)
	if entries := w.sites[0].chain().Entries; len(entries[1].Roster) != 3 || len(entries[2].Roster) != 4 {
		t.Errorf("the rosters are %v and %v", entries[1].Roster, entries[2].Roster)
	}
}

func TestAnAbstentionThatNamesNoRealOfferStallsNothing(t *testing.T) {
	w := newWorld(t, 4, 2)
	liar, lies := w.sites[3], 0
	w.tamper = func(from, _ *site, raw []byte) [][]byte {
		if from != liar || kindOf(raw) != kindContribution {
			return [][]byte{raw}
		}
		h, _ := parse(raw)
		h.Kind, lies = kindAbstention, lies+1
		return [][]byte{liar.seal(h, abstention{Restarted, math.MaxUint32})}
	}
	w.runUntil(done)
	if roster := w.sites[0].chain().Entries[1].Roster; lies == 0 || len(roster) != 3 {
		t.Errorf("after %d lies the roster is %v", lies, roster)
	}
}

func TestRosterUnderMinSitesRevealsNothing(t *testing.T) {
	w := newWorld(t, 5, 1)
	w.config.MinSites = 4
	w.sites[0].slowness, w.sites[1].slowness = 2*roundTimeout, 2*roundTimeout
	w.wantFirstRoundVoid("too few sites")
	if len(stored[contribution](w.sites[0], 1)) != 3 {
		t.Fatal("three sites should have contributed")
	}
	for _, r := range stored[reveal](w.sites[0], 1) {
		if len(r.Shares) > 0 {
			t.Fatal("a share was revealed")
		}
	}
}

func TestSlowSiteIsWaitedForAndDeadOneIsNot(t *testing.T) {
	w := newWorld(t, 5, 1)
	w.sites[0].slowness = 2 * dropoutAfter
	w.sites[4].slowness = roundTimeout
	w.runUntil(atHeight(1))
	w.sites[4].turnOff()
	w.runUntil(atHeight(2))
	if roster := w.sites[0].chain().Entries[1].Roster; len(roster) != 4 || roster[0] != "site-0" || w.now > roundTimeout {
		t.Fatalf("the roster is %v, after %v", roster, w.now)
	}
}

func TestStandingSaysWhatASiteWaitsFor(t *testing.T) {
	w := newWorld(t, 4, 1)
	want := func(s *site, phase string, awaited ...string) {
		t.Helper()
		if got := s.machine.Status(s.clock()); got.Phase != phase || !slices.Equal(got.Awaited, awaited) {
			t.Fatalf("%s is in phase %q, awaiting %v; want %q, %v", s.member.Name, got.Phase, got.Awaited, phase, awaited)
		}
	}
	w.sites[3].slowness = dropoutAfter
	w.runUntil(atHeight(1))
	w.runFor(4 * tick)
	want(w.sites[3], "training")
	want(w.sites[0], "collecting", "site-3")
	w.sites[2].side, w.sites[3].side = 1, 1
	w.runFor(2 * dropoutAfter)
	want(w.sites[0], "no quorum", "site-2", "site-3")
	w.sites[2].side, w.sites[3].side = 0, 0
	w.runUntil(done)
	want(w.sites[0], "done")

	w = newWorld(t, 4, 1)
	w.sites[0].identity.Weight = 0
	w.sites[3].turnOff()
	w.runFor(2 * dropoutAfter)
	want(w.sites[0], "too few sites", "site-3")
}

// A change here splits a federation that runs two releases: raise Protocol with it.
func TestFinalStateIsPinned(t *testing.T) {
	w := newWorld(t, 5, 4)
	w.use(curves{})
	w.config.Tensors = []codec.Tensor{{Len: 1500}, {Len: 7}, {Len: 3, Statistic: true}, {Len: 2304}}
	w.runUntil(done)
	head := w.sites[0].disk.head
	const want = "42cc2096b24e7cabde797eba2a1ba1b681795e4e4c53f31afa6693c17287c984"
	if got := hex.EncodeToString(head.State[:]); got != want || head.Height != 7 || head.BestRound != 4 {
		t.Fatalf("state %s at height %d, best round %d; want %s, 7, 4", got, head.Height, head.BestRound, want)
	}
}
