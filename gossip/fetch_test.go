package gossip

import (
	"bytes"
	"crypto/ed25519"
	"strings"
	"testing"
)

func TestFetchBringsAnAnswerWithinItsLimit(t *testing.T) {
	sites := openSites(t, 2, func(c *Config) {
		c.Answer = func(_ ed25519.PublicKey, question []byte) []byte { return bytes.Repeat(question, 1<<20) }
	})
	mesh(t, sites...)
	asker := sites[0]
	if answer, err := asker.Fetch(t.Context(), publicOf(1), []byte("ab"), 2<<20); err != nil || !bytes.Equal(answer, bytes.Repeat([]byte("ab"), 1<<20)) {
		t.Errorf("got %d bytes and %v", len(answer), err)
	}
	if _, err := asker.Fetch(t.Context(), publicOf(1), []byte("abc"), 2<<20); err == nil {
		t.Error("an answer past the limit was taken")
	}
	if _, err := asker.Fetch(t.Context(), publicOf(1), make([]byte, maxQuestion+1), 1); err == nil {
		t.Error("a question past the limit was answered")
	}
	sites[1].awaitDrop(t, dropOversized)
	if _, err := asker.Fetch(t.Context(), publicOf(2), nil, 1); err == nil {
		t.Error("a stranger was asked")
	}
}

func TestFetchReachesAMemberInAnotherStudy(t *testing.T) {
	var study byte
	sites := openSites(t, 2, func(c *Config) {
		study++
		c.Federation[0], c.Answer = study, func(asker ed25519.PublicKey, _ []byte) []byte { return asker }
	})
	if err := sites[0].Dial(publicOf(1), sites[1].Addrs()); err != nil {
		t.Fatal(err)
	}
	eventually(t, "an answer", func() bool {
		answer, _ := sites[0].Fetch(t.Context(), publicOf(1), nil, 100)
		return bytes.Equal(answer, publicOf(0))
	})
	if linked, _ := sites[0].Link(publicOf(1)); linked {
		t.Error("it counts as a neighbour")
	}
}

func TestLinkNamesTheLikelyCause(t *testing.T) {
	asker, well, gone := openSite(t, 0, 5), openSite(t, 1, 5), openUnread(t, 2, 5)
	closedPort, impostor := gone.Addrs(), openSite(t, 5, 6) // while the port is still taken
	if err := gone.Close(); err != nil {
		t.Fatal(err)
	}
	for member, addrs := range map[int][]string{1: well.Addrs(), 2: closedPort, 3: impostor.Addrs()} {
		if err := asker.Dial(publicOf(member), addrs); err != nil {
			t.Fatal(err)
		}
	}
	for member, want := range map[int]string{1: "", 2: "nothing listens", 3: "another key answers", 4: "it has no address"} {
		eventually(t, "the cause "+want, func() bool {
			linked, problem := asker.Link(publicOf(member))
			return linked == (want == "") && strings.Contains(problem, want)
		})
	}
}
