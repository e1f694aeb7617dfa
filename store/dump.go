package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/dgraph-io/badger/v4"
)

// A dump is a sequence of CBOR arrays, each of two byte strings: a key and its value.
// They are framed here because the CBOR library would hold a whole value in memory, twice.
const (
	cborPair  = 0x82
	cborBytes = 0x40 // plus a length below 24; or plus 24 to 27, and the length in the next 1, 2, 4 or 8 bytes

	largestKey   = 64
	largestValue = 1 << 32
	// Badger keeps its log mapped, and so resident, until it is closed. Restore closes it after so many bytes.
	mappedAtMost = 128 << 20
)

var errNoDump = errors.New("the store's dump is malformed")

// isLocal marks the keys that describe this copy of the store. Since the site may send more, no dump is complete.
func isLocal(key []byte) bool {
	return slices.Contains([]byte{keyComplete, keyLost, keyCommits}, key[0])
}

// Dump writes the store as it is at one instant.
func (s *Store) Dump(w io.Writer) error {
	s.dumping.RLock()
	defer s.dumping.RUnlock()
	out := bufio.NewWriter(w)
	err := s.db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			key := it.Item().Key()
			if isLocal(key) {
				continue
			}
			err := s.copyValue(it.Item(), func(size int64) io.Writer {
				_, _ = out.Write(slices.Concat([]byte{cborPair}, bytesHead(int64(len(key))), key, bytesHead(size))) // out repeats its error
				return out
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

func bytesHead(length int64) []byte {
	return binary.BigEndian.AppendUint64([]byte{cborBytes + 27}, uint64(length))
}

func readBytesHead(r *bufio.Reader, most uint64) (int64, error) {
	first, err := r.ReadByte()
	if err != nil {
		return 0, err
	}
	length := uint64(first - cborBytes)
	if length > 27 {
		return 0, errNoDump
	}
	if length >= 24 {
		var wide [8]byte
		if _, err := io.ReadFull(r, wide[8-1<<(length-24):]); err != nil {
			return 0, err
		}
		length = binary.BigEndian.Uint64(wide[:])
	}
	if length == 0 || length > most {
		return 0, errNoDump
	}
	return int64(length), nil
}

// readPair reads up to the value, and gives its size. At the dump's end the key is nil.
func readPair(r *bufio.Reader) (key []byte, size int64, err error) {
	switch first, err := r.ReadByte(); {
	case errors.Is(err, io.EOF):
		return nil, 0, nil
	case err != nil:
		return nil, 0, err
	case first != cborPair:
		return nil, 0, errNoDump
	}
	if size, err = readBytesHead(r, largestKey); err != nil {
		return nil, 0, err
	}
	key = make([]byte, size)
	if _, err := io.ReadFull(r, key); err != nil {
		return nil, 0, err
	}
	size, err = readBytesHead(r, largestValue)
	return key, size, err
}

// Restore makes a store in an empty dir from a dump. Its memory does not grow with the dump or its values.
func Restore(dir string, dump io.Reader) (err error) {
	r := bufio.NewReader(dump)
	for done := false; !done && err == nil; {
		s := &Store{dir: dir}
		done, err = s.restoreSome(r)
		err = errors.Join(err, s.Close())
	}
	return err
}

func (s *Store) restoreSome(r *bufio.Reader) (done bool, err error) {
	if err := s.prepare(); err != nil {
		return false, err
	}
	if err := s.openBadger(badgerOptions(s.dir)); err != nil {
		return false, err
	}
	if _, _, err := s.consultWitness(0); err != nil {
		return false, err
	}
	for mapped := int64(0); !done && err == nil && mapped < mappedAtMost; {
		err = s.write(func(w *writer) {
			for i := 0; i < maxKeys && w.logged < logFile && w.err == nil && !done; i++ {
				key, size, err := readPair(r)
				if w.check(err); err == nil && key != nil {
					w.setFrom(key, r, size)
				}
				done = key == nil
			}
			mapped += w.logged
		})
	}
	return done, err
}
