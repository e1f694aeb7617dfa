package store

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/disk"
)

// leastSpare is the room kept free: collecting garbage first copies what is alive in a log file.
const leastSpare = 4 * logFile

// diskUsage is a variable so that tests can fill the disk.
var diskUsage = disk.Usage

// CheckRoom returns the free bytes on the disk of dir, and an error if no store could be written there.
func CheckRoom(dir string) (free uint64, err error) { return room(dir, leastSpare) }

// room is asked before every write. Badger writes through memory maps, where a
// full disk kills the process instead of returning an error.
func room(dir string, need int64) (uint64, error) {
	usage, err := diskUsage(dir)
	if err != nil {
		return 0, fmt.Errorf("reading the free space of %s: %w", dir, Explain(err))
	}
	if usage.Free < uint64(need) {
		return usage.Free, unwritable{fmt.Errorf("the disk of %s is full: it has %s free and the store needs %s; "+
			"free some space and start again, as nothing is lost", dir, humanize.Bytes(usage.Free), humanize.Bytes(uint64(need)))}
	}
	return usage.Free, nil
}
