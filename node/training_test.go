package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"consilium/aggregate"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/score"
)

// giveImages fills a site's class folders with noise, and has it train on them with the real learner.
func (s *testSite) giveImages(each int) {
	random := rand.New(rand.NewPCG(uint64(s.images), 0))
	for class, name := range []string{"well", "ill"} {
		check(s.t, os.MkdirAll(filepath.Join(s.dir, "scans", name), 0o700))
		for i := range each {
			picture := image.NewGray(image.Rect(0, 0, 28, 28))
			for j := range picture.Pix {
				picture.Pix[j] = byte(100*class + random.IntN(150))
			}
			check(s.t, os.WriteFile(filepath.Join(s.dir, "scans", name, fmt.Sprint(i, ".png")), score.EncodePNG(picture), 0o600))
		}
	}
	path := filepath.Join(s.dir, home.SiteFile)
	check(s.t, os.WriteFile(path, []byte(strings.Replace(string(must(os.ReadFile(path))), "data = ''", "data = 'scans'", 1)), 0o600))
	s.real = func(b task.Learner) task.Learner { return b }
}

func smallFederation(t *testing.T, assignments ...string) *federation {
	f := newFederation(t, 3, append(assignments, "model.channels=1", "explain.probe=1", "train.batch=8", "trust.on_accuracy=warn")...)
	for _, s := range f.sites {
		s.giveImages(16)
	}
	return f
}

// sluggish takes a second for each step.
type sluggish struct{ realLearner }

func (s sluggish) Train(ctx context.Context, work aggregate.Work, deadline time.Time, progress func(float64)) (task.Trained, error) {
	return s.realLearner.Train(ctx, work, deadline, func(done float64) { time.Sleep(time.Second); progress(done) })
}

func TestASiteTooSlowForItsEpochIsCounted(t *testing.T) {
	f := newFederation(t, 4, "rounds=1", "model.channels=1", "train.batch=2", "exchange.round_timeout=15s") // its last fifth must outlast a busy machine's delays
	d := f.sites[3]
	d.giveImages(48)
	d.real = func(b task.Learner) task.Learner { return sluggish{b.(realLearner)} }
	f.start(f.sites...)
	finish(t, 1, f.sites...)
	if got := rosters(d); !slices.Equal(got, []string{"abcd"}) {
		t.Errorf("the rosters are %v", got)
	}
}

func TestMotionsAndRestartsLeaveTheOptimiserAsItWas(t *testing.T) {
	t.Parallel()
	plain, moved := smallFederation(t, "rounds=4", "train.schedule=constant"), smallFederation(t, "rounds=2", "train.schedule=constant")
	plain.start(plain.sites...)
	moved.start(moved.sites...)
	finish(t, 2, moved.sites...)
	moved.sites[0].stop()
	moved.start(moved.sites[0])
	await(t, "the links", moved.sites, func(s admin.Status) bool { return s.Phase == "done" })
	for _, r := range []admin.Request{{Kind: "pause"}, {Kind: "extend", Number: 2}, {Kind: "resume"}} {
		pass(r, moved.sites...)
	}
	finish(t, 4, plain.sites...)
	finish(t, 4, moved.sites...)
	if got, want := moved.sites[0].history()[3], plain.sites[0].history()[3]; got.StateHash != want.StateHash {
		t.Errorf("with motions the run ends on %+v, and without on %+v", got, want)
	}
}

func (s *testSite) damageCache() {
	files := must(filepath.Glob(filepath.Join(s.dir, home.CacheDir, "*.pixels")))
	if len(files) == 0 {
		s.t.Fatal("there is no cache")
	}
	for _, path := range files {
		file := must(os.OpenFile(path, os.O_WRONLY, 0))
		must(file.WriteAt(make([]byte, 8*36*36), 0))
		check(s.t, file.Close())
	}
}

