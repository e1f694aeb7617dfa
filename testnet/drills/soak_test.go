//go:build drills && linux

package drills

import (
	"archive/zip"
	"encoding/json"
	"flag"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// gauges asks a running site for its Prometheus metrics.
func (s *site) gauges() func(name string) float64 {
	var endpoint struct{ Address, Token string }
	check(s.t, json.Unmarshal(must(os.ReadFile(filepath.Join(s.home, "admin.json"))), &endpoint))
	request := must(http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://"+endpoint.Address+"/metrics", nil))
	request.Header.Set("Authorization", "Bearer "+endpoint.Token)
	response, err := http.DefaultClient.Do(request)
	check(s.t, err)
	text := must(io.ReadAll(response.Body))
	check(s.t, response.Body.Close())
	return func(name string) float64 {
		return must(strconv.ParseFloat(string(regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(text)[1]), 64))
	}
}

// megabytesOnDisk counts blocks, since Badger's files are sparse while it runs.
func (s *site) megabytesOnDisk() (size float64) {
	_ = filepath.WalkDir(s.home, func(path string, _ fs.DirEntry, _ error) error { // a file may go while it is counted
		var info syscall.Stat_t
		if syscall.Stat(path, &info) == nil {
			size += float64(info.Blocks) * 512 / 1e6
		}
		return nil
	})
	return size
}

var soakRounds = flag.Int("rounds", 1000, "the length of TestALongRunStaysFlat")

func TestALongRunStaysFlat(t *testing.T) {
	const stretches, heap = 5, "MB of heap at the next collection"
	sites := onLoopback(t, 3)
	found(t, sites, endless, "model.name=cnn_small", "model.freeze=4", "trust.on_accuracy=warn")
	start(sites...)
	awaitRound(t, 1, sites[0])
	watched, lows, round, moved := sites[0], map[string][]float64{}, 0, time.Now()
	// All three rise and fall with each collection, so each stretch of rounds gives its lows.
	for stretch := 1; stretch <= stretches; stretch++ {
		seen := map[string][]float64{}
		for more := true; more; more = round < *soakRounds*stretch/stretches {
			time.Sleep(500 * time.Millisecond)
			gauge := watched.gauges()
			for name, value := range map[string]float64{"goroutines": gauge("go_goroutines"), heap: gauge("go_memstats_next_gc_bytes") / 1e6, "MB on disk": watched.megabytesOnDisk()} {
				seen[name] = append(seen[name], value)
			}
			if now := int(gauge("consilium_round")); now != round {
				round, moved = now, time.Now()
			} else if time.Since(moved) > 5*time.Minute {
				t.Fatalf("the run is stuck: %+v", watched.status())
			}
		}
		for name, values := range seen {
			lows[name] = append(lows[name], slices.Min(values))
		}
		t.Logf("by round %d: %.1f", round, lows[heap])
	}
	// The store keeps each round's record, and the heap nothing.
	for name, most := range map[string]float64{"goroutines": 10, heap: 2, "MB on disk": 5 + 3e-3*float64(*soakRounds)} {
		early, late := lows[name][1], lows[name][stretches-1]
		if t.Logf("%s: %.1f", name, lows[name]); late > early+most {
			t.Errorf("%s rose from %.1f to %.1f", name, early, late)
		}
	}
	agreed(t, sites...)
	t.Logf("the store's keys and values take %.1f MB", watched.megabytesKept())
}

// megabytesKept measures the store without Badger's garbage, by way of a backup.
func (s *site) megabytesKept() float64 {
	path := filepath.Join(s.t.TempDir(), "backup.zip")
	s.do("backup", "--plaintext", "--out", path)
	backup := must(zip.OpenReader(path))
	defer func() { check(s.t, backup.Close()) }()
	return float64(must(fs.Stat(backup, "store.cbor")).Size()) / 1e6
}
