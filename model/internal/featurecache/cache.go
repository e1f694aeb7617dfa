// Package featurecache keeps on disk what an encoder makes of images, a file for each, named by content.
// Any number of processes may share a folder.
package featurecache

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"consilium/model/data"
)

const (
	// format must rise with any change to a file's layout or to the features. A file holds one image's:
	// the format, the values, and a CRC-32 of both, each in four little-endian bytes.
	format = 1
	suffix = ".features"
	// batchPixels bounds the wait after a cancellation.
	batchPixels = 16 * 160 * 160
)

// A Key stands for all that features depend on, apart from the pixels.
type Key [sha256.Size]byte

// NewKey hashes an encoder's weights and the settings that bear on its features.
func NewKey(weights []float32, settings ...any) Key {
	digest := sha256.New()
	fmt.Fprintln(digest, append([]any{format}, settings...)...)
	hashFloats(digest, weights)
	return Key(digest.Sum(nil))
}

func hashFloats(digest hash.Hash, values []float32) {
	var raw []byte
	for part := range slices.Chunk(values, 1<<14) {
		raw, _ = binary.Append(raw[:0], binary.LittleEndian, part) // floats cannot fail
		digest.Write(raw)
	}
}

// A Cache holds one encoder's features. With no folder it keeps nothing.
type Cache struct {
	Folder string
	Key    Key
	Len    int // of one image's features
	// Variant sets apart the same encoder's features by other arithmetic. It is a word, or empty for the node's own.
	Variant string
	// Batch, unless zero, is the most images to encode at once.
	Batch int
}

func (c Cache) path(image []float32) string {
	switch {
	case c.Folder == "":
		return ""
	case c.Variant == "":
		return filepath.Join(c.Folder, c.stem(image)+suffix)
	}
	return filepath.Join(c.Folder, c.stem(image)+"."+c.Variant+suffix)
}

// stem names an image's files by the encoder and by the pixels after windowing and CLAHE.
func (c Cache) stem(image []float32) string {
	digest := sha256.New()
	digest.Write(c.Key[:])
	hashFloats(digest, image)
	name := hex.EncodeToString(digest.Sum(nil))
	return name[:2] + "/" + name[2:]
}

// Features gives those of each image of a set, and asks encode for those that the folder lacks.
// progress, if not nil, is told what share is done.
func (c Cache) Features(ctx context.Context, set *data.Set, encode func(*tensor.Dense) ([][]float32, error), progress func(done float64)) ([][]float32, error) {
	size, features := set.Size(), make([][]float32, set.Len())
	batch := cmp.Or(c.Batch, (batchPixels-1)/(size*size)+1)
	var due []int
	var paths []string
	var pixels []float32
	image := make([]float32, size*size*set.Channels())
	for i := range features {
		if err := cmp.Or(ctx.Err(), set.Image(i, image)); err != nil {
			return nil, err
		}
		path := c.path(image)
		if features[i] = read(path, c.Len); features[i] == nil {
			due, paths, pixels = append(due, i), append(paths, path), append(pixels, image...)
		}
		if len(due) >= batch || len(due) > 0 && i == len(features)-1 {
			fresh, err := encode(tensor.New(tensor.WithShape(len(due), size, size, set.Channels()), tensor.WithBacking(pixels)))
			if err != nil {
				return nil, err
			}
			for j, values := range fresh {
				if err := write(paths[j], values); err != nil {
					return nil, fmt.Errorf("the images' features cannot be kept in %s (%w); free some space there, and check its permissions", c.Folder, err)
				}
				features[due[j]] = values
			}
			due, paths, pixels = due[:0], paths[:0], pixels[:0]
		}
		if progress != nil && len(due) == 0 {
			progress(float64(i+1) / float64(len(features)))
		}
	}
	return features, nil
}

// Prune deletes from the folder all features but this encoder's of the images of the sets, in any variant.
func (c Cache) Prune(ctx context.Context, sets ...*data.Set) error {
	if c.Folder == "" {
		return nil
	}
	wanted := map[string]bool{}
	for _, set := range sets {
		set = set.Slices()
		image := make([]float32, set.Size()*set.Size()*set.Channels())
		for i := range set.Len() {
			if err := cmp.Or(ctx.Err(), set.Image(i, image)); err != nil {
				return err
			}
			wanted[c.stem(image)] = true
		}
	}
	held, _ := fs.Glob(os.DirFS(c.Folder), "??/*"+suffix) // the pattern is sound
	for _, name := range held {
		if stem, _, _ := strings.Cut(name, "."); !wanted[stem] {
			_ = os.Remove(filepath.Join(c.Folder, name)) // what stays goes next time
		}
	}
	return nil
}

// read returns nil for a file that is missing, damaged, or still being written.
func read(path string, count int) []float32 {
	raw, err := os.ReadFile(path)
	end := 4 + 4*count
	if err != nil || len(raw) != end+4 || binary.LittleEndian.Uint32(raw) != format ||
		binary.LittleEndian.Uint32(raw[end:]) != crc32.ChecksumIEEE(raw[:end]) {
		return nil
	}
	values := make([]float32, count)
	_, _ = binary.Decode(raw[4:], binary.LittleEndian, values) // the length is right
	return values
}

func write(path string, values []float32) error {
	if path == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	raw, _ := binary.Append(binary.LittleEndian.AppendUint32(nil, format), binary.LittleEndian, values) // floats cannot fail
	return os.WriteFile(path, binary.LittleEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw)), 0o600)
}
