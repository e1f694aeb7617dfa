package census

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"
)

// A table is an invertible Bloom lookup table of names (Goodrich and Mitzenmacher 2011). Tables add lane by lane,
// and their sum lists every name and how often it was added. It holds about 400 different names.
type table []int64

const (
	longestName = 96 // bytes
	// A name is in one cell of each row.
	rows, rowCells = 4, 128
	// A cell sums a count, a checksum, and a name in 32-bit words.
	cellLanes  = 2 + longestName/4
	tableLanes = rows * rowCells * cellLanes
)

// entry gives what a name adds to a cell, and the cells that it is in.
func entry(name string) (lanes []int64, cells []int) {
	hash := sha256.Sum256([]byte("consilium census name 1" + name))
	var padded [longestName]byte
	copy(padded[:], name)
	lanes = []int64{1, int64(binary.BigEndian.Uint32(hash[rows:]))}
	for word := range slices.Chunk(padded[:], 4) {
		lanes = append(lanes, int64(binary.BigEndian.Uint32(word)))
	}
	for row := range rows {
		cells = append(cells, row*rowCells+int(hash[row])%rowCells)
	}
	return lanes, cells
}

func (t table) cell(i int) []int64 { return t[i*cellLanes:][:cellLanes] }

func (t table) add(name string, times int64) {
	lanes, cells := entry(name)
	for _, cell := range cells {
		for i, lane := range lanes {
			t.cell(cell)[i] += times * lane
		}
	}
}

// only gives the name in a cell that holds no other, and how often it is there. Otherwise that is zero.
func (t table) only(i int) (name string, times int64) {
	cell := t.cell(i)
	if times = cell[0]; times < 1 {
		return "", 0
	}
	var padded []byte
	for _, lane := range cell[2:] {
		padded = binary.BigEndian.AppendUint32(padded, uint32(lane/times))
	}
	name = strings.TrimRight(string(padded), "\x00")
	lanes, cells := entry(name)
	if name == "" || !utf8.ValidString(name) || !slices.Contains(cells, i) || !slices.EqualFunc(cell, lanes, func(sum, one int64) bool { return sum == times*one }) {
		return "", 0
	}
	return name, times
}

// peel takes out the names, as far as any cell holds just one.
func (t table) peel() map[string]int64 {
	found := map[string]int64{}
	for before := -1; len(found) > before && len(found) < rows*rowCells; {
		before = len(found)
		for i := range rows * rowCells {
			if name, times := t.only(i); times > 0 && found[name] == 0 {
				found[name] = times
				t.add(name, -times)
			}
		}
	}
	return found
}
