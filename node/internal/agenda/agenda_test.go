package agenda

import (
	"bytes"
	"crypto/ecdh"
	"crypto/ed25519"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"consilium/aggregate"
	"consilium/node/charter"
	"consilium/node/task/tasks"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func keyOf(site int) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{byte(site + 1)}, ed25519.SeedSize))
}

func memberOf(site int) charter.Member {
	sealing := must(ecdh.X25519().NewPrivateKey(keyOf(site).Seed()))
	return charter.Member{Name: fmt.Sprint("site-", site), SigningKey: charter.Key(keyOf(site)[ed25519.SeedSize:]), SealingKey: charter.Key(sealing.PublicKey().Bytes())}
}

const sites = 4

var first = func() *charter.Charter {
	settings := tasks.Defaults()
	if err := tasks.Adapt(&settings, must(tasks.Configure(&settings))); err != nil {
		panic(err)
	}
	return must(tasks.NewCharter(settings, []string{"well", "ill"}, []charter.Member{memberOf(0), memberOf(1), memberOf(2), memberOf(3)}))
}()

func judge(site int) Judge {
	return Judge{Key: keyOf(site), Joined: first, Members: first.Keyring(), Check: tasks.CheckCharter}
}

// proposal is signed by its proposer after any change, as a member that lies would sign it.
func proposal(by int, name string, changes ...func(*charter.Charter)) Entry {
	c := *first
	c.Members, c.Proposal = slices.Clone(c.Members), &charter.Proposal{Name: name, By: memberOf(by).Name, Consortium: first.Hash()}
	for _, change := range changes {
		change(&c)
	}
	return Entry{Text: must(toml.Marshal(c)), Charter: &c, Hash: c.Hash()}.Signed(keyOf(by), true)
}

func TestUnsoundProposalsAreRefused(t *testing.T) {
	forged := proposal(1, "trial")
	forged.Answers = append(forged.Answers, Answer{Member: memberOf(2).SigningKey, Accepts: true, Signature: forged.Answers[0].Signature})
	turned := proposal(1, "trial").Signed(keyOf(2), false)
	for i := range turned.Answers {
		turned.Answers[i].Accepts = true
	}
	altered := proposal(1, "trial")
	altered.Text = bytes.Replace(altered.Text, []byte("rounds = 50"), []byte("rounds = 51"), 1)
	commanded := proposal(1, "trial")
	commanded.Text = append(commanded.Text, "\n[trainer]\ncommand = ['sh']\n"...)
	for name, c := range map[string]struct {
		encoded []byte
		want    string
	}{
		"noise":            {[]byte("\xff\x00"), "malformed"},
		"no charter":       {Entry{Text: []byte("hello")}.Encode(), "line 1"},
		"too large":        {Entry{Text: make([]byte, MaxText+1)}.Encode(), "the most is"},
		"a stranger's":     {proposal(9, "trial").Encode(), "not signed by a member"},
		"in another name":  {proposal(1, "trial", func(c *charter.Charter) { c.Proposal.By = "site-2" }).Encode(), "as its proposer"},
		"a forged answer":  {forged.Encode(), "not signed by a member"},
		"a no made a yes":  {turned.Encode(), "not signed by a member"},
		"altered":          {altered.Encode(), "not signed by a member"},
		"other members":    {proposal(1, "trial", func(c *charter.Charter) { c.Members[3] = memberOf(9) }).Encode(), "members as they are today"},
		"other consortium": {proposal(1, "trial", func(c *charter.Charter) { c.Proposal.Consortium[0]++ }).Encode(), "not for this consortium"},
		"an old protocol":  {proposal(1, "trial", func(c *charter.Charter) { c.Protocol = 1 }).Encode(), "protocol 1"},
		"a command":        {commanded.Encode(), `has no key "trainer"`},
		"a path":           {proposal(1, "trial", func(c *charter.Charter) { c.Model.Init = "/etc/passwd" }).Encode(), "by hash"},
		"an address":       {proposal(1, "trial", func(c *charter.Charter) { c.Members[0].Addresses = []string{"/ip4/127.0.0.1/tcp/22"} }).Encode(), "names no address"},
		"a bare sum":       {proposal(1, "trial", func(c *charter.Charter) { c.Exchange.MinSites = 1 }).Encode(), "min_sites"},
		"a folder's name":  {proposal(1, "../trial").Encode(), "cannot name a study"},
		"a name too wide":  {proposal(1, strings.Repeat("𝐀", 63)).Encode(), "too long"},
		"an escape":        {proposal(1, "a\x1b[2J").Encode(), "cannot name a study"},
		"the first's name": {proposal(1, "First").Encode(), "first study"},
		"a long text":      {proposal(1, "trial", func(c *charter.Charter) { c.Proposal.About = strings.Repeat("a", 2001) }).Encode(), "at most 2000"},
	} {
		if a, err := (Agenda{}).Hear(c.encoded, judge(0)); err == nil || !strings.Contains(err.Error(), c.want) || len(a.Entries) > 0 {
			t.Errorf("%s: got %v and %d entries, want an error with %q", name, err, len(a.Entries), c.want)
		}
	}
}

