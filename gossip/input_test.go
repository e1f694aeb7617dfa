package gossip

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"slices"
	"testing"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	pb "github.com/libp2p/go-libp2p-pubsub/pb"
	"github.com/libp2p/go-libp2p/core/crypto"
)

func chunkOf(m []byte, index int) chunk {
	rest := m[index*chunkSize:]
	return chunk{ref{uint64(m[0]), sha256.Sum256(m)}, len(m), index, rest[:min(len(rest), chunkSize)]}
}

func encoded(f frame) []byte {
	var b bytes.Buffer
	_ = f.writeTo(&b)
	return b.Bytes()
}

// expectDrop sends bad input, and waits for the receiver to count it by name.
func expectDrop(t *testing.T, receiver *site, want drop, send func() error) {
	t.Helper()
	before := receiver.Traffic().Dropped[string(want)]
	if err := send(); err != nil {
		t.Fatal(err)
	}
	eventually(t, string(want), func() bool { return receiver.Traffic().Dropped[string(want)] > before })
}

func TestBadChunksAreDroppedByName(t *testing.T) {
	t.Parallel()
	sites := openSites(t, 2, noTimer)
	mesh(t, sites...)
	sender, receiver := sites[0], sites[1]
	small, large := message(1, 0, 100), message(1, 1, 3*chunkSize)
	huge, forged := chunkOf(large, 0), chunkOf(small, 0)
	huge.size, forged.ID = maxMessage+1, ID{1}
	good := chunkOf(small, 0).encode()
	for _, c := range []struct {
		want   drop
		chunks [][]byte
	}{
		{dropMalformed, [][]byte{good[:10]}},
		{dropMalformed, [][]byte{good[:len(good)-1]}},
		{dropUnknownVersion, [][]byte{append([]byte{wireVersion + 1}, good[1:]...)}},
		{dropOversized, [][]byte{huge.encode()}},
		{dropWrongHash, [][]byte{forged.encode()}},
		{dropIncomplete, [][]byte{chunkOf(large, 0).encode(), chunkOf(large, 2).encode()}},
	} {
		expectDrop(t, receiver, c.want, func() (err error) {
			for _, b := range c.chunks {
				err = errors.Join(err, sender.topic.Publish(t.Context(), b))
			}
			return err
		})
	}

	strangerKey, err := crypto.UnmarshalEd25519PrivateKey(keyOf(9))
	if err != nil {
		t.Fatal(err)
	}
	stranger, _ := peerID(publicOf(9))
	expectDrop(t, receiver, dropWrongAuthor, func() error {
		return sender.topic.Publish(t.Context(), good, pubsub.WithSecretKeyAndPeerId(strangerKey, stranger))
	})

	if got := receiver.held(1); got > 0 {
		t.Errorf("%d bad messages were delivered", got)
	}
	receiver.await(t, sender.publish(small), sender.publish(large))
	eventually(t, "an empty backlog", func() bool { return receiver.byTag[sender.self].backlog.Load() == 0 })
}

func TestBadFramesAreDroppedByName(t *testing.T) {
	t.Parallel()
	sites := openSites(t, 2, noTimer)
	mesh(t, sites...)
	sender, receiver := sites[0], sites[1]
	for _, c := range []struct {
		purpose string
		want    drop
		bytes   []byte
	}{
		{"repair", dropUnknownVersion, []byte{wireVersion + 1, kindQuery, 0, 0, 0, 0}},
		{"repair", dropOversized, []byte{wireVersion, kindPull, 255, 255, 255, 255}},
		{"repair", dropOversized, encoded(frame{kindQuery, pack(make([]summary, maxWindow+1))})},
		{"repair", dropMalformed, encoded(frame{kindPull, []byte{1, 2, 3}})},
		{"repair", dropMalformed, encoded(frame{kindNudge, nil})},
		{"notice", dropOversized, []byte{wireVersion, kindAnnouncement, 0, 255, 255, 255}},
		{"notice", dropMalformed, encoded(frame{kindAnnouncement, nil})},
		{"notice", dropMalformed, encoded(frame{kindNeighbours, []byte{1}})},
		{"notice", dropFlooding, bytes.Repeat(encoded(frame{kindNudge, nil}), 50*inputRate)},
	} {
		s, err := sender.open(t.Context(), sender.byTag[receiver.self], c.purpose)
		if err != nil {
			t.Fatal(err)
		}
		expectDrop(t, receiver, c.want, func() error {
			_, _ = s.Write(c.bytes) // the receiver may reset the stream first
			return nil
		})
		_ = s.Reset()
	}
	receiver.await(t, sender.publish(message(1, 0, 100)))
}

