package aggregate

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"testing"

	"consilium/aggregate/internal/mask"
)

// samples is one message of each kind, with every field set and a real signature.
func samples() (messages [][]byte) {
	identity, member := testIdentity(0)
	c := newValidatorSet(Hash{1}, []Member{member}, 2, nil)
	motion := Motion{Kind: Add, Member: member, Number: 3, State: Hash{4}, Pause: true, Setting: "a=b"}
	signed := c.sign(identity.Signing, c.motionText(motion))
	r := record{
		Previous: Hash{5}, Start: &Attested{
			State: Hash{6}, Scores: Hash{7}, Stage: Closing, Paused: true, Round: 8, Voids: 9, BestRound: 10, BestState: Hash{11}, BestObjective: 0.1, Summed: Hash{41},
		},
		Roster: []entry{{Member: 1, Message: Hash{12}}}, Cohort: []entry{{Member: 2, Message: Hash{13}}},
		Motion: &carriedMotion{Motion: motion, Signers: []endorsement{{Member: 3, Signature: signed}}},
	}
	add := func(k kind, view int, body any) {
		messages = append(messages, c.seal(identity.Signing, c.header(k, member.Signing, 25, view), body))
	}
	for i, body := range []any{
		status{14, 37, 15, []string{"/ip4/127.0.0.1/tcp/1"}, 2, []signedMotion{{Motion: motion, Signature: signed}}, nil, 38, true, false},
		offer{16, 17, mask.Offer{Public: Key{18}, Parts: []mask.Part{{Hashes: [2]Hash{{19}, {20}}}}}, HeldOut{Lacks: [2]bool{false, true}, Tag: Hash{39}}},
		contribution{Head{Previous: Hash{21}, Attested: *r.Start}.context(), []byte{1, 2, 3, 4, 5, 6, 7, 8}, Hash{}, []uint32{40}, nil},
		abstention{Reason: NotFinite},
		proposal{r, -1},
		vote{r.hash()},
		vote{},
		reveal{r, certificate{22, r.Motion.Signers}, []mask.Share{{23}}},
	} {
		k, view := kind(i+1), 0
		if k >= kindProposal && k <= kindPrecommit {
			view = 24
		}
		add(k, view, body)
	}
	// What slices add.
	r.Sums = []Hash{sliceHash([]byte{26})}
	add(kindPiece, 0, piece{27, []byte{28}, newMerkleTree([]Hash{{29}, {30}, {31}}).path(0), true})
	add(kindSum, 0, sliceSum{rosterHash(r.Roster), 32, r.Sums[0], []byte{26}})
	add(kindShares, 0, bareShares{[]mask.Share{{33}}})
	add(kindStatus, 0, status{Lacks: []lack{{Slice: 34, Members: []byte{35}}}})
	add(kindContribution, 0, contribution{Root: Hash{36}})
	add(kindProposal, 0, proposal{r, -1})
	add(kindAbstention, 0, abstention{Restarted, 42})
	return messages
}

// A change here splits a federation that runs two releases: raise Protocol with it.
func TestWireFormatIsPinned(t *testing.T) {
	pinned, err := os.ReadFile(fmt.Sprintf("testdata/messages-%d.hex", Protocol))
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Fields(string(pinned))
	for i, raw := range samples() {
		if got := hex.EncodeToString(raw); i >= len(lines) || got != lines[i] {
			t.Errorf("sample %d is now\n%s", i+1, got)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, raw := range samples() {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		h, err := parseHeader(raw)
		if err != nil {
			return
		}
		signed := raw[:len(raw)-len(signature{})]
		if body, err := decodeBody(h.Kind, signed[binary.Size(h):]); err == nil && !bytes.Equal(unsigned(h, body), signed) {
			t.Fatalf("%x is encoded again as %x", signed, unsigned(h, body))
		}
	})
}
