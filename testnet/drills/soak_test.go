//go:build drills && linux

package drills

import (
	"encoding/json"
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
)

// gauge asks a running site for one of its Prometheus metrics.
func (s *site) gauge(name string) float64 {
	var door struct{ Address, Token string }
	check(s.t, json.Unmarshal(must(os.ReadFile(filepath.Join(s.home, "admin.json"))), &door))
	request := must(http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://"+door.Address+"/metrics", nil))
	request.Header.Set("Authorization", "Bearer "+door.Token)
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
	watched, figures := sites[0], map[string][]float64{}
	for round := 50; round <= 1000; round += 50 {
		awaitRound(t, round, watched)
		for name, value := range map[string]float64{
			"goroutines": watched.gauge("go_goroutines"), "MB of heap at the next collection": watched.gauge("go_memstats_next_gc_bytes") / 1e6,
			"MB on disk": watched.megabytesOnDisk(),
		} {
			figures[name] = append(figures[name], value)
		}
	}
	// All three rise and fall with each collection, so the lows are compared.
	for name, values := range figures {
		early, late := slices.Min(values[2:8]), slices.Min(values[14:])
		if t.Logf("%s: %.0f", name, values); late > 1.25*early+10 {
			t.Errorf("%s rose from %.0f to %.0f", name, early, late)
		}
	}
	agreed(t, sites...)
	t.Logf("%.1f MB as a backup", float64(must(os.Stat(watched.backUp())).Size())/1e6)
}

func (s *site) backUp() string {
	path := filepath.Join(s.t.TempDir(), "backup.zip")
	s.do("backup", "--out", path)
	return path
}
