package kernel

import (
	"sync"

	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"
)

func amxSplit(dst, src *float32, rows, count, srcRow, srcStep, srcSecond, dstStep, dstLow, masks int)
func amxTurn(tiles *float32, count int)
func amxMultiply(a, b, c, after *float32, offsets *int, steps, down, across, aPanel, aLow, bPanel, cRow, fetch, add int)

// usableAMX is nil unless the CPU has AMX, and Linux lets this process use it.
var usableAMX = sync.OnceValue(func() *amxFuncs {
	const requestPermission, tileData = 0x1023, 18 // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA
	if !cpu.X86.HasAMXTile || !cpu.X86.HasAMXBF16 {
		return nil
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_ARCH_PRCTL, requestPermission, tileData, 0); errno != 0 {
		return nil
	}
	return &amxFuncs{amxSplit, amxTurn, amxMultiply}
})
