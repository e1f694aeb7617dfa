package aggregate

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// publish says the site's name, whenever it may.
func (s *site) publish() {
	var body []byte
	if s.work.MayPublish {
		body = []byte(s.member.Name)
	}
	if err := s.machine.Publish(s.clock(), s.work.Height, body); err != nil {
		s.t.Fatal(err)
	}
	s.work, s.wake = nil, time.Time{}
}

// varyPublishing has a stream of its own, so that each seed keeps its other faults.
func (s *simulation) varyPublishing(seed int) {
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	if random.IntN(3) > 0 {
		return
	}
	s.config.MaxStatement = 64
	for _, site := range s.sites {
		site.identity.HeldOut.Apart, site.identity.HeldOut.Publishes = site.identity.Weight == 0, random.IntN(5) > 0
	}
}

// seated gives, for each height, the site behind each name. A site that replaces another takes its name in the chain.
func (s *site) seated(entries []Entry) (byHeight []map[string]*site) {
	members := s.config.Members
	for _, e := range entries {
		named := map[string]*site{}
		for _, m := range members {
			named[m.Name] = s.sites[slices.IndexFunc(s.sites, func(other *site) bool { return other.member.Signing == m.Signing })]
		}
		if byHeight = append(byHeight, named); e.Motion != nil {
			members = e.Motion.Apply(members)
		}
	}
	return byHeight
}

// spoken lists the sites that have published anything, and those that said they stand apart.
func (s *site) spoken() (published, apart []string) {
	entries := s.chain().Entries
	for height, named := range s.seated(entries) {
		for _, statement := range entries[height].Statements() {
			speaker := named[statement.Site].member.Name
			if string(statement.Body) == speaker && !slices.Contains(published, speaker) {
				published = append(published, speaker)
			}
			if statement.Apart {
				apart = append(apart, speaker)
			}
		}
	}
	return published, apart
}

// checkStatements finds a site apart in a sum, a statement without consent, and an exact test sum that the statements leave to too few.
func (w *world) checkStatements() {
	for _, s := range w.sites {
		published, apart := s.spoken()
		w.seen["statements"], w.seen["sites apart"] = w.seen["statements"]+len(published), w.seen["sites apart"]+len(apart)
		for _, other := range w.sites {
			if held := other.identity.HeldOut; slices.Contains(published, other.member.Name) && (!held.Apart && !held.Publishes || w.config.private()) {
				w.t.Fatalf("P2: %s published, and had not agreed to", other.member.Name)
			}
		}
		entries := s.chain().Entries
		for height, named := range s.seated(entries) {
			e := entries[height]
			if e.Start == nil || e.Start.Publishing {
				continue
			}
			if slices.ContainsFunc(e.Roster, func(name string) bool { return slices.Contains(apart, named[name].member.Name) }) {
				w.t.Fatalf("P2: one of %v stands apart, and is in the sum of %v", apart, e.Roster)
			}
			for i, sum := range e.Scores {
				if sets := w.config.Closing[e.Start.Step].Sets; e.Start.Stage != Closing || sum.Noised || i >= len(sets) || sets[i] != OnTest {
					continue
				}
				rest := slices.DeleteFunc(slices.Clone(sum.Sites), func(name string) bool { return slices.Contains(published, named[name].member.Name) })
				if len(rest) < w.config.MinSites && slices.ContainsFunc(rest, func(name string) bool { return !named[name].identity.HeldOut.Publishes }) {
					w.t.Fatalf("P2: %v published, which leaves a sum over %v", published, rest)
				}
			}
		}
	}
}

func publishingWorld(t *testing.T, agrees string) *world {
	w := newWorld(t, len(agrees), 1)
	w.config.MaxStatement = 64
	for i, s := range w.sites {
		if s.identity.HeldOut.Publishes = agrees[i] == 'y'; agrees[i] == 'v' {
			s.identity.Weight, s.identity.HeldOut.Apart = 0, true
		}
	}
	return w
}

func TestSitesPublishOnlyWhatLeavesNoneOrEnoughHidden(t *testing.T) {
	// Each site agrees (y), does not (n) or only validates (v).
	for agrees, want := range map[string][]int{"nnn": nil, "yyy": {0, 1, 2}, "yyn": nil, "nnyn": {2}, "yyyyn": {0, 1}, "yynv": {3}, "yyyv": {0, 1, 2, 3}} {
		w := publishingWorld(t, agrees)
		w.runUntil(done)
		var names []string
		for _, i := range want {
			names = append(names, w.sites[i].member.Name)
		}
		if published, _ := w.sites[0].spoken(); !slices.Equal(published, names) {
			t.Errorf("of %s, %v published, and not %v", agrees, published, names)
		}
		if had := slices.ContainsFunc(w.sites[0].chain().Entries, func(e Entry) bool { return e.Start.Publishing }); had != (want != nil) {
			t.Errorf("with %s, a height that publishes: %v", agrees, had)
		}
		w.checkStatements()
	}
}

func TestAChangeOfConsentCannotPublishTheRest(t *testing.T) {
	w := publishingWorld(t, "yynnn")
	w.runUntil(done)
	for i, s := range w.sites {
		s.identity.HeldOut.Publishes = i == 2 || i == 3
		s.machine.SetHeldOut(s.identity.HeldOut)
		s.sign(Motion{Kind: Extend, Number: 1})
	}
	w.runUntil(passed(1))
	w.runUntil(done)
	if published, _ := w.sites[0].spoken(); len(published) != 2 {
		t.Errorf("%v have published", published)
	}
}

func TestASiteApartDoesNotMakeUpTheNumbers(t *testing.T) {
	w := publishingWorld(t, "nnnvv")
	w.config.Closing = fitting()
	w.runUntil(atStep(len(fitting()) - 1))
	w.sites[0].crash(3 * roundTimeout)
	w.runUntil(done)
	entries := w.sites[1].chain().Entries
	if test := entries[len(entries)-3]; len(test.Roster) != 3 || len(entries[len(entries)-2].Statements()) != 2 {
		t.Errorf("the test was summed over %v", test.Roster)
	}
	w.checkStatements()
}