func (s *testSite) health() int {
	var endpoint struct{ Address string }
	check(s.t, json.Unmarshal(must(os.ReadFile(filepath.Join(s.dir, home.EndpointFile))), &endpoint))
	response := must(http.DefaultClient.Do(must(http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://"+endpoint.Address+"/healthz", nil))))
	check(s.t, response.Body.Close())
	return response.StatusCode
}

func (s *testSite) failedChecks() (failed string) {
	for _, c := range must(Doctor(s.t.Context(), Place{Dir: s.dir})) {
		if !c.OK {
			failed += c.Name + ": " + c.Detail + "\n"
		}
	}
	return failed
}

func TestADamagedCacheIsRebuilt(t *testing.T) {
	t.Parallel()
	f := smallFederation(t, "rounds=1")
	a, b := f.sites[0], f.sites[1]
	check(t, must(a.open()).Close())
	a.damageCache()
	f.start(f.sites...)
	finish(t, 1, f.sites...)

	b.damageCache()
	pass(admin.Request{Kind: "extend", Number: 1}, f.sites...)
	finish(t, 2, f.sites...)
	_, entries, err := a.site.Entries(t.Context())
	if err != nil || slices.ContainsFunc(entries, func(e aggregate.Entry) bool { return e.Start.Voids > 0 }) || b.health() != http.StatusOK {
		t.Errorf("a round was lost (%v): %+v", err, b.status())
	}
}

// failing cannot train until it is mended.
type failing struct {
	*testSite
	mended *atomic.Bool
}

func (f failing) Train(ctx context.Context, work aggregate.Work, deadline time.Time, progress func(float64)) (task.Trained, error) {
	if !f.mended.Load() {
		return task.Trained{}, errors.New("the disk is gone")
	}
	return f.testSite.Train(ctx, work, deadline, progress)
}

func TestDoctorAndHealthTellOfASiteThatAbstains(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 4, "rounds=4")
	a, d, mended := f.sites[0], f.sites[3], new(atomic.Bool)
	d.custom = func(*charter.Charter) task.Learner { return failing{d, mended} }
	a.limit.Store(1)
	f.start(f.sites...)
	await(t, "round 1", f.sites, atRound(1))
	if failed := d.failedChecks(); !strings.Contains(failed, "the disk is gone") || d.health() != http.StatusServiceUnavailable || a.health() != http.StatusOK {
		t.Errorf("d has the health %d and fails %q, and a has %d", d.health(), failed, a.health())
	}
	mended.Store(true)
	a.limit.Store(3)
	await(t, "round 3", f.sites, atRound(3))
	if d.health() != http.StatusOK {
		t.Errorf("once mended, d says %+v", d.status())
	}
}

func TestASiteThatLosesAClassSaysSo(t *testing.T) {
	t.Parallel()
	f := smallFederation(t)
	a := f.sites[0]
	f.start(a)
	check(t, os.RemoveAll(filepath.Join(a.dir, "scans", "ill")))
	const lost = `no training image of the class "ill"`
	_, err := a.Reload(t.Context())
	refused(t, err, lost)
	if failed := a.failedChecks(); !strings.Contains(failed, lost) {
		t.Errorf("the doctor finds %q", failed)
	}
	a.stop()
	_, err = a.open()
	refused(t, err, lost)

	check(t, os.Remove(filepath.Join(a.dir, home.ClassesFile)))
	f.start(a)
	if warnings := must(a.Reload(t.Context())).Warnings; !strings.Contains(strings.Join(warnings, " "), lost) {
		t.Errorf("without the class it warns of %q", warnings)
	}
}

func TestOfRacingMotionsOnlyOnePassesAndSaysSo(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 3, "rounds=2")
	a, b, c := f.sites[0], f.sites[1], f.sites[2]
	a.limit.Store(1)
	f.start(f.sites...)
	await(t, "round 1", f.sites, atRound(1))
	rivals := []admin.Request{{Kind: "set", Setting: "train.lr=0.1"}, {Kind: "set", Setting: "train.lr=0.2"}}
	for _, r := range rivals {
		sign(r, a, b)
	}
	await(t, "the signatures", f.sites[2:], func(admin.Status) bool {
		motions := must(c.Motions(t.Context()))
		return len(motions) == 2 && len(motions[0].Signers)+len(motions[1].Signers) == 4
	})
	if waiting := must(c.Sign(t.Context(), rivals[0])); waiting.Passed || len(waiting.Signers) != 3 {
		t.Errorf("during a round, the first has %+v", waiting)
	}
	answer := make(chan error)
	go func() {
		second, err := c.Sign(t.Context(), rivals[1])
		if second.Passed {
			err = errors.New("it passed")
		}
		answer <- err
	}()
	await(t, "both quorums", f.sites[2:], func(admin.Status) bool { return must(c.Motions(t.Context()))[1].SignedHere })
	a.limit.Store(0)
	const lapse = "'set train.lr=0.2' has lapsed, because 'set train.lr=0.1' passed first"
	if err := <-answer; err != nil { // on a busy machine it may still have been waiting
		refused(t, err, lapse)
	}
	await(t, "word of the lapse", f.sites, func(s admin.Status) bool { return len(s.Lapsed) == 1 && strings.Contains(s.Lapsed[0], lapse) })
}

func TestAnUploadIsMarkedByTheFinishedModel(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 3, "rounds=1", "model.name=cnn", "model.size=28", "model.channels=1", "explain.probe=1")
	for _, s := range f.sites {
		s.giveImages(100)
	}
	f.start(f.sites...)
	finish(t, 1, f.sites...)
	site := must(Connect(t.Context(), Place{Dir: f.sites[0].dir}))
	stripes := image.NewGray(image.Rect(0, 0, 28, 28))
	for i := range stripes.Pix {
		stripes.Pix[i] = byte(255 * (i / 4 % 2))
	}
	usual := must(os.ReadFile(must(filepath.Glob(filepath.Join(f.sites[0].dir, "scans", "*", "0.png")))[0]))
	for want, file := range map[bool][]byte{false: usual, true: score.EncodePNG(stripes)} {
		if got := must(site.Explain(t.Context(), bytes.NewReader(file))).Unfamiliar; got != want {
			t.Errorf("unfamiliar is %t, want %t", got, want)
		}
	}
}
