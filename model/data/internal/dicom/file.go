package dicom

import (
	"bytes"
	"cmp"
	"compress/flate"
	"errors"
	"fmt"
	"io"
)

const (
	sniffLength    = 512
	preambleLength = 128
	magic          = "DICM"
)

var errTooLong = fmt.Errorf("a DICOM file past the limit of %d GiB; export its frames as several files", maxBytes>>30)

// Sniff says whether a file's first bytes (up to 512) look like DICOM, with or without a preamble.
func Sniff(head []byte) bool {
	if hasPreamble(head) {
		return true
	}
	// A bare file opens with the meta or the identifying group, and its tags ascend.
	r := bareReader(head[:min(len(head), sniffLength)])
	first, err := r.next()
	if group := first.tag.group(); err != nil || group != metaGroup && group != identifyingGroup {
		return false
	}
	second, _, err := r.header()
	return err == nil && second.tag > first.tag && second.tag.group() <= imageGroup
}

func hasPreamble(data []byte) bool {
	return len(data) > preambleLength && bytes.HasPrefix(data[preambleLength:], []byte(magic))
}

// bareReader guesses the encoding of elements that no transfer syntax describes. The first group's
// number is small, so its high byte is 0.
func bareReader(data []byte) reader {
	return reader{data: data, explicit: startsExplicit(data), bigEndian: len(data) > 1 && data[0] == 0 && data[1] != 0}
}

// load reads a whole file, unless its start or its length shows that there is no point.
func load(r io.Reader) ([]byte, error) {
	length, err := remaining(r)
	var file bytes.Buffer
	if err == nil {
		_, err = file.ReadFrom(io.LimitReader(r, sniffLength))
	}
	switch {
	case err != nil:
		return nil, err
	case !Sniff(file.Bytes()):
		return nil, errors.New("not a DICOM file")
	case length > maxBytes:
		return nil, errTooLong
	}
	file.Grow(int(length))
	if _, err := file.ReadFrom(io.LimitReader(r, maxBytes)); err != nil {
		return nil, err
	}
	if int64(file.Len()) > maxBytes {
		return nil, errTooLong
	}
	return file.Bytes(), nil
}

// remaining returns the number of bytes left in r, or 0 for a stream that cannot say.
func remaining(r io.Reader) (int64, error) {
	seeker, ok := r.(io.Seeker)
	if !ok {
		return 0, nil
	}
	here, hereErr := seeker.Seek(0, io.SeekCurrent)
	end, endErr := seeker.Seek(0, io.SeekEnd)
	if hereErr == nil && endErr == nil {
		_, err := seeker.Seek(here, io.SeekStart)
		return max(0, end-here), err
	}
	return 0, nil
}

// parseFile returns the top-level attributes of a file that has pixel data, even if its syntax is refused.
func parseFile(data []byte, allowance int64) (*dataset, codec, error) {
	if hasPreamble(data) {
		data = data[preambleLength+len(magic):]
	}
	r := bareReader(data)
	meta := r.collect(func() bool { return bytes.HasPrefix(r.data, []byte{metaGroup, 0}) })
	if meta.err != nil {
		return nil, 0, meta.err
	}
	uid, body := meta.text(transferSyntax), r.data
	if uid == deflatedSyntax {
		var err error
		if body, err = inflate(body, allowance); err != nil {
			return nil, 0, err
		}
	}
	// Some writers name one encoding and use another, so the bytes decide.
	r = bareReader(body)
	set := r.dataset()
	set.class = cmp.Or(set.text(sopClass), meta.text(mediaClass))
	codec, refusal := codecOf(uid, set)
	_, forGDCM := errors.AsType[foreign](refusal)
	if set.err == nil && !set.has(pixelData) {
		if err := withoutPixels(set); refusal == nil || forGDCM || errors.Is(err, ErrNoImage) {
			return nil, 0, err
		}
	}
	if forGDCM {
		return set, codec, cmp.Or(set.err, refusal)
	}
	return set, codec, cmp.Or(refusal, set.err)
}

// inflate runs through the stream twice, to learn its length before it allocates.
func inflate(deflated []byte, allowance int64) ([]byte, error) {
	length, err := io.Copy(io.Discard, io.LimitReader(flate.NewReader(bytes.NewReader(deflated)), min(allowance, maxBytes)+1))
	switch {
	case err != nil:
		return nil, damaged("it does not inflate: %v", err)
	case length > maxBytes:
		return nil, errTooLong
	case length > allowance:
		return nil, errRatio
	}
	data := make([]byte, length)
	_, err = io.ReadFull(flate.NewReader(bytes.NewReader(deflated)), data)
	return data, err
}
