package node

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/report/wording"
	"consilium/node/charter"
)

// secretHash is known to this site alone, and is the same after a restart or a restore.
func (h *home) secretHash(of ...any) [32]byte {
	mac := hmac.New(sha256.New, h.keys.Sealing[:])
	fmt.Fprintln(mac, "consilium scores 2", h.founding.Hash(), of)
	return [32]byte(mac.Sum(nil))
}

// setHeldOut notes what the site's offers say of the held-out cases that it has now.
func (n *Node) setHeldOut() {
	if n.images.Train.Len() == 0 { // a trainer's cases are unseen, and may change whenever it starts
		n.heldOut.Tag = n.secretHash(n.opened, n.trainerStarts)
		return
	}
	validation, test := n.images.Validation, n.images.Test
	n.heldOut.Tag = n.secretHash(validation.Fingerprint(), test.Fingerprint())
	n.lacks[aggregate.OnValidation].Store(validation.Len() == 0)
	n.lacks[aggregate.OnTest].Store(test.Len() == 0)
}

// tellHeldOut runs in the loop, before the machine may make an offer or a contribution.
func (l *loop) tellHeldOut() {
	if trainer := l.trainer.Load(); trainer != nil && trainer.Health().Starts != l.trainerStarts {
		l.trainerStarts = trainer.Health().Starts
		l.setHeldOut()
		l.machine.Mended()
	}
	l.heldOut.Lacks = [2]bool{l.lacks[0].Load(), l.lacks[1].Load()}
	l.machine.SetHeldOut(l.heldOut)
}

// disclose returns what a site may put into the sum, of its scores of some weights on one held-out set.
func (l *loop) disclose(e evaluation, work aggregate.Work, set int, weights []float32) (evaluation, error) {
	if l.founding.Private() { // the budget has paid for other noise
		return e, nil
	}
	precision, most := work.Validation, work.MostCases
	if set == aggregate.OnTest {
		precision, most = work.Test, math.MaxInt64
	}
	lacks := e.cases(l.founding) == 0
	if l.lacks[set].Store(lacks); lacks || precision == aggregate.Withheld {
		return evaluation{tally: model.Tally{Counts: make([]int64, len(e.tally.Counts))}, extra: make([]int64, len(e.extra)), own: e.own}, nil
	}
	digest := sha256.New()
	_ = binary.Write(digest, binary.LittleEndian, weights) // a hash takes any bytes
	e, err := l.firstAnswer(fmt.Sprintf("%d-%x", set, digest.Sum(nil)), e, precision)
	if err != nil || precision == aggregate.Exact && e.cases(l.founding) <= most {
		return e, err
	}
	// A site that is too large for an exact sum adds noise of another draw, which no other sum can cancel.
	var apart int64
	if precision == aggregate.Exact {
		apart = most
	}
	draw := func(of ...any) *rand.Rand {
		seed := l.secretHash(set, apart, of)
		if l.NoiseSeed != "" {
			seed = sha256.Sum256(fmt.Appendln(nil, l.NoiseSeed, set, apart, of))
		}
		return rand.New(rand.NewChaCha8(seed))
	}
	e = e.noised(l.founding, draw, digest.Sum(nil))
	return e.thinned(l.founding, most, draw("thinning", e.tally.Counts)), nil
}

// A group is the lanes that sum something over the same cases, and the lane that counts those.
type group struct {
	cases *int64
	sums  []*int64
}

// extraGroups are those of the lanes that only some kinds of model have.
func (e *evaluation) extraGroups(rules *charter.Charter) (groups []group) {
	if rules.Drafts() {
		g := group{cases: &e.extra[wording.CountLane]}
		for lane := range e.extra {
			if lane != wording.CountLane {
				g.sums = append(g.sums, &e.extra[lane])
			}
		}
		return []group{g}
	}
	for mean := range rules.Means() {
		groups = append(groups, group{&e.extra[2*mean+1], []*int64{&e.extra[2*mean]}})
	}
	return groups
}

func (g group) resize(cases int64) {
	for _, sum := range g.sums {
		*sum = int64(math.Round(float64(*sum) * float64(cases) / float64(max(1, *g.cases))))
	}
	*g.cases = cases
}

// blur moves each sum by up to half of what a mean case adds to it, or by one if that is more.
func (g group) blur(random *rand.Rand) {
	for _, sum := range g.sums {
		if reach := max(1, max(*sum, -*sum)/max(1, 2**g.cases)); *sum != 0 {
			*sum += random.Int64N(2*reach+1) - reach
		}
	}
}

// noised gives the same answer whenever it is asked, so that asking again averages nothing away. The noise on the
// number of cases follows from that number alone, since every round would otherwise be a fresh look at it.
func (e evaluation) noised(rules *charter.Charter, draw func(of ...any) *rand.Rand, weights []byte) evaluation {
	classes := len(rules.Classes)
	images, matrix := e.tally.Images(classes), e.tally.Counts[:classes*classes]
	e.tally, e.extra = e.tally.Noised(classes, draw("images", images), draw("matrix", matrix)), slices.Clone(e.extra)
	x, random := &e.explained, draw("sums", matrix, e.cases(rules), weights)
	group{new(e.images(classes)), []*int64{&e.tally.Loss}}.blur(random)
	for i, g := range e.extraGroups(rules) {
		if cases := *g.cases; cases > 0 {
			g.resize(max(1, cases+model.CountNoise(cases, draw("cases", i, cases))))
		}
		g.blur(random)
	}
	// The number of heat maps is the charter's, and no secret.
	group{&x.Count, []*int64{&x.Deletion, &x.DeletionSquares, &x.Faithfulness, &x.FaithfulnessSquares, &x.Increase, &x.Blank}}.blur(random)
	return e
}

func (e evaluation) thinned(rules *charter.Charter, most int64, random *rand.Rand) evaluation {
	if classes := len(rules.Classes); e.images(classes) > most {
		e.tally = e.tally.Thinned(classes, most, random)
	}
	for _, g := range e.extraGroups(rules) {
		if *g.cases > most {
			g.resize(most)
		}
	}
	return e
}

func (e *evaluation) images(classes int) (images int64) {
	for _, count := range e.tally.Images(classes) {
		images += count
	}
	return images
}

// cases is the most that any of the scores covers.
func (e *evaluation) cases(rules *charter.Charter) int64 {
	cases := e.images(len(rules.Classes))
	for _, g := range e.extraGroups(rules) {
		cases = max(cases, *g.cases)
	}
	return cases
}

// consistent reports whether so many sites could have summed to this without privacy noise.
func (e *evaluation) consistent(rules *charter.Charter, sites int) bool {
	for mean := range rules.Means() {
		if !e.sumOf(mean).Within(sites) {
			return false
		}
	}
	x := e.explained
	return e.tally.Consistent(len(rules.Classes)) && e.tally.Variance == 0 && x.Variance == 0 && x.Count >= 0 && x.Count <= int64(sites*rules.Explain.Probe) &&
		(!rules.Drafts() || slices.Min(e.extra) >= 0)
}