func TestAFloodOfChunksIsDroppedBeforeItIsVerified(t *testing.T) {
	s := openSite(t, 0, 2)
	from, _ := peerID(publicOf(1))
	rpc := &pubsub.RPC{}
	rpc.Publish = slices.Repeat([]*pb.Message{{}}, 2*inputRate)
	if err := s.inspect(from, rpc); !errors.Is(err, dropFlooding) {
		t.Errorf("got %v", err)
	}
}

func TestOversizedMessagesAreNeitherSentNorPulled(t *testing.T) {
	t.Parallel()
	strict := openSite(t, 0, 2, func(c *Config) { c.MaxMessage = 1000 })
	lax := openSite(t, 1, 2)
	mesh(t, strict, lax)
	tooLarge := message(1, 0, 1001)
	expectDrop(t, strict, dropOversized, func() error { strict.Publish(1, tooLarge); return nil })
	expectDrop(t, strict, dropOversized, func() error { strict.Announce(tooLarge); return nil })
	expectDrop(t, strict, dropOversized, func() error { lax.keep(tooLarge); return nil })
	if strict.count(tooLarge)+lax.count(tooLarge) > 0 {
		t.Error("it was delivered")
	}
}

func TestAnUnfinishedMessageExpires(t *testing.T) {
	s := openSite(t, 0, 2, noTimer)
	author, c := s.byTag[tagOf(publicOf(1))], chunkOf(message(1, 0, 2*chunkSize), 0)
	if err := s.takeChunk(author, c.encode()); err != nil {
		t.Fatal(err)
	}
	s.Network.mu.Lock()
	defer s.Network.mu.Unlock()
	if s.expirePartials(time.Now()); author.partial == nil {
		t.Error("it expired at once")
	}
	if s.expirePartials(time.Now().Add(2 * partialExpiry)); author.partial != nil || !s.ledger.missed(c.ID) {
		t.Error("it was not left to repair")
	}
}

func FuzzChunk(f *testing.F) {
	f.Add(chunkOf(message(1, 0, 40), 0).encode())
	f.Add(chunkOf(message(1, 0, chunkSize+5), 1).encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		c, err := decodeChunk(b, maxMessage)
		if err != nil {
			return
		}
		if !bytes.Equal(c.encode(), b) || c.size > maxMessage || c.index >= chunksIn(c.size) {
			t.Errorf("accepted chunk %d of %d bytes", c.index, c.size)
		}
	})
}

func FuzzFrame(f *testing.F) {
	const limit = 1 << 10
	f.Add(encoded(frame{kindQuery, pack([]summary{summarise(3, []ID{{1}})})}))
	f.Add(encoded(frame{kindListing, listing{window{2, 4}, []entry{{ref{3, ID{1}}, 7, 20}}}.encode()}))
	f.Add(encoded(frame{kindPull, pack([]ref{{3, ID{1}}})}))
	f.Add(encoded(frame{kindNeighbours, pack([]tag{1, 2})}))
	f.Fuzz(func(t *testing.T, b []byte) {
		got, err := readFrame(bytes.NewReader(b), limit, kindQuery, kindListing, kindPull, kindNeighbours)
		if err != nil {
			return
		}
		switch got.kind {
		case kindQuery:
			got.body, err = repack[summary](got.body, maxWindow)
		case kindPull:
			got.body, err = repack[ref](got.body, maxPulled)
		case kindNeighbours:
			got.body, err = repack[tag](got.body, limit)
		case kindListing:
			var l listing
			l, err = decodeListing(got.body)
			got.body = l.encode()
		}
		if err == nil && (len(got.body) > limit || !bytes.HasPrefix(b, encoded(got))) {
			t.Errorf("%x was read as %+v", b, got)
		}
	})
}

func repack[T record](b []byte, limit int) ([]byte, error) {
	records, err := unpack[T](b, limit)
	return pack(records), err
}
