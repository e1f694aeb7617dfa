package aggregate

import (
	"slices"

	"consilium/aggregate/internal/mask"
)

// checker is what has been seen so far, of honest sites only.
type checker struct {
	records  map[uint64]string
	heads    map[uint64]string
	steps    map[uint64]*Step // the first that was applied
	sent     map[header]Hash
	backers  map[backing][]*site
	backed   map[uint64]Hash // the record for which a certificate could be made
	secrets  map[mask.Share]secretOf
	revealed map[Key]mask.Kind
	sums     map[sumOf]Hash
	answers  map[uint64]map[Key]answer
	read     map[uint64][]Key // the rosters whose shares are out
	seen     map[string]int   // how often each rare thing happened
}

type backing struct {
	kind   kind
	height uint64
	view   uint16
	record Hash
}

func newChecker() checker {
	return checker{
		map[uint64]string{}, map[uint64]string{}, map[uint64]*Step{}, map[header]Hash{},
		map[backing][]*site{}, map[uint64]Hash{},
		map[mask.Share]secretOf{}, map[Key]mask.Kind{}, map[sumOf]Hash{},
		map[uint64]map[Key]answer{}, map[uint64][]Key{}, map[string]int{},
	}
}

// same notes the first value under a key, and reports whether a later one equals it.
func same[K, V comparable](seen map[K]V, key K, value V) bool {
	if _, ok := seen[key]; !ok {
		seen[key] = value
	}
	return seen[key] == value
}

func (w *world) checkStep(s *site, step *Step) {
	height := step.Before.Height
	if !same(w.records, height, string(step.Link.Record)) {
		w.t.Fatalf("P1: %s decided another record at height %d", s.member.Name, height)
	}
	var cert certificate
	if members := len(s.machine.members); decodeExactly(step.Link.Certificate, &cert) != nil || 3*len(cert.Signers) <= 2*members {
		w.t.Fatalf("P1: %s decided height %d on the votes of %d in %d", s.member.Name, height, len(cert.Signers), members)
	}
	w.checkAggregators(s, step)
	if step.After.Unapplied {
		w.seen["blind steps"]++
		return
	}
	if !same(w.heads, height, string(step.After.Encode())) || step.State != nil && StateHash(step.State) != step.After.State {
		w.t.Fatalf("P1: %s holds another state after height %d", s.member.Name, height)
	}
	if w.steps[height] == nil {
		w.steps[height] = step
		w.seen["heights"]++
		w.checkMoved(s, step)
		if step.Void != "" {
			w.seen["void rounds"]++
		}
		if cert.View > 0 {
			w.seen["heights past view 0"]++
		}
		if step.After.Undone && !step.Before.Undone {
			w.seen["gate rollbacks"]++
		}
		if step.Motion != nil {
			w.seen["motions"]++
		}
	}
}

// checkMoved finds a round that counts and moves nothing, as when a false size rounds every update to zero.
func (w *world) checkMoved(s *site, step *Step) {
	if !slices.ContainsFunc(w.sites, func(s *site) bool { return s.liar != nil && s.liar.sitsOut }) || step.Motion != nil || step.After.Round <= step.Before.Round {
		return
	}
	before, _ := DecodeState(s.disk.checkpoints[step.Before.State])
	after, _ := DecodeState(step.State)
	if stepped := w.config.Tensors[0].Len; before.Weights != nil && slices.Equal(before.Weights[:stepped], after.Weights[:stepped]) && (len(before.Plan) > 0 || !s.machine.codec.StartsStill()) {
		w.t.Fatalf("P3: round %d moved no weight", after.Round)
	}
}

// checkParticipation finds training that the chain has not charged for, or that no budget covers.
func (w *world) checkParticipation(s *site, work *Work) {
	if w.config.MaxParticipations == 0 || work.Stage != Training || s.forgetful {
		return
	}
	if sat := work.Participations[s.machine.members[s.machine.self].Name]; sat < s.trainings || sat >= w.config.MaxParticipations {
		w.t.Fatalf("P5: %s trains again with %d participations charged, having trained %d times", s.member.Name, sat, s.trainings)
	}
	s.trainings++
	w.seen["participations"]++
}

