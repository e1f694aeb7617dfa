package data

import (
	"archive/zip"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"io"
	"os"
	"strings"
	"unicode/utf8"
)

// preparedComment marks the archives that Prepared writes.
const preparedComment = "consilium data prepare"

// Prepared collects images as a model takes them, for an .npz.
type Prepared struct {
	options Options
	spool   *os.File // of the values, since an array's header needs their number
	paths   []string
	frames  []int32
}

// NewPrepared keeps its images in a scratch file in the folder, until Close.
func NewPrepared(folder string, o Options) (*Prepared, error) {
	spool, err := os.CreateTemp(folder, ".consilium-")
	return &Prepared{options: o, spool: spool}, err
}

// Len is the number of images so far.
func (p *Prepared) Len() int { return len(p.paths) }

// Add appends an image of any size.
func (p *Prepared) Add(path string, frame int, img image.Image) error {
	input, channels := Input(img, p.options), p.options.Channels
	planes := make([]float32, len(input))
	for i, value := range input {
		planes[i%channels*(len(input)/channels)+i/channels] = value
	}
	p.paths, p.frames = append(p.paths, path), append(p.frames, int32(frame))
	return binary.Write(p.spool, binary.LittleEndian, planes)
}

// Save writes the arrays images, paths and frames. NumPy reads them without pickle.
func (p *Prepared) Save(w io.Writer) error {
	archive, longest := zip.NewWriter(w), 1
	for _, path := range p.paths {
		longest = max(longest, utf8.RuneCountInString(path))
	}
	list := fmt.Sprintf("(%d,)", p.Len())
	for _, a := range []struct {
		name, dtype, shape string
		method             uint16
		fill               func(io.Writer) error
	}{
		{"images", "<f4", fmt.Sprintf("(%d, %d, %d, %[3]d)", p.Len(), p.options.Channels, p.options.Size), zip.Store, p.writeImages},
		{"paths", fmt.Sprint("<U", longest), list, zip.Deflate, func(w io.Writer) error { return p.writePaths(w, longest) }},
		{"frames", "<i4", list, zip.Deflate, func(w io.Writer) error { return binary.Write(w, binary.LittleEndian, p.frames) }},
	} {
		file, err := archive.CreateHeader(&zip.FileHeader{Name: a.name + ".npy", Method: a.method})
		if err == nil {
			_, err = file.Write(npyHeader(a.dtype, a.shape))
		}
		if err == nil {
			err = a.fill(file)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(archive.SetComment(preparedComment), archive.Close())
}

func (p *Prepared) writeImages(w io.Writer) error {
	_, err := p.spool.Seek(0, io.SeekStart)
	if err == nil {
		_, err = io.Copy(w, p.spool)
	}
	return err
}

func (p *Prepared) writePaths(w io.Writer, width int) error {
	for _, path := range p.paths {
		letters := make([]rune, width)
		copy(letters, []rune(path))
		if err := binary.Write(w, binary.LittleEndian, letters); err != nil {
			return err
		}
	}
	return nil
}

// npyHeader is of version 1.0, which pads it to a multiple of 64 bytes.
func npyHeader(dtype, shape string) []byte {
	const magic, lengthBytes = "\x93NUMPY\x01\x00", 2
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': %s}", dtype, shape)
	text += strings.Repeat(" ", -(len(magic)+lengthBytes+len(text)+1)&63) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(magic), uint16(len(text))), text...)
}

// Close removes the scratch file.
func (p *Prepared) Close() error { return errors.Join(p.spool.Close(), os.Remove(p.spool.Name())) }

// IsPrepared reports whether Prepared wrote a file.
func IsPrepared(path string) bool {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return false
	}
	defer archive.Close() //nolint:errcheck // only read
	return archive.Comment == preparedComment
}
