package testnet

import (
	"archive/zip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"

	"consilium/model/data"
)

var medMNISTArray = regexp.MustCompile(`^((train|val|test)_(images|labels)|classes)\.npy$`)

// isMedMNIST is false for an archive with other arrays, which dealing would lose.
func isMedMNIST(path string) bool {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return false
	}
	defer archive.Close() //nolint:errcheck // only read
	return !slices.ContainsFunc(archive.File, func(f *zip.File) bool { return !medMNISTArray.MatchString(f.Name) })
}

func create(path string, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Close())
}

// writeArchive writes a source as MedMNIST does, and adds the number of classes, since a share may lack one.
func writeArchive(path string, source *data.Source) error {
	return create(path, func(w io.Writer) error {
		archive := zip.NewWriter(w)
		err := writeArray(archive, "classes", "<i8", "()", int64(len(source.Train.Classes())))
		for name, set := range map[string]*data.Set{"train": source.Train, "val": source.Validation, "test": source.Test} {
			err = errors.Join(err, writeSplit(archive, name, set))
		}
		return errors.Join(err, archive.Close())
	})
}

func writeSplit(archive *zip.Writer, name string, set *data.Set) error {
	var labels []int64
	image := make([]float32, set.Size()*set.Size()*set.Channels())
	pixels := make([]byte, 0, set.Len()*len(image))
	for i := range set.Len() {
		if err := set.Image(i, image); err != nil {
			return err
		}
		for _, mark := range set.Marks(i) {
			labels = append(labels, int64(mark))
		}
		if !set.Multilabel() {
			labels = append(labels, int64(set.Label(i)))
		}
		for _, level := range image {
			pixels = append(pixels, byte(level*255+0.5))
		}
	}
	shape := fmt.Sprintf("(%d, %d, %[2]d)", set.Len(), set.Size())
	if set.Channels() > 1 {
		shape = fmt.Sprintf("(%d, %d, %[2]d, %d)", set.Len(), set.Size(), set.Channels())
	}
	perImage := 1
	if set.Multilabel() {
		perImage = len(set.Classes())
	}
	return errors.Join(writeArray(archive, name+"_images", "|u1", shape, pixels), writeArray(archive, name+"_labels", "<i8", fmt.Sprintf("(%d, %d)", set.Len(), perImage), labels))
}

func writeArray(archive *zip.Writer, name, dtype, shape string, values any) error {
	w, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy"})
	if err != nil {
		return err
	}
	// The header is padded to 118 bytes, which is the v before it, so that the values start at 128.
	_, err = fmt.Fprintf(w, "\x93NUMPY\x01\x00v\x00%-117s\n", fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': %s}", dtype, shape))
	return errors.Join(err, binary.Write(w, binary.LittleEndian, values))
}
