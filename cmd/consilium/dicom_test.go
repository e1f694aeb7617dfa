package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/rogpeppe/go-internal/testscript"
)

// slices DIR FIRST COUNT TYPE CENTRE WIDTH writes COUNT drawn CT slices with that image type and window, as N.dcm
// from FIRST on. The anatomy depends on N alone. The type J2K makes the file claim to be JPEG 2000.
func scriptSlices(ts *testscript.TestScript, _ bool, args []string) {
	if len(args) != 6 {
		ts.Fatalf("usage: slices DIR FIRST COUNT TYPE CENTRE WIDTH")
	}
	first, err := strconv.Atoi(args[1])
	ts.Check(err)
	count, err := strconv.Atoi(args[2])
	ts.Check(err)
	ts.Check(os.MkdirAll(ts.MkAbs(args[0]), 0o777))
	element := func(group, number uint16, value string) []byte {
		value += " "[:len(value)%2]
		head, _ := binary.Append(nil, binary.LittleEndian, []uint16{group, number, uint16(len(value)), 0})
		return append(head, value...)
	}
	syntax := "1.2.840.10008.1.2"
	if args[3] == "J2K" {
		syntax += ".4.90"
	}
	for n := first; n < first+count; n++ {
		random := rand.New(rand.NewPCG(uint64(n), 0))
		radius, tissue := 9+5*random.Float64(), 1024+80*random.Float64()
		var cells []byte
		for i := range 32 * 32 {
			stored := 24.0
			if math.Hypot(float64(i%32-16), float64(i/32-16)) < radius {
				stored = tissue + 15*random.NormFloat64()
			}
			cells = binary.LittleEndian.AppendUint16(cells, uint16(stored))
		}
		ts.Check(os.WriteFile(filepath.Join(ts.MkAbs(args[0]), fmt.Sprintf("%d.dcm", n)), slices.Concat(
			element(2, 0x10, syntax), element(8, 8, `ORIGINAL\PRIMARY\`+args[3]), element(8, 0x60, "CT"), element(0x20, 0xd, "1.22"),
			element(0x28, 4, "MONOCHROME2"),
			element(0x28, 0x10, "\x20\x00"), element(0x28, 0x11, "\x20\x00"), element(0x28, 0x100, "\x10\x00"),
			element(0x28, 0x1050, args[4]), element(0x28, 0x1051, args[5]), element(0x28, 0x1052, "-1024"), element(0x7fe0, 0x10, string(cells)),
		), 0o666))
	}
}

// alone leaves consilium as the only program on the PATH.
func scriptAlone(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Setenv("PATH", filepath.SplitList(ts.Getenv("PATH"))[0])
}
