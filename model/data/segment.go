package data

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// A segment is one file of the cache: pixels, then their index, then the index's offset and
// checksum. It is written once, so any number of processes may read it.
type segment struct {
	file    *os.File
	entries []*entry
	mu      sync.Mutex
	size    int64
}

const (
	segmentSuffix = ".pixels"
	footerBytes   = 12
)

// An entry is the images of one original.
type entry struct {
	_       struct{} `cbor:",toarray"`
	Stamp   stamp
	Patient string
	Traits  traits
	Frames  []frame

	err error // why the original has none; such an entry is not kept
}

// A stamp tells whether an original is the one that was decoded.
type stamp struct {
	_              struct{} `cbor:",toarray"`
	Name           string
	Size, Modified int64
	// Sample is a checksum of the file's start and middle. The slices of an export share their size and time.
	Sample uint32
}

type index struct {
	Recipe  string   `cbor:"1,keyasint"`
	Entries []*entry `cbor:"2,keyasint"`
}

// File names need not be UTF-8.
var indexDecoder, _ = cbor.DecOptions{MaxArrayElements: maxImages, UTF8: cbor.UTF8DecodeInvalid}.DecMode()

// openSegment returns nil for a file that is unfinished, damaged or of another recipe.
func openSegment(path, recipe string) *segment {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	s := &segment{file: file}
	found, err := s.readIndex()
	if err != nil || found.Recipe != recipe {
		_ = file.Close() // only read
		return nil
	}
	s.entries = found.Entries
	for _, e := range s.entries {
		for i := range e.Frames {
			e.Frames[i].segment, e.Frames[i].traits = s, &e.Traits
		}
	}
	return s
}

var errChecksum = errors.New("a checksum is wrong")

func (s *segment) readIndex() (found index, err error) {
	info, err := s.file.Stat()
	if err != nil {
		return found, err
	}
	var footer [footerBytes]byte
	end := info.Size() - footerBytes
	if _, err := s.file.ReadAt(footer[:], end); err != nil {
		return found, err
	}
	start := int64(binary.LittleEndian.Uint64(footer[:]))
	if start <= 0 || start >= end || end-start > 1<<30 {
		return found, errChecksum
	}
	encoded := make([]byte, end-start)
	if _, err := s.file.ReadAt(encoded, start); err != nil || crc32.ChecksumIEEE(encoded) != binary.LittleEndian.Uint32(footer[8:]) {
		return found, cmp.Or(err, errChecksum)
	}
	return found, indexDecoder.Unmarshal(encoded, &found)
}

// add writes a frame's pixels, and notes in it where they lie.
func (s *segment) add(f frame, p pixels) (frame, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f.segment, f.Offset = s, s.size
	s.size += int64(len(p))
	_, err := s.file.Write(p)
	return f, err
}

// seal makes the segment one that a later Open will use. The pixels reach the disk before the index does.
func (s *segment) seal(recipe string) error {
	encoded, err := cbor.Marshal(index{recipe, s.entries})
	if err := cmp.Or(err, s.file.Sync()); err != nil {
		return err
	}
	footer := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, uint64(s.size)), crc32.ChecksumIEEE(encoded))
	_, err = s.file.Write(append(encoded, footer...))
	return err
}

// ErrCache reports a cached image that cannot be read. Opening the data again mends it.
var ErrCache = errors.New("the cache is damaged")

// condemn removes a segment that cannot be read, so that the next Open decodes its images again.
func (s *segment) condemn(err error) error {
	if !errors.Is(err, os.ErrClosed) && os.Remove(s.file.Name()) != nil {
		_ = os.Truncate(s.file.Name(), 0) // Windows keeps an open file; the message says what to do if it stays
	}
	return fmt.Errorf("%w: the decoded images in %s cannot be read (%s); delete that file if it is still there, and run 'consilium data reload' or start again",
		ErrCache, s.file.Name(), cause(cmp.Or(err, errChecksum)))
}

func (s *segment) remove() error {
	err := s.file.Close()
	_ = os.Remove(s.file.Name()) // Windows keeps a file that a node has open; the next Open tries again
	return err
}
