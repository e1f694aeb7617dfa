// Package floats spares copies of arrays as large as a model, and checks them.
package floats

import (
	"encoding/binary"
	"math"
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

// Finite reports whether no value is a NaN or an infinity.
func Finite(values []float32) bool {
	const exponent, one = 0x7f800000, 0x00800000
	var carried uint32 // only their exponent, which is all ones, carries into the sign
	for ; len(values) >= 4; values = values[4:] {
		carried |= (math.Float32bits(values[0])&exponent + one) | (math.Float32bits(values[1])&exponent + one) |
			(math.Float32bits(values[2])&exponent + one) | (math.Float32bits(values[3])&exponent + one)
	}
	for _, v := range values {
		carried |= math.Float32bits(v)&exponent + one
	}
	return carried>>31 == 0
}

func memory[T element](values []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(one)))
}
