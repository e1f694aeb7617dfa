//go:build unix

package external

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"consilium/model"
)

var goTrainer string

func TestMain(m *testing.M) {
	if goTrainer = os.Getenv("HOLD_TRAINER"); goTrainer != "" {
		hold()
	}
	dir := must(os.MkdirTemp("", "trainer"))
	defer os.RemoveAll(dir) //nolint:errcheck // temporary
	goTrainer = filepath.Join(dir, "trainer")
	if output, err := exec.Command("go", "build", "-o", goTrainer, "./testdata/trainer").CombinedOutput(); err != nil {
		panic(string(output))
	}
	m.Run()
}

type rig struct {
	*Supervisor
	program Program
	zero    []float32
}

func newRig(t *testing.T, arguments ...string) rig {
	t.Helper()
	program := Program{Command: append([]string{goTrainer}, arguments...), Data: filepath.Join(t.TempDir(), "word")}
	start, count, err := Describe(t.Context(), program)
	if err != nil || count != 10 {
		t.Fatal(count, err)
	}
	r := rig{Supervise(program, start, nil), program, start.State()}
	t.Cleanup(r.Close)
	return r
}

func (r rig) tell(word string) { _ = os.WriteFile(r.program.Data, []byte(word), 0o600) }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came true that %s", what)
		}
	}
}

// ended counts a zombie too, since a container may have nothing that reaps an orphan.
func ended(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z")
}

func numberAfter(word string, lines []string) (number int) {
	for _, line := range lines {
		_, _ = fmt.Sscanf(line, word+" %d", &number)
	}
	return number
}

func TestATrainerIsToldItsDeadline(t *testing.T) {
	r := newRig(t)
	r.tell("slow")
	trained, outcome, err := r.Train(t.Context(), r.zero, Round{Limit: time.Minute, Deadline: time.Now().Add(50 * time.Millisecond)}, nil)
	if err != nil || !outcome.Cut || outcome.Loss != nil || trained[0] != 0.5 {
		t.Fatal(trained, outcome, err)
	}
}

func TestATrainerTrainsAndScores(t *testing.T) {
	r := newRig(t, "-classes")
	var told []float64
	trained, outcome, err := r.Train(t.Context(), r.zero, Round{}, func(done float64) { told = append(told, done) })
	if err != nil || *outcome.Loss != 0.5 || trained[0] != 0.5 || trained[len(trained)-1] != 1 || !slices.Equal(told, []float64{0.5}) {
		t.Fatal(trained, outcome, told, err)
	}
	scores := must(r.Score(t.Context(), trained, Scoring{Split: Validation, Probe: 1}))
	if scores.Metrics.Confusion[1][0] != 1 || scores.Metrics.AUC != 1 || scores.Sums[0] != (Sum{25 << 30, 50}) || scores.Maps[0].Picture().Bounds().Dy() != 4 {
		t.Errorf("the scores are %+v", scores)
	}
	if lines := r.current.output.last(); !slices.Contains(lines, "mask [1 0 1]") {
		t.Errorf("it did not get the fixed tensors: %q", lines)
	}
}

func TestAFailedTrainerIsNamedAndComesBack(t *testing.T) {
	for word, want := range map[string]string{
		"exit": "ended (exit status 3)", "hang": "asked to train, and said nothing for 1s", "nan": "a value of conv is not finite",
		"short": "have 100 bytes, and the table of tensors has 104", "garble": "broke the protocol", "vast": "a value of mean is beyond",
	} {
		t.Run(word, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.tell(word)
			_, _, err := r.Train(t.Context(), r.zero, Round{Limit: time.Second}, nil)
			wantError(t, err, want)
			if errors.Is(err, model.ErrNotFinite) != (word == "nan") {
				t.Errorf("%v is of the wrong kind", err)
			}
			eventually(t, "the failure shows", func() bool { return strings.Contains(r.Health().Problem, want) })
			lines := r.Health().LastLines
			if !ended(numberAfter("pid", lines)) {
				t.Error("it still runs")
			}
			if word == "exit" {
				eventually(t, "its child has ended", func() bool { return ended(numberAfter("child", lines)) })
				if last := lines[len(lines)-1]; last != " [31mCUDA out of memory" {
					t.Errorf("its last line is %q", last)
				}
			}
			r.tell("")
			if _, _, err := r.Train(t.Context(), r.zero, Round{}, nil); err != nil || r.Health().Problem != "" || r.Health().Restarts != 1 {
				t.Errorf("afterwards: %v, %+v", err, r.Health())
			}
		})
	}
}

