package node

import (
	"context"
	"flag"
	"fmt"
	"image"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"consilium/aggregate"
	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/metrics"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/score"
	"consilium/node/task/tasks"
	"consilium/xai"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

// testSite is a real node on loopback, with a learner that only pretends.
type testSite struct {
	*Node
	t                            testing.TB
	dir                          string
	card                         charter.Member
	images                       int
	delay                        time.Duration
	broken                       bool         // its loss is NaN
	hasSet                       bool         // so that its cases do not seem to change with each start
	limit                        atomic.Int64 // its training blocks in rounds past this one; zero for none
	reseeds, trainings, closings atomic.Int64
	custom                       func(*charter.Charter) task.Learner
	real                         func(task.Learner) task.Learner // if set, it wraps the real learner on the site's own images
	stop                         func()
	ended                        chan struct{}
}

func (s *testSite) TrainCount() int { return s.images }

func (s *testSite) Reseed(uint64) { s.reseeds.Add(1) }

func (s *testSite) Train(ctx context.Context, work aggregate.Work, _ time.Time, _ func(float64)) (task.Trained, error) {
	weights, round := work.Weights, work.Round+1
	s.trainings.Add(1)
	for end := time.Now().Add(s.delay); time.Now().Before(end) || s.limit.Load() != 0 && int64(round) > s.limit.Load(); time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil {
			return task.Trained{}, ctx.Err()
		}
	}
	if s.broken {
		return task.Trained{Weights: weights, Loss: new(math.NaN())}, nil
	}
	trained := slices.Clone(weights)
	for i := range trained {
		trained[i] += 1e-3 * float32((i+round+s.images)%5)
	}
	return task.Trained{Weights: trained, Loss: new(1 / float64(round))}, nil
}

// score gets one image wrong and the rest right.
func (s *testSite) Score(_ context.Context, _ task.Candidate, phase task.Phase) (score.Evaluation, error) {
	if phase == task.ClosingTest {
		s.closings.Add(1)
	}
	e := tallied(s.images, 1, 0, 1)
	e.Explained = xai.Tally{Count: 1, Deletion: 1 << 19, DeletionSquares: 1 << 18}
	return e, nil
}

// Cases are none, so the closing steps leave the model as it is.
func (s *testSite) Cases(context.Context, task.Candidate, bool, func(float64)) (head.Cases, error) {
	return head.Cases{}, nil
}

// realLearner is what a test may wrap.
type realLearner interface {
	task.Learner
	task.HeadLearner
}

// tallied has this confusion matrix of two classes, row by row.
func tallied(matrix ...int) (e score.Evaluation) {
	var labels []int
	var probabilities []float32
	for cell, count := range matrix {
		labels = append(labels, slices.Repeat([]int{cell / 2}, count)...)
		probabilities = append(probabilities, slices.Repeat([][]float32{{0.9, 0.1}, {0.1, 0.9}}[cell%2], count)...)
	}
	_, e.Tally, _ = metrics.MeasureProbabilities([]string{"well", "ill"}, labels, probabilities)
	return e
}

type federation struct {
	t       testing.TB
	charter *charter.Charter
	sites   []*testSite
}

func newSite(t testing.TB, name string, images int) *testSite {
	s := &testSite{t: t, dir: filepath.Join(t.TempDir(), name), images: images, stop: func() {}}
	s.card = must(Init(s.dir, Settings{Name: name, Listen: []string{"/ip4/127.0.0.1/tcp/0"}}))
	t.Cleanup(func() { s.stop() })
	return s
}

// large is a model whose checkpoint has a file of its own in a store, and several pages when it is fetched.
const large = "model.name=cnn"

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", strconv.Itoa(2*runtime.GOMAXPROCS(0))) // most tests wait out timeouts; -parallel overrides this
	m.Run()
}

// newFederation founds sites a, b, c… with 10, 20, 30… images, and starts none.
// Unless it is chosen, the model is the one with the fewest weights and features to sum.
func newFederation(t testing.TB, sites int, assignments ...string) *federation {
	return newFederationOn(t, []string{"well", "ill"}, sites, append([]string{"model.name=cnn_small", "model.size=36"}, assignments...)...)
}

