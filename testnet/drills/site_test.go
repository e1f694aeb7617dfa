//go:build drills && linux

package drills

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"consilium/node/admin"
)

var program string

var summing = flag.String("summing", "auto", "the drills' exchange.summing")

func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "drills"))
	defer func() { _ = os.RemoveAll(dir) }()
	program = filepath.Join(dir, "consilium")
	build(program)
	m.Run()
}

func build(out string, env ...string) {
	cmd := exec.Command("go", "build", "-o", out, "consilium/cmd/consilium")
	cmd.Env = append(os.Environ(), env...)
	if text, err := cmd.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building with %v: %v\n%s", env, err, text))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// needs skips a drill that this machine cannot run.
func needs(t *testing.T, root bool, programs ...string) {
	if root && os.Geteuid() != 0 {
		t.Skip("this drill needs root")
	}
	for _, name := range programs {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("this drill needs %s", name)
		}
	}
}

func shell(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, out)
	}
	return string(out)
}

// site is a home, and the process that runs on it.
type site struct {
	t          *testing.T
	name, home string
	study      string   // that its commands ask of, if not the newest
	launcher   []string // the program, behind whatever runs it
	process    *exec.Cmd
	exited     chan struct{}
	log        *os.File
}

func freePort(t *testing.T) int {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { check(t, listener.Close()) }()
	return listener.Addr().(*net.TCPAddr).Port
}

func loopback(t *testing.T) string { return fmt.Sprintf("/ip4/127.0.0.1/tcp/%d", freePort(t)) }

// newSite runs init. A site with no images only relays and votes.
func newSite(t *testing.T, name string, images int, listen string, flags ...string) *site {
	return newSiteIn(t, t.TempDir(), name, images, listen, flags...)
}

func newSiteIn(t *testing.T, dir, name string, images int, listen string, flags ...string) *site {
	s := &site{t: t, name: name, home: filepath.Join(dir, name), launcher: []string{program}}
	if images > 0 {
		flags = append(flags, "--data", drawImages(t, images))
	}
	s.do(append([]string{"init", "--name", name, "--listen", listen}, flags...)...)
	s.log = must(os.Create(filepath.Join(t.TempDir(), "log")))
	t.Cleanup(func() {
		s.kill()
		if lines := strings.Split(string(must(os.ReadFile(s.log.Name()))), "\n"); t.Failed() {
			t.Logf("the end of %s's log:\n%s", name, strings.Join(lines[max(0, len(lines)-15):], "\n"))
		}
		check(t, s.log.Close())
	})
	return s
}

func drawImages(t *testing.T, count int) string {
	dir := t.TempDir()
	for i := range count {
		picture := image.NewGray(image.Rect(0, 0, 28, 28))
		for p := range picture.Pix {
			picture.Pix[p] = uint8(i%2*100 + rand.IntN(150))
		}
		var file bytes.Buffer
		check(t, png.Encode(&file, picture))
		class := filepath.Join(dir, []string{"dark", "light"}[i%2])
		check(t, os.MkdirAll(class, 0o700))
		check(t, os.WriteFile(filepath.Join(class, fmt.Sprint(i, ".png")), file.Bytes(), 0o600))
	}
	return dir
}

func (s *site) card() string { return filepath.Join(s.home, "card.toml") }

func (s *site) command(args ...string) *exec.Cmd {
	line := slices.Concat(s.launcher, args, []string{"--home", s.home})
	if s.study != "" {
		line = append(line, "--study", s.study)
	}
	return exec.Command(line[0], line[1:]...)
}

func (s *site) do(args ...string) string {
	s.t.Helper()
	return shell(s.t, s.command(args...).Args...)
}

func ask[T any](s *site, command string) (answer T) {
	s.t.Helper()
	check(s.t, json.Unmarshal([]byte(s.do(command, "--json")), &answer))
	return answer
}

func (s *site) status() admin.Status { return ask[admin.Status](s, "status") }