func (w *world) checkSent(s *site, msg Message) {
	h, body := parse(msg.Bytes)
	if !s.disk.holds[msg.ID] {
		w.t.Fatalf("P4: %s sent a message of kind %d that it had not stored", s.member.Name, h.Kind)
	}
	if h.Kind != kindOffer && h.Kind != kindPiece && h.Kind != kindSum && !s.forgetful && !same(w.sent, h, msg.ID) {
		w.t.Fatalf("P4: %s sent two messages of kind %d at height %d, view %d", s.member.Name, h.Kind, h.Height, h.View)
	}
	switch body := body.(type) {
	case *vote:
		if body.Record != (Hash{}) {
			w.checkVote(s, backing{h.Kind, h.Height, h.View, body.Record})
		}
	case *reveal:
		w.checkReveal(s, h, body)
	case *bareShares:
		w.checkReveal(s, h, &reveal{Record: w.decided(s, h.Height), Shares: body.Shares})
	case *piece:
		w.seen["flooded pieces"]++
	}
}

// checkVote finds a fork before any site sees it, by taking every liar to have
// signed everything: two records with a certificate, or a lock left without cause.
func (w *world) checkVote(s *site, b backing) {
	hasQuorum := func(b backing) bool {
		backs := func(other *site) bool { return other.liar != nil || slices.Contains(w.backers[b], other) }
		return len(slices.DeleteFunc(slices.Clone(w.sites), func(other *site) bool { return !backs(other) })) >= s.machine.quorum()
	}
	if b.kind == kindPrecommit {
		if s.lock = b; hasQuorum(b) && !same(w.backed, b.height, b.record) {
			w.t.Fatalf("P1: with the vote of %s, two records have a quorum at height %d", s.member.Name, b.height)
		}
		return
	}
	if s.forgetful || s.lock.kind == 0 || s.lock.height != b.height || s.lock.record == b.record {
		return
	}
	for earlier := (backing{kindPrevote, b.height, s.lock.view, b.record}); earlier.view < b.view; earlier.view++ {
		if hasQuorum(earlier) {
			return
		}
	}
	w.t.Fatalf("P1: %s left its lock without cause at height %d", s.member.Name, b.height)
}

func (w *world) checkReveal(s *site, h header, r *reveal) {
	if len(r.Shares) > 0 {
		w.noteRead(h.Height, &r.Record, s.machine.members)
	}
	for _, share := range r.Shares {
		secret, real := w.secrets[share]
		if real && !same(w.revealed, secret.offer, secret.kind) {
			w.t.Fatalf("P2: %s gave out the second secret of an offer at height %d", s.member.Name, h.Height)
		}
		if real && len(r.Record.Roster) < w.config.MinSites {
			w.t.Fatalf("P2: %s gave out a share for a roster of %d", s.member.Name, len(r.Record.Roster))
		}
	}
}

// decided is the record of a height that a site has decided, and may have left.
func (w *world) decided(s *site, height uint64) (r record) {
	if height == s.disk.head.Height {
		return s.machine.decision.Record
	}
	if err := decodeExactly(s.disk.links[height].Record, &r); err != nil {
		w.t.Fatal(err)
	}
	return r
}

func (w *world) checkSum(s *site, h header, sum *sliceSum) {
	if !same(w.sums, sumOf{sum.Roster, sum.Slice}, sum.Digest) {
		w.t.Fatalf("P1: %s found another sum for slice %d at height %d", s.member.Name, sum.Slice, h.Height)
	}
}

// checkAggregators finds an honest site that is blamed, and a wrong sum that got past fewer than two liars.
func (w *world) checkAggregators(s *site, step *Step) {
	var liars []string
	for _, other := range w.sites {
		if other.liar != nil {
			liars = append(liars, other.member.Name)
		}
	}
	for _, name := range step.BadAggregators {
		if w.seen["aggregators caught"]++; !slices.Contains(liars, name) {
			w.t.Fatalf("%s blames %s for a wrong sum at height %d", s.member.Name, name, step.Before.Height)
		}
	}
	r := w.decided(s, step.Before.Height)
	for slice, digest := range r.Sums {
		if right, known := w.sums[sumOf{rosterHash(r.Roster), slice}]; len(liars) < aggregatorsPerSlice && (!known || right != digest) {
			w.t.Fatalf("%s took a wrong sum for slice %d at height %d", s.member.Name, slice, step.Before.Height)
		}
	}
}

// noteVotes counts a site's votes and sums once stored: repair spreads them, sent or not.
func (w *world) noteVotes(s *site, messages []Message) {
	for _, msg := range messages {
		switch k := kindOf(msg.Bytes); {
		case k == kindSum && s.liar == nil:
			h, body := parse(msg.Bytes)
			w.checkSum(s, h, body.(*sliceSum))
		case k == kindPrevote || k == kindPrecommit:
			h, body := parse(msg.Bytes)
			b := backing{k, h.Height, h.View, body.(*vote).Record}
			w.backers[b] = append(w.backers[b], s)
		}
	}
}
