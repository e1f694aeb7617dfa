package gossip

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"math"
	"slices"
)

// The formats are described in docs/network.md. Integers are big-endian.
const (
	wireVersion = 1

	chunkSize             = 128 << 10
	chunkHeaderSize       = 1 + 8 + 32 + 4 + 4
	frameHeaderSize       = 1 + 1 + 4
	largestFrame    int64 = math.MaxUint32 // sizes take four bytes

	maxWindow       = 16       // heights in one query
	maxListed       = 16 << 10 // entries in one listing
	maxPulled       = 64       // messages in one pull
	maxAnnouncement = 64 << 10 // bytes
)

// A tag names a member by the first bytes of its key. Zero means unknown.
type tag uint64

func tagOf(key ed25519.PublicKey) tag { return tag(binary.BigEndian.Uint64(key)) }

// A ref is all that an archive needs to find a message.
type ref struct {
	Height uint64
	ID     ID
}

// A chunk is one piece of a flooded message.
type chunk struct {
	ref
	size  int // of the whole message
	index int
	data  []byte
}

func chunksIn(size int) int { return (size-1)/chunkSize + 1 }

func (c chunk) encode() []byte {
	b := append(make([]byte, 0, chunkHeaderSize+len(c.data)), wireVersion)
	b = binary.BigEndian.AppendUint64(b, c.Height)
	b = append(b, c.ID[:]...)
	b = binary.BigEndian.AppendUint32(b, uint32(c.size))
	b = binary.BigEndian.AppendUint32(b, uint32(c.index))
	return append(b, c.data...)
}

func decodeChunk(b []byte, maxMessage int) (chunk, error) {
	if len(b) > 0 && b[0] != wireVersion {
		return chunk{}, dropUnknownVersion
	}
	if len(b) <= chunkHeaderSize {
		return chunk{}, dropMalformed
	}
	size, index := int64(binary.BigEndian.Uint32(b[41:])), int64(binary.BigEndian.Uint32(b[45:]))
	data := b[chunkHeaderSize:]
	if size > int64(maxMessage) {
		return chunk{}, dropOversized
	}
	if int64(len(data)) != min(chunkSize, size-index*chunkSize) {
		return chunk{}, dropMalformed
	}
	return chunk{ref{binary.BigEndian.Uint64(b[1:]), ID(b[9:41])}, int(size), int(index), data}, nil
}

// A frame is the unit of the repair and notice streams.
type frame struct {
	kind byte
	body []byte
}

const (
	kindQuery        = 1 + iota // summaries
	kindListing                 // a window, then entries
	kindPull                    // refs
	kindMessage                 // a message, or nothing if it is absent
	kindNeighbours              // tags
	kindNudge                   // heights
	kindAnnouncement            // hops left, a nonce, the announcement
	kindQuestion                // the caller's bytes
	kindAnswer                  // the same
)

// writeTo leaves a large body uncopied, and sends a small one in the same packet as its header.
func (f frame) writeTo(w io.Writer) error {
	first := min(len(f.body), maxAnnouncement)
	head := binary.BigEndian.AppendUint32([]byte{wireVersion, f.kind}, uint32(len(f.body)))
	if _, err := w.Write(append(head, f.body[:first]...)); err != nil {
		return err
	}
	for piece := range slices.Chunk(f.body[first:], chunkSize) {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// readFrame reads a frame of one of the given kinds. Its memory grows with the bytes that arrive,
// not with the length that the header claims.
func readFrame(r io.Reader, limit int, kinds ...byte) (frame, error) {
	var head [frameHeaderSize]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return frame{}, err
	}
	size := int64(binary.BigEndian.Uint32(head[2:]))
	switch {
	case head[0] != wireVersion:
		return frame{}, dropUnknownVersion
	case !slices.Contains(kinds, head[1]):
		return frame{}, dropMalformed
	case size > int64(limit):
		return frame{}, dropOversized
	}
	var pieces [][]byte
	for ; size > 0; size -= chunkSize {
		piece := make([]byte, min(size, chunkSize))
		if _, err := io.ReadFull(r, piece); err != nil {
			return frame{}, err
		}
		pieces = append(pieces, piece)
	}
	return frame{head[1], join(pieces)}, nil
}

func join(pieces [][]byte) []byte {
	if len(pieces) == 1 {
		return pieces[0]
	}
	return bytes.Join(pieces, nil)
}

// A window is Count heights, starting at From.
type window struct {
	From  uint64
	Count uint8
}

func (w window) has(height uint64) bool { return height >= w.From && height-w.From < uint64(w.Count) }

// A summary stands for the messages held at one height, so that equal sets need not be listed.
type summary struct {
	Height uint64
	Digest [16]byte
}

func summarise(height uint64, ids []ID) summary {
	hash := sha256.New()
	for _, id := range slices.SortedFunc(slices.Values(ids), func(a, b ID) int { return bytes.Compare(a[:], b[:]) }) {
		hash.Write(id[:])
	}
	return summary{height, [16]byte(hash.Sum(nil))}
}

// An entry offers one message, with the hints from which the asker judges whether it is on its way.
type entry struct {
	Ref    ref
	Origin tag    // who flooded it
	Age    uint32 // milliseconds since the lister learnt of it
}

const maxAge = math.MaxUint32

// A listing answers a query.
type listing struct {
	window  window // the lister's own
	entries []entry
}

var (
	windowSize = binary.Size(window{})
	maxListing = windowSize + maxListed*binary.Size(entry{})
	maxRequest = max(maxWindow*binary.Size(summary{}), maxPulled*binary.Size(ref{}))
)

func (l listing) encode() []byte { return append(pack([]window{l.window}), pack(l.entries)...) }

func decodeListing(b []byte) (listing, error) {
	if len(b) < windowSize {
		return listing{}, dropMalformed
	}
	entries, err := unpack[entry](b[windowSize:], maxListed)
	return listing{window{binary.BigEndian.Uint64(b), b[8]}, entries}, err
}

// A record has a fixed size on the wire.
type record interface {
	window | summary | entry | ref | tag | uint64
}

func pack[T record](records []T) []byte {
	b, _ := binary.Append(nil, binary.BigEndian, records) // fails only for types of no fixed size
	return b
}

func unpack[T record](b []byte, limit int) ([]T, error) {
	size := binary.Size(new(T))
	if len(b)%size != 0 {
		return nil, dropMalformed
	}
	if len(b)/size > limit {
		return nil, dropOversized
	}
	records := make([]T, len(b)/size)
	_, err := binary.Decode(b, binary.BigEndian, records)
	return records, err
}
