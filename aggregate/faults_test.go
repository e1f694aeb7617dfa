package aggregate

import (
	"math"
	"slices"

	"consilium/aggregate/codec"
)

func (s *simulation) corrupt(numbers []int, cheats bool) {
	for _, number := range numbers {
		site := s.sites[number]
		site.liar, s.liars = &liar{site: site, cheats: cheats}, append(s.liars, site)
		if s.config.Sliced {
			site.liar.missums = pick(s.world, 0, 0.3, 1)
		}
		if s.chance(0.5) {
			continue
		}
		l := site.liar
		l.sumsOnly = s.chance(0.7) // or it would seldom get as far as these
		switch s.rand.IntN(4) {
		case 0:
			site.identity.Weight, l.sitsOut = math.MaxUint32, s.chance(0.7)
		case 1:
			site.identity.Weight, l.boasts, l.admits = 10, pick(s.world, 0.3, 1), s.chance(0.3)
		case 2:
			site.identity.Weight, l.spoils, l.victim = 10, 0.5, pick(s.world, s.sites...)
		case 3:
			site.identity.Weight, l.withholds = 10, s.config.Sliced
		}
	}
}

// varyData gives the model a tensor that is compressed, the sites unequal sizes, and some of them no held-out cases.
func (s *simulation) varyData() {
	if s.chance(0.3) {
		s.config.Codec = pick(s.world, codec.Ballots, codec.LowRank, codec.Random)
		s.config.Tensors = append(s.config.Tensors, codec.Tensor{Len: 1056, Shape: []int{32, 33}})
		s.seen[s.config.Codec.String()]++
	}
	skewed, lacking := s.chance(0.2), pick(s.world, 0, 0, 0.3)
	for _, site := range s.sites {
		if skewed && site.liar == nil {
			site.identity.Weight *= pick[uint32](s.world, 1, 100)
		}
		for set := range OnTraining {
			if s.config.MaxParticipations == 0 && s.chance(lacking) {
				site.lack(set, s.chance(0.7))
			}
		}
	}
}

// vexSlices adds the faults that are particular to summing in slices.
func (s *simulation) vexSlices() {
	if len(s.liars) > 0 && s.chance(0.5) { // rounds go on meanwhile, so there are more sums to lie in
		for _, site := range s.liars {
			site.identity.Weight, site.liar.missums, site.liar.sumsOnly = 10, pick(s.world, 0.3, 1), true
		}
		s.storm += 60 * tick
	}
	if s.chance(0.2) {
		s.unlinked = func(from, to *site) bool { return (from.number+to.number)%3 == 0 }
	}
	if len(s.agenda) > 0 && s.agenda[0].Kind == Set {
		s.agenda = []Motion{{Kind: Set, Setting: otherSumming}, {Kind: Set, Setting: otherSumming}}
	}
}

func (s *simulation) planMotions() {
	s.agenda = pick(s.world, nil, nil,
		[]Motion{{Kind: Pause}, {Kind: Resume}},
		[]Motion{{Kind: Rollback}},
		[]Motion{{Kind: Rollback, Pause: true}, {Kind: Resume}},
		[]Motion{{Kind: Extend, Number: 1}},
		[]Motion{{Kind: Set, Setting: "train.lr=0.1"}},
	)
}

// planMembership makes the last site, which is no member yet, wait to be admitted.
func (s *simulation) planMembership() {
	old := pick(s.world, s.sites...).member
	newcomer := s.addSite().member
	s.agenda = pick(s.world,
		[]Motion{{Kind: Add, Member: newcomer}},
		[]Motion{{Kind: Add, Member: newcomer}, {Kind: Remove, Member: old}},
		[]Motion{{Kind: Replace, Member: Member{old.Name, newcomer.Signing, newcomer.Sealing}}},
	)
	s.spare = 0
}

func (s *simulation) mayCrash(site *site, rate float64) bool {
	if !s.chance(rate) {
		return false
	}
	s.seen["crashes"]++
	site.crash(s.ticks(pick(s.world, 1, 5, 40)))
	site.skew += s.ticks(200) - 100*tick
	return true
}