func TestNaNScoresAsTheWorstAndLogitsAreRefused(t *testing.T) {
	r := newRig(t, "-classes")
	r.tell("unscorable")
	if scores := must(r.Score(t.Context(), r.zero, Scoring{})); scores.Metrics.Means["error"] != 1 || scores.Sums[0] != (Sum{0, 50}) {
		t.Errorf("the scores are %+v", scores)
	}
	r.tell("logits")
	_, err := r.Score(t.Context(), r.zero, Scoring{})
	wantError(t, err, "3 as a probability", "softmax")
}

func TestWorkOutlastsAnAdminsRestart(t *testing.T) {
	r := newRig(t)
	r.tell("hang")
	calm := r.program
	calm.Data = ""
	trained, _, err := r.Train(t.Context(), r.zero, Round{}, func(float64) {
		if calm.Site == r.program.Site {
			calm.Site += " again"
			r.Restart(calm)
		}
	})
	if err != nil || trained[0] != 0.5 || r.Health().Restarts != 0 {
		t.Errorf("the round gave %v, %v", trained, err)
	}
}

func TestTheDelayGrowsUntilARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.tell("refuse")
	r.Restart(r.program)
	wantError(t, r.Await(t.Context()), "exit status 1", "Its last lines", "No module named 'monai'")
	eventually(t, "it has failed twice", func() bool { return r.Health().Restarts >= 2 })
	r.update(func() {
		if want := firstDelay << r.health.Restarts; r.delay != want {
			t.Errorf("the next delay is %v, want %v", r.delay, want)
		}
	})
	r.tell("reshape")
	r.Restart(r.program)
	wantError(t, r.Await(t.Context()), "the tensor conv is F32 [4 3 2] (trained) here, and F32 [4 2 3] (trained) in the federation")
	r.tell("")
	r.Restart(r.program)
	if err := r.Await(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestWorkThatIsCalledOffLeavesTheTrainerRunning(t *testing.T) {
	r := newRig(t)
	r.tell("hang")
	ctx, cancel := context.WithCancel(t.Context())
	if _, _, err := r.Train(ctx, r.zero, Round{}, func(float64) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	r.tell("")
	r.zero[0] = -1
	if trained, _, err := r.Train(t.Context(), r.zero, Round{}, nil); err != nil || trained[0] != 0 || r.Health().Restarts != 0 {
		t.Errorf("the next round gave %v, %v", trained, err)
	}
}

func TestNoShellReadsACommand(t *testing.T) {
	words := must(SplitCommand(`python "my train.py" --out=$HOME/* ; rm 'a b'`))
	if want := []string{"python", "my train.py", "--out=$HOME/*", ";", "rm", "a b"}; !slices.Equal(words, want) {
		t.Errorf("the words are %q", words)
	}
	_, err := SplitCommand(`python "train.py`)
	wantError(t, err, "close its quotes")
	_, _, err = Describe(t.Context(), Program{Command: []string{"no-such-trainer"}})
	wantError(t, err, "cannot be started", "no-such-trainer", "check its command")
}

// hold is a node whose trainer hangs, and so does not see its socket close.
func hold() {
	program := Program{Command: []string{goTrainer}, Data: os.Getenv("HOLD_WORD")}
	start, _, _ := Describe(context.Background(), program)
	trainer := Supervise(program, start, func(line string) { fmt.Println(line) })
	_, _, _ = trainer.Train(context.Background(), start.State(), Round{}, func(float64) { fmt.Println("training") })
	os.Exit(1)
}

func TestATrainerDoesNotOutliveAKilledNode(t *testing.T) {
	if _, err := os.Stat("/proc/self/stat"); err != nil {
		t.Skip("only Linux ends a hung trainer whose node was killed")
	}
	r := newRig(t)
	r.tell("hang")
	log := filepath.Join(t.TempDir(), "log")
	node := exec.Command(os.Args[0])
	node.Env, node.Stdout = append(os.Environ(), "HOLD_TRAINER="+goTrainer, "HOLD_WORD="+r.program.Data), must(os.Create(log))
	if err := node.Start(); err != nil {
		t.Fatal(err)
	}
	var lines []string
	eventually(t, "it trains", func() bool {
		lines = strings.Split(string(must(os.ReadFile(log))), "\n")
		return slices.Contains(lines, "training") && numberAfter("pid", lines) > 0
	})
	_, _ = node.Process.Kill(), node.Wait()
	eventually(t, "the trainer has ended", func() bool { return ended(numberAfter("pid", lines)) })
}
