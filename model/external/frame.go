package external

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"

	"consilium/model"
)

const (
	protocol     = 1
	socketEnv    = "CONSILIUM_SOCKET"
	maxJSONBytes = 64 << 20
)

var errProtocol = errors.New("the trainer broke the protocol")

// A frame is two little-endian uint32 lengths, a JSON object, and a payload.
type frame struct {
	json, payload []byte
}

// An envelope is the part of a frame's JSON that all have. A reply bears the ID of its request.
type envelope struct {
	ID       int      `json:"id"`
	Ask      string   `json:"ask,omitempty"`
	With     any      `json:"with,omitempty"`
	Progress *float64 `json:"progress,omitempty"`
}

func (f frame) writeTo(w io.Writer) error {
	lengths := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(len(f.json))), uint32(len(f.payload)))
	_, err := (&net.Buffers{lengths, f.json, f.payload}).WriteTo(w)
	return err
}

func readFrame(r io.Reader) (f frame, e envelope, err error) {
	var lengths [2]uint32
	if err := binary.Read(r, binary.LittleEndian, &lengths); err != nil {
		return f, e, err
	}
	if lengths[0] > maxJSONBytes || lengths[1] > model.MaxFileBytes {
		return f, e, fmt.Errorf("%w: a frame claims %d bytes of JSON and %d of payload, and the limits are %d and %d MiB",
			errProtocol, lengths[0], lengths[1], maxJSONBytes>>20, model.MaxFileBytes>>20)
	}
	f.json = make([]byte, lengths[0])
	if _, err := io.ReadFull(r, f.json); err != nil {
		return f, e, err
	}
	if err := json.Unmarshal(f.json, &e); err != nil {
		return f, e, fmt.Errorf("%w: %w", errProtocol, err)
	}
	f.payload = make([]byte, lengths[1])
	_, err = io.ReadFull(r, f.payload)
	return f, e, err
}
