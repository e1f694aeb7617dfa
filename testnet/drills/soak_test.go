//go:build drills && linux

package drills

import (
	"archive/zip"
	"encoding/json"
	"fmt"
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

	"consilium/node/admin"
)

// gauge asks a running site for one of its Prometheus metrics.
func (s *site) gauge(name string) float64 {
	var endpoint struct{ Address, Token string }
	check(s.t, json.Unmarshal(must(os.ReadFile(filepath.Join(s.home, "admin.json"))), &endpoint))
	request := must(http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://"+endpoint.Address+"/metrics", nil))
	request.Header.Set("Authorization", "Bearer "+endpoint.Token)
	response, err := http.DefaultClient.Do(request)
	check(s.t, err)
	text := must(io.ReadAll(response.Body))
	check(s.t, response.Body.Close())
	return must(strconv.ParseFloat(string(regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(text)[1]), 64))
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

func TestAThousandRounds(t *testing.T) {
	sites := onLoopback(t, 3)
	found(t, sites, endless, "model.name=cnn_small", "trust.on_accuracy=warn")
	start(sites...)
	watched, lows := sites[0], map[string][]float64{}
	// All three rise and fall with each collection, so each stretch of rounds gives its lows.
	for round := 200; round <= 1000; round += 200 {
		seen := map[string][]float64{}
		await(t, fmt.Sprint("round ", round), sites[:1], func(status admin.Status) bool {
			if status.Round > 0 {
				for name, value := range map[string]float64{
					"goroutines": watched.gauge("go_goroutines"), "MB of heap at the next collection": watched.gauge("go_memstats_next_gc_bytes") / 1e6,
					"MB on disk": watched.megabytesOnDisk(),
				} {
					seen[name] = append(seen[name], value)
				}
			}
			return status.Round >= round
		})
		for name, values := range seen {
			lows[name] = append(lows[name], slices.Min(values))
		}
	}
	for name, values := range lows {
		early, late := values[1], values[len(values)-1]
		if t.Logf("%s: %.1f", name, values); late > 1.25*early+5 {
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
