// Package floats spares copies of arrays as large as a model.
package floats

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/cpu"
)

const size = 4

// Bytes encodes values as little-endian. Where it can, it returns their own memory, so neither may change while the other is in use.
func Bytes(values []float32) []byte {
	if cpu.IsBigEndian {
		encoded, _ := binary.Append(nil, binary.LittleEndian, values) // float32 has a fixed size
		return encoded
	}
	return memory(values)
}

// From reverses Bytes, and likewise shares memory. It is nil for fewer bytes than a value has.
func From(encoded []byte) []float32 {
	count, start := len(encoded)/size, unsafe.Pointer(unsafe.SliceData(encoded))
	if count == 0 {
		return nil
	}
	if !cpu.IsBigEndian && uintptr(start)%size == 0 {
		return unsafe.Slice((*float32)(start), count)
	}
	values := make([]float32, count)
	_, _ = binary.Decode(encoded, binary.LittleEndian, values) // it has the bytes
	return values
}

func memory[T element](values []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(one)))
}
