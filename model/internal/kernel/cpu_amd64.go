package kernel

import "golang.org/x/sys/cpu"

func accelerated() []*isa {
	var sets []*isa
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		if cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ {
			if amx := avx512; usableAMX() != nil {
				amx.name, amx.amx = "amx", usableAMX()
				sets = append(sets, &amx)
			}
			sets = append(sets, &avx512)
		}
		sets = append(sets, &avx2)
	}
	return sets
}
