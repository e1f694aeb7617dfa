package aggregate

import (
	"bytes"
	"errors"
	"slices"
	"testing"
)

// history is a finished run in which a member was removed.
func history(t testing.TB, s scheme) (*site, func() *Chain) {
	w := newWorld(t, 4, 2)
	w.use(s)
	w.carry(Motion{Kind: Remove, Member: w.sites[1].member}, 0, 2, 3)
	w.runUntil(done)
	return w.sites[0], func() *Chain {
		c := NewChain(w.config.Federation, w.config.Members)
		if _, real := s.(curves); !real {
			c.scheme = s
		}
		return c
	}
}

func follow(add func(Link) error, links []Link) error {
	for _, link := range links {
		if err := add(link); err != nil {
			return err
		}
	}
	return nil
}

func TestChainFollowsARun(t *testing.T) {
	s, newChain := history(t, curves{})
	verified, trusted := newChain(), newChain()
	for height, link := range s.disk.links {
		if verified.Leads(s.disk.head) {
			t.Fatalf("%d links lead to the last head", height)
		}
		if err := errors.Join(verified.Verify(link), trusted.Trust(link)); err != nil {
			t.Fatal(err)
		}
		if head, offers := verified.Landing(); !bytes.Equal(head.Encode(), s.steps[uint64(height)].Before.Encode()) || len(offers) != len(head.Cohort) {
			t.Fatalf("the landing at height %d is %+v", height, head)
		}
	}
	if !verified.Leads(s.disk.head) || !trusted.Leads(s.disk.head) {
		t.Fatal("the chain does not lead to the head")
	}
	if NewChain(Hash{2}, s.config.Members).Verify(s.disk.links[0]) == nil {
		t.Fatal("another federation took the first link")
	}
}

func TestChainRefusesAnyChangedByte(t *testing.T) {
	s, newChain := history(t, cheap{map[dealKey]int{}})
	links := s.disk.links
	for height, link := range links {
		for name, part := range map[string][]byte{"record": link.Record, "certificate": link.Certificate, "scores": link.Scores} {
			for i := range part {
				part[i] ^= 1
				if follow(newChain().Verify, links) == nil {
					t.Fatalf("byte %d of the %s at height %d may change", i, name, height)
				}
				part[i] ^= 1
			}
		}
	}
}

func TestChainRefusesTampering(t *testing.T) {
	s, newChain := history(t, cheap{map[dealKey]int{}})
	scored := slices.IndexFunc(s.disk.links, func(link Link) bool { return link.Scores != nil })
	signers := func(change func([]endorsement) []endorsement) func([]Link) []Link {
		return func(links []Link) []Link {
			var cert certificate
			if err := decodeExactly(links[0].Certificate, &cert); err != nil {
				t.Fatal(err)
			}
			cert.Signers = change(cert.Signers)
			links[0].Certificate = encode(cert)
			return links
		}
	}
	for name, tamper := range map[string]func([]Link) []Link{
		"a link left out":              func(l []Link) []Link { return slices.Delete(l, 1, 2) },
		"a link twice":                 func(l []Link) []Link { return slices.Insert(l, 1, l[1]) },
		"another height's certificate": func(l []Link) []Link { l[0].Certificate = l[1].Certificate; return l },
		"scores left out":              func(l []Link) []Link { l[scored].Scores = nil; return l },
		"a field smuggled in": func(l []Link) []Link {
			l[0].Record = slices.Concat([]byte{l[0].Record[0] + 1}, l[0].Record[1:], []byte{9, 0})
			return l
		},
		"a signer too few": signers(func(s []endorsement) []endorsement { return s[:2] }),
		"a signer twice":   signers(func(s []endorsement) []endorsement { return append(s[:2], s[1]) }),
	} {
		if follow(newChain().Verify, tamper(slices.Clone(s.disk.links))) == nil {
			t.Errorf("%s was taken", name)
		}
	}
}

func FuzzChain(f *testing.F) {
	s, newChain := history(f, cheap{map[dealKey]int{}})
	links := s.disk.links
	for height, link := range links {
		f.Add(uint8(height), link.Record, link.Certificate, link.Scores)
	}
	f.Fuzz(func(t *testing.T, at uint8, record, certificate, scores []byte) {
		height, link, c := int(at)%len(links), Link{record, certificate, scores}, newChain()
		if err := follow(c.Trust, links[:height]); err != nil {
			t.Fatal(err)
		}
		if c.Verify(link) != nil {
			_ = c.Trust(link) // a corrupt store must not panic either
		} else if !bytes.Equal(record, links[height].Record) {
			t.Fatalf("another record was verified at height %d", height)
		}
		c.Landing()
	})
}
