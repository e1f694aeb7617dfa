package mask

import (
	"crypto/ecdh"
	"crypto/rand"
	"errors"
	"flag"
	"math/bits"
	random "math/rand/v2"
	"slices"
	"testing"
	"testing/cryptotest"

	"github.com/cloudflare/circl/group"
)

var context = []byte("one record, one state")

var everyRoster = flag.Bool("every-roster", false, "try every roster for up to 12 sites")

// round is a cohort in which every member has dealt, and masked a random vector.
type round struct {
	quorum        int
	keys          []*ecdh.PrivateKey
	offers        []Offer
	secrets       []*Secret
	shares        [][][2]Share // by dealer, then member
	plain, masked [][]uint64
}

func label(dealer int) []byte { return []byte{byte(dealer)} }

func deal(t *testing.T, sites int) *round {
	t.Helper()
	cryptotest.SetGlobalRandom(t, uint64(sites))
	r := &round{quorum: 2*sites/3 + 1, shares: make([][][2]Share, sites)}
	var public []*ecdh.PublicKey
	for range sites {
		key, err := ecdh.X25519().GenerateKey(rand.Reader)
		must(t, err)
		r.keys, public = append(r.keys, key), append(public, key.PublicKey())
	}
	for dealer := range sites {
		offer, secret, err := Deal(label(dealer), public, r.quorum)
		must(t, err)
		r.offers, r.secrets = append(r.offers, offer), append(r.secrets, secret)
		for member, key := range r.keys {
			shares, err := offer.Open(label(dealer), member, key)
			must(t, err)
			r.shares[dealer] = append(r.shares[dealer], shares)
		}
	}
	numbers := random.NewPCG(1, 2)
	for place, secret := range r.secrets {
		plain := []uint64{numbers.Uint64(), numbers.Uint64(), 0, 1<<64 - 1}
		masked := slices.Clone(plain)
		must(t, secret.Mask(masked, context, r.offers, place))
		r.plain, r.masked = append(r.plain, plain), append(r.masked, masked)
	}
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func add(vectors [][]uint64, roster []int) []uint64 {
	sum := make([]uint64, len(vectors[0]))
	for _, place := range roster {
		for i, word := range vectors[place] {
			sum[i] += word
		}
	}
	return sum
}

// unmask uses the matching shares of those members who reveal.
func (r *round) unmask(context []byte, roster, revealers []int) ([]uint64, error) {
	var revealed []map[int]Share
	for place, offer := range r.offers {
		kind, shares := Revealed(place, roster), map[int]Share{}
		for _, member := range revealers {
			if share := r.shares[place][member][kind]; offer.Matches(kind, member, share) {
				shares[member] = share
			}
		}
		revealed = append(revealed, shares)
	}
	sum := add(r.masked, roster)
	return sum, Unmask(sum, context, r.offers, roster, revealed, r.quorum)
}

// subsets returns every set of at least so many of 0 … n−1.
func subsets(n, least int) (sets [][]int) {
	for chosen := range uint(1) << n {
		if bits.OnesCount(chosen) < least {
			continue
		}
		var set []int
		for i := range n {
			if chosen>>i&1 == 1 {
				set = append(set, i)
			}
		}
		sets = append(sets, set)
	}
	return sets
}

// Up to 8 sites it tries every roster; above that, three of each size. The
// quorum that reveals changes from roster to roster.
func TestUnmaskedSumEqualsPlainSum(t *testing.T) {
	for sites := 3; sites <= 12; sites++ {
		r, shuffler := deal(t, sites), random.New(random.NewPCG(3, 4))
		rosters, tried := subsets(sites, 3), map[int]int{}
		shuffler.Shuffle(len(rosters), func(i, j int) { rosters[i], rosters[j] = rosters[j], rosters[i] })
		for _, roster := range rosters {
			if tried[len(roster)]++; sites > 8 && tried[len(roster)] > 3 && !*everyRoster {
				continue
			}
			sum, err := r.unmask(context, roster, shuffler.Perm(sites)[:r.quorum])
			if err != nil || !slices.Equal(sum, add(r.plain, roster)) {
				t.Fatalf("%d sites, roster %v: got %v, %v; want %v", sites, roster, sum, err, add(r.plain, roster))
			}
		}
	}
}

func TestBadDealerGetsOneVerdictFromEveryQuorum(t *testing.T) {
	const sites, dealer, victim = 7, 2, 4
	redeal := func(r *round, change func(Share) Share) {
		for kind, share := range r.shares[dealer][victim] {
			r.shares[dealer][victim][kind] = change(share)
			r.offers[dealer].Parts[victim].Hashes[kind] = change(share).hash()
		}
	}
	for name, cheat := range map[string]func(*round){
		"a share off the polynomial": func(r *round) { redeal(r, func(s Share) Share { s[0] ^= 1; return s }) },
		"a share in a second encoding": func(r *round) {
			redeal(r, func(s Share) Share { s[31] |= 0x80; return s })
		},
		"a hash of no share": func(r *round) { r.offers[dealer].Parts[victim].Hashes = [2][32]byte{} },
	} {
		r := deal(t, sites)
		cheat(r)
		for _, roster := range [][]int{{0, 1, 2, 3, 4, 5, 6}, {0, 1, 3, 4, 5, 6}} {
			for _, revealers := range subsets(sites, r.quorum) {
				short := len(revealers) == r.quorum && slices.Contains(revealers, victim) &&
					!r.offers[dealer].Matches(Seed, victim, r.shares[dealer][victim][Seed])
				_, err := r.unmask(context, roster, revealers)
				if verdict, ok := errors.AsType[*DealerError](err); err == nil || ok == short || ok && verdict.Place != dealer {
					t.Fatalf("%s, roster %v, revealers %v: %v", name, roster, revealers, err)
				}
			}
		}
	}
}

func TestMaskKeyMustBeTheSharedOne(t *testing.T) {
	r := deal(t, 4)
	r.offers[3].Public = r.offers[0].Public
	_, err := r.unmask(context, []int{0, 1, 2}, []int{0, 1, 2})
	if verdict, ok := errors.AsType[*DealerError](err); !ok || verdict.Place != 3 {
		t.Fatalf("got %v, want a verdict on place 3", err)
	}
}

func TestOpenRefusesWhatWasNotDealtToIt(t *testing.T) {
	r := deal(t, 4)
	changed := func(change func(*Offer)) Offer {
		o := Offer{Public: r.offers[0].Public, Parts: slices.Clone(r.offers[0].Parts)}
		change(&o)
		return o
	}
	for name, c := range map[string]struct {
		offer  Offer
		dealer int
	}{
		"an offer copied whole":         {r.offers[0], 1},
		"shares copied under a new key": {changed(func(o *Offer) { o.Public = r.offers[1].Public }), 0},
		"another member's part":         {changed(func(o *Offer) { o.Parts[2] = o.Parts[3] }), 0},
		"a wrong hash":                  {changed(func(o *Offer) { o.Parts[2].Hashes[Seed][0]++ }), 0},
		"a key of small order":          {changed(func(o *Offer) { o.Public = [32]byte{} }), 0},
	} {
		if _, err := c.offer.Open(label(c.dealer), 2, r.keys[2]); err == nil {
			t.Errorf("%s was opened", name)
		}
	}
}

func TestPadsCancelUnderOneContextOnly(t *testing.T) {
	r, all := deal(t, 3), []int{0, 1, 2}
	sum, err := r.unmask([]byte("another state"), all, all)
	if must(t, err); slices.Equal(sum, add(r.plain, all)) {
		t.Fatal("the pads do not depend on the context")
	}
}

func TestSecretMasksOnce(t *testing.T) {
	r := deal(t, 3)
	if r.secrets[0].Mask(make([]uint64, 4), context, r.offers, 0) == nil {
		t.Fatal("a pad was used twice")
	}
}

func TestItTakesAQuorumToRebuild(t *testing.T) {
	for _, members := range []int{3, 7, MaxMembers} {
		quorum := 2*members/3 + 1
		secret, shares := split(members, quorum)
		for count, want := range map[int]bool{quorum - 1: false, quorum: true} {
			used := []int{0}
			for member := members - count + 1; member < members; member++ {
				used = append(used, member)
			}
			var ys []group.Scalar
			for _, member := range used {
				y, err := shares[member].scalar()
				must(t, err)
				ys = append(ys, y)
			}
			if got := interpolate(used, ys)(0) == secret; got != want {
				t.Errorf("%d shares of %d give the secret: %t", count, members, got)
			}
		}
	}
}
