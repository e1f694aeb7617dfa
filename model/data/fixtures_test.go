package data

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/png"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func noise(count int, seed uint64) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	values := make([]byte, count)
	for i := range values {
		values[i] = byte(random.Uint32())
	}
	return values
}

func greyImage(seed uint64) *image.Gray {
	return &image.Gray{Pix: noise(12*10, seed), Stride: 12, Rect: image.Rect(0, 0, 12, 10)}
}

func pngOf(img image.Image) []byte {
	var file bytes.Buffer
	if err := png.Encode(&file, img); err != nil {
		panic(err)
	}
	return file.Bytes()
}

type tree map[string][]byte

// with adds count different images to a folder.
func (files tree) with(folder string, count int) tree {
	for i := range count {
		files[fmt.Sprintf("%s/%03d.png", folder, i)] = pngOf(greyImage(uint64(len(files))))
	}
	return files
}

func (files tree) write(t *testing.T) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, content, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func npy(dtype, shape string, values []byte) []byte {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), } \n", dtype, shape)
	return slices.Concat(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header))), []byte(header), values)
}

func npz(method uint16, arrays tree) []byte {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		must(must(archive.CreateHeader(&zip.FileHeader{Name: name + ".npy", Method: method})).Write(arrays[name]))
	}
	if err := archive.Close(); err != nil {
		panic(err)
	}
	return file.Bytes()
}

func open(t *testing.T, path string, o Options) *Source {
	t.Helper()
	src, err := Open(t.Context(), path, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := src.Close(); err != nil {
			t.Error(err)
		}
	})
	return src
}

func refused(t *testing.T, path string, o Options, want string) {
	t.Helper()
	src, err := Open(t.Context(), path, o)
	if err == nil {
		err = errors.Join(src.Trainable(), src.Close())
	}
	if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "; ") {
		t.Errorf("got error %v, want %q and a next step", err, want)
	}
}

func values(set *Set, i int) []float32 {
	dst := make([]float32, set.Size()*set.Size()*set.Channels())
	if err := set.Image(i, dst); err != nil {
		panic(err)
	}
	return dst
}

func names(set *Set) []string {
	var all []string
	for i := range set.Len() {
		all = append(all, set.Name(i))
	}
	return all
}

func equal[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func input(img image.Image, size, channels int) []float32 {
	return Input(img, Options{Size: size, Channels: channels})
}

// warned returns the warning that starts with these words, or nothing.
func warned(src *Source, start string) string {
	for _, warning := range src.Warnings {
		if strings.HasPrefix(warning, start) {
			return warning
		}
	}
	return ""
}