func (s *simulation) partition(share float64) {
	s.seen["partitions"]++
	for _, site := range s.sites {
		if site.side = 0; s.chance(share) {
			site.side = 1
			s.logf("%s is cut off", site.member.Name)
		}
	}
}

// spite cuts a few links for one kind of message at a time, heartbeats spared.
// Random loss seldom leaves members locked on different records; this does.
func (s *simulation) spite(rate float64) {
	type link struct {
		from, to *site
		kind     kind
		height   uint64
		view     uint16
	}
	cut := map[link]bool{}
	s.tamper = func(_, to *site, raw []byte) [][]byte {
		if kindOf(raw) == kindStatus {
			return [][]byte{raw}
		}
		h, _ := parseHeader(raw)
		author := s.sites[slices.IndexFunc(s.sites, func(s *site) bool { return s.member.Signing == h.Author })]
		l := link{author, to, h.Kind, h.Height, h.View}
		if _, known := cut[l]; !known {
			cut[l] = s.chance(rate * [...]float64{kindOffer: 0.1, kindContribution: 0.1, kindProposal: 1, kindPrevote: 1, kindPrecommit: 1, kindReveal: 2, kindPiece: 0.5, kindSum: 0.2, kindShares: 2}[h.Kind])
		}
		if cut[l] {
			return nil
		}
		return [][]byte{raw}
	}
}

// starve keeps the first round's reveals from some sites, until a rollback is due.
func (s *simulation) starve(sites int) {
	s.agendaFrom, s.storm = s.agendaFrom+20*tick, s.storm+40*tick
	s.tamper = func(from, to *site, raw []byte) [][]byte {
		if to.number < sites {
			return withoutReveals(1)(from, to, raw)
		}
		return [][]byte{raw}
	}
}

// voidThenOmit has a liar spoil the first try at the scoring round, and its victim miss the next.
func (s *simulation) voidThenOmit() {
	for _, site := range s.liars {
		l, head := site.liar, site.disk.head
		switch {
		case l.victim == nil || head.Stage != Closing:
			l.spoils = 0
		case head.Voids == 0:
			l.spoils = 1
		default:
			l.victim.crash(3 * dropoutAfter)
			l.spoils, l.victim = 0, nil
		}
	}
}

func (s *simulation) strike() {
	if s.chance(0.01) {
		pick(s.world, s.sites...).reload()
	}
	for _, site := range s.sites {
		if site.machine != nil {
			s.mayCrash(site, s.crashRate)
		}
	}
	if s.chance(s.crashRate / 4) { // a power cut everywhere
		for _, site := range s.sites {
			s.mayCrash(site, 1)
		}
	}
	if s.chance(s.partitionRate) {
		s.partition(pick(s.world, 0, 0.2, 0.5))
	}
	if site := s.fragile; site != nil && s.backup == nil {
		if s.chance(0.1) {
			s.backup = new(pick(s.world, s.emptyDisk(), site.disk.backup()))
		}
	} else if site != nil && !site.forgetful && s.chance(0.1) {
		s.seen["lost stores"]++
		s.logf("%s loses its store", site.member.Name)
		site.crash(s.ticks(10))
		site.disk, site.forgetful = *s.backup, true
		site.disk.incomplete = true
	}
}

// administer has each admin sign the next motion, some time after the last has passed.
func (s *simulation) administer() {
	for _, site := range s.sites {
		next := len(site.disk.head.Motions)
		if s.now < s.agendaFrom || next >= len(s.agenda) || site.machine == nil || len(site.disk.signed) > 0 || !s.chance(0.2) {
			continue
		}
		motion := &s.agenda[next]
		if motion.Kind == Rollback && motion.State == (Hash{}) {
			// Admins choose a checkpoint that will outlive the failures to come.
			motion.State = StateHash(s.initial)
			if s.everywhere(holding(site.disk.head.State)) {
				motion.State = site.disk.head.State
			}
		}
		site.sign(*motion)
	}
}

func holding(state Hash) func(*site) bool {
	return func(s *site) bool { return s.disk.checkpoints[state] != nil }
}
