package data

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	maxHeader = 10_000 // numpy's own limit
	// An array past bombBytes may not be packed tighter than bombRatio. Real images pack to a few times.
	bombBytes = 64 << 20
	bombRatio = 200
	// maxReordered bounds an array in Fortran order, which cannot be streamed.
	maxReordered = 1 << 30
)

// The header is parsed here because npyio panics on a damaged one, and allocates whatever it declares.
var (
	typePattern    = regexp.MustCompile(`'descr':\s*'([<>|=])([a-zA-Z])(\d*)[^']*'`)
	fortranPattern = regexp.MustCompile(`'fortran_order':\s*(True|False)`)
	shapePattern   = regexp.MustCompile(`'shape':\s*\(([\d\s,L]*)\)`)
	numberPattern  = regexp.MustCompile(`\d+`)
)

// An array is one .npy member of an .npz, open at its first value.
type array struct {
	name      string
	kind      byte // numpy's letter: u, i, b, f and so on
	width     int  // of a value, in bytes
	bigEndian bool
	fortran   bool
	shape     []int
	bytes     uint64 // that the archive says follow the header
	values    io.Reader
}

func damaged(name string, err error) error {
	return fmt.Errorf("is damaged in %s (%w); download or save it again", name, err)
}

func openArray(file *zip.File) (*array, error) {
	name := arrayName(file)
	if size := file.UncompressedSize64; size > bombBytes && size/bombRatio > file.CompressedSize64 {
		return nil, fmt.Errorf("would unpack %s from %d to %d bytes, far more than real images do; check where it came from",
			name, file.CompressedSize64, size)
	}
	values, err := file.Open()
	if err != nil {
		return nil, damaged(name, err)
	}
	header, length, err := readHeader(values)
	if err != nil {
		return nil, damaged(name, err)
	}
	a := &array{name: name, values: values, bytes: file.UncompressedSize64 - length}
	if err := a.parseHeader(header); err != nil {
		return nil, damaged(name, err)
	}
	return a, nil
}

// readHeader returns the header's text and the number of bytes before the first value.
func readHeader(r io.Reader) (string, uint64, error) {
	var magic [8]byte
	if _, err := io.ReadFull(r, magic[:]); err != nil {
		return "", 0, err
	}
	if string(magic[:6]) != "\x93NUMPY" {
		return "", 0, errors.New("not a numpy array")
	}
	var field [4]byte
	width := len(field)
	switch version := magic[6]; version {
	case 1:
		width = 2
	case 2, 3:
	default:
		return "", 0, fmt.Errorf("unknown .npy version %d", version)
	}
	if _, err := io.ReadFull(r, field[:width]); err != nil {
		return "", 0, err
	}
	length := binary.LittleEndian.Uint32(field[:])
	if length > maxHeader {
		return "", 0, fmt.Errorf("a header of %d bytes", length)
	}
	header := make([]byte, length)
	_, err := io.ReadFull(r, header)
	return string(header), uint64(len(magic) + width + len(header)), err
}

func (a *array) parseHeader(header string) error {
	dtype := typePattern.FindStringSubmatch(header)
	fortran := fortranPattern.FindStringSubmatch(header)
	shape := shapePattern.FindStringSubmatch(header)
	if dtype == nil || fortran == nil || shape == nil {
		return errors.New("the header does not describe a plain array")
	}
	a.bigEndian, a.kind, a.fortran = dtype[1] == ">", dtype[2][0], fortran[1] == "True"
	a.width, _ = strconv.Atoi(dtype[3]) // objects have no width, and callers refuse widths they do not know
	for _, digits := range numberPattern.FindAllString(shape[1], -1) {
		length, err := strconv.ParseInt(digits, 10, 32)
		if err != nil {
			return fmt.Errorf("a dimension of %s", digits)
		}
		a.shape = append(a.shape, int(length))
	}
	return nil
}

// typeName describes the array's values in numpy's words.
func (a *array) typeName() string {
	switch a.kind {
	case 'u':
		return fmt.Sprintf("uint%d", 8*a.width)
	case 'i':
		return fmt.Sprintf("int%d", 8*a.width)
	case 'f':
		return fmt.Sprintf("float%d", 8*a.width)
	case 'b':
		return "bool"
	case 'U', 'S':
		return "text"
	}
	return "object"
}

func (a *array) shapeName() string {
	return "(" + strings.ReplaceAll(strings.Trim(fmt.Sprint(a.shape), "[]"), " ", ", ") + ")"
}

// checkLength compares the shape with the bytes that are there. The caller has bounded the shape.
func (a *array) checkLength() error {
	need := uint64(a.width)
	for _, length := range a.shape {
		need *= uint64(length)
	}
	if need != a.bytes {
		return damaged(a.name, fmt.Errorf("its shape needs %d bytes and it has %d", need, a.bytes))
	}
	return nil
}

// rest reads to the end of the array, which is when the archive's checksum is verified.
func (a *array) rest() ([]byte, error) {
	values, err := io.ReadAll(a.values)
	if err != nil {
		return nil, damaged(a.name, err)
	}
	return values, nil
}

// integers reads an array of any integer type, all of whose values must be class numbers.
func (a *array) integers() ([]uint64, error) {
	raw, err := a.rest()
	if err != nil {
		return nil, err
	}
	var values []uint64
	for value := range slices.Chunk(raw, a.width) {
		if a.bigEndian {
			slices.Reverse(value)
		}
		if a.kind == 'i' && value[len(value)-1] >= 0x80 {
			return nil, fmt.Errorf("has a negative label at %s[%d]; number the classes from 0, and leave out unlabelled images", a.name, len(values))
		}
		var wide [8]byte
		copy(wide[:], value)
		values = append(values, binary.LittleEndian.Uint64(wide[:]))
	}
	return values, nil
}

// toRowMajor reorders a byte array that numpy saved with its first index varying fastest.
func (a *array) toRowMajor() error {
	if a.bytes > maxReordered {
		return fmt.Errorf("stores %s in Fortran order, and is too large to reorder; save numpy.ascontiguousarray of it", a.name)
	}
	columns, err := a.rest()
	if err != nil {
		return err
	}
	rows := make([]byte, len(columns))
	for from, value := range columns {
		to, remaining := 0, from
		for _, length := range a.shape {
			to, remaining = to*length+remaining%length, remaining/length
		}
		rows[to] = value
	}
	a.values, a.fortran = bytes.NewReader(rows), false
	return nil
}
