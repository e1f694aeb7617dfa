package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"github.com/rogpeppe/go-internal/testscript"
)

// volumes DIR COUNT writes NIfTI volumes of 4 noisy slices, to DIR/clear and DIR/spot by turns. Volume N has its
// bright square in slice 1 + N/2 % 4. Beside DIR, findings.csv also says whether the volume has a black bar.
func scriptVolumes(ts *testscript.TestScript, _ bool, args []string) {
	const side, depth = 28, 4
	count, err := strconv.Atoi(args[1])
	ts.Check(err)
	random, sheet := rand.New(rand.NewPCG(1, 1)), "path,spot,bar\n"
	for n := range count {
		file, bar := make([]byte, 352), n/8%2
		for at, field := range map[int]any{0: int32(348), 40: []int16{3, side, side, depth}, 70: int16(2), 344: []byte("n+1")} {
			_, err := binary.Encode(file[at:], binary.LittleEndian, field)
			ts.Check(err)
		}
		for i := range side * side * depth {
			x, y, z, value := i%side, i/side%side, i/side/side, 60+random.IntN(40)
			switch {
			case x < 2:
				value = 255 * x // so that every volume has the same range
			case n%2 == 1 && z == n/2%depth && x/8 == 1 && y/8 == 1:
				value = 255
			case bar == 1 && z == 0 && y/4 == 5:
				value = 0
			}
			file = append(file, byte(value))
		}
		name := fmt.Sprintf("%s/%s/%d.nii", args[0], []string{"clear", "spot"}[n%2], n)
		ts.Check(os.MkdirAll(filepath.Dir(ts.MkAbs(name)), 0o777))
		ts.Check(os.WriteFile(ts.MkAbs(name), file, 0o666))
		sheet += fmt.Sprintf("%s,%d,%d\n", name, n%2, bar)
	}
	ts.Check(os.WriteFile(ts.MkAbs("findings.csv"), []byte(sheet), 0o666))
}
