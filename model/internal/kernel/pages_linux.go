package kernel

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// askHugePages is a hint, which Linux may ignore. Strided reads of small pages miss the TLB.
func askHugePages(values []float32) {
	const least = 1 << 20
	if len(values)*floatBytes < least {
		return
	}
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(values)*floatBytes)
	toBoundary := -uintptr(unsafe.Pointer(&bytes[0])) % uintptr(os.Getpagesize())
	_ = unix.Madvise(bytes[toBoundary:], unix.MADV_HUGEPAGE)
}