func TestOneMemberCannotFillTheAgenda(t *testing.T) {
	var a Agenda
	for i := range maxIdle {
		a = a.With(proposal(1, fmt.Sprint("study ", i)))
	}
	if _, err := a.Hear(proposal(1, "one more").Encode(), judge(0)); err == nil {
		t.Error("it was taken")
	}
	if _, err := a.Hear(proposal(2, "one more").Encode(), judge(0)); err != nil {
		t.Errorf("another member's was refused: %v", err)
	}
}

func TestADuplicateLeavesTheStudyOfThatNameAlone(t *testing.T) {
	e := proposal(1, "Étude")
	for site := range sites {
		e = e.Signed(keyOf(site), true)
	}
	a := must(Agenda{}.With(e).Hear(proposal(2, "e\u0301tude").Encode(), judge(0)))
	found, _ := a.Named("ÉTUDE")
	if queue := a.Queue(first.Keyring()); len(a.Entries) != 2 || len(queue) != 1 || queue[0].Hash != e.Hash || found.Hash != e.Hash {
		t.Errorf("of %d entries, %d queue, and the name finds %x", len(a.Entries), len(queue), found.Hash)
	}
	if queue := a.Queue(first.Keyring()[:3]); len(queue) > 0 {
		t.Error("it outlived a change of members")
	}
}

// Admins propose, accept and decline at random, over links that lose and garble, at sites that restart.
func TestFaults(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(30) {
		random, agendas := rand.New(rand.NewPCG(seed, 0)), make([]Agenda, sites)
		accepted := map[aggregate.Hash][sites]bool{}
		accept := func(site int, e Entry) {
			by := accepted[e.Hash]
			by[site] = true
			accepted[e.Hash], agendas[site] = by, agendas[site].With(e.Signed(keyOf(site), true))
		}
		pull := func(to, from int, garble bool) {
			for _, e := range agendas[from].Entries {
				if own, held := agendas[to].Entry(e.Hash); held && own.Summary() == e.Summary() {
					continue
				}
				encoded := e.Encode()
				if garble {
					encoded[random.IntN(len(encoded))] ^= 1 << random.IntN(8)
				}
				agendas[to], _ = agendas[to].Hear(encoded, judge(to))
			}
		}
		for range 100 {
			site := random.IntN(sites)
			switch a, act := agendas[site], random.IntN(20); {
			case act == 0:
				if e := proposal(site, fmt.Sprint("study ", random.IntN(3))); a.Admit(e, judge(site)) == nil {
					accept(site, e)
				}
			case act == 1:
				agendas[site] = must(Decode(a.Encode()))
			case act < 10 && len(a.Entries) > 0:
				if e := a.Entries[random.IntN(len(a.Entries))]; random.IntN(25) == 0 {
					agendas[site] = a.With(e.Signed(keyOf(site), false))
				} else if _, declined, _ := e.Tally(); declined == nil {
					accept(site, e)
				}
			default:
				pull(site, random.IntN(sites), random.IntN(4) == 0)
			}
			for _, e := range agendas[site].Queue(first.Keyring()) {
				if seen["queued"]++; accepted[e.Hash] != [sites]bool{true, true, true, true} {
					t.Fatalf("seed %d: %s queues with the consent of %v", seed, e.Name(), accepted[e.Hash])
				}
			}
		}
		for turn := range 4 * sites { // in a ring
			pull((turn+1)%sites, turn%sites, false)
		}
		for _, a := range agendas {
			if !bytes.Equal(a.Encode(), agendas[0].Encode()) {
				t.Fatalf("seed %d: the sites hold different agendas", seed)
			}
		}
		open := map[string]int{}
		for _, e := range agendas[0].Entries {
			if _, declined, _ := e.Tally(); declined == nil {
				open[e.Name()]++
			} else if named, _ := agendas[0].Named(e.Name()); named.Hash != e.Hash {
				seen["crossed"]++
			}
			if open[e.Name()] > 1 {
				t.Fatalf("seed %d: two open studies are named %s", seed, e.Name())
			}
		}
	}
	if seen["queued"] == 0 || seen["crossed"] == 0 {
		t.Errorf("the seeds had only %v", seen)
	}
}

func TestAnAgendaOfALaterReleaseIsRefusedByName(t *testing.T) {
	if _, err := Decode([]byte{0xa1, 1, format + 1}); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("got %v", err)
	}
}

func FuzzHear(f *testing.F) {
	f.Add(proposal(1, "trial").Signed(keyOf(2), false).Encode())
	f.Fuzz(func(t *testing.T, encoded []byte) {
		a, err := Agenda{}.Hear(encoded, judge(0))
		if err != nil {
			return
		}
		if again, err := Decode(a.Encode()); err != nil || !bytes.Equal(again.Encode(), a.Encode()) || !a.Entries[0].signedByProposer() {
			t.Errorf("what was taken in cannot be read back: %v", err)
		}
	})
}
