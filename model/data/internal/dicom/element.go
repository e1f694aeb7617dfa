package dicom

import (
	"encoding/binary"
	"fmt"
	"math"
)

// A tag is a group number and an element number, 16 bits each.
type tag uint32

const (
	metaGroup        = 0x0002
	identifyingGroup = 0x0008
	imageGroup       = 0x0028
	delimiterGroup   = 0xfffe

	item        tag = 0xfffe_e000
	itemEnd     tag = 0xfffe_e00d
	sequenceEnd tag = 0xfffe_e0dd

	undefinedLength = math.MaxUint32
)

func (t tag) group() uint16 { return uint16(t >> 16) }

// An element is a tag and its value. The value is a reader, since it may hold more elements.
type element struct {
	reader
	tag       tag
	vr        string // empty in implicit VR
	delimited bool   // its length was undefined
}

// A reader steps through encoded elements, and copies nothing.
type reader struct {
	data                []byte
	explicit, bigEndian bool
	depth               int // sequences and items around it
}

var errCutShort = damaged("it is cut short, or a length in it is wrong")

func (r *reader) order() binary.ByteOrder {
	if r.bigEndian {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

// headerLength returns the size of an explicit header with this VR, or 0 if there is no such VR.
func headerLength(vr []byte) int {
	switch string(vr) {
	case "OB", "OD", "OF", "OL", "OV", "OW", "SQ", "SV", "UC", "UN", "UR", "UT", "UV":
		return 12
	case "AE", "AS", "AT", "CS", "DA", "DS", "DT", "FD", "FL", "IS", "LO", "LT", "PN", "SH", "SL", "SS", "ST", "TM", "UI", "UL", "US":
		return 8
	}
	return 0
}

func startsExplicit(data []byte) bool {
	return len(data) >= 8 && headerLength(data[4:6]) > 0
}

// header reads as far as an element's value, and returns the value's length.
func (r *reader) header() (element, uint32, error) {
	b, order := r.data, r.order()
	if len(b) < 8 {
		return element{}, 0, errCutShort
	}
	e := element{tag: tag(order.Uint16(b))<<16 | tag(order.Uint16(b[2:]))}
	size, length := 8, order.Uint32(b[4:])
	// Some writers slip implicit elements into an explicit file.
	if r.explicit && e.tag.group() != delimiterGroup && startsExplicit(b) {
		e.vr, size, length = string(b[4:6]), headerLength(b[4:6]), uint32(order.Uint16(b[6:]))
		if len(b) < size {
			return element{}, 0, errCutShort
		}
		if size == 12 {
			length = order.Uint32(b[8:])
		}
	}
	r.data = b[size:]
	// A value of unknown VR keeps the little-endian form in which it was first written.
	e.reader = reader{data: r.data, explicit: r.explicit, bigEndian: r.bigEndian && e.vr != "UN", depth: r.depth + 1}
	if e.tag == item {
		e.explicit = r.explicit && startsExplicit(r.data)
	}
	return e, length, nil
}

// next reads one element. It looks inside a sequence only if it must, to find the end.
func (r *reader) next() (element, error) {
	e, length, err := r.header()
	switch {
	case err != nil || e.tag == itemEnd || e.tag == sequenceEnd:
		return e, err
	case length == undefinedLength:
		return r.delimit(e)
	case int64(length) > int64(len(r.data)):
		return element{}, errCutShort
	}
	e.data, r.data = r.data[:length], r.data[length:]
	return e, nil
}

// delimit cuts a value of undefined length at its delimiter, and moves r past it.
func (r *reader) delimit(e element) (element, error) {
	if e.depth > 2*maxNesting {
		return element{}, fmt.Errorf("a DICOM file with sequences nested past the limit of %d; export it again", maxNesting)
	}
	end := sequenceEnd
	if e.tag == item {
		end = itemEnd
	}
	for inner := e.reader; ; {
		length := len(e.data) - len(inner.data)
		child, err := inner.next()
		if err != nil {
			return element{}, err
		}
		if child.tag == end {
			e.data, e.delimited, r.data = e.data[:length], true, inner.data
			return e, nil
		}
	}
}

// items returns a sequence's first items, up to limit.
func (r reader) items(limit int) ([]reader, error) {
	var items []reader
	for len(r.data) > 0 && len(items) < limit {
		e, err := r.next()
		if err != nil {
			return nil, err
		}
		if e.tag == sequenceEnd {
			break
		}
		if e.tag != item {
			return nil, damaged("a sequence holds something other than items")
		}
		items = append(items, e.reader)
	}
	return items, nil
}
