package dicom

import "encoding/binary"

// A losslessDecoder reads JPEG process 14 (ITU-T T.81, annex H), in which each sample is a
// Huffman-coded difference from a prediction made of its neighbours.
type losslessDecoder struct {
	jpegHeader
	stream  jpegStream
	out     frame
	tables  [4]huffman
	restart int    // pixels between restart markers, or 0
	pending []bool // the channels that no scan has yet filled
}

// A scan is a pass over the frame that fills one or more channels.
type scan struct {
	channels  []int
	tables    []*huffman
	predictor byte
	dropped   int // low bits that the point transform took away
}

func decodeLossless(stream jpegStream, h jpegHeader, l layout) (frame, error) {
	if h.precision < 2 || h.precision > 16 || len(stream) < l.samples()/8 { // a sample takes a bit at least
		return frame{}, errBadJPEG
	}
	d := losslessDecoder{jpegHeader: h, stream: stream}
	for c := range l.channels {
		if l.channels > 1 && h.components[3*c+1] != 0x11 {
			return frame{}, unread("subsampled lossless JPEG", convert)
		}
		d.pending = append(d.pending, true)
	}
	d.out = newFrame(l)
	for left := l.channels; left > 0; {
		marker, body, err := d.stream.segment()
		ok := err == nil
		switch marker {
		case huffmanTables:
			ok = d.readTables(body)
		case restartInterval:
			if ok = len(body) == 2; ok {
				d.restart = int(binary.BigEndian.Uint16(body))
			}
		case startOfScan:
			if d.restart%l.width != 0 {
				return frame{}, unread("lossless JPEG that restarts within a row", convert)
			}
			var s scan
			s, ok = d.readScanHeader(body)
			ok = ok && d.decodeScan(s)
			left -= len(s.channels)
		}
		if !ok {
			return frame{}, errBadJPEG
		}
	}
	if len(d.stream) == 0 { // with no end marker, padding may have passed for the last pixels
		return frame{}, errBadJPEG
	}
	return d.out, nil
}

func (d *losslessDecoder) readTables(body []byte) bool {
	for len(body) > 0 {
		if len(body) < 17 {
			return false
		}
		id, counts, end := int(body[0]), body[1:17], 17
		for _, count := range counts {
			end += int(count)
		}
		if end > len(body) {
			return false
		}
		if id < len(d.tables) { // the others are for lossy coefficients
			d.tables[id] = huffman{counts, body[17:end]}
		}
		body = body[end:]
	}
	return true
}

func (d *losslessDecoder) readScanHeader(body []byte) (scan, bool) {
	if len(body) < 6 || len(body) != 4+2*int(body[0]) {
		return scan{}, false
	}
	s := scan{predictor: body[len(body)-3], dropped: int(body[len(body)-1] & 15)}
	for i := range int(body[0]) {
		id, table, channel := body[1+2*i], int(body[2+2*i]>>4), 0
		for channel < len(d.pending) && (!d.pending[channel] || d.components[3*channel] != id) {
			channel++
		}
		if channel == len(d.pending) || table >= len(d.tables) {
			return scan{}, false
		}
		d.pending[channel] = false
		s.channels, s.tables = append(s.channels, channel), append(s.tables, &d.tables[table])
	}
	return s, s.predictor >= 1 && s.predictor <= 7 && s.dropped < d.precision
}

func (d *losslessDecoder) decodeScan(s scan) bool {
	height, interval := d.out.height, d.out.height
	if d.restart > 0 {
		interval = d.restart / d.out.width
	}
	for top := 0; top < height; top += interval {
		if top > 0 && int(d.stream.marker()) != firstRestart+(top/interval-1)%8 {
			return false
		}
		bits := d.stream.codedBits()
		for y := top; y < min(top+interval, height); y++ {
			if d.decodeRow(s, &bits, y, y == top); bits.failed {
				return false
			}
		}
	}
	for _, channel := range s.channels {
		for i := channel; s.dropped > 0 && i < len(d.out.cells); i += d.out.channels {
			d.out.cells[i] <<= s.dropped
		}
	}
	return true
}

func (d *losslessDecoder) decodeRow(s scan, bits *bitReader, y int, first bool) {
	cells, step, stride := d.out.cells, d.out.channels, d.out.width*d.out.channels
	for x := range d.out.width {
		for k, channel := range s.channels {
			i := y*stride + x*step + channel
			var guess int
			switch {
			case first && x == 0:
				guess = 1 << (d.precision - s.dropped - 1)
			case first:
				guess = int(cells[i-step])
			case x == 0:
				guess = int(cells[i-stride])
			default:
				guess = predict(s.predictor, int(cells[i-step]), int(cells[i-stride]), int(cells[i-stride-step]))
			}
			cells[i] = uint32(uint16(guess + bits.difference(s.tables[k])))
		}
	}
}

func predict(predictor byte, left, above, corner int) int {
	switch predictor {
	case 1:
		return left
	case 2:
		return above
	case 3:
		return corner
	case 4:
		return left + above - corner
	case 5:
		return left + (above-corner)>>1
	case 6:
		return above + (left-corner)>>1
	}
	return (left + above) >> 1
}

// A huffman table has the number of codes of each length from 1 to 16, and their symbols in order.
type huffman struct{ counts, symbols []byte }

// A bitReader reads coded data, in which a 0 is stuffed after each 0xff.
type bitReader struct {
	data   []byte
	buffer uint64 // the next bits, from the top
	count  int
	failed bool
}

// codedBits takes everything up to the next marker.
func (s *jpegStream) codedBits() bitReader {
	data, end := *s, 0
	for end < len(data) && (data[end] != 0xff || end+1 < len(data) && data[end+1] == 0) {
		end++
	}
	*s = data[end:]
	return bitReader{data: data[:end]}
}

func (b *bitReader) difference(table *huffman) int {
	for b.count <= 56 && len(b.data) > 0 {
		next := b.data[0]
		if b.data = b.data[1:]; next == 0xff {
			b.data = b.data[1:]
		}
		b.buffer |= uint64(next) << (56 - b.count)
		b.count += 8
	}
	size := b.symbol(table)
	switch {
	case size == 0:
		return 0
	case size >= 16: // the one difference of 16 bits needs no more
		b.failed = b.failed || size > 16
		return 1 << 15
	}
	value := b.take(size)
	if value < 1<<(size-1) {
		return value + 1 - 1<<size
	}
	return value
}

func (b *bitReader) symbol(table *huffman) int {
	firstCode, index := 0, 0
	for i, count := range table.counts {
		if rank := int(b.buffer>>(63-i)) - firstCode; rank < int(count) {
			b.take(i + 1)
			return int(table.symbols[index+rank])
		}
		firstCode, index = (firstCode+int(count))<<1, index+int(count)
	}
	b.failed = true
	return 0
}

func (b *bitReader) take(n int) int {
	value := int(b.buffer >> (64 - n))
	b.failed = b.failed || n > b.count
	b.buffer, b.count = b.buffer<<n, max(0, b.count-n)
	return value
}
