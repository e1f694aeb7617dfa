package store

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/disk"
)

const (
	roomToOpen = 1 << 20
	// logsSpare is the room kept free, in log files: collecting garbage first copies what is alive in one.
	logsSpare = 4
)

// CheckRoom returns the free bytes on the disk of dir, and an error if no store could be written there.
func CheckRoom(dir string) (free uint64, err error) { return room(dir, logsSpare*minLogFile) }

// room is asked before every write. Badger writes through memory maps, where a
// full disk kills the process instead of returning an error.
func room(dir string, need int64) (uint64, error) {
	usage, err := disk.Usage(dir)
	if err != nil {
		return 0, fmt.Errorf("reading the free space of %s: %w", dir, err)
	}
	if usage.Free < uint64(need) {
		return usage.Free, fmt.Errorf("the disk of %s is full: it has %s free and the store needs %s; "+
			"free some space and start again, as nothing is lost", dir, humanize.Bytes(usage.Free), humanize.Bytes(uint64(need)))
	}
	return usage.Free, nil
}