func newFederationOn(t testing.TB, classes []string, sites int, assignments ...string) *federation {
	settings := tasks.Defaults()
	check(t, tasks.Adapt(&settings, must(tasks.Configure(&settings, assignments...))))
	f := &federation{t: t}
	var cards []charter.Member
	for i := range sites {
		f.sites = append(f.sites, newSite(t, string(rune('a'+i)), 10*(i+1)))
		cards = append(cards, f.sites[i].card)
	}
	f.charter = must(tasks.NewCharter(settings, classes, cards))
	for _, s := range f.sites {
		check(t, Join(t.Context(), s.dir, f.charter))
	}
	return f
}

func (s *testSite) open() (*Node, error) {
	h, err := home.ReadJoined(s.dir)
	if err != nil {
		return nil, err
	}
	var images *data.Source
	if h.Founding.Private() || s.hasSet { // under privacy its size is drawn from a real set
		set := data.NewSet(task.Spec(h.Founding).DataOptions())
		set.Add("", 0, image.NewGray(image.Rect(0, 0, 1, 1)))
		images = &data.Source{Train: set, Validation: set, Test: set, All: set}
	}
	return open(s.t.Context(), h, images, func(rules *charter.Charter, site task.Site) (task.Learner, error) {
		if s.real != nil {
			return s.real(must(tasksLearner(rules, site))), nil
		}
		if s.custom != nil {
			return s.custom(rules), nil
		}
		return s, nil
	})
}

// start opens the sites, tells them where every open site is, and runs them.
func (f *federation) start(sites ...*testSite) {
	for _, s := range sites {
		s.Node = must(s.open())
	}
	for _, s := range sites {
		for _, other := range f.sites {
			if other.Node != nil {
				check(f.t, s.Meet(other.Card()))
			}
		}
		ctx, cancel := context.WithCancel(context.Background())
		n, ended := s.Node, make(chan struct{})
		go func() {
			defer close(ended)
			if err := n.Run(ctx, Options{}); err != nil {
				f.t.Errorf("%s stopped: %v", s.card.Name, err)
			}
		}()
		s.ended, s.stop = ended, func() {
			cancel()
			<-ended
			check(f.t, n.Close())
			s.Node, s.stop = nil, func() {}
		}
	}
}

func (s *testSite) status() admin.Status { return must(s.Status(s.t.Context())) }

func (s *testSite) history() []admin.Round { return must(s.History(s.t.Context())) }

func (s *testSite) cardFile() []byte { return must(os.ReadFile(filepath.Join(s.dir, home.CardFile))) }

// await fails only after far longer than any step needs.
func await(t testing.TB, what string, sites []*testSite, reached func(admin.Status) bool) {
	t.Helper()
	deadline := time.Now().Add(3 * time.Minute)
	for _, s := range sites {
		for !reached(s.status()) {
			if time.Now().After(deadline) || t.Failed() {
				var all []string
				for _, s := range sites {
					all = append(all, fmt.Sprintf("%+v", s.status()))
				}
				t.Fatalf("waited in vain for %s:\n%s", what, strings.Join(all, "\n"))
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// finish waits until the sites are done with this many rounds, and checks that they agree.
func finish(t testing.TB, rounds int, sites ...*testSite) {
	t.Helper()
	await(t, "the end", sites, func(s admin.Status) bool { return s.Done && s.Round == rounds })
	for _, s := range sites {
		if got, want := s.status(), sites[0].status(); got.StateHash != want.StateHash || !reflect.DeepEqual(got.Test, want.Test) {
			t.Errorf("%s ended on %+v, and %s on %+v", got.Name, got, want.Name, want)
		}
		if got, want := s.history(), sites[0].history(); len(got) != rounds || !reflect.DeepEqual(got, want) {
			t.Errorf("%s has another history:\n%+v\n%+v", s.card.Name, got, want)
		}
		if _, err := s.Audit(t.Context()); err != nil {
			t.Errorf("%s fails its audit: %v", s.card.Name, err)
		}
	}
}

func rosters(s *testSite) (all []string) {
	for _, round := range s.history() {
		all = append(all, strings.Join(round.Roster, ""))
	}
	return all
}
