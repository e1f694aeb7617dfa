package aggregate

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func begin(name string) Motion {
	return Motion{Kind: Begin, State: labelledHash("charter", []byte(name)), Setting: name}
}

// moveOn has the sites hear of two accepted studies in any order, in a second storm. They must all begin the same one.
func (s *simulation) moveOn() {
	rivals := []Motion{begin("census"), begin("trial"), {Kind: Set, Setting: "train.lr=0.2"}}
	sign := func() {
		for _, site := range s.sites {
			if site.machine != nil && s.chance(0.1) {
				site.sign(pick(s.world, rivals...))
			}
		}
	}
	s.fragile, s.loss = nil, pick(s.world, 0, 0.3)
	for end := s.now + s.ticks(60); s.now < end; s.step() {
		s.strike()
		sign()
	}
	s.loss, rivals = 0, rivals[:2]
	for _, site := range s.sites {
		site.side = 0
	}
	for end := s.now + 15*time.Minute; !s.everywhere(func(site *site) bool { return site.disk.head.Ended() }); s.step() {
		if sign(); s.now > end {
			s.t.Fatalf("P3: no study begins\n%s", s.world)
		}
	}
	for end := s.now + 20*tick; s.now < end; s.step() { // the other study now gets its quorum too
		sign()
	}
	honest := slices.DeleteFunc(slices.Clone(s.sites), func(site *site) bool { return site.off || site.liar != nil })
	for _, site := range honest {
		motions := site.disk.head.Motions
		if first := slices.IndexFunc(motions, func(m Motion) bool { return m.Kind == Begin }); first != len(motions)-1 || !slices.Equal(motions, honest[0].disk.head.Motions) {
			s.t.Fatalf("P1: %s has passed %v", site.member.Name, motions)
		}
	}
	s.seen["rival studies"]++
}

func TestNothingFollowsTheNextStudy(t *testing.T) {
	w := newWorld(t, 4, 9)
	w.runUntil(atHeight(2))
	w.sites[3].crash(time.Minute)
	w.sites[3].off = true
	w.carry(begin("trial"), 0, 1, 2)
	ended := w.sites[0].disk.head
	for _, s := range w.sites[:3] {
		s.sign(Motion{Kind: Rollback, State: StateHash(w.initial)})
	}
	w.sites[3].off = false
	w.runUntil(passed(1))
	w.runFor(2 * roundTimeout)
	for _, s := range w.sites {
		if head, phase := s.disk.head, s.machine.Status(s.clock()).Phase; string(head.Encode()) != string(ended.Encode()) || head.Round >= 9 || phase != "ended" {
			t.Errorf("%s is in the phase %q at %+v, want %+v", s.member.Name, phase, head, ended)
		}
	}

	links := slices.Clone(w.sites[0].disk.links)
	links[len(links)-1].Scores = links[1].Scores
	chain := NewChain(w.config.Federation, w.config.Members)
	chain.scheme = w.config.scheme
	var err error
	for i := 0; i < len(links) && err == nil; i++ {
		err = chain.Verify(links[i])
	}
	if err == nil || !strings.Contains(err.Error(), "malformed") {
		t.Errorf("scores that nothing attests gave %v", err)
	}
}
