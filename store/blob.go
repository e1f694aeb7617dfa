package store

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
)

// A blob is a large value in a file of its own, which is synced before the key that refers to it
// is committed. Badger takes no value of 2 GiB and no transaction of 4, and maps all that it holds.
const (
	leastBlob     = 1 << 20
	blobExtension = ".blob"
	isBlob        = 1 // the user metadata of a key whose value is a blobRef
)

type blobRef struct {
	Name     [16]byte
	Size     int64
	Checksum uint32
}

func (r blobRef) file() string { return fmt.Sprintf("%x%s", r.Name, blobExtension) }

func decodeBlobRef(encoded []byte) (ref blobRef, err error) {
	if _, err := binary.Decode(encoded, binary.BigEndian, &ref); err != nil {
		return ref, fmt.Errorf("%w (%w)", ErrDamaged, err)
	}
	return ref, nil
}

// writeBlob keeps the next size bytes of value, and returns the encoded reference and the file's path.
func (s *Store) writeBlob(value io.Reader, size int64) (encoded []byte, path string, err error) {
	if _, err := room(s.dir, size+s.spare); err != nil {
		return nil, "", err
	}
	ref := blobRef{Size: size}
	rand.Read(ref.Name[:])
	path = filepath.Join(s.dir, ref.file())
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, "", Explain(err)
	}
	checksum := crc32.New(castagnoli)
	_, err = io.CopyN(io.MultiWriter(file, checksum), value, size)
	if err := cmp.Or(err, file.Sync(), file.Close(), SyncDir(s.dir)); err != nil {
		return nil, "", errors.Join(Explain(err), os.Remove(path))
	}
	ref.Checksum = checksum.Sum32()
	encoded, err = binary.Append(nil, binary.BigEndian, ref)
	return encoded, path, err
}

func (s *Store) copyBlob(encoded []byte, to func(size int64) io.Writer) error {
	ref, err := decodeBlobRef(encoded)
	if err != nil {
		return err
	}
	file, err := os.Open(filepath.Join(s.dir, ref.file()))
	if err != nil {
		return damagedUnlessExplained(err)
	}
	defer file.Close() //nolint:errcheck // only read
	if info, err := file.Stat(); err != nil || info.Size() != ref.Size {
		return damagedUnlessExplained(cmp.Or(err, fmt.Errorf("%s has the wrong size", ref.file())))
	}
	checksum := crc32.New(castagnoli)
	if _, err := io.Copy(io.MultiWriter(checksum, to(ref.Size)), file); err != nil {
		return err
	}
	if checksum.Sum32() != ref.Checksum {
		return fmt.Errorf("%w (%s misses its checksum)", ErrDamaged, ref.file())
	}
	return nil
}

// dropUnusedBlobs leaves them for the next time while a dump, which may need them, is under way.
func (s *Store) dropUnusedBlobs() error {
	if !s.dumping.TryLock() {
		return nil
	}
	defer s.dumping.Unlock()
	files, used := filesOf(s.dir, blobExtension), map[string]bool{}
	if files == nil {
		return nil
	}
	err := s.db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			if it.Item().UserMeta() == isBlob {
				encoded, readErr := valueOf(it.Item())
				ref, err := decodeBlobRef(encoded)
				if err := cmp.Or(readErr, err); err != nil {
					return err
				}
				used[ref.file()] = true
			}
		}
		return nil
	})
	for _, file := range files {
		if err == nil && !used[file.Name()] {
			err = os.Remove(filepath.Join(s.dir, file.Name()))
		}
	}
	return err
}
