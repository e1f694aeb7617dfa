package encoder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"consilium/model/data"
)

// cacheFormat must rise with any change to a file's layout or to the features. A file holds one image's:
// the format, the values, and a CRC-32 of both, each in four little-endian bytes.
const cacheFormat = 1

const suffix = ".features"

// path names a file by the encoder and by the pixels after windowing and CLAHE. It is empty with no folder.
func (e *Encoder) path(folder string, image []float32) string {
	if folder == "" {
		return ""
	}
	digest := sha256.New()
	digest.Write(e.key)
	hashFloats(digest, image)
	name := hex.EncodeToString(digest.Sum(nil))
	return filepath.Join(folder, name[:2], name[2:]+suffix)
}

// Prune deletes the features in a folder that are of no image of the sets.
func (e *Encoder) Prune(ctx context.Context, folder string, sets ...*data.Set) error {
	spec, wanted := e.Spec(), map[string]bool{}
	image := make([]float32, spec.Size*spec.Size*spec.Channels)
	for _, set := range sets {
		for i := range set.Len() {
			if err := cmp.Or(ctx.Err(), set.Image(i, image)); err != nil {
				return err
			}
			wanted[e.path(folder, image)] = true
		}
	}
	held, _ := fs.Glob(os.DirFS(folder), "??/*"+suffix) // the pattern is sound
	for _, name := range held {
		if path := filepath.Join(folder, name); !wanted[path] {
			_ = os.Remove(path) // what stays goes next time
		}
	}
	return nil
}

// readFeatures returns nil for a file that is missing, damaged, or still being written.
func readFeatures(path string, count int) []float32 {
	raw, err := os.ReadFile(path)
	end := 4 + 4*count
	if err != nil || len(raw) != end+4 || binary.LittleEndian.Uint32(raw) != cacheFormat ||
		binary.LittleEndian.Uint32(raw[end:]) != crc32.ChecksumIEEE(raw[:end]) {
		return nil
	}
	values := make([]float32, count)
	_, _ = binary.Decode(raw[4:], binary.LittleEndian, values) // the length is right
	return values
}

func writeFeatures(path string, values []float32) error {
	if path == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	raw, _ := binary.Append(binary.LittleEndian.AppendUint32(nil, cacheFormat), binary.LittleEndian, values) // floats cannot fail
	return os.WriteFile(path, binary.LittleEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw)), 0o600)
}