func (s *site) history() []admin.Round {
	return ask[struct{ History []admin.Round }](s, "history").History
}

func (s *site) start() {
	process, exited := s.command("run"), make(chan struct{})
	process.Stdout, process.Stderr = s.log, s.log
	check(s.t, process.Start())
	go func() {
		_ = process.Wait() // its state is read from the process
		close(exited)
	}()
	s.process, s.exited = process, exited
}

func (s *site) signal(signal syscall.Signal) { _ = s.process.Process.Signal(signal) }

func (s *site) running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.process != nil
	}
}

func (s *site) kill() {
	if s.process != nil {
		s.signal(syscall.SIGKILL)
		<-s.exited
		s.process = nil
	}
}

// found writes a charter for the sites and joins them.
func found(t *testing.T, sites []*site, settings ...string) {
	file := filepath.Join(t.TempDir(), "charter.toml")
	args := []string{program, "charter", "new", "--classes", "dark,light", "--out", file}
	for _, setting := range append([]string{"model.size=28", "model.channels=1", "explain.probe=1", "exchange.summing=" + *summing}, settings...) {
		args = append(args, "--set", setting)
	}
	for _, s := range sites {
		args = append(args, s.card())
	}
	shell(t, args...)
	for _, s := range sites {
		s.do("join", file)
	}
}

const (
	fewImages = 30
	endless   = "rounds=10000"
)

func onLoopback(t *testing.T, count int) (sites []*site) {
	for i := range count {
		sites = append(sites, newSite(t, string(rune('a'+i)), fewImages, loopback(t)))
	}
	return sites
}

func start(sites ...*site) {
	for _, s := range sites {
		s.start()
	}
}

func await(t *testing.T, what string, sites []*site, reached func(admin.Status) bool) {
	t.Helper()
	began := time.Now()
	for _, s := range sites {
		for ; !reached(s.status()); time.Sleep(250 * time.Millisecond) {
			if time.Since(began) > 5*time.Minute || !s.running() {
				t.Fatalf("waited in vain for %s: %+v", what, s.status())
			}
		}
	}
	t.Logf("%s: after %.1f s", what, time.Since(began).Seconds())
}

func awaitRound(t *testing.T, round int, sites ...*site) {
	t.Helper()
	await(t, fmt.Sprintf("round %d at %d sites", round, len(sites)), sites, func(s admin.Status) bool { return s.Round >= round })
}

// awaitRoster waits until the newest round counted exactly these sites.
func awaitRoster(t *testing.T, sites ...*site) {
	t.Helper()
	var names []string
	for _, s := range sites {
		names = append(names, s.name)
	}
	slices.Sort(names)
	await(t, fmt.Sprint("the roster ", names), sites[:1], func(admin.Status) bool {
		history := sites[0].history()
		return len(history) > 0 && slices.Equal(slices.Sorted(slices.Values(history[len(history)-1].Roster)), names)
	})
}

// agreed stops the sites, audits each, and holds their histories against each other.
func agreed(t *testing.T, sites ...*site) {
	t.Helper()
	for _, s := range sites {
		s.kill()
	}
	states := map[int]string{}
	for _, s := range sites {
		if !ask[admin.Audit](s, "audit").OK {
			t.Errorf("%s fails its audit", s.name)
		}
		for _, round := range s.history() {
			if earlier, seen := states[round.Round]; seen && earlier != round.StateHash {
				t.Fatalf("a fork: round %d is %s at %s and %s elsewhere", round.Round, round.StateHash, s.name, earlier)
			}
			states[round.Round] = round.StateHash
		}
	}
	t.Logf("%d sites pass their audits and agree on %d rounds", len(sites), len(states))
}

func finish(t *testing.T, sites ...*site) {
	t.Helper()
	await(t, "the end", sites, func(s admin.Status) bool { return s.Done })
	agreed(t, sites...)
}
